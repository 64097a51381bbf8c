"""What the governor has saved, measured against the turns that it left at the default.

Those turns are drawn at random. A regression on them tells what the default would have drawn in
all the others, from how busy they were. Its error is the HC3 sandwich estimate.
"""

import math
from typing import NamedTuple

import numpy as np

_FEWEST_TURNS, _FEWEST_BUSY_TURNS = 6, 4
_TURNS_IN_A_FIT = 200  # then the fit is closed, so that memory stays flat and drift is followed
# What one turn hands to the next, and what the sensor makes of a change, do not average out.
_CARRY_OVER = 0.005


class Saving(NamedTuple):
    """Fractions of the energy that the default would have used; 95% lie from low to high."""

    estimate: float
    low: float
    high: float


class Turn(NamedTuple):
    energy_j: float
    duration_s: float
    busy_s: float
    size: float  # prompt tokens, or work where the server counts none


class _Default(NamedTuple):
    energy_j: float = 0.0
    variance: float = 0.0
    bias_j: float = 0.0


class SavingMeter:
    def __init__(self) -> None:
        self._energy_j = self._energy_before_j = 0.0
        self._closed = _Default()
        self._held_out: list[Turn] = []
        self._governed = np.zeros(len(Turn._fields))
        self._stretch_s = 0.0

    def add(
        self, turn: Turn, *, held_out: bool, busy_stretch: float = 1.0, stretch: float = 1.0
    ) -> None:
        """`busy_stretch` is how much longer the server is busy than it would be at the default,
        and `stretch` how much longer its clients take to send the same work."""
        self._energy_j += turn.energy_j
        if not held_out:
            busy_s = turn.busy_s / (busy_stretch * stretch)
            self._governed += turn._replace(duration_s=turn.duration_s / stretch, busy_s=busy_s)
            self._stretch_s += turn.busy_s - busy_s
            return
        self._held_out.append(turn)
        if len(self._held_out) >= _TURNS_IN_A_FIT and (default := self._default()):
            self._closed, self._stretch_s = default, 0.0
            self._energy_before_j = self._energy_j
            self._held_out, self._governed = [], np.zeros(len(Turn._fields))
        elif len(self._held_out) > 2 * _TURNS_IN_A_FIT:  # the server has long been idle
            oldest = self._held_out.pop(0)
            self._closed = self._closed._replace(energy_j=self._closed.energy_j + oldest.energy_j)

    def add_unseen(self, energy_j: float) -> None:
        """Energy that was used at the default, outside any turn."""
        self._energy_j += energy_j
        self._energy_before_j += energy_j if self._energy_before_j else 0.0
        self._closed = self._closed._replace(energy_j=self._closed.energy_j + energy_j)

    @property
    def saving(self) -> Saving | None:
        """None until enough turns have been held out."""
        default, energy_j = self._default(), self._energy_j
        if default is None and self._energy_before_j:
            default, energy_j = self._closed, self._energy_before_j
        if default is None or default.energy_j <= 0:
            return None
        bias_j = default.bias_j + _CARRY_OVER * default.energy_j
        margin_j = math.sqrt(default.variance + bias_j**2)
        if margin_j > default.energy_j / 2:
            return None
        errors_j = 0.0, -margin_j, margin_j
        return Saving(*(float(1 - energy_j / (default.energy_j + own)) for own in errors_j))

    def _default(self) -> _Default | None:
        """`variance` is that of the 95% margin."""
        if len(self._held_out) < _FEWEST_TURNS:
            return None
        turns = np.array(self._held_out)
        energies_j, covariates, asked = turns[:, 0], turns[:, 1:], self._governed[1:]
        busy_turns = np.count_nonzero(covariates[:, 2])
        if asked[2] and busy_turns < _FEWEST_BUSY_TURNS:
            return None
        # Of a server that was busy throughout those turns, they do not tell the idle power.
        idle_s, asked_idle_s = covariates[:, 0] - covariates[:, 1], asked[0] - asked[1]
        knows_idle = np.count_nonzero(idle_s > 0.05 * covariates[:, 0]) >= 2
        used = [0, 1, 2] if knows_idle else [1, 2]
        sizes = covariates[:, used].max(axis=0) + 1e-300
        design, wanted = covariates[:, used] / sizes, asked[used] / sizes
        inverse = np.linalg.pinv(design, rcond=1e-6)
        costs = inverse @ energies_j
        leverage = np.minimum((design * inverse.T).sum(axis=1), 0.9)
        residuals_j = (energies_j - design @ costs) / (1 - leverage)
        variance = float(((wanted @ inverse * residuals_j) ** 2).sum())
        variance += float((residuals_j**2).sum()) * asked[0] / covariates[:, 0].sum()
        degrees = max((busy_turns or len(turns)) - len(used), 1)
        quantile = 1.96 + 2.4 / degrees + 4.5 / degrees**2  # near Student's t, without SciPy
        busy_w = float(energies_j.sum() / covariates[:, 0].sum())
        unknown_j = 0.0 if knows_idle else 0.3 * busy_w * asked_idle_s
        extra_w = abs(costs[1] / sizes[1]) if knows_idle else 0.7 * busy_w
        return _Default(
            self._closed.energy_j + float(energies_j.sum() + wanted @ costs) + unknown_j,
            self._closed.variance + quantile**2 * variance,
            self._closed.bias_j + 0.5 * extra_w * self._stretch_s + 0.7 * unknown_j,
        )
