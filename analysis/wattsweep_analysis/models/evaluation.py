"""Scores a kind of model on whole workloads that it never saw, beside the median curve."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from statistics import fmean

import numpy as np

from wattsweep_analysis.models.anchoring import column_of, log_errors, measured_at
from wattsweep_analysis.models.kinds import Kind, ModelSpec
from wattsweep_analysis.models.model import Model, Refitter, applications, fit, mape, splits
from wattsweep_analysis.models.observation import Floats
from wattsweep_analysis.models.sweeps import Sweeps
from wattsweep_analysis.pareto import pareto_front
from wattsweep_core.errors import InputError
from wattsweep_core.gpu_models import may_be_same_gpu
from wattsweep_core.setting import Setting


@dataclass(frozen=True, kw_only=True)
class WorstCase:
    workload: str
    setting: Setting
    error: float  # in percent; positive where the prediction is too high


@dataclass(frozen=True, kw_only=True)
class WorkloadScore:
    workload: str
    time_mape: float | None
    power_mape: float | None
    energy_regret: float | None


@dataclass(frozen=True, kw_only=True)
class Scores:
    """All in percent but the hypervolume gap. None where data or model has no such figure."""

    points: int  # that were scored
    time_mape: float | None
    power_mape: float | None
    energy_mape: float | None
    speedup_mape: float | None  # of 1 / time
    worst_time: WorstCase | None
    worst_power: WorstCase | None
    worst_energy: WorstCase | None
    # How many measurements fell within the 95% intervals.
    time_coverage: float | None
    power_coverage: float | None
    energy_coverage: float | None
    # The energy that the predicted best setting uses beyond the measured best: mean and worst.
    energy_regret: float | None
    worst_energy_regret: float | None
    hypervolume_gap: float | None
    workloads: tuple[WorkloadScore, ...]


@dataclass(frozen=True)
class HeldOutErrors:
    """Of one held-out workload. Arrays are (time, power and energy; settings), of logarithms."""

    workload: str
    settings: Sequence[Setting]
    errors: Floats
    half_widths: Floats
    regret_and_gap: tuple[float, float] | None


def held_out_results(whole: Model, held_out: Sweeps) -> Iterator[HeldOutErrors]:
    """Each workload is predicted alone, from its observation, as `predict` would."""
    refitter = Refitter(whole)
    for row, raw in enumerate(held_out.observations):
        seen, own = whole.kind.prepare(raw), held_out.take([row])
        model = refitter.model_for(seen)
        predicted, measured = model.forecast([seen]), measured_at(model.training, own)
        errors = log_errors(model.training, own, predicted)
        ours, true = (np.concatenate([c.log_time, c.log_energy]) for c in (predicted, measured))
        yield HeldOutErrors(
            workload=seen.workload,
            settings=model.training.settings,
            errors=np.concatenate([*errors, errors.log_energy]),
            half_widths=model.half_widths_for(seen),
            regret_and_gap=regret_and_gap(ours, true, model.costs(ours[1])),
        )


def score(results: Sequence[HeldOutErrors]) -> Scores:
    errors = np.hstack([result.errors for result in results])
    widths = np.hstack([result.half_widths for result in results])
    places = [(result.workload, setting) for result in results for setting in result.settings]
    worst = [_worst(row, places) for row in errors]
    coverage = [_coverage(*rows) for rows in zip(errors, widths, strict=True)]
    choices = [result.regret_and_gap for result in results if result.regret_and_gap]
    regrets = [100 * regret for regret, _ in choices]
    return Scores(
        points=int(np.isfinite(errors[0]).sum()),
        time_mape=mape(errors[0]),
        power_mape=mape(errors[1]),
        energy_mape=mape(errors[2]),
        speedup_mape=mape(-errors[0]),
        worst_time=worst[0],
        worst_power=worst[1],
        worst_energy=worst[2],
        time_coverage=coverage[0],
        power_coverage=coverage[1],
        energy_coverage=coverage[2],
        energy_regret=fmean(regrets) if choices else None,
        worst_energy_regret=max(regrets, default=None),
        hypervolume_gap=fmean(gap for _, gap in choices) if choices else None,
        workloads=tuple(map(_workload_score, sorted(results, key=lambda r: r.workload))),
    )


def _workload_score(result: HeldOutErrors) -> WorkloadScore:
    return WorkloadScore(
        workload=result.workload,
        time_mape=mape(result.errors[0]),
        power_mape=mape(result.errors[1]),
        energy_regret=100 * result.regret_and_gap[0] if result.regret_and_gap else None,
    )


def _worst(errors: Floats, places: Sequence[tuple[str, Setting]]) -> WorstCase | None:
    if np.isnan(errors).all():
        return None
    percentages = 100 * np.expm1(errors)
    index = int(np.nanargmax(np.abs(percentages)))
    workload, setting = places[index]
    return WorstCase(workload=workload, setting=setting, error=float(percentages[index]))


def _coverage(errors: Floats, half_widths: Floats) -> float | None:
    known = np.isfinite(errors + half_widths)
    return 100 * float((np.abs(errors) <= half_widths)[known].mean()) if known.any() else None


# Fan et al. measure the area from no speed and twice the reference's energy.
_WORST_ENERGY_RATIO = 2.0


def regret_and_gap(
    predicted: Floats, measured: Floats, costs: Floats | None = None
) -> tuple[float, float] | None:
    """Each is (log time, log energy) by setting. None where no setting has both of both.

    Regret is the measured energy at the predicted best, over the least measured, less one. The gap
    is the hypervolume that the measured Pareto front covers and the predicted set misses. The
    predicted best has the least of `costs`, which are its energies unless they are given.
    """
    known = np.flatnonzero(np.isfinite([*predicted, *measured]).all(axis=0)).tolist()
    if len(known) < 2:
        return None
    chosen = pareto_front(known, lambda column: (predicted[0, column], predicted[1, column]))
    ranked = predicted[1] if costs is None else costs
    best = min(known, key=lambda column: (ranked[column], predicted[0, column]))
    regret = np.expm1(measured[1, best] - measured[1, known].min())
    return float(regret), _hypervolume(measured[:, known]) - _hypervolume(measured[:, chosen])


def _hypervolume(points: Floats) -> float:
    area, ceiling = 0.0, _WORST_ENERGY_RATIO
    for time, energy in pareto_front(np.exp(points.T).tolist(), lambda pair: (pair[0], pair[1])):
        if energy < ceiling:
            area += (ceiling - energy) / time
            ceiling = energy
    return area


_MOST_FOLDS = 30


@dataclass(frozen=True, kw_only=True)
class Evaluation(Scores):
    kind: str
    method: str  # how workloads were held out, in words
    median: Scores | None  # of the median curve; None for a table at one setting
    notes: tuple[str, ...]


def evaluate(spec: ModelSpec, sweeps: Sweeps, test: Sweeps | None = None) -> Evaluation:
    """Train on `sweeps` and score on `test`; without it, hold each application out in turn."""
    sweeps = spec.kind.prepare_all(sweeps)
    spec.candidates(sweeps)  # so that a table of the wrong sort is named as that
    folds = list(splits(sweeps, _MOST_FOLDS)) if test is None else [(sweeps, test)]
    if not folds:
        raise InputError(
            "With only one workload, none can be held out.",
            "Sweep several workloads, or name another table with --test.",
        )
    scores = _scores(spec, folds)
    if not scores.points:
        raise InputError(
            "The held-out workloads were measured at no setting that the model was trained on, "
            "other than the one that they are predicted from.",
            "Sweep all workloads over the same settings.",
        )
    has_curve = len(sweeps.settings) > 1
    return Evaluation(
        **vars(scores),
        kind=spec.kind.value,
        method=_method(sweeps, len(folds)) if test is None else "on the test table",
        median=_scores(ModelSpec(Kind.MEDIAN), folds) if has_curve else None,
        notes=() if test is None else _notes(sweeps, test),
    )


def _scores(spec: ModelSpec, folds: list[tuple[Sweeps, Sweeps]]) -> Scores:
    return score([each for rest, held in folds for each in held_out_results(fit(spec, rest), held)])


def _method(sweeps: Sweeps, folds: int) -> str:
    groups = len(applications(sweeps))
    what = "workloads" if groups == len(sweeps.observations) else "applications"
    return f"holding out each of {groups} {what} " + (
        "in turn" if folds == groups else f"in one of {folds} folds"
    )


def _notes(training: Sweeps, test: Sweeps) -> tuple[str, ...]:
    notes = []
    if untrained := sum(column_of(training, setting) is None for setting in test.settings):
        notes.append(
            f"{untrained} of the test table's {len(test.settings)} settings are not in the "
            "training table, and are not scored."
        )
    if astray := sum(column_of(training, seen.setting) is None for seen in test.observations):
        notes.append(
            f"{astray} test workloads have no row at the reference ({training.reference}). Their "
            "highest setting is taken for it, which adds to the errors."
        )
    trained = {seen.workload for seen in training.observations}
    if shared := sum(seen.workload in trained for seen in test.observations):
        notes.append(f"{shared} test workloads are in the training table too, which flatters it.")
    ours, theirs = training.gpu_model, test.gpu_model
    if ours and theirs and not may_be_same_gpu(ours, theirs):
        notes.append(f"The test table is from another GPU ({test.gpu_model}).")
    return tuple(notes)
