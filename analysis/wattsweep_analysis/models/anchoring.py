"""Ties a predicted curve to the measurement that it was predicted from."""

from collections.abc import Sequence

import numpy as np

from wattsweep_analysis.models.crossbench import OneClock
from wattsweep_analysis.models.observation import Observation
from wattsweep_analysis.models.predictor import Predictor
from wattsweep_analysis.models.signals import counted_time_s
from wattsweep_analysis.models.sweeps import Ratios, Sweeps
from wattsweep_core.setting import Knob, Setting

_SAME_LEVEL = 0.005  # less than one step of any clock table


def column_of(training: Sweeps, setting: Setting) -> int | None:
    """The trained setting that this one means. A knob that either leaves out is at its highest."""
    if setting in training.settings:
        return training.settings.index(setting)
    distances = np.zeros(len(training.settings))
    for knob in Knob:
        levels = training.levels(knob)
        level = setting.get(knob) or levels[training.reference_column]
        distances += np.nan_to_num(np.abs(np.log(levels / level)))
        if setting.get(knob) and np.isnan(levels).all() and not _shares_a_knob(training, setting):
            return None
    nearest = int(np.argmin(distances))
    return nearest if distances[nearest] <= _SAME_LEVEL else None


def _shares_a_knob(training: Sweeps, setting: Setting) -> bool:
    return any(knob in trained.knobs for trained in training.settings for knob in setting.knobs)


def anchor_of(training: Sweeps, seen: Observation) -> int:
    """A measurement at no trained setting is taken to be at the reference."""
    column = column_of(training, seen.setting)
    return training.reference_column if column is None else column


def forecast(predictor: Predictor, training: Sweeps, observations: Sequence[Observation]) -> Ratios:
    """At the training settings, relative to each observation's own time and power."""
    predicted = predictor.predict(observations)
    if isinstance(predictor, OneClock):
        times_s = [[(seen.time_s and counted_time_s(seen)) or 1.0] for seen in observations]
        return Ratios(predicted.log_time - np.log(times_s), predicted.log_power)
    return predicted.relative_to([anchor_of(training, seen) for seen in observations])


def measured_at(training: Sweeps, held_out: Sweeps) -> Ratios:
    """The held-out curves in the columns of the training settings."""
    aligned = np.full((2, len(held_out.observations), len(training.settings)), np.nan)
    measured = np.array([held_out.log_time, held_out.log_power])
    for own, setting in enumerate(held_out.settings):
        column = column_of(training, setting)
        if column is not None:
            is_empty = np.isnan(aligned[0, :, column])
            aligned[:, is_empty, column] = measured[:, is_empty, own]
    return Ratios(*aligned)


def log_errors(training: Sweeps, held_out: Sweeps, predicted: Ratios) -> Ratios:
    """Predicted over measured. The row that a workload gave away is left out, as NaN."""
    errors = np.array(predicted) - measured_at(training, held_out)
    if len(training.settings) > 1:
        anchors = [anchor_of(training, seen) for seen in held_out.observations]
        errors[:, np.arange(len(anchors)), anchors] = np.nan
    return Ratios(*errors)
