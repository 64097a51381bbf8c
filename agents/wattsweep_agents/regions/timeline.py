"""One GPU's recent ticks, from which the counter is read off at the edges of regions."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from wattsweep_agents.regions.split import TICKS_AROUND, Mark, split_interval
from wattsweep_agents.sampling.ticks import Tick

_Floats = NDArray[np.float64]


class Timeline:
    """`most_w` is the most that the board can draw."""

    def __init__(self, most_w: float) -> None:
        self.most_w = most_w
        self._ticks: list[Tick] = []

    @property
    def known_until_s(self) -> float:
        """Later ticks will change nothing about an edge before this time."""
        ticks = self._ticks
        return ticks[-1 - TICKS_AROUND].time_s if len(ticks) > TICKS_AROUND else -math.inf

    def extend(self, ticks: Sequence[Tick]) -> None:
        self._ticks += ticks

    def forget(self, before_s: float) -> float:
        """Keeps what an edge at that time needs, and returns from when on edges still matter."""
        earlier = sum(tick.time_s <= before_s for tick in self._ticks)
        del self._ticks[: max(earlier - TICKS_AROUND - 1, 0)]
        return self._ticks[0].time_s if self._ticks else before_s

    def marks(self, wanted_s: _Floats, edges_s: _Floats) -> list[Mark | None]:
        """None outside the ticks. `edges_s` are all edges in order, the wanted ones included."""
        ticks = self._ticks
        ticks_s = np.array([tick.time_s for tick in ticks])
        bounds = edges_s.searchsorted(ticks_s)
        has_edges = (np.diff(bounds) > 0).tolist()
        intervals = ticks_s.searchsorted(wanted_s, "right") - 1
        rows = np.full((len(wanted_s), len(Mark._fields)), np.nan)
        for number in np.unique(intervals).tolist():
            if not 0 <= number < len(ticks) - 1:
                continue
            earlier = _clear(has_edges[:number][::-1])
            later = _clear(has_edges[number + 1 :])
            start_s, end_s, first, last = split_interval(
                ticks[number - earlier : number + 1][::-1],
                ticks[number + 1 : number + 2 + later],
                (float(edges_s[bounds[number]]), float(edges_s[bounds[number + 1] - 1])),
                self.most_w,
            )
            inside = intervals == number
            shares = np.clip((wanted_s[inside] - start_s) / max(end_s - start_s, 1e-9), 0, 1)
            rows[inside] = np.array(first) + np.outer(shares, np.subtract(last, first))
        return [None if math.isnan(row[0]) else Mark._make(row) for row in rows.tolist()]


def _clear(has_edges: list[bool]) -> int:
    """How many of the nearest tick intervals are free of edges."""
    return [*has_edges[:TICKS_AROUND], True].index(True)
