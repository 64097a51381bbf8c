"""Leaves a trial out of the search once its repeats have contradicted it."""

from collections.abc import Sequence
from statistics import median

from wattsweep_analysis.curves import Trial
from wattsweep_analysis.grouping import grouped

_MOST_DISAGREEMENT = 0.06  # of the logs


def without_outliers(trials: Sequence[Trial]) -> list[Trial]:
    """A setting's first trial is judged by the later ones.

    The trials of a job's steps are all kept, since they differ as the job drifts.
    """
    repeats = grouped((t for t in trials if t.usable and not t.cycle), lambda t: t.setting)
    outliers = [first for first, *later in repeats.values() if _disagrees(first, later)]
    return [trial for trial in trials if not any(trial is outlier for outlier in outliers)]


def _disagrees(first: Trial, later: Sequence[Trial]) -> bool:
    times = [trial.time_s.log for trial in (first, *later) if trial.time_s]
    energies = [trial.energy_j.log for trial in (first, *later) if trial.energy_j]
    return any(
        len(logs) == 1 + len(later) > 1 and abs(logs[0] - median(logs[1:])) > _MOST_DISAGREEMENT
        for logs in (times, energies)
    )
