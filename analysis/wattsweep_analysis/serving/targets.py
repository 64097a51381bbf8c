"""Which settings keep the latency targets, and which of those costs least."""

from collections.abc import Callable, Collection, Mapping, Sequence

import numpy as np

from wattsweep_analysis.serving.ladder import Ladder
from wattsweep_analysis.serving.model import Forecast, Prediction
from wattsweep_core.latency import LatencyTarget
from wattsweep_core.traffic import Histogram, edge_under

_GRID_STEP = 0.05
_WORTH_A_STEP = 0.003  # of the power: a deeper setting that saves less than this is not taken
_CLEAR_STEP = 0.015
_REQUESTS_ALIKE = 10.0


def limit_s(target: LatencyTarget, histogram: Histogram | None, default_s: float) -> float:
    """A percentile's limit between two edges counts as the lower: only there is it exact."""
    if target.relative:
        return default_s * (1 + target.most)
    if target.quantile and histogram:
        return edge_under(histogram.edges_s, target.most) or target.most
    return target.most


def limits_s(
    targets: Sequence[LatencyTarget], forecast: Forecast, default: Prediction
) -> dict[str, float]:
    return {
        t.column: limit_s(t, forecast.histograms.get(t.signal), default.latencies_s[t.column])
        for t in targets
        if t.column in default.latencies_s
    }


def is_surely_missed(target: LatencyTarget, forecast: Forecast) -> bool:
    """By three standard deviations, where some requests in a row count as one."""
    histogram = forecast.histograms.get(target.signal)
    if target.relative or not (histogram and histogram.samples and forecast.requests):
        return False
    samples_alike = _REQUESTS_ALIKE * max(histogram.samples / forecast.requests, 1.0)
    count = histogram.samples / samples_alike
    if target.quantile is None:
        return bool(histogram.sum_s / histogram.samples > target.most * (1 + 3 / count**0.5))
    allowed = (1 - target.quantile) * count
    return bool(histogram.over(target.most) / samples_alike > allowed + 3 * allowed**0.5 + 0.5)


def cheapest_depth(
    ladder: Ladder,
    deepest: float,
    predict: Callable[[float], Prediction],
    limits: Mapping[str, float],
    keeps_going: bool = False,
) -> float:
    """Walks down from the default until a limit is broken. With `keeps_going`, for a search that
    has yet to see the bottom of the power curve, a flat stretch does not end the walk."""
    depths, powers_w, excesses = [], [], []
    highest = ladder.depths[1]  # the default is no end of the curve, since it idles unlocked
    locked = np.linspace(highest, deepest, int(deepest / _GRID_STEP) + 2 if deepest else 0)
    for depth in [0.0, *map(float, locked)]:
        predicted = predict(depth)
        depths.append(depth)
        powers_w.append(predicted.cost_w)
        excesses.append(max(predicted.latencies_s[name] / most for name, most in limits.items()))
        if excesses[-1] > 1:
            break
    offered = np.array([depth for depth in ladder.depths if depth <= depths[-1] + 1e-9])
    allowed = offered[np.maximum.accumulate(np.interp(offered, depths, excesses)) <= 1]
    if not len(allowed):
        return 0.0
    costs_w = np.interp(allowed, depths, powers_w)
    # A high lock can cost more than the default, by what it draws while idle.
    has_saved = costs_w.min() < costs_w[0] * (1 - _CLEAR_STEP)
    if keeps_going and (not has_saved or costs_w[-1] <= costs_w.min() * (1 + _CLEAR_STEP)):
        return float(allowed[-1])
    return float(allowed[np.argmax(costs_w <= costs_w.min() * (1 + _WORTH_A_STEP))])


def binding_targets(
    targets: Sequence[LatencyTarget], max_slowdown: float | None, signals: Collection[str]
) -> list[LatencyTarget]:
    """A server's slowdown is its latency: every signal's mean, where no target speaks of that."""
    named = {target.column for target in targets}
    means = [LatencyTarget(signal, "mean", max_slowdown or 0.0, True) for signal in signals]
    return [*targets, *(t for t in means if max_slowdown is not None and t.column not in named)]
