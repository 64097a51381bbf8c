"""A fitted model, and the grouped cross-validation that chooses it and sizes its intervals."""

import re
from collections.abc import Callable, Iterator, Sequence
from typing import Annotated, cast

import numpy as np
from pydantic import Field
from threadpoolctl import threadpool_limits

from wattsweep_analysis.grouping import positions_of
from wattsweep_analysis.models import anchoring
from wattsweep_analysis.models.analytical.model import Analytical
from wattsweep_analysis.models.crossbench import OneClock, Scaling
from wattsweep_analysis.models.kinds import Kind, ModelSpec
from wattsweep_analysis.models.observation import Array, Floats, Observation, Stored
from wattsweep_analysis.models.onerun.model import OneRun
from wattsweep_analysis.models.predictor import MedianCurve, Predictor
from wattsweep_analysis.models.regret import RegretModel
from wattsweep_analysis.models.static.model import Neighbours, Published
from wattsweep_analysis.models.sweeps import Ratios, Sweeps
from wattsweep_core.setting import Knob

Form = OneRun | Analytical | Scaling | OneClock | Published | Neighbours | MedianCurve

_FOLDS = 5


class Model(Stored):
    kind: Kind
    variant: str  # the candidate that cross-validation chose
    predictor: Annotated[Form, Field(discriminator="form")]
    half_widths: Array  # as half_widths gives them
    # In percent, on training workloads while they were held out.
    time_mape: float | None
    power_mape: float | None
    training: Sweeps
    regret: RegretModel | None = None

    def forecast(self, observations: Sequence[Observation]) -> Ratios:
        return anchoring.forecast(self.predictor, self.training, observations)

    def costs(self, log_energy: Floats) -> Floats:
        """The best setting of a predicted curve is where this is least."""
        return self.regret.expected_regrets(log_energy) if self.regret else log_energy

    def half_widths_for(self, seen: Observation) -> Floats:
        """A measurement that is not at the reference carries that setting's error everywhere."""
        if isinstance(self.predictor, OneClock):
            return self.half_widths
        anchor = anchoring.anchor_of(self.training, seen)
        widths = np.maximum(self.half_widths, self.half_widths[:, [anchor]])
        if anchor == self.training.reference_column:
            widths = self.half_widths.copy()
        widths[:, anchor] *= 0
        return widths


def fit(spec: ModelSpec, training: Sweeps) -> Model:
    """Choose among the spec's candidates, and size the intervals, on `training` alone."""
    # The matrices are small: more threads only wait for each other, for long on a busy machine.
    with threadpool_limits(1, user_api="blas"):
        return _fit(spec, spec.kind.prepare_all(training))


def _fit(spec: ModelSpec, training: Sweeps) -> Model:
    candidates = spec.candidates(training)
    folds = list(splits(training, _FOLDS)) if spec.can_be_checked_on(training) else []
    errors = {name: held_out_errors(way, training, folds) for name, way in candidates.items()}
    variant = min(errors, key=lambda name: sum(mape(part) or 0 for part in errors[name]))
    return Model(
        kind=spec.kind,
        variant=variant,
        predictor=cast(Form, candidates[variant](training)),
        half_widths=half_widths(training, errors[variant]),
        time_mape=mape(errors[variant].log_time),
        power_mape=mape(errors[variant].log_power),
        training=training,
        regret=_regret(training, folds, errors[variant]) if spec.kind is Kind.ONERUN else None,
    )


def _regret(
    whole: Sweeps, folds: Sequence[tuple[Sweeps, Sweeps]], errors: Ratios
) -> RegretModel | None:
    by_fold = [anchoring.measured_at(whole, held_out).log_energy for _, held_out in folds]
    fold_of = [fold for fold, curves in enumerate(by_fold) for _ in curves]
    return RegretModel.fit(np.concatenate(by_fold), errors.log_energy, fold_of) if folds else None


def mape(log_errors: Floats) -> float | None:
    """The mean absolute percentage error, over the entries that are not NaN."""
    known = log_errors[np.isfinite(log_errors)]
    return 100 * float(np.abs(np.expm1(known)).mean()) if known.size else None


def held_out_errors(
    way: Callable[[Sweeps], Predictor], whole: Sweeps, folds: Sequence[tuple[Sweeps, Sweeps]]
) -> Ratios:
    """Of each workload while it was held out, in the columns of `whole`."""
    parts = [np.empty((2, 0, len(whole.settings)))]
    for training, held_out in folds:
        predicted = anchoring.forecast(way(training), training, held_out.observations)
        part = np.full((2, len(held_out.observations), len(whole.settings)), np.nan)
        columns = [whole.settings.index(setting) for setting in training.settings]
        part[:, :, columns] = anchoring.log_errors(training, held_out, predicted)
        parts.append(part)
    return Ratios(*np.concatenate(parts, axis=1))


# What follows is an input or a parameter: "gemm:n=8192", "cachebench/input003".
_VARIANT = re.compile(r"[:/].*", re.S)


def applications(sweeps: Sweeps) -> list[list[int]]:
    """The rows of each application: its variants would give a held-out workload away.

    They are in order of time, so that neither names nor the order of rows decide the folds.
    """
    names = (_VARIANT.sub("", seen.workload) or seen.workload for seen in sweeps.observations)
    groups = list(positions_of(names).values())
    if len(groups) == 1:
        groups = [[row] for row in groups[0]]
    return sorted(groups, key=lambda rows: min(sweeps.observations[r].time_s or 0 for r in rows))


def splits(sweeps: Sweeps, most: int) -> Iterator[tuple[Sweeps, Sweeps]]:
    """Training and held-out workloads, for up to `most` folds. None with only one workload."""
    groups = applications(sweeps)
    folds = min(most, len(groups))
    for fold in range(folds if folds > 1 else 0):
        held_out = {row for group in groups[fold::folds] for row in group}
        rest = [row for row in range(len(sweeps.observations)) if row not in held_out]
        yield sweeps.take(rest), sweeps.take(sorted(held_out))


LEVEL = 0.95
_FEWEST_WORKLOADS = 5
# Noise in the measurement counts like a setting this far from the reference.
_NOISE_DEPTH = 0.03
# The trend over settings counts like this many workloads at each of them.
_TREND_WEIGHT = 5


def half_widths(training: Sweeps, errors: Ratios) -> Floats:
    """95% intervals by conformal prediction, from the errors on held-out training workloads.

    They are of the logarithms of time, power and energy, by setting; NaN if too little is known.
    """
    depths = _NOISE_DEPTH + sum(np.abs(training.depths(knob)) for knob in Knob)
    quantities = (errors.log_time, errors.log_power, errors.log_energy)
    return np.array([_half_widths(np.abs(sizes), np.asarray(depths)) for sizes in quantities])


def _half_widths(sizes: Floats, depths: Floats) -> Floats:
    """Each setting's typical error, times the multiple of it that 95% of all errors stay within."""
    known = np.isfinite(sizes)
    workloads = int(known.any(axis=1).sum())
    if workloads < _FEWEST_WORKLOADS:
        return np.full(len(depths), np.nan)
    trend = depths * np.nansum(sizes) / (known * depths).sum()
    typical = (np.nansum(sizes, axis=0) + _TREND_WEIGHT * trend) / (
        known.sum(axis=0) + _TREND_WEIGHT
    )
    # One workload's errors go together, so the allowance for a small sample counts workloads.
    level = min(1.0, LEVEL * (workloads + 1) / workloads)
    widths: Floats = typical * np.nanquantile(sizes / np.maximum(typical, 1e-12), level)
    return widths


class Refitter:
    """Fits a onerun model again without the signals that an input lacks.

    Guessing them instead would give the narrow intervals of a model that knows more than it does.
    """

    def __init__(self, model: Model) -> None:
        self._whole = model
        self._fitted: dict[tuple[str, ...], Model] = {(): model}

    def lacking(self, seen: Observation) -> tuple[str, ...]:
        if not isinstance(self._whole.predictor, OneRun):
            return ()
        gauge = self._whole.predictor.gauge
        return tuple(sorted(gauge.full_scale.keys() - gauge.read(seen).keys()))

    def model_for(self, seen: Observation) -> Model:
        lacking = self.lacking(seen)
        if lacking not in self._fitted:
            spec = ModelSpec(self._whole.kind, without_signals=lacking)
            self._fitted[lacking] = fit(spec, self._whole.training)
        return self._fitted[lacking]
