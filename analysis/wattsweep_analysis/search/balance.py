"""Lowers the GPUs of a job that wait for its others, after their common setting has been found.

A waiting GPU may spin and look fully used, so its slack is found by trial. It is slowed until the
whole job waits for it, and the job's time then tells what share of a step is its own work.
"""

import math
from collections.abc import Generator, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from statistics import fmean, variance
from typing import NamedTuple

import numpy as np

from wattsweep_analysis.curves.estimate import Estimate, scatter_margin
from wattsweep_analysis.curves.trials import mean_of, trials_of
from wattsweep_analysis.goal import Goal
from wattsweep_analysis.recommendation.certainty import SLOWDOWN_TOLERANCE
from wattsweep_core.flags import Flag
from wattsweep_core.point import Point
from wattsweep_core.quantities import percent
from wattsweep_core.setting import Knob, Setting

Settings = tuple[Setting, ...]  # one for each GPU, in the order of a trial's rows

_LOWEST_SHARE = 0.6  # of the common clock or limit
_MOST_CLASSES = 8
_SPARE_TIMES = (0.005, 0.02, 0.05)  # what a lowered GPU still waits; more if the job is slowed
_UNNOTICED = 0.005  # of the job's time
_PAIRS = 4


@dataclass(frozen=True)
class Balance:
    """Savings and slowdowns are fractions of the common setting's, and bounded at 95%."""

    is_kept: bool
    reason: str
    settings: dict[str, Setting]  # by GPU UUID; empty unless it is kept
    energy_saving: float | None = None
    energy_saving_low: float | None = None
    energy_saving_high: float | None = None
    slowdown: float | None = None
    slowdown_low: float | None = None
    slowdown_high: float | None = None
    _: KW_ONLY
    common: Setting | None = None  # what the GPUs were lowered from, if it is kept


class _Result(NamedTuple):
    time_s: float
    energy_j: float  # with the host's, if the goal counts that
    rows: Sequence[Point]

    def may_be_as_fast_as(self, other: "_Result") -> bool:
        margin = math.hypot(self._time_margin, other._time_margin)
        return self.time_s <= other.time_s * (1 + 2 * _UNNOTICED + margin)

    @property
    def _time_margin(self) -> float:
        highs = (
            row.time_s_high / row.time_s for row in self.rows if row.time_s and row.time_s_high
        )
        return max(highs, default=1.0) - 1


class _UnusableError(Exception):
    pass


_Trials = Generator[Settings, Sequence[Point], _Result]


class Balancing:
    """Ask for a trial and tell its rows, until there is a `result`.

    `points` are those of the search. `slowdown` is that of its answer, the `common` setting, and
    `slowdown_high` its upper bound.
    """

    def __init__(
        self,
        common: Setting,
        slowdown: float,
        candidates: Sequence[Setting],
        points: Sequence[Point],
        goal: Goal,
        slowdown_high: float | None = None,
    ) -> None:
        self.result: Balance | None = None
        self._common, self._slowdown, self._goal = common, slowdown, goal
        self._slowdown_margin = max((slowdown_high or slowdown) - slowdown, 0.0)
        self._knob = Knob.CORE if any(own.core_mhz for own in candidates) else Knob.POWER
        self._searched = [trial for trial in trials_of(points) if trial.usable]
        self._uuids = list(dict.fromkeys(row.gpu_uuid or "" for row in points))
        self._levels = sorted({level for own in candidates if (level := own.get(self._knob))})
        self._steps = self._run()
        self._next: Settings | None = None
        self._advance(None)

    def ask(self) -> Settings | None:
        return self._next

    def tell(self, points: Sequence[Point]) -> None:
        self._advance(points)

    def give_up(self, reason: str) -> None:
        self._next, self.result = None, _not_kept(reason)

    def _advance(self, points: Sequence[Point] | None) -> None:
        try:
            self._next = next(self._steps) if points is None else self._steps.send(points)
        except StopIteration as stop:
            self._next, self.result = None, stop.value
        except _UnusableError:
            self.give_up("a trial gave no usable figures, twice.")

    def _run(self) -> Generator[Settings, Sequence[Point], Balance]:
        count = len(self._uuids)
        top = self._common.get(self._knob) or self._level_at_default()
        levels = [level for level in self._levels if level < top]
        if count < 2 or not levels:
            return _not_kept("that takes two GPUs or more, and lower settings to choose from.")
        lowest = min(levels, key=lambda level: abs(level - _LOWEST_SHARE * top))
        levels = [level for level in levels if level >= lowest]
        common = (self._common,) * count
        usual = yield from self._measure(common)
        all_low = yield from self._measure((self._at(lowest),) * count)
        times_s = self._times_s(levels, all_low.time_s, top, usual.time_s)
        shares, clear_shares = [0.0] * count, [0.0] * count
        for members in _classes([row.power_w or 0.0 for row in usual.rows]):
            probe = [self._at(lowest) if gpu in members else self._common for gpu in range(count)]
            probed = yield from self._measure(tuple(probe))
            for gpu in members if probed.time_s > usual.time_s * (1 + _UNNOTICED) else ():
                shares[gpu] = probed.time_s / all_low.time_s
                clear_shares[gpu] = 0.0 if probed.may_be_as_fast_as(usual) else shares[gpu]
        balance = _not_kept("every lower setting slowed the job.")
        for spare in _SPARE_TIMES:
            allowed_s = usual.time_s * (1 - spare)
            # At first, a slowdown that may be noise is taken for none. The confirmation decides.
            taken = clear_shares if spare == _SPARE_TIMES[0] else shares
            fitting = ([v for v in levels if share * times_s[v] <= allowed_s] for share in taken)
            settings = tuple(self._at(own[0]) if own else self._common for own in fitting)
            if settings == common:
                return balance if spare > _SPARE_TIMES[0] else _not_kept("no GPU waits for others.")
            found = yield from self._measure(settings)
            is_last = spare == _SPARE_TIMES[-1]
            if found.may_be_as_fast_as(usual) or is_last:
                balance = yield from self._confirm(common, settings)
                if balance.is_kept or self._allows(balance.slowdown or 0.0):
                    break
        return balance

    def _confirm(
        self, common: Settings, settings: Settings
    ) -> Generator[Settings, Sequence[Point], Balance]:
        """In fresh pairs of trials, whose order alternates so that drift cancels."""
        times, energies, costs = [], [], []
        for pair in range(_PAIRS):
            results = {}
            for own in (settings, common) if pair % 2 else (common, settings):
                results[own] = yield from self._measure(own)
            times.append(results[settings].time_s / results[common].time_s)
            energies.append(results[settings].energy_j / results[common].energy_j)
            costs.append(self._goal.objective.cost(energies[-1], times[-1]))
        saving, most, least = (-change for change in _changes(_mean(energies)))
        slowdown, slowdown_low, slowdown_high = _changes(_mean(times))
        figures = (saving, least, most, slowdown, slowdown_low, slowdown_high)
        # The limit is on the whole slowdown, so the common setting's doubt counts too.
        margin = math.hypot(slowdown_high - slowdown, self._slowdown_margin)
        if not self._allows(slowdown + max(margin - SLOWDOWN_TOLERANCE, 0.0)):
            further = percent(slowdown, slowdown_low, slowdown_high, signed=True)
            reason = f"balancing changed the time by {further}, which may break --max-slowdown."
            return _not_kept(reason, figures)
        if _changes(_mean(costs))[2] >= 0:
            return _not_kept(f"its saving of {percent(saving)} was not confirmed.", figures)
        lowered = sum(own != self._common for own in settings)
        whose = "a step's" if results[settings].rows[0].per == "step" else "the"
        reason = (
            f"Balancing lowers {lowered} of the {len(settings)} GPUs. Against the common setting, "
            f"that saves a further {percent(saving, least, most)} of {whose} energy, and changes "
            f"the time by {percent(slowdown, slowdown_low, slowdown_high, signed=True)}."
        )
        by_uuid = dict(zip(self._uuids, settings, strict=True))
        return Balance(True, reason, by_uuid, *figures, common=self._common)

    def _measure(self, settings: Settings) -> _Trials:
        for _ in range(2):
            rows = [row for row in (yield settings) if row.job_phase is None]
            working = [row for row in rows if Flag.IDLE_GPU not in row.flags]
            if working and all(row.usable and row.time_s and row.energy_j for row in working):
                time_s = max(row.time_s or 0.0 for row in working)
                host_w = self._goal.counted_host_w(sum(row.host_power_w or 0.0 for row in rows))
                energy_j = sum(row.energy_j or 0.0 for row in working) + host_w * time_s
                return _Result(time_s, energy_j, rows)
        raise _UnusableError

    def _times_s(
        self, levels: Sequence[float], lowest_s: float, top: float, top_s: float
    ) -> dict[float, float]:
        """The job's time with all GPUs at each level. Between trials it is linear in 1 / level."""
        known = {top: top_s, levels[0]: lowest_s}
        for trial in self._searched:
            level = trial.setting.get(self._knob) or 0.0
            if level in levels and trial.setting == self._at(level) and trial.time_s:
                known.setdefault(level, trial.time_s.value)
        falling = sorted(known, reverse=True)
        rising_s = np.maximum.accumulate([known[level] for level in falling])
        times_s = np.interp([1 / own for own in levels], [1 / own for own in falling], rising_s)
        return dict(zip(levels, times_s.tolist(), strict=True))

    def _level_at_default(self) -> float:
        defaults = [trial for trial in self._searched if trial.is_default]
        clock_mhz = mean_of(defaults, "achieved_core_mhz") if self._knob is Knob.CORE else None
        return clock_mhz or max(self._levels, default=0.0)

    def _at(self, level: float) -> Setting:
        if self._knob is Knob.CORE:
            return replace(self._common, core_mhz=int(level))
        return replace(self._common, power_limit_w=level)

    def _allows(self, further_slowdown: float) -> bool:
        return self._goal.allows_slowdown((1 + self._slowdown) * (1 + further_slowdown) - 1)


def _not_kept(reason: str, figures: Sequence[float] = ()) -> Balance:
    return Balance(False, f"The GPUs keep their common setting: {reason}", {}, *figures)


def _classes(powers_w: Sequence[float]) -> list[set[int]]:
    """GPUs that draw alike work alike, so they are tried together. The largest gaps part them."""
    order = np.argsort(powers_w)
    gaps = np.argsort(np.diff(np.sort(powers_w)))[-(_MOST_CLASSES - 1) :]
    return [set(part.tolist()) for part in np.split(order, np.sort(gaps) + 1)]


def _mean(ratios: Sequence[float]) -> Estimate:
    logs, degrees = [math.log(ratio) for ratio in ratios], len(ratios) - 1
    margin = scatter_margin(variance(logs) * degrees, degrees) or 0.0
    return Estimate(math.exp(fmean(logs)), margin / math.sqrt(len(logs)))


def _changes(ratio: Estimate) -> tuple[float, float, float]:
    """As fractions: the estimate, and its lower and upper bound."""
    return ratio.value - 1, (ratio.low or ratio.value) - 1, (ratio.high or ratio.value) - 1
