"""Replays the requests that a server has had at another setting, or under a higher load.

With a request or two a second, minutes of traffic cannot show a 10% change in a latency. But they
do show how much slower the server works. The page tells when each first token came and how long
it took, and so when the request arrived and for how long it was served. Lindley's recursion then
queues the same requests at another speed. Tokens are decoded in the meantime, at one pace beside
a prefill and at another without.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from wattsweep_analysis.serving.depth_curve import (
    DepthCurve,
    Prior,
    exposure,
    exposure_over,
    fit_curve,
    mean_over,
    summed,
)
from wattsweep_analysis.serving.history import Floats, Latencies, Reads

SLOWDOWN_PRIOR = Prior(0.7, 0.25, 0.25)
POWER_PRIOR = Prior(-1.0, 0.8, 0.8)
BIN_S = 2.5
# Beyond these the page does not tell one request from the next.
_MOST_BUSY_SHARE = 0.85
_MOST_REQUESTS_A_READ = 5.0
_LONG_PAUSE_S = 1e6
_QUEUED_SPREAD = 10.0
_IDLE_DEPTH_SHARE, _SHALLOWEST_IDLE = 4.0, 0.3


class Requests(NamedTuple):
    """As one queue would have served them, first come, first served."""

    read: np.ndarray  # that showed it
    arrival_s: Floats
    start_s: Floats
    end_s: Floats  # of its prefill


class Outcome(NamedTuple):
    latencies_s: Mapping[str, Floats]  # by signal, one for each request
    service_s: Floats
    busy_s: float
    beside_prefill: float  # the share of tokens that were decoded there
    gaps_s: tuple[float, float]  # between tokens: alone, and beside a prefill


def queued_requests(reads: Reads, latencies: Mapping[str, Latencies]) -> Requests | None:
    """None for a server that cannot be read as one queue."""
    signal = _queued_signal(latencies)
    if signal is None:
        return None
    counts = latencies[signal].samples.astype(int)
    if not counts.any() or counts[counts > 0].mean() > _MOST_REQUESTS_A_READ:
        return None
    read = np.repeat(np.arange(len(counts)), counts)
    place = np.arange(len(read)) - (np.cumsum(counts) - counts)[read]
    edges_s = reads.edges_s
    end_s = edges_s[read] + reads.duration_s[read] * (place + 0.5) / counts[read]
    arrival_s = end_s - np.maximum(latencies[signal].sum_s[read] / counts[read], 1e-6)
    start_s = np.maximum(arrival_s, np.append(-np.inf, end_s[:-1]))
    if (end_s - np.maximum(start_s, 0.0)).sum() > _MOST_BUSY_SHARE * edges_s[-1]:
        return None
    return Requests(read, arrival_s, start_s, end_s)


def idle_depth(base_depth: float) -> float:
    """Where a governor lets the GPUs wait for work: far down, since a high lock idles on more."""
    depth = base_depth * _IDLE_DEPTH_SHARE
    return depth if depth >= _SHALLOWEST_IDLE else 0.0


def _queued_signal(latencies: Mapping[str, Latencies]) -> str | None:
    if "ttft" in latencies or "itl" in latencies:
        return "ttft" if "ttft" in latencies and "itl" in latencies else None
    return "e2e" if "e2e" in latencies else next(iter(latencies), None)


class Speeds:
    """What the setting does to prefill, to decoding and to power."""

    def __init__(self, reads: Reads, latencies: Mapping[str, Latencies], requests: Requests):
        self.signal = _queued_signal(latencies) or ""
        self.gaps = latencies.get("itl")
        self._reads, self._edges_s = reads, reads.edges_s
        self._bins = (self._edges_s[:-1] // BIN_S).astype(int)
        served_s = np.cumsum(requests.end_s - requests.start_s)
        totals_s = np.column_stack([np.append(0.0, served_s[:-1]), served_s]).ravel()
        times_s = np.column_stack([requests.start_s, requests.end_s]).ravel()
        self.prefill_s = np.diff(np.interp(self._edges_s, times_s, totals_s))  # in each read
        self.busy_s = self.prefill_s
        self.prefill = self.decode = self._fit_prefill(requests)
        if self.gaps is not None:
            self.busy_s = np.minimum(self.prefill_s + self.gaps.sum_s, reads.duration_s)
            # A prefill is placed only to within a read.
            near_prefill = np.convolve(self.prefill_s, np.ones(3))[1:-1] > 0
            self.decodes_alone = ~near_prefill & (self.gaps.samples > 0)
            self.decode = self._fit_decode(self.gaps)
        self._idle = self._idle_powers_w()
        self.power = self._fit_power()

    def idle_w(self, depths: Floats | float) -> Floats:
        """An unlocked GPU idles in its own way, so the default is no end of the curve."""
        seen, powers_w = self._idle
        if not len(seen):
            return np.zeros_like(depths)
        locked = seen > 0 if seen[-1] else seen == 0
        power_w: Floats = np.where(
            np.equal(depths, 0), powers_w[0], np.interp(depths, seen[locked], powers_w[locked])
        )
        return power_w

    def _fit_prefill(self, requests: Requests) -> DepthCurve:
        """A row for each busy period, since its length is known better than its parts."""
        reads, read = self._reads, requests.read
        sizes = reads.prompt_tokens if reads.prompt_tokens.any() else reads.work
        shown, position, counts = np.unique(read, return_inverse=True, return_counts=True)
        size = (np.diff(np.cumsum(sizes)[shown], prepend=0.0) / counts)[position]
        is_first = requests.start_s == requests.arrival_s
        service_s = requests.end_s - requests.start_s
        reach = exposure_over(self._edges_s, reads.depth, requests.start_s, requests.end_s)
        others = np.maximum(reads.running[read] - 1, 0.0)
        columns = [is_first, np.ones(len(read)), size, size**2, size * others, others > 0]
        columns.append(size * ~is_first)
        rows = np.column_stack([service_s, *columns, reach * service_s[:, None]])
        rows = summed(np.cumsum(is_first), rows)[1:]  # the first may have begun unseen
        lengths_s, covariates, reach = rows[:, 0], rows[:, 1:8], rows[:, 8:]
        # By what was asked: weights that followed the measured lengths would bias the fit.
        usual = covariates[:, 1] + covariates[:, 2] / (size.mean() or 1.0)
        # Queued requests share their steps, and a governor serves them at the default, which they
        # would make look faster than it is. So they count only where few were served alone.
        spreads = np.sqrt(1 + 0.1 * usual**2) * np.where(covariates[:, 1] > 1, _QUEUED_SPREAD, 1)
        return fit_curve(lengths_s, covariates, reach / lengths_s[:, None], spreads, SLOWDOWN_PRIOR)

    def _fit_decode(self, gaps: Latencies) -> DepthCurve:
        alone, running = self.decodes_alone, np.maximum(self._reads.running, 1.0)
        steps = gaps.samples / running
        reach = exposure(self._reads.depth[alone]) * steps[alone, None]
        rows = np.column_stack([gaps.sum_s / running, steps, gaps.samples])[alone]
        rows = summed(self._bins[alone], np.column_stack([rows, reach]))
        steps = rows[:, 1]
        reach = rows[:, 3:] / steps[:, None]
        return fit_curve(rows[:, 0], rows[:, 1:3], reach, np.sqrt(steps), SLOWDOWN_PRIOR)

    def _idle_powers_w(self) -> tuple[Floats, Floats]:
        reads = self._reads
        idle = np.convolve(reads.busy_s + self.busy_s, np.ones(3))[1:-1] == 0
        depths, position = np.unique(reads.depth[idle], return_inverse=True)
        times_s = np.bincount(position, reads.duration_s[idle])
        enough = times_s >= 2.0
        return depths[enough], (np.bincount(position, reads.energy_j[idle]) / times_s)[enough]

    def _fit_power(self) -> DepthCurve:
        reads = self._reads
        idle_j = self.idle_w(reads.depth) * (reads.duration_s - self.busy_s)
        columns = [reads.energy_j - idle_j, self.busy_s, self.prefill_s, reads.duration_s]
        reach = exposure(reads.depth) * self.busy_s[:, None]
        rows = summed(self._bins, np.column_stack([*columns, reach]))
        rows = rows[rows[:, 1] > 0.1 * rows[:, 3]]
        reach = rows[:, 4:] / rows[:, 1:2]
        return fit_curve(rows[:, 0], rows[:, 1:3], reach, np.sqrt(rows[:, 3]), POWER_PRIOR)

    @property
    def knows_idle_power(self) -> bool:
        return len(self._idle[0]) > 0


class Replay:
    """The requests from read `start` on. Slowdowns are raised by `caution` standard deviations."""

    def __init__(
        self, reads: Reads, requests: Requests, speeds: Speeds, start: int, caution: float
    ) -> None:
        self._speeds, self._caution = speeds, caution
        kept = min(int(requests.read.searchsorted(start)), len(requests.read) - 1)
        read, self._arrival_s, start_s, end_s = (column[kept:] for column in requests)
        edges_s = reads.edges_s
        self._duration_s = float(edges_s[-1] - edges_s[start])
        prefill, decode = self._slowdowns(reads.depth, reads.depth)
        slowdowns = 1 / mean_over(edges_s, 1 / prefill, start_s, end_s)
        self._service_s = (end_s - start_s) / slowdowns  # at the default
        self._depth_shares = mean_over(edges_s, reads.depth_share, start_s, end_s)
        self._tokens = self._gap_s = self._steps_per_prefill_s = 0.0
        if speeds.gaps is not None:
            self._learn_pace(speeds.gaps, reads, prefill, decode, start, len(read))
        self.as_run = self._outcome(slowdowns, decode[np.minimum(read + 2, len(decode) - 1)], 1.0)
        self._long_idle_s = float(reads.duration_s[start:] @ reads.is_long_idle[start:])
        self._busy_scale = float(speeds.busy_s[start:].sum()) / self.as_run.busy_s

    def at(self, depth: float, load: float, follows_queue: bool) -> tuple[Outcome, float]:
        """The outcome, and the mean power."""
        depths = depth * self._depth_shares if follows_queue else np.asarray(depth)
        outcome = self._outcome(*self._slowdowns(depths, np.asarray(depth)), load)
        power, duration_s = self._speeds.power, self._duration_s / load
        busy_s = min(outcome.busy_s * self._busy_scale, duration_s)
        prefill_s = float(outcome.service_s.sum())
        energy_j = power.costs.sum() * (outcome.service_s * power.ratio(depths)).sum()
        energy_j += power.costs[0] * power.ratio(depth) * max(busy_s - prefill_s, 0.0)
        idle_s = duration_s - busy_s
        long_s = min(self._long_idle_s, idle_s) if follows_queue else 0.0
        energy_j += self._speeds.idle_w(depth) * (idle_s - long_s)
        energy_j += self._speeds.idle_w(idle_depth(depth)) * long_s
        return outcome, float(energy_j / duration_s)

    def _slowdowns(self, prefill: Floats, decode: Floats) -> tuple[Floats, Floats]:
        speeds = self._speeds
        return (
            np.maximum(speeds.prefill.ratio(prefill, self._caution), 1.0),
            np.maximum(speeds.decode.ratio(decode, self._caution), 1.0),
        )

    def _learn_pace(
        self, gaps: Latencies, reads: Reads, prefill: Floats, decode: Floats, start: int, count: int
    ) -> None:
        """Tokens that decoding alone does not explain came beside prefills."""
        alone = self._speeds.decodes_alone if self._speeds.decodes_alone.any() else slice(None)
        self._gap_s = float((gaps.sum_s / decode)[alone].sum() / gaps.samples[alone].sum())
        self._tokens = float(gaps.samples[start:].sum()) / count
        beside = self._speeds.prefill_s / reads.duration_s
        unexplained = gaps.samples.sum() - (gaps.sum_s * (1 - beside) / decode).sum() / self._gap_s
        pace = unexplained / max((gaps.sum_s * beside / prefill).sum(), 1e-9)
        self._steps_per_prefill_s = min(max(pace, 0.02 / self._gap_s), 1 / self._gap_s)

    def _outcome(self, prefill: Floats, decode: Floats, load: float) -> Outcome:
        arrival_s, service_s = self._arrival_s / load, self._service_s * prefill
        served_s = np.cumsum(service_s)
        end_s = served_s + np.maximum.accumulate(arrival_s - served_s + service_s)
        latencies_s = {self._speeds.signal: end_s - arrival_s}
        if not self._tokens:
            return Outcome(latencies_s, service_s, float(served_s[-1]), 0.0, (0.0, 0.0))
        next_start_s = np.append((end_s - service_s)[1:], end_s[-1] + _LONG_PAUSE_S)
        # Decoding steps since the first request's first token, at each end and each start.
        beside = np.append(self._service_s[1:], 0.0) * self._steps_per_prefill_s
        alone = np.maximum(next_start_s - end_s, 0.0) / (self._gap_s * decode)
        times_s = np.column_stack([end_s, next_start_s]).ravel()
        steps = np.cumsum(np.append(0.0, np.column_stack([alone, beside]).ravel()[:-1]))
        last_token_s = np.interp(steps[::2] + self._tokens, steps, times_s)
        besides = np.repeat(np.cumsum(beside) - beside, 2)
        beside_steps = np.interp(last_token_s, times_s, besides) - besides[::2]
        latencies_s["itl"] = (last_token_s - end_s) / self._tokens
        latencies_s["e2e"] = last_token_s - arrival_s
        busy_s = served_s[-1] + (np.minimum(last_token_s, next_start_s) - end_s).sum()
        slowdown = float(served_s[-1] / self._service_s.sum())
        gaps_s = self._gap_s * float(np.mean(decode)), slowdown / self._steps_per_prefill_s
        share = float(beside_steps.mean()) / self._tokens
        return Outcome(latencies_s, service_s, float(busy_s), share, gaps_s)
