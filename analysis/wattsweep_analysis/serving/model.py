"""What a server's traffic would have cost, in power and latency, at any setting and load."""

import math
from collections.abc import Mapping, Sequence
from functools import cached_property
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
from wattsweep_analysis.serving.replay import (
    BIN_S,
    POWER_PRIOR,
    Outcome,
    Replay,
    Speeds,
    queued_requests,
)
from wattsweep_core.latency import LatencyTarget

_LATENCY_PRIOR = Prior(1.2, 0.8, 0.8)
_LOAD_SPAN_S = 3.0
_UTILISATIONS = (0.2, 0.9)
_TAIL_EXPONENT = 1.25  # a queue's tail grows faster than its mean
_OVERLOADED = 1e3
_WHOLE_REQUEST = LatencyTarget("e2e", "mean", 0.0)


class Prediction(NamedTuple):
    power_w: float
    latencies_s: Mapping[str, float]  # by column
    busy_share: float
    stretch: float = 1.0  # of the time that the work takes as run; 1 unless clients wait in turn

    @property
    def cost_w(self) -> float:
        """The energy of the work that was done in a second."""
        return self.power_w * self.stretch


class _LatencyFit(NamedTuple):
    curve: DepthCurve
    utilisation: float  # of the M/M/1 queue whose latency rises with load as this one does
    weights: Floats  # each read's share of the signal


class ServerModel:
    """Where the page tells requests apart they are replayed. Else turns are compared directly."""

    def __init__(self, reads: Reads, latencies: Mapping[str, Latencies]) -> None:
        self.reads, self.latencies = reads, latencies
        self.edges_s = self.reads.edges_s
        self.requests = queued_requests(self.reads, self.latencies)
        self.speeds = self.requests and Speeds(self.reads, self.latencies, self.requests)
        self._fits: dict[str, _LatencyFit] = {}

    @cached_property
    def power(self) -> DepthCurve:
        if self.replays_power:
            assert self.speeds
            return self.speeds.power
        reads = self.reads
        columns = [reads.energy_j, reads.duration_s, reads.busy_s, reads.work, reads.prompt_tokens]
        reach = exposure(reads.turn_depth) * reads.duration_s[:, None]
        rows = summed(self.edges_s[:-1] // BIN_S, np.column_stack([*columns, reach]))
        reach = rows[:, 5:] / rows[:, 1:2]
        return fit_curve(rows[:, 0], rows[:, 1:5], reach, np.sqrt(rows[:, 1]), POWER_PRIOR)

    @property
    def replays_power(self) -> bool:
        """Not if the server pauses often, but never for long enough to show its idle power."""
        if self.speeds is None:
            return False
        return self.speeds.knows_idle_power or self.speeds.busy_s.sum() > 0.9 * self.edges_s[-1]

    @property
    def fitted_share_of_energy(self) -> float:
        """The rest was used while idle, which is measured directly."""
        if not (self.speeds and self.replays_power):
            return 1.0
        idle_j = self.speeds.idle_w(self.reads.depth) @ (self.reads.duration_s - self.speeds.busy_s)
        return float(1 - idle_j / (self.reads.energy_j.sum() or 1.0))

    @property
    def sees_tokens(self) -> bool:
        return self.speeds is not None and self.speeds.gaps is not None

    def latency_fit(self, signal: str) -> _LatencyFit:
        if signal not in self._fits:
            self._fits[signal] = self._fit_latency(signal, self.latencies[signal])
        return self._fits[signal]

    def _fit_latency(self, signal: str, own: Latencies) -> _LatencyFit:
        """By the depth that was drawn: the one in force follows the queue, and so the latency."""
        reads, seen = self.reads, own.samples > 0
        samples, ends_s = own.samples[seen], self.edges_s[1:][seen]
        lasting = (
            self.latencies.get("e2e", own) if own.samples.sum() <= reads.requests.sum() else own
        )
        lasted_s = (lasting.sum_s / np.maximum(lasting.samples, 1.0))[seen]
        starts_s = ends_s - reads.duration_s[seen] - lasted_s
        reach = exposure_over(self.edges_s, reads.turn_depth, starts_s, ends_s)
        sizes = reads.prompt_tokens if reads.prompt_tokens.any() else reads.work
        span_s = max(_LOAD_SPAN_S, float(lasted_s.mean()))
        load = mean_over(self.edges_s, sizes / reads.duration_s, ends_s - span_s, ends_s)
        size = reads.work[seen] if signal == "e2e" and self._counts_at_end else samples
        columns = [own.sum_s[seen], samples, size, size * load]
        rows = summed(ends_s // BIN_S, np.column_stack([*columns, reach * size[:, None]]))
        rows = rows[rows[:, 2] > 0]
        # A large request errs in proportion, and the errors of many requests cancel in part.
        spreads = rows[:, 2] / np.sqrt(np.minimum(rows[:, 1], 10.0))
        curve = fit_curve(
            rows[:, 0], rows[:, 1:4], rows[:, 4:] / rows[:, 2:3], spreads, _LATENCY_PRIOR
        )
        parts = curve.costs * rows[:, 1:4].sum(axis=0)
        elasticity = max(float(parts[2] / parts.sum()), 0.0) if parts.sum() > 0 else 0.0
        utilisation = float(np.clip(elasticity / (1 + elasticity), *_UTILISATIONS))
        return _LatencyFit(curve, utilisation, own.sum_s)

    @cached_property
    def _counts_at_end(self) -> bool:
        """Whether work is counted only as requests end, and so tells how large they were."""
        return not self.reads.work[self.reads.requests == 0].any()

    def start_of_last(self, span_s: float, requests: int) -> int:
        """The read from which on there is at least this much time, with this many requests."""
        totals = np.cumsum(self.reads.requests)
        by_time = self.edges_s.searchsorted(self.edges_s[-1] - span_s)
        return int(min(by_time, totals.searchsorted(totals[-1] - requests), len(totals) - 1))


class Forecast:
    """For the traffic from read `start` on. Each figure is what was seen, times a ratio."""

    def __init__(
        self,
        model: ServerModel,
        wanted: Sequence[LatencyTarget],
        start: int = 0,
        caution: float = 0.0,
    ) -> None:
        self._model, self._start, self._caution = model, start, caution
        self._predictions: dict[tuple[float, float, bool], Prediction] = {}
        self._replay = None
        if model.requests and model.speeds:
            self._replay = Replay(model.reads, model.requests, model.speeds, start, caution)
        self.histograms = {signal: own.total(start) for signal, own in model.latencies.items()}
        duration_s = float(model.edges_s[-1] - model.edges_s[start])
        self.requests = float(model.reads.requests[start:].sum())
        self.requests_per_s = self.requests / duration_s
        self.work_per_s = float(model.reads.work[start:].sum()) / duration_s
        seen = {target: self._seen_s(target) for target in wanted}
        self._wanted = [target for target in wanted if seen[target]]
        self.as_run = Prediction(
            float(model.reads.energy_j[start:].sum()) / duration_s,
            {target.column: seen[target] or 0.0 for target in self._wanted},
            float(model.reads.busy_s[start:].sum()) / duration_s,
        )
        self.is_closed_loop = bool(self._seen_s(_WHOLE_REQUEST)) and model.reads.is_closed_loop
        modelled = [*self._wanted, _WHOLE_REQUEST] if self.is_closed_loop else self._wanted
        self._as_run = {target: self._modelled_as_run(target) for target in modelled}

    def at(self, depth: float, load: float = 1.0, follows_queue: bool = False) -> Prediction:
        if (key := (depth, load, follows_queue)) not in self._predictions:
            self._predictions[key] = self._predict(*key)
        return self._predictions[key]

    def _predict(self, depth: float, load: float, follows_queue: bool) -> Prediction:
        outcome, power_w = None, 0.0
        if self._replay:
            outcome, power_w = self._replay.at(depth, load, follows_queue)
        if not self._model.replays_power:
            power_w = float(self._model.power.ratio(depth)) * self._default_power_w
        ratios = {}
        for target, as_run in self._as_run.items():
            if outcome and target.signal in outcome.latencies_s:
                ratios[target.column] = _replayed_s(outcome, target) / as_run
            else:
                ratios[target.column] = self._compared(target, depth, load) / as_run
        latencies_s = {name: s * ratios[name] for name, s in self.as_run.latencies_s.items()}
        # Little's law: with as many requests under way, throughput falls as their time rises.
        stretch = ratios[_WHOLE_REQUEST.column] if self.is_closed_loop else 1.0
        return Prediction(power_w, latencies_s, self._busy_share(outcome, latencies_s), stretch)

    @cached_property
    def _default_power_w(self) -> float:
        reads, start = self._model.reads, self._start
        ratios = self._model.power.ratio(reads.turn_depth[start:])
        return float((reads.energy_j[start:] / ratios).sum() / reads.duration_s[start:].sum())

    def _busy_share(self, outcome: Outcome | None, latencies_s: Mapping[str, float]) -> float:
        share = self.as_run.busy_share
        if outcome and self._replay and "itl" in outcome.latencies_s:
            return min(share * outcome.busy_s / self._replay.as_run.busy_s, 1.0)
        ratios = [value / self.as_run.latencies_s[name] for name, value in latencies_s.items()]
        # As for requests that come at random and overlap freely.
        return float(1 - max(1 - share, 0.0) ** math.sqrt(min(ratios, default=1.0)))

    def _seen_s(self, target: LatencyTarget) -> float | None:
        histogram = self.histograms.get(target.signal)
        value_s = histogram.value_s(target.quantile) if histogram else None
        if histogram and value_s and target.quantile and target.signal != "itl":
            # Where most reads show a single request, they tell more than the buckets do.
            own = self._model.latencies[target.signal]
            seen = own.samples[self._start :] > 0
            samples = own.samples[self._start :][seen]
            if samples.mean() < 1.5:
                means_s = np.repeat(own.sum_s[self._start :][seen] / samples, samples.astype(int))
                bucket_s = histogram.bucket_s(target.quantile)
                return float(np.clip(np.quantile(means_s, target.quantile), *bucket_s))
        return value_s

    def _modelled_as_run(self, target: LatencyTarget) -> float:
        if self._replay and target.signal in self._replay.as_run.latencies_s:
            return _replayed_s(self._replay.as_run, target)
        fit, start = self._model.latency_fit(target.signal), self._start
        ratios = self._latency_ratios(target, self._model.reads.turn_depth[start:])
        return float(fit.weights[start:].sum() / (fit.weights[start:] / ratios).sum())

    def _latency_ratios(self, target: LatencyTarget, depths: Floats | float) -> Floats:
        curve = self._model.latency_fit(target.signal).curve
        ratios = np.maximum(curve.ratio(depths, self._caution), 1.0)
        return ratios**_TAIL_EXPONENT if target.quantile else ratios

    def _compared(self, target: LatencyTarget, depth: float, load: float) -> float:
        """The ratio that was measured, carried to another load as in an M/M/1 queue."""
        used = self._model.latency_fit(target.signal).utilisation
        ratio = float(self._latency_ratios(target, depth))
        slowdown = ratio / (1 - used + used * ratio)
        return slowdown * (1 - used) / max(1 - used * slowdown * load, 1 / _OVERLOADED)


def _replayed_s(outcome: Outcome, target: LatencyTarget) -> float:
    quantile, latencies_s = target.quantile, outcome.latencies_s[target.signal]
    if quantile is None:
        return float(latencies_s.mean())
    if target.signal != "itl":
        # The mean around it, so that no single request decides.
        width = min(quantile, 1 - quantile) * 0.8
        low, high = (int(q * len(latencies_s)) for q in (quantile - width, quantile + width))
        return float(np.sort(latencies_s)[low : high + 1].mean())
    # Gaps are of two kinds, and a percentile moves from one to the other as prefills take over.
    alone_s, beside_s = outcome.gaps_s
    weight = min(max(outcome.beside_prefill / (1 - quantile) - 0.5, 0.0), 1.0)
    return float(alone_s ** (1 - weight) * beside_s**weight)
