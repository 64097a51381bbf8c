"""The measured curves of several workloads on one GPU model, as two matrices."""

import math
import warnings
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from wattsweep_analysis.curves import Curve
from wattsweep_analysis.models.observation import Array, Floats, Observation, Stored
from wattsweep_core.setting import Knob, Setting


class Ratios(NamedTuple):
    """Logarithms of ratios: a row for each workload, a column for each setting, NaN if unknown."""

    log_time: Floats
    log_power: Floats

    @property
    def log_energy(self) -> Floats:
        return self.log_time + self.log_power

    def relative_to(self, columns: Sequence[int]) -> "Ratios":
        """The same curves, each divided by its value in its own column."""
        rows = np.arange(len(columns))
        return Ratios(*(values - values[rows, list(columns)][:, None] for values in self))


class Sweeps(Stored):
    """Each row is relative to its own observation, which on a full grid is at the reference."""

    settings: tuple[Setting, ...]
    reference: Setting
    observations: tuple[Observation, ...]
    log_time: Array
    log_power: Array

    @classmethod
    def of(cls, observed: Sequence[tuple[Observation, Curve]]) -> "Sweeps":
        swept = {point.setting for _, curve in observed for point in curve.points}
        settings = sorted(swept, key=lambda setting: setting.height)
        column_of = {setting: column for column, setting in enumerate(settings)}
        log_time, log_power = np.full((2, len(observed), len(settings)), np.nan)
        for row, (seen, curve) in enumerate(observed):
            for point in curve.points:
                log_time[row, column_of[point.setting]] = math.log(point.time_ratio.value)
                if point.power_w and seen.power_w:
                    ratio = point.power_w / seen.power_w
                    log_power[row, column_of[point.setting]] = math.log(ratio)
        observations = tuple(seen for seen, _ in observed)
        return cls(
            settings=tuple(settings),
            reference=_usual_setting(observations),
            observations=observations,
            log_time=log_time,
            log_power=log_power,
        )

    def take(self, rows: Sequence[int]) -> "Sweeps":
        """Some of the workloads, and only the settings at which those were measured."""
        columns = np.flatnonzero(np.isfinite(self.log_time[list(rows)]).any(axis=0))
        observations = tuple(self.observations[row] for row in rows)
        return Sweeps(
            settings=tuple(self.settings[column] for column in columns),
            reference=_usual_setting(observations),
            observations=observations,
            log_time=self.log_time[list(rows)][:, columns],
            log_power=self.log_power[list(rows)][:, columns],
        )

    @property
    def gpu_model(self) -> str | None:
        return self.observations[0].gpu_model

    @property
    def reference_column(self) -> int:
        return self.settings.index(self.reference)

    @property
    def ratios(self) -> Ratios:
        """Relative to the reference. A workload that lacks it is joined on by the median curve."""
        own = [self.settings.index(seen.setting) for seen in self.observations]
        joined = []
        for values in (self.log_time, self.log_power):
            relative = values - values[:, [self.reference_column]]
            bridged = values + np.nan_to_num(column_medians(relative))[own, None]
            joined.append(np.where(np.isnan(relative), bridged, relative))
        return Ratios(*joined)

    def levels(self, knob: Knob) -> Floats:
        """The knob's value at each setting, or NaN where nothing tells it.

        A knob that is left alone counts as the highest value set, or as the core clock achieved.
        """
        values = [setting.get(knob) for setting in self.settings]
        found = max(filter(None, values), default=math.nan)
        if knob is Knob.CORE:
            unlocked = [seen for seen in self.observations if seen.setting.core_mhz is None]
            found = max(filter(None, (seen.achieved_core_mhz for seen in unlocked)), default=found)
        return np.array([value or found for value in values], dtype=np.float64)

    def depths(self, knob: Knob) -> Floats:
        """How far below the reference each setting is: the logarithm of the knob's ratio."""
        levels = self.levels(knob)
        depths: Floats = np.nan_to_num(np.log(levels[self.reference_column] / levels))
        return depths


def column_medians(values: Floats) -> Floats:
    """NaN where a column holds nothing else."""
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        medians: Floats = np.nanmedian(values, axis=0)
    return medians


def _usual_setting(observations: Iterable[Observation]) -> Setting:
    counts = Counter(seen.setting for seen in observations)
    return max(counts, key=lambda setting: (counts[setting], setting.height))
