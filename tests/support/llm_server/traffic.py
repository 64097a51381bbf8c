"""Requests from the Azure traces of 2023, thinned and shifted by a seed."""

import functools
import math
from dataclasses import dataclass

import numpy as np

from tests.support.llm_server.measured import read_rows
from tests.support.shared_data import data_file

HOUR_S = 3600.0


@functools.cache
def _trace(name):
    """Rows of a time from zero, prompt tokens and output tokens; and the trace's length."""
    rows = read_rows(data_file(f"arrivals/azure-2023-{name}.csv"))
    moments = np.array([row["TIMESTAMP"] for row in rows], "datetime64[ns]")
    times_s = (moments - moments[0]) / np.timedelta64(1, "s")
    tokens = [(int(row["ContextTokens"]), int(row["GeneratedTokens"])) for row in rows]
    return np.column_stack([times_s, np.maximum(tokens, 1)]), times_s[-1] * (1 + 1 / len(rows))


@dataclass(frozen=True)
class Traffic:
    """A random share of a trace's requests, from a random moment in it, round and round."""

    trace: str = "conv"  # steady, 5.5 a second; or "code": in bursts, 2.6 a second
    share: float = 0.25
    seed: int = 0
    duration_s: float = math.inf
    changes: tuple[tuple[float, float, float], ...] = ()  # from, until, the load's factor

    def __iter__(self):
        """Each hour's end, and its requests."""
        hour = 0
        while hour * HOUR_S < self.duration_s:
            yield (hour + 1) * HOUR_S, self._hour(hour)
            hour += 1

    def _hour(self, hour):
        trace, length_s = _trace(self.trace)
        start_s, end_s = hour * HOUR_S, min((hour + 1) * HOUR_S, self.duration_s)
        most = self.share * math.prod(max(factor, 1) for *_, factor in self.changes)
        kept = []
        # More than the whole trace is made of further copies, each with its own shift.
        for copy in range(max(math.ceil(most), 1)):
            shift_s = np.random.default_rng([self.seed, copy]).uniform(0, length_s)
            first, last = (int((at_s + shift_s) // length_s) for at_s in (start_s, end_s))
            for lap in range(first, last + 1):
                rows = trace + np.array([lap * length_s - shift_s, 0, 0])
                draws = copy + np.random.default_rng([self.seed, copy, lap + 1]).random(len(rows))
                times_s = rows[:, 0]
                inside = (times_s >= start_s) & (times_s < end_s)
                kept.append(rows[inside & (draws < self._shares(times_s))])
        rows = np.concatenate(kept)
        return rows[rows[:, 0].argsort()]

    def _shares(self, times_s):
        shares = np.full(len(times_s), float(self.share))
        for from_s, until_s, factor in self.changes:
            shares[(times_s >= from_s) & (times_s < until_s)] *= factor
        return shares


def listed(rows):
    """Traffic of exactly these rows of a time, prompt tokens and output tokens."""
    return [(math.inf, np.array(rows, float).reshape(-1, 3))]


def poisson(requests_per_s, duration_s, seed=0, prompt=1050, output=150, spread=0.3):
    """Traffic like that of the measured load tables: lengths are uniform within the spread."""
    rng = np.random.default_rng(seed)
    count = int(requests_per_s * duration_s)
    times_s = rng.exponential(1 / requests_per_s, count).cumsum()
    lengths = rng.uniform(1 - spread, 1 + spread, (count, 2)) * [prompt, output]
    return listed(np.column_stack([times_s, np.maximum(lengths.round(), 1)]))
