"""Divides the energy between two ticks of the counter at the edges of regions.

The stretch up to the first edge is expected to draw what the tick interval before it drew, and
the stretch after the last edge what the next one drew, provided that no edge lies in those. Of
the rest, only the board's limit is known. The counter's total then corrects all three.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

from wattsweep_agents.sampling.ticks import Tick

TICKS_AROUND = 2  # on each side

_NOISE_SHARE = 0.05
_UNCONFIRMED_SHARE = 0.15  # for a power that only one tick interval shows
_SKEW_S = 0.0015  # between an edge and the change of power that the counter sees
_FALL_S = 0.01  # for how long power may outlast the work


class Mark(NamedTuple):
    """What one GPU's counter would have shown at an edge."""

    energy_j: float
    tick_s: float  # the tick before the edge
    # By how much the energy since that tick, and that up to the next, might each be off alone:
    before_j: float
    after_j: float


class Stretch(NamedTuple):
    duration_s: float
    power_w: float
    doubt_j: float

    @property
    def energy_j(self) -> float:
        return self.duration_s * self.power_w


class Split(NamedTuple):
    """Between these two times lie all edges of one tick interval."""

    start_s: float
    end_s: float
    first: Mark
    last: Mark


def split_interval(
    before: Sequence[Tick],
    after: Sequence[Tick],
    edges_s: tuple[float, float],
    most_w: float,
) -> Split:
    """`before` and `after` begin with the interval's two ticks, and lead away from it for as long
    as no edge comes between. `edges_s` are the first and last edge inside.
    """
    start, end = before[0], after[0]
    total_j = end.energy_j - start.energy_j
    mean_w = total_j / (end.time_s - start.time_s)
    unknown_w = max(mean_w, most_w - mean_w)
    head = _beside(before, edges_s[0]) or Stretch(0.0, mean_w, unknown_w * start.error_s)
    tail = _beside(after, edges_s[1]) or Stretch(0.0, mean_w, unknown_w * end.error_s)
    start_s, end_s = start.time_s + head.duration_s, end.time_s - tail.duration_s
    middle_s = max(end_s - start_s, 0.0)
    middle = Stretch(middle_s, mean_w, middle_s * unknown_w)
    (head_j, middle_j, _), unexplained_j = _corrected((head, middle, tail), total_j)
    fall_j = abs(middle_j - tail.power_w * middle_s) * _FALL_S / (middle_s + _FALL_S)
    either_j = unexplained_j / 2 + _SKEW_S * abs(head.power_w - tail.power_w)
    before_j = head.doubt_j + either_j
    after_j = tail.doubt_j + either_j + (fall_j if tail.duration_s else 0.0)
    first_j = start.energy_j + head_j
    return Split(
        start_s,
        end_s,
        Mark(first_j, start.time_s, before_j, after_j + middle.doubt_j),
        Mark(first_j + middle_j, start.time_s, before_j + middle.doubt_j, after_j),
    )


def energy_between(start: Mark, end: Mark) -> tuple[float, float]:
    """The energy, and the half-width of its interval."""
    if start.tick_s == end.tick_s:
        half_width_j = _of_a_part(end.before_j - start.before_j, start.before_j + end.after_j)
    else:
        half_width_j = math.hypot(
            _of_a_part(start.after_j, start.before_j), _of_a_part(end.before_j, end.after_j)
        )
    return end.energy_j - start.energy_j, half_width_j


def _of_a_part(part_j: float, rest_j: float) -> float:
    """The two add up to a known total, so each is known about as well as the better one."""
    return part_j * rest_j * (part_j + rest_j) / (part_j**2 + rest_j**2 or 1.0)


def _beside(ticks: Sequence[Tick], edge_s: float) -> Stretch | None:
    """From the first tick to the edge, going by the ticks on its other side."""
    if len(ticks) < 2:
        return None
    near_w, timing_w = _power(ticks[0], ticks[1])
    change_w = _UNCONFIRMED_SHARE * near_w
    if len(ticks) > 2:
        far_w, far_timing_w = _power(ticks[1], ticks[2])
        change_w = 2 * abs(near_w - far_w)
        if abs(near_w - far_w) < timing_w + far_timing_w:  # both together then tell it better
            near_w, timing_w = _power(ticks[0], ticks[2])
            change_w /= 2
    duration_s = abs(edge_s - ticks[0].time_s)
    doubt_w = math.hypot(change_w, timing_w, _NOISE_SHARE * near_w)
    return Stretch(duration_s, near_w, math.hypot(duration_s * doubt_w, near_w * ticks[0].error_s))


def _power(one: Tick, other: Tick) -> tuple[float, float]:
    """With how far the ticks' timing may put it off."""
    span_s = other.time_s - one.time_s
    power_w = (other.energy_j - one.energy_j) / span_s
    return power_w, power_w * math.hypot(one.error_s, other.error_s) / abs(span_s)


def _corrected(stretches: Sequence[Stretch], total_j: float) -> tuple[list[float], float]:
    """The stretches' energies, which add up to the total, and what their doubts did not cover."""
    residual_j = total_j - sum(stretch.energy_j for stretch in stretches)
    doubt_j = math.hypot(*(stretch.doubt_j for stretch in stretches))
    explained_j = min(max(residual_j, -doubt_j), doubt_j)
    # The rest means that power changed a little before or after the edge. So a surplus belongs
    # to the side of lower power, and a shortfall to that of higher power.
    limit_w = (max if residual_j > 0 else min)(stretch.power_w for stretch in stretches)
    rooms = [(s.duration_s * abs(limit_w - s.power_w) + s.doubt_j) ** 2 for s in stretches]
    energies_j = [
        max(
            stretch.energy_j
            + explained_j * (stretch.doubt_j / (doubt_j or 1.0)) ** 2
            + (residual_j - explained_j) * room / (sum(rooms) or 1.0),
            0.0,
        )
        for stretch, room in zip(stretches, rooms, strict=True)
    ]
    scale = total_j / (sum(energies_j) or 1.0)
    return [energy_j * scale for energy_j in energies_j], abs(residual_j - explained_j)
