"""A tuned job's whole cycle: its steps, and each kind of pause as often as it comes.

Trials compare steps with steps. This adds the pauses back, so that every figure of a curve is
that of the whole job, for one step.
"""

import math
from collections.abc import Callable, Sequence
from functools import cached_property
from itertools import pairwise
from statistics import fmean
from typing import NamedTuple

from wattsweep_analysis.curves.estimate import Z_95, Estimate
from wattsweep_analysis.curves.pauses import Frequency, Pause, PauseKind, StepResponse, kinds_of
from wattsweep_analysis.grouping import grouped
from wattsweep_core.flags import Flag
from wattsweep_core.phases import MOST_PAUSES, SWITCHED
from wattsweep_core.point import OUTSIDE_SEARCH, Phase, Point
from wattsweep_core.setting import Setting

Rows = Sequence[Point]  # of one trial
Ratios = dict[Setting, Estimate]

_BETWEEN_TRIALS = 0.003  # by how much steps differ beyond what a trial's interval shows


class Part(NamedTuple):
    """One kind of pause, as its share of a step."""

    kind: PauseKind
    frequency: Frequency

    @property
    def time_s(self) -> float:
        return self.kind.time_s * self.frequency.per_step

    @property
    def energy_j(self) -> float:
        return (self.kind.energy_j or 0.0) * self.frequency.per_step


class Cycle:
    """`trials` are all those of one search of one job, in order: its steps, pauses and holds."""

    def __init__(self, trials: Sequence[Rows], later_rounds: int = 0) -> None:
        self.search_round, self.later_rounds = trials[0][0].search_round or 0, later_rounds
        trials = [
            [row for row in rows if Flag.IDLE_GPU not in row.flags] or rows for rows in trials
        ]
        timed = [rows for rows in trials if rows[0].time_s and all(row.usable for row in rows)]
        alike = [rows for rows in timed if len({row.setting for row in rows}) == 1]
        self._steps = [rows for rows in alike if rows[0].job_phase is None]
        self._pauses = [_pause(rows) for rows in timed if rows[0].job_phase is not None]
        self._seen = [rows[0] for rows in trials if rows[0].job_phase is None and rows[0].time_s]

    @property
    def last_step(self) -> float:
        return max((_end(row) for row in self._seen), default=0.0)

    @property
    def first_step(self) -> float:
        """Pauses are noted from a job's first steps, before its first trial has any figure."""
        return min((row.first_step or 0.0 for row in self._seen), default=0.0)

    @property
    def steps_seen(self) -> float:
        """A job that was started again may count from 0 again."""
        ends = [_end(a) for a, b in pairwise(self._seen) if _end(b) < (a.first_step or 0.0)]
        began = self.first_step if self.search_round else 0.0
        return max(sum(ends) + (_end(self._seen[-1]) if self._seen else 0.0) - began, 1.0)

    @property
    def watched_s(self) -> float:
        return sum(row.gpu_time_s or 0.0 for row in self._seen)

    @cached_property
    def parts(self) -> list[Part]:
        default = next((rows[0].setting for rows in self._steps if rows[0].is_default), None)
        if default is None or not self._pauses:
            return []
        by_setting = grouped(self._steps, lambda rows: rows[0].setting)
        steps = {setting: _response(own) for setting, own in by_setting.items()}
        steps_seen, last_step = self.steps_seen, self.last_step
        if len(self._pauses) >= MOST_PAUSES:
            unwatched = last_step - self._pauses[-1].step
            steps_seen, last_step = max(steps_seen - unwatched, 1.0), last_step - unwatched
        kinds = kinds_of(self._pauses, steps, default)
        return [Part(kind, kind.frequency(steps_seen, last_step)) for kind in kinds]

    def without_drift(self, amount: Estimate, row: Point) -> Estimate:
        """A trial's time or energy, as it would have been in the middle of the search."""
        middle, growth = self._drift
        return Estimate(amount.value * math.exp(growth * (middle - _middle(row))), amount.margin)

    @cached_property
    def _drift(self) -> tuple[float, float]:
        """A step, and the growth of log time for each step: from repeats of one setting alone."""
        rows = [rows[0] for rows in self._steps if rows[0].phase not in OUTSIDE_SEARCH]
        spread = covariation = 0.0
        for own in grouped(rows, lambda row: row.setting).values():
            weights = [1 / (_error(row) ** 2 + _BETWEEN_TRIALS**2) for row in own]
            centre = fmean(map(_middle, own), weights)
            for row, weight in zip(own, weights, strict=True):
                spread += weight * (_middle(row) - centre) ** 2
                covariation += weight * (_middle(row) - centre) * math.log(row.time_s or 1.0)
        if spread < 1 or abs(covariation) <= math.sqrt(spread):
            return 0.0, 0.0
        # It is shrunk by its own variance, so that noise seldom passes for drift.
        return fmean(map(_middle, rows)), covariation / spread - 1 / covariation

    def whole_time(self, default_s: float, ratios: Ratios) -> tuple[float, Ratios]:
        """From a step's time at the default and its ratios, those of the cycle."""
        return self._whole(default_s, ratios, lambda part: part.time_s, PauseKind.time_ratio)

    def whole_energy(self, default_j: float, ratios: Ratios) -> tuple[float, Ratios]:
        return self._whole(default_j, ratios, lambda part: part.energy_j, PauseKind.energy_ratio)

    def whole_host(
        self, default_w: float, ratios: Ratios, step_s: float, time_ratios: Ratios
    ) -> tuple[float, Ratios]:
        """From the host's power in a step and the step's time, its mean power over the cycle.

        A pause in which it was not measured is given that of the default's steps.
        """
        if not (self.parts and ratios):
            return default_w, ratios
        pauses_w = [part.kind.host_power_w or default_w for part in self.parts]
        whole_w = fmean([default_w, *pauses_w], [step_s, *(part.time_s for part in self.parts)])
        composed = {}
        for setting, step in ratios.items():
            own_w, own_s = default_w * step.value, step_s * time_ratios[setting].value
            pauses_s = [part.time_s * part.kind.time_ratio(setting).value for part in self.parts]
            mean_w = fmean([own_w, *pauses_w], [own_s, *pauses_s])
            share = own_w * own_s / (mean_w * (own_s + sum(pauses_s)))
            composed[setting] = Estimate(mean_w / whole_w, step.margin and step.margin * share)
        return whole_w, composed

    def doubts(self, setting: Setting, whole_s: float, ratio: float) -> list[float]:
        """What each part adds to the margin of a cycle's time `ratio` at a setting."""
        return [
            _margin(part, part.kind.time_ratio(setting), ratio) * part.time_s / whole_s / ratio
            for part in self.parts
        ]

    def _whole(
        self,
        of_step: float,
        ratios: Ratios,
        amount_of: Callable[[Part], float],
        ratio_of: Callable[[PauseKind, Setting], Estimate],
    ) -> tuple[float, Ratios]:
        if not (self.parts and ratios):
            return of_step, ratios
        whole = of_step + sum(map(amount_of, self.parts))
        composed = {}
        for setting, step in ratios.items():
            own = [(p, amount_of(p) / whole, ratio_of(p.kind, setting)) for p in self.parts]
            of_steps = of_step / whole * step.value
            value = of_steps + sum(share * ratio.value for _, share, ratio in own)
            margins = [share * _margin(part, ratio, value) for part, share, ratio in own]
            margin = math.hypot(of_steps * (step.margin or 0.0), *margins) / value
            composed[setting] = step if step == Estimate(1.0) else Estimate(value, margin)
        return whole, composed


def _margin(part: Part, ratio: Estimate, whole_ratio: float) -> float:
    """A wrong frequency matters as far as the part answers the setting unlike the whole."""
    from_frequency = Z_95 * part.frequency.doubt * (ratio.value - whole_ratio)
    return math.hypot(ratio.value * (ratio.margin or 0.0), from_frequency)


def with_cycles(trials: Sequence[Rows]) -> list[tuple[Rows, Cycle | None]]:
    """The trials that are points of curves, each with its job's cycle if it has one.

    Pauses and holds are no such points. Of a job that was tuned again because it changed, only
    one search counts: the last that got furthest.
    """
    kept: list[tuple[Rows, Cycle | None]] = []
    tuned = []
    for rows in trials:
        if rows[0].search_round is not None:
            tuned.append(rows)
        elif rows[0].job_phase is None and rows[0].phase not in OUTSIDE_SEARCH:
            kept.append((rows, None))
    for own in grouped(tuned, lambda rows: rows[0].workload).values():
        rounds = grouped(own, lambda rows: rows[0].search_round or 0)
        number = max(rounds, key=lambda number: (_progress(rounds[number]), number))
        has_steps = any(rows[0].first_step is not None for rows in rounds[number])
        cycle = Cycle(rounds[number], max(rounds) - number) if has_steps else None
        kept += [
            (rows, cycle if rows[0].first_step is not None else None)
            for rows in rounds[number]
            if rows[0].job_phase is None and rows[0].phase not in OUTSIDE_SEARCH
        ]
    return kept


def _progress(trials: Sequence[Rows]) -> tuple[bool, bool]:
    rows = [rows[0] for rows in trials if rows[0].job_phase is None and rows[0].usable]
    is_confirmed = any(row.phase is Phase.CONFIRM and row.is_default for row in rows)
    return is_confirmed, any(not row.is_default for row in rows)


def _end(row: Point) -> float:
    return (row.first_step or 0.0) + (row.iterations or 0.0)


def _middle(row: Point) -> float:
    return (row.first_step or 0.0) + (row.iterations or 0.0) / 2


def _error(row: Point) -> float:
    """The standard error of its log time."""
    return (
        ((row.time_s_high or 0.0) / row.time_s - 1) / Z_95 if row.time_s_high and row.time_s else 0
    )


def _power_w(rows: Rows) -> float | None:
    return sum(row.power_w or 0.0 for row in rows) if all(row.power_w for row in rows) else None


def _mean(values: Sequence[float | None]) -> float | None:
    return fmean(known) if (known := [value for value in values if value]) else None


def _response(trials: Sequence[Rows]) -> StepResponse:
    return StepResponse(
        core_mhz=_mean([row.achieved_core_mhz for rows in trials for row in rows]),
        mem_mhz=_mean([row.achieved_mem_mhz for rows in trials for row in rows]),
        time_s=fmean(rows[0].time_s or 0.0 for rows in trials),
        power_w=_mean([_power_w(rows) for rows in trials]),
    )


def _pause(rows: Rows) -> Pause:
    first = rows[0]
    time_s = first.time_s or 0.0
    hosts_w = [row.host_power_w or 0.0 for row in rows]
    return Pause(
        name=first.job_phase or "",
        setting=None if first.stop_reason == SWITCHED else first.setting,
        time_s=time_s,
        error_s=((first.time_s_high or time_s) - time_s) / Z_95,
        power_w=_power_w(rows),
        gpu_power_w=max(row.power_w or 0.0 for row in rows),
        busy_share=max(1.0 if row.utilization is None else row.utilization for row in rows),
        core_mhz=_mean([row.achieved_core_mhz for row in rows]),
        step=first.first_step or 0.0,
        host_power_w=sum(hosts_w) if all(hosts_w) else None,
    )
