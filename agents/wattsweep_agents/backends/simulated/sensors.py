"""Power sensors as real boards have them: they tick, average, and see only part of the time.

A sensor whose window is its whole period reports that period's mean, as an RTX 3090 does. One with
a shorter window samples a first-order lag, as an A100 does. The lag's time constant is half the
window, which makes a reading as old, on average, as the window's mean would be.
`make bench ONLY=sensor` checks both against real boards.
"""

import math
import random
from collections import deque
from dataclasses import dataclass

_AVERAGE_S = 1.0


@dataclass(frozen=True)
class SensorTraits:
    period_s: float = 0.1
    window_s: float = 0.1  # the end of each period, which a power reading mostly covers
    gain: float = 1.0  # the board's own error, which repetition does not remove
    counter_gain: float = 1.0  # on top of that, for the counter alone
    noise: float = 0.0  # of each period's value, as a share of it
    noise_correlation: float = 0.0  # from one period to the next
    counter_shares_window: bool = False  # unknown for real boards, so both can be tried
    failure_rate: float = 0.0
    has_counter: bool = True
    has_instant_power: bool = True
    has_average_power: bool = True


class Sensors:
    """Is fed the true energy up to each `next_event_s`, and shows what a driver would."""

    def __init__(self, traits: SensorTraits, now_s: float, rng: random.Random) -> None:
        self._traits = traits
        self._rng = rng
        self._tick_s = now_s + rng.random() * traits.period_s
        self._lag_s = traits.window_s / 2 if traits.window_s < traits.period_s else None
        self._lagged_w: float | None = None
        self._period_j = 0.0
        self._noise = rng.gauss(0, traits.noise)
        self._recent_w: deque[float] = deque(maxlen=max(1, round(_AVERAGE_S / traits.period_s)))
        self._counter_j = 1e6  # a real counter has run since the driver was loaded
        self.next_event_s = self._tick_s

    def absorb(self, energy_j: float, duration_s: float) -> None:
        self._period_j += energy_j
        if self._lag_s:
            power_w = energy_j / duration_s
            gap_w = 0.0 if self._lagged_w is None else self._lagged_w - power_w
            self._lagged_w = power_w + gap_w * math.exp(-duration_s / self._lag_s)

    def on_event(self) -> None:
        """The period ends, or the window opens, so that a bursty load is fed in two parts."""
        traits = self._traits
        if self.next_event_s < self._tick_s:
            self.next_event_s = self._tick_s
            return
        correlation = traits.noise_correlation
        fresh_noise = self._rng.gauss(0, traits.noise) * (1 - correlation**2) ** 0.5
        self._noise = correlation * self._noise + fresh_noise
        scale = traits.gain * (1 + self._noise)
        window_w = self._period_j / traits.period_s if self._lagged_w is None else self._lagged_w
        seen_j = window_w * traits.period_s if traits.counter_shares_window else self._period_j
        self._counter_j += seen_j * scale * traits.counter_gain
        self._recent_w.append(window_w * scale)
        self._period_j = 0.0
        self._tick_s += traits.period_s
        self.next_event_s = self._tick_s - traits.window_s if self._lag_s else self._tick_s

    def energy_j(self) -> float | None:
        return round(self._counter_j, 3) if self._answers(self._traits.has_counter) else None

    def instant_power_w(self) -> float | None:
        if self._recent_w and self._answers(self._traits.has_instant_power):
            return self._recent_w[-1]
        return None

    def average_power_w(self) -> float | None:
        if self._recent_w and self._answers(self._traits.has_average_power):
            return sum(self._recent_w) / len(self._recent_w)
        return None

    def _answers(self, present: bool) -> bool:
        rate = self._traits.failure_rate
        return present and not (rate and self._rng.random() < rate)
