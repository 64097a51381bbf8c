"""A job's rows, one for each of its GPUs, summed into one trial."""

import math
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace
from statistics import fmean

from wattsweep_analysis.curves.estimate import Estimate, total
from wattsweep_core.flags import DISQUALIFYING, Flag
from wattsweep_core.point import Phase, Point, Status
from wattsweep_core.setting import Setting


@dataclass(frozen=True, slots=True)
class Trial:
    rows: tuple[Point, ...]
    time_s: Estimate | None  # None unless the trial is usable
    energy_j: Estimate | None  # of all its GPUs; None unless each has a figure

    @property
    def usable(self) -> bool:
        return self.time_s is not None

    @property
    def setting(self) -> Setting:
        return self.rows[0].setting

    @property
    def is_default(self) -> bool:
        return self.rows[0].is_default

    @property
    def confirms(self) -> bool:
        return self.rows[0].phase is Phase.CONFIRM

    @property
    def group(self) -> frozenset[str | None]:
        """The GPUs that it ran on."""
        return frozenset(row.gpu_uuid for row in self.rows)

    @property
    def gpu_model(self) -> str | None:
        return " + ".join(sorted({row.gpu_model for row in self.rows if row.gpu_model})) or None

    @property
    def flags(self) -> frozenset[Flag]:
        return frozenset(flag for row in self.rows for flag in row.flags)

    @property
    def started_s(self) -> float | None:
        started_at = self.rows[0].started_at
        return started_at.timestamp() if started_at else None

    @property
    def busiest_share(self) -> float:
        """The part of the job's energy that its hungriest GPU used."""
        energies_j = [energy.value for energy in map(_energy_j, self.rows) if energy]
        return max(energies_j) / sum(energies_j) if energies_j else 1.0

    @property
    def fault(self) -> str:
        """Why an unusable trial is left out, in a word or two."""
        if statuses := [row.status for row in self.rows if row.status is not Status.OK]:
            return statuses[0].value
        if flags := sorted(self.flags & DISQUALIFYING):
            return f"flagged {flags[0].value}"
        return "without a time"


def trials_of(points: Iterable[Point]) -> list[Trial]:
    """One unusable row spoils its whole trial: the sum of the others is not the job's energy."""
    rows_by_trial: dict[object, dict[object, Point]] = defaultdict(dict)
    for position, point in enumerate(points):
        trial = point.workload, point.trial_id, point.setting, point.phase
        # A later row for the same GPU is a retry, and replaces the earlier one.
        rows_by_trial[trial][point.gpu_uuid or position] = point
    return [_trial(tuple(rows.values())) for rows in rows_by_trial.values()]


def mean_of(trials: Iterable[Trial], column: str) -> float | None:
    values = [getattr(row, column) for trial in trials for row in trial.rows]
    known = [value for value in values if _positive(value)]
    return fmean(known) if known else None


def _trial(rows: tuple[Point, ...]) -> Trial:
    times_s = [time_s for time_s in map(_time_s, rows) if time_s]
    if len(times_s) < len(rows) or not all(row.usable for row in rows):
        return Trial(rows, None, None)
    energies_j = [energy_j for energy_j in map(_energy_j, rows) if energy_j]
    slowest = max(times_s, key=lambda time_s: time_s.value)
    return Trial(rows, slowest, total(energies_j) if len(energies_j) == len(rows) else None)


def _positive(value: float | None) -> bool:
    return value is not None and 0 < value < math.inf


def _estimate(value: float | None, low: float | None, high: float | None) -> Estimate | None:
    return Estimate.between(value, low, high) if value and _positive(value) else None


def _time_s(row: Point) -> Estimate | None:
    return _estimate(row.time_s, row.time_s_low, row.time_s_high)


def _energy_j(row: Point) -> Estimate | None:
    if row.per == "execution" and row.iterations == 1 and row.time_s_high is None:
        # Its interval is for a gap in the readings, and says nothing of the next execution.
        row = replace(row, energy_j_low=None, energy_j_high=None)
    if energy_j := _estimate(row.energy_j, row.energy_j_low, row.energy_j_high):
        return energy_j
    time_s, power_w = _time_s(row), _estimate(row.power_w, row.power_w_low, row.power_w_high)
    if time_s is None or power_w is None:
        return None
    return Estimate(time_s.value * power_w.value, time_s.margin).widened(power_w.margin)
