"""A job's rows, one for each of its GPUs, summed into one trial."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from statistics import fmean

from wattsweep_analysis.curves.cycle import Cycle, with_cycles
from wattsweep_analysis.curves.estimate import Estimate, total
from wattsweep_core.flags import DISQUALIFYING, Flag
from wattsweep_core.gpu import Source
from wattsweep_core.point import OUTSIDE_SEARCH, Phase, Point, Status
from wattsweep_core.setting import Setting

MIXED = "at mixed settings"


@dataclass(frozen=True, slots=True)
class Trial:
    """One workload measured once. Its GPUs may be on several nodes, each at its own setting."""

    rows: tuple[Point, ...]
    time_s: Estimate | None  # of its slowest GPU; None unless every row is usable
    energy_j: Estimate | None  # of all its GPUs; None unless each has a figure
    is_mixed: bool = False  # its GPUs differ in their settings
    cycle: Cycle | None = None  # of a tuned job, of which the trial holds only steps

    @property
    def usable(self) -> bool:
        """Whether it is a point of a curve. A mixed trial is one of none of its settings."""
        return self.time_s is not None and not self.is_mixed

    @property
    def settings(self) -> tuple[Setting, ...]:
        """One for each row."""
        return tuple(row.setting for row in self.rows)

    @property
    def setting(self) -> Setting:
        """That of every GPU, unless the trial is mixed."""
        return self.rows[0].setting

    @property
    def is_default(self) -> bool:
        return self.rows[0].is_default and not self.is_mixed

    @property
    def confirms(self) -> bool:
        return self.rows[0].phase is Phase.CONFIRM and not self.is_mixed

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
    def host_power_w(self) -> Estimate | None:
        """The job's share of its hosts. None unless each row has a figure."""
        host_w = _host_w(self.rows)
        return None if host_w is None else Estimate(host_w)

    @property
    def fault(self) -> str:
        """Why an unusable trial is left out, in a word or two."""
        if statuses := [row.status for row in self.rows if row.status is not Status.OK]:
            return statuses[0].value
        if flags := sorted(self.flags & DISQUALIFYING):
            return f"flagged {flags[0].value}"
        return "without a time" if self.time_s is None else MIXED

    def value(self, quantity: str) -> float | None:
        """What a limit is held against: the highest over the GPUs. None unless each has one."""
        if quantity == "power_w" and self.time_s and self.energy_j:  # a table may give no power
            return self.energy_j.value / self.time_s.value * self.busiest_share
        values = [value for row in self.rows if (value := row.value(quantity)) is not None]
        return float(max(values)) if len(values) == len(self.rows) else None


def trials_of(points: Iterable[Point]) -> list[Trial]:
    """One unusable row spoils its whole trial: the sum of the others is not the job's energy."""
    points = list(points)
    trials = rows_by_trial(points)
    if idle := idle_gpus(points):
        trials = [_without(idle, rows) for rows in trials]
    return [_trial(tuple(rows), cycle) for rows, cycle in with_cycles(trials)]


def idle_gpus(points: Sequence[Point]) -> set[tuple[str, str | None]]:
    """Each workload with a GPU that it left idle. A trial may be too short to be flagged for it."""
    idle = {(row.workload, row.gpu_uuid) for row in points if Flag.IDLE_GPU in row.flags}
    worked = (row for row in points if row.utilization and Flag.IDLE_GPU not in row.flags)
    return idle and idle - {(row.workload, row.gpu_uuid) for row in worked}


def _without(idle: set[tuple[str, str | None]], rows: tuple[Point, ...]) -> tuple[Point, ...]:
    """The GPUs that worked take over the others' shares of the host."""
    working = tuple(row for row in rows if (row.workload, row.gpu_uuid) not in idle) or rows
    if (host_w := _host_w(rows)) is None or (own_w := _host_w(working)) is None:
        return working
    return tuple(
        replace(row, host_power_w=(_host_w([row]) or 0.0) * host_w / own_w) for row in working
    )


def _host_w(rows: Sequence[Point]) -> float | None:
    """A table may give only the host's energy."""
    shares_w = [
        row.host_power_w or (row.host_energy_j and row.time_s and row.host_energy_j / row.time_s)
        for row in rows
    ]
    return sum(filter(None, shares_w)) if all(map(_positive, shares_w)) else None


def is_pause_or_hold(row: Point) -> bool:
    """Such a row is no point of any curve, plot or table."""
    return row.job_phase is not None or row.phase in OUTSIDE_SEARCH


def rows_by_trial(points: Iterable[Point]) -> list[tuple[Point, ...]]:
    """Rows with one id are one trial, whatever their settings, if wattsweep gave them that id.

    Other people's ids may only number the repeats of each setting. So may an id under which one
    GPU has two settings.
    """
    keyed = [(p, (p.workload, p.trial_id, p.phase), p.setting) for p in points]
    first_settings: dict[object, Setting] = {}
    reused = {
        key
        for point, key, setting in keyed
        if first_settings.setdefault((key, point.gpu_uuid), setting) != setting
    }
    trials: dict[object, dict[object, Point]] = defaultdict(dict)
    for position, (point, key, setting) in enumerate(keyed):
        names_a_job = point.gpu_uuid and point.source is not Source.IMPORTED and key not in reused
        # A later row for the same GPU is a retry, and replaces the earlier one.
        trials[key if names_a_job else (key, setting)][point.gpu_uuid or position] = point
    return [tuple(rows.values()) for rows in trials.values()]


def is_mixed(rows: Sequence[Point]) -> bool:
    return len(rows) > 1 and len({row.setting for row in rows}) > 1


def mean_of(trials: Iterable[Trial], column: str) -> float | None:
    values = [getattr(row, column) for trial in trials for row in trial.rows]
    known = [value for value in values if _positive(value)]
    return fmean(known) if known else None


def _trial(rows: tuple[Point, ...], cycle: Cycle | None) -> Trial:
    times_s = [time_s for time_s in map(_time_s, rows) if time_s]
    if len(times_s) < len(rows) or not all(row.usable for row in rows):
        return Trial(rows, None, None, is_mixed(rows))
    energies_j = [energy_j for energy_j in map(_energy_j, rows) if energy_j]
    slowest = max(times_s, key=lambda time_s: time_s.value)
    energy_j = total(energies_j) if len(energies_j) == len(rows) else None
    if cycle is not None:
        slowest = cycle.without_drift(slowest, rows[0])
        energy_j = energy_j and cycle.without_drift(energy_j, rows[0])
    return Trial(rows, slowest, energy_j, is_mixed(rows), cycle)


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


def work_of(trials: Iterable[Trial]) -> tuple[float, str] | None:
    """The work that a trial's time and energy are for, on all its GPUs, and its unit."""
    rows = next((trial.rows for trial in trials if trial.time_s), ())
    if items := sum(row.work_items or 0.0 for row in rows):
        item = rows[0].work_item or "item"
        return items, item + ("es" if item.endswith("s") else "s")
    operations = sum(row.work_operations or 0.0 for row in rows)
    traffic_bytes = sum(row.work_bytes or 0.0 for row in rows)
    # Code that moves more bytes than it does operations is judged by its bytes.
    if traffic_bytes > operations:
        return traffic_bytes / 1e9, "GB"
    return (operations / 1e9, "GFLOP") if operations else None
