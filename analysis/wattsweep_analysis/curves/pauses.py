"""Sorts a job's pauses into kinds, and tells how often each comes and what a setting does to it.

A pause meets whichever setting is on trial, so few settings ever see it. Its time elsewhere comes
from a roofline, T = D (1 + a x + b y), where x and y are how much longer the core's and the
memory's work takes. The shares a and b together are bounded by the part that the GPU was busy.
"""

import math
from collections.abc import Mapping, Sequence
from functools import cached_property
from itertools import pairwise
from statistics import fmean
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from wattsweep_analysis.curves.estimate import Z_95, Estimate
from wattsweep_core.phases import BUSY_PAUSE, IDLE_PAUSE
from wattsweep_core.setting import Setting

Floats = NDArray[np.float64]

_SAME_LENGTH = 1.15
_SAME_BUSY_SHARE = 0.3
_EVEN_GAPS = 1.3  # the longest over the shortest
_LEAST_COMMON_PERIOD = 5  # steps; a smaller common divisor of the gaps comes about by chance
_BUSY_DOUBT = 0.1
# A frequent pause may be the excess of a long step, which can grow faster than the clock falls.
_MANY_PAUSES, _ROOM_FOR_LONG_STEPS = 20, 2.0
_ROOFLINE_ERROR = 0.06  # of what a setting adds to a pause
# The standard deviations of a pause's log length from one time to the next, and their priors.
_SCATTER = {0.005: 0.3, 0.015: 0.35, 0.05: 0.25, 0.15: 0.08, 0.5: 0.02}
_POWER_SCATTER, _POWER_SLOPE_DOUBT = 0.03, 0.25
_IDLE_POWER = 0.2  # of a busy GPU's
# Pairs of (a, b), as parts of the busy share.
_SHARES = np.array([(a, b) for a in range(21) for b in range(21 - a)]) / 20


class Pause(NamedTuple):
    """One occurrence, on all the job's GPUs."""

    name: str
    setting: Setting | None  # None if it changed meanwhile
    time_s: float
    error_s: float  # a standard error
    power_w: float | None
    gpu_power_w: float  # of the hungriest GPU; 0 if unknown
    busy_share: float
    core_mhz: float | None
    step: float  # how many the job had made
    host_power_w: float | None = None


class StepResponse(NamedTuple):
    """How the job's steps ran at one setting."""

    core_mhz: float | None
    mem_mhz: float | None
    time_s: float
    power_w: float | None


class Frequency(NamedTuple):
    per_step: float
    doubt: float  # its relative standard error


class PauseKind:
    """Pauses of one name that could all have one length at the default."""

    def __init__(
        self, pauses: Sequence[Pause], steps: Mapping[Setting, StepResponse], default: Setting
    ) -> None:
        self.pauses, self.name = list(pauses), pauses[0].name
        self._steps, self._default = steps, default

    @property
    def is_marked(self) -> bool:
        return self.name not in (BUSY_PAUSE, IDLE_PAUSE)

    @property
    def busy_share(self) -> float:
        return 0.0 if self.name == IDLE_PAUSE else fmean(p.busy_share for p in self.pauses)

    def times_seen(self, setting: Setting) -> int:
        return sum(pause.setting == setting for pause in self.pauses)

    def frequency(self, steps_seen: float, last_step: float) -> Frequency:
        """Counting would be off by up to one, which matters much when there are only a few."""
        places = sorted(pause.step + 1 for pause in self.pauses)
        since_last = last_step - places[-1]
        if len(places) == 1:
            # Most jobs pause every so many steps, counted from their start.
            if since_last < 1.1 * places[0]:
                return Frequency(1 / places[0], 0.3)
            return Frequency(0.5 / since_last, 0.6)
        gaps = [later - earlier for earlier, later in pairwise(places)]
        is_even = min(gaps) > 0 and max(*gaps, since_last) <= _EVEN_GAPS * min(gaps)
        if is_even and places[0] - (last_step - steps_seen) <= _EVEN_GAPS * min(gaps):
            is_proven = len(gaps) > 1 or abs(places[0] / gaps[0] - 1) < 0.05
            return Frequency(1 / fmean(gaps), 0.02 if is_proven else 0.3)
        per_step = len(places) / steps_seen
        if math.gcd(*map(round, places)) >= _LEAST_COMMON_PERIOD:
            return Frequency(per_step, 0.5 / len(places))
        lengths_s = [pause.time_s for pause in self.pauses]
        return Frequency(per_step, math.hypot(*lengths_s) / sum(lengths_s))

    @cached_property
    def time_s(self) -> float:
        """Of one pause at the default."""
        return fmean(
            p.time_s / self.time_ratio(p.setting or self._default).value for p in self.pauses
        )

    @cached_property
    def energy_j(self) -> float | None:
        known = [pause for pause in self.pauses if pause.power_w]
        powers_w = [(p.power_w or 0.0) / self._power_ratio(p.setting).value for p in known]
        if not known:
            return None
        return self.time_s * fmean(powers_w, [pause.time_s for pause in known])

    @cached_property
    def host_power_w(self) -> float | None:
        """Too few settings meet a pause to tell what they do to its host."""
        if not (known := [pause for pause in self.pauses if pause.host_power_w]):
            return None
        return fmean([p.host_power_w or 0.0 for p in known], [p.time_s for p in known])

    def time_ratio(self, setting: Setting) -> Estimate:
        """Its time at a setting, over that at the default."""
        stretch = self._stretch(setting)
        if not (self.busy_share and stretch.any()):
            return Estimate(1.0, 0.0)
        ratios = 1 + self._shares @ stretch
        mean = float(self._weights @ ratios)
        deviation = math.sqrt(self._weights @ (ratios - mean) ** 2)
        if not self.times_seen(setting):
            deviation = math.hypot(deviation, _ROOFLINE_ERROR * self.busy_share * stretch.max())
        return Estimate(mean, Z_95 * deviation / mean)

    def energy_ratio(self, setting: Setting) -> Estimate:
        time, power = self.time_ratio(setting), self._power_ratio(setting)
        return Estimate(time.value * power.value, time.margin).widened(power.margin)

    def default_lengths_s(self, pause: Pause) -> tuple[float, float]:
        """The least and the most that a pause would have taken at the default."""
        stretch = float(self._stretch(pause.setting).max()) if pause.setting else self._top_stretch
        busy = min(pause.busy_share + _BUSY_DOUBT, 1.0)
        least_s = pause.time_s * (1 - busy + busy / (1 + stretch))
        return least_s - 2 * pause.error_s, pause.time_s + 2 * pause.error_s

    def admits(self, pause: Pause) -> bool:
        if pause.name != self.name or self.name == IDLE_PAUSE:
            return pause.name == self.name
        lows_s, highs_s = zip(*map(self.default_lengths_s, [*self.pauses[:8], pause]), strict=True)
        is_as_busy = abs(pause.busy_share - self.pauses[0].busy_share) <= _SAME_BUSY_SHARE
        return is_as_busy and max(lows_s) <= _SAME_LENGTH**2 * min(highs_s)

    @property
    def _top_stretch(self) -> float:
        return max(float(self._stretch(setting).max()) for setting in self._steps)

    @cached_property
    def _shares(self) -> Floats:
        most = min(self.busy_share + _BUSY_DOUBT, 1.0)
        if not self.is_marked and len(self.pauses) >= _MANY_PAUSES:
            most *= _ROOM_FOR_LONG_STEPS
        return np.asarray(_SHARES * most)

    @cached_property
    def _weights(self) -> Floats:
        """The posterior of the shares, with the length at the default integrated out."""
        seen = [pause for pause in self.pauses if pause.setting in self._steps]
        # Work on the GPU waits for one of its two clocks far more often than for neither.
        prior = np.where(_SHARES.sum(axis=1) > 0.75, 4.0, 1.0)
        if len(seen) < 2:
            return np.asarray(prior / prior.sum())
        stretches = np.array([self._stretch(pause.setting) for pause in seen])
        misses = np.log([pause.time_s for pause in seen]) - np.log1p(self._shares @ stretches.T)
        added = self.busy_share * stretches.max(axis=1)
        own = [pause.error_s / pause.time_s for pause in seen]
        known = np.square(own) + (_ROOFLINE_ERROR * added / (1 + added)) ** 2
        log_weights = []
        for scatter, chance in _SCATTER.items():
            precisions = 1 / (known + scatter**2)
            centred = misses - (misses @ precisions / precisions.sum())[:, None]
            scale = np.log(precisions).sum() - math.log(precisions.sum())
            log_weights.append(math.log(chance) + (scale - centred**2 @ precisions) / 2)
        weights: Floats = prior * np.exp(log_weights - np.max(log_weights)).sum(axis=0)
        return weights / float(weights.sum())

    def _stretch(self, setting: Setting | None) -> Floats:
        """How much longer the core's work and the memory's work take than at the default."""
        default = self._steps[self._default]
        if setting is None or setting == self._default or (own := self._steps.get(setting)) is None:
            return np.zeros(2)
        core = own.time_s / default.time_s - 1
        if default.core_mhz and own.core_mhz:
            # A lighter phase may boost higher than the steps do, and so lose more to a lock.
            free_mhz = [p.core_mhz or 0.0 for p in self.pauses if p.setting == self._default]
            own_mhz = own.core_mhz * self._clock_ratio(setting)
            core = max([default.core_mhz, *free_mhz[:8]]) / own_mhz - 1
        core = max(core, self._over_limit(setting) - 1)
        mem = default.mem_mhz / own.mem_mhz - 1 if default.mem_mhz and own.mem_mhz else 0.0
        return np.maximum([core, mem], 0.0)

    def _clock_ratio(self, setting: Setting) -> float:
        """Its clock over the steps'. Under a power limit, a hungrier phase gets a lower one."""
        if not setting.power_limit_w:
            return 1.0
        ratios = {
            pause.setting: pause.core_mhz / steps.core_mhz
            for pause in self.pauses
            if pause.core_mhz and pause.setting and pause.setting.power_limit_w
            if (steps := self._steps.get(pause.setting)) and steps.core_mhz
        }
        return ratios.get(setting, min([1.0, *ratios.values()]))

    def _over_limit(self, setting: Setting) -> float:
        """The most that it was seen to draw, over the setting's power limit. At least 1."""
        if not setting.power_limit_w:
            return 1.0
        return max(max(pause.gpu_power_w for pause in self.pauses) / setting.power_limit_w, 1.0)

    def _power_ratio(self, setting: Setting | None) -> Estimate:
        change = self._steps_power_change(setting)
        slope, doubt = self._power_slope(change)
        return Estimate(math.exp(slope * change), Z_95 * doubt * abs(change))

    def _power_slope(self, change: float) -> tuple[float, float]:
        """Of its log power against that of the steps, by Bayesian regression; and its error.

        The line bends, so pauses at settings beyond this `change` count for less.
        """
        changes, logs = self._powers_seen
        # The busy part follows the steps, and it has most of the energy.
        usual = self.busy_share / (self.busy_share + _IDLE_POWER * (1 - self.busy_share))
        doubt = _POWER_SLOPE_DOUBT * max(usual, 0.2)
        beyond = np.maximum(abs(changes) - abs(change), 0)
        weights = 1 / (_POWER_SCATTER**2 + (doubt * beyond) ** 2)
        centred = changes - np.average(changes, weights=weights) if len(changes) else changes
        precision = doubt**-2 + float(weights @ centred**2)
        slope = (usual * doubt**-2 + float(weights @ (centred * logs))) / precision
        return slope, precision**-0.5

    @cached_property
    def _powers_seen(self) -> tuple[Floats, Floats]:
        """For each pause, the change in the steps' log power at its setting, and its log power."""
        seen = [pause for pause in self.pauses if pause.power_w and pause.setting]
        changes = np.array([self._steps_power_change(pause.setting) for pause in seen])
        return changes, np.log([pause.power_w or 1.0 for pause in seen])

    def _steps_power_change(self, setting: Setting | None) -> float:
        default_w = self._steps[self._default].power_w
        own = self._steps.get(setting) if setting else None
        if not (setting and own and own.power_w and default_w):
            return 0.0
        change = math.log(own.power_w / default_w)
        over = self._over_limit(setting)  # a hungrier phase loses more to a limit
        return min(change, -math.log(over)) if over > 1 else change


def kinds_of(
    pauses: Sequence[Pause], steps: Mapping[Setting, StepResponse], default: Setting
) -> list[PauseKind]:
    """Those seen nearest to the default come first, since they tell the most about a length."""

    def vagueness(pause: Pause) -> float:
        least_s, most_s = PauseKind([pause], steps, default).default_lengths_s(pause)
        return (most_s - least_s) / most_s

    kinds: list[PauseKind] = []
    for pause in sorted(pauses, key=vagueness):
        fitting = [kind for kind in kinds if kind.admits(pause)]
        if fitting:
            nearest = min(fitting, key=lambda k: abs(k.pauses[0].busy_share - pause.busy_share))
            nearest.pauses.append(pause)
        else:
            kinds.append(PauseKind([pause], steps, default))
    return kinds
