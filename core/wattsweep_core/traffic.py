"""What a server did between two reads of its metrics page."""

import math
import operator
from bisect import bisect_left, bisect_right
from collections.abc import Mapping, Sequence
from typing import NamedTuple

# A limit that sits on a bucket's edge is that edge, whatever the change of unit did to it.
_ROUNDING = 1e-9


class Histogram(NamedTuple):
    """Latencies. Without edges, only their mean is known."""

    samples: float
    sum_s: float
    edges_s: tuple[float, ...] = ()  # ascending, and finite
    under: Sequence[float] = ()  # how many were at most each edge

    def over(self, limit_s: float) -> float:
        """How many may have been above the limit: all that were above the edge beneath it."""
        edge_s = edge_under(self.edges_s, limit_s)
        return self.samples - (self.under[self.edges_s.index(edge_s)] if edge_s else 0.0)

    def joined(self, other: "Histogram") -> "Histogram":
        """Where the edges have changed, as after an upgrade, only the mean stays known."""
        samples, sum_s = self.samples + other.samples, self.sum_s + other.sum_s
        if self.edges_s != other.edges_s:
            return Histogram(samples, sum_s)
        return Histogram(
            samples, sum_s, self.edges_s, [*map(operator.add, self.under, other.under)]
        )

    def bucket_s(self, quantile: float) -> tuple[float, float]:
        """The edges between which the quantile lies."""
        position = bisect_left(self.under, quantile * self.samples)
        low_s, high_s = (0.0, *self.edges_s, math.inf)[position : position + 2]
        return low_s, high_s

    def value_s(self, quantile: float | None) -> float | None:
        """The mean for None. A quantile is interpolated, and is at most the last edge."""
        if not self.samples or (quantile is not None and not self.edges_s):
            return None
        if quantile is None:
            return self.sum_s / self.samples
        low_s, high_s = self.bucket_s(quantile)
        if math.isinf(high_s):
            return low_s
        # Tails fall off about exponentially. A straight line would put p99 far too high.
        beyond = (1 - quantile) * self.samples
        over_low, over_high = self.over(low_s), max(self.over(high_s), min(0.5, beyond / 2))
        share = math.log(over_low / beyond) / math.log(over_low / over_high)
        return low_s + (high_s - low_s) * share


class Traffic(NamedTuple):
    work: float  # tokens generated, or whatever else the server counts
    prompt_tokens: float
    requests: float  # finished
    waiting: float  # this and `running` are gauges, as the later read saw them
    running: float
    latencies: Mapping[str, Histogram]  # by signal; only those that got a sample

    @property
    def has_progress(self) -> bool:
        return bool(self.work or self.prompt_tokens or self.requests or self.latencies)

    @property
    def is_idle(self) -> bool:
        return not (self.has_progress or self.waiting or self.running)


def edge_under(edges_s: Sequence[float], limit_s: float) -> float | None:
    """The highest edge that is not above the limit."""
    position = bisect_right(edges_s, limit_s * (1 + _ROUNDING))
    return edges_s[position - 1] if position else None
