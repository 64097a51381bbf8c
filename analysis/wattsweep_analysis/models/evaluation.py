"""Scores a kind of model on whole workloads that it never saw, beside the median curve."""

from dataclasses import dataclass

from wattsweep_analysis.models.anchoring import column_of
from wattsweep_analysis.models.folds import applications, splits
from wattsweep_analysis.models.kinds import Kind, Recipe
from wattsweep_analysis.models.model import fit
from wattsweep_analysis.models.scores import Scores, outcomes, score
from wattsweep_analysis.models.sweeps import Sweeps
from wattsweep_core.errors import InputError
from wattsweep_core.gpu_models import may_be_same_gpu

_MOST_FOLDS = 30


@dataclass(frozen=True, kw_only=True)
class Evaluation(Scores):
    kind: str
    method: str  # how workloads were held out, in words
    median: Scores | None  # of the median curve; None for a table at one setting
    notes: tuple[str, ...]


def evaluate(recipe: Recipe, sweeps: Sweeps, test: Sweeps | None = None) -> Evaluation:
    """Train on `sweeps` and score on `test`; without it, hold each application out in turn."""
    sweeps = sweeps.with_observations(map(recipe.kind.prepare, sweeps.observations))
    recipe.candidates(sweeps)  # so that a table of the wrong sort is named as that
    folds = list(splits(sweeps, _MOST_FOLDS)) if test is None else [(sweeps, test)]
    if not folds:
        raise InputError(
            "With only one workload, none can be held out.",
            "Sweep several workloads, or name another table with --test.",
        )
    scores = _scores(recipe, folds)
    if not scores.points:
        raise InputError(
            "The held-out workloads were measured at no setting that the model was trained on, "
            "other than the one that they are predicted from.",
            "Sweep all workloads over the same settings.",
        )
    has_curve = len(sweeps.settings) > 1
    return Evaluation(
        **vars(scores),
        kind=recipe.kind.value,
        method=_method(sweeps, len(folds)) if test is None else "on the test table",
        median=_scores(Recipe(Kind.MEDIAN), folds) if has_curve else None,
        notes=() if test is None else _notes(sweeps, test),
    )


def _scores(recipe: Recipe, folds: list[tuple[Sweeps, Sweeps]]) -> Scores:
    return score([each for rest, held in folds for each in outcomes(fit(recipe, rest), held)])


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
    if (
        (ours := training.gpu_model)
        and test.gpu_model
        and not may_be_same_gpu(ours, test.gpu_model)
    ):
        notes.append(f"The test table is from another GPU ({test.gpu_model}).")
    return tuple(notes)
