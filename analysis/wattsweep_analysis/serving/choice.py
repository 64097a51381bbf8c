"""The one setting that a stretch of traffic speaks for, with room for more load."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from wattsweep_analysis.recommendation.result import Verdict
from wattsweep_analysis.serving.ladder import Ladder
from wattsweep_analysis.serving.model import Forecast, Prediction, ServerModel
from wattsweep_analysis.serving.targets import cheapest_depth, limits_s
from wattsweep_core.latency import LatencyTarget
from wattsweep_core.quantities import quantity, rough_duration

FEWEST_REQUESTS = 50
_SHORTEST_TRY_S = 2.0
_CAUTION = 1.0
_MOST_LOAD = 4.0
_MODEL_ERROR = 0.01  # of the energy, at 95%
# A slower or busier server also runs larger batches, which the forecast leaves out, and the load
# may pass the headroom. So only this much of a relative target's rise is used.
_USED_RISE = 0.72
# The worst burst is likely still to come, and the first part of the room up to a fixed limit
# brings most of the saving. So only this much of that room is used, as a logarithm.
_USED_ROOM = 0.35


class Finding(NamedTuple):
    verdict: Verdict
    reason: str
    depth: float = 0.0
    holds_to_load: float | None = None  # as a multiple of the load that was seen
    needed_budget_s: float | None = None


def deepest_tried(model: ServerModel) -> float:
    depths, position = np.unique(model.reads.depth, return_inverse=True)
    return float(
        depths[np.bincount(position, model.reads.busy_s) >= _SHORTEST_TRY_S].max(initial=0)
    )


def energy_margin(model: ServerModel, depth: float) -> float:
    """The half-width at 95% of the log of energy at a depth, against the default's."""
    if not depth:
        return 0.0
    log_sd = float(model.power.log_sd(depth)) * model.fitted_share_of_energy
    return math.hypot(1.96 * log_sd, _MODEL_ERROR)


def lack_of_traffic(duration_s: float, busy_s: float, requests: float) -> Finding | None:
    watched = rough_duration(duration_s)
    if not busy_s:
        return Finding(
            Verdict.INCONCLUSIVE,
            f"The server was idle for all of {watched}, so no setting was tried. Tune it under "
            "its usual traffic.",
        )
    if requests >= FEWEST_REQUESTS:
        return None
    needed_s = 2 * duration_s * FEWEST_REQUESTS / max(requests, 1.0)
    return Finding(
        Verdict.INCONCLUSIVE,
        f"Only {requests:.0f} requests ended in {watched}, and an answer needs "
        f"{FEWEST_REQUESTS}. Give --budget {math.ceil(needed_s / 60)}m.",
        needed_budget_s=needed_s,
    )


class Choice:
    def __init__(
        self, model: ServerModel, ladder: Ladder, targets: Sequence[LatencyTarget], headroom: float
    ) -> None:
        self.forecast = Forecast(model, targets, caution=_CAUTION)
        self.default = self.forecast.at(0.0)
        self.deepest = deepest_tried(model)
        self.model, self.ladder, self._targets, self._headroom = model, ladder, targets, headroom

    @property
    def depth(self) -> float:
        return min(self._cheapest(load) for load in {1.0, 1 + self._headroom})

    def finding(self, most_power_w: float = math.inf) -> Finding:
        if obstacle := self._obstacle():
            return obstacle
        depth = self.depth
        chosen = self.forecast.at(depth)
        if chosen.power_w > most_power_w:
            reason = "No setting that keeps the latency targets stays under the power ceiling."
            return Finding(Verdict.LIMITS_UNMET, reason)
        if not depth:
            return Finding(Verdict.KEEP_DEFAULT, self._why_no_room())
        is_noise = chosen.cost_w * math.exp(energy_margin(self.model, depth)) >= self.default.cost_w
        if is_noise and self.default.power_w <= most_power_w:
            reason = "What the settings that keep the targets save is inside the noise."
            return Finding(Verdict.KEEP_DEFAULT, reason)
        reason = f"The least energy within {' and '.join(map(str, self._targets))}."
        return Finding(Verdict.CHANGE, reason, depth, self._most_load(depth))

    def _obstacle(self) -> Finding | None:
        limits = limits_s(self._targets, self.forecast, self.default)
        for target in self._targets:
            if target.column not in limits:
                reason = f"No request added to the histogram of {target.signal}."
                return Finding(Verdict.INCONCLUSIVE, f"{reason} Choose another signal for --slo.")
            if (value_s := self.default.latencies_s[target.column]) > limits[target.column]:
                return Finding(
                    Verdict.LIMITS_UNMET,
                    f"The default already misses {target}, at {quantity(value_s, 's')}, and a "
                    "lower setting can only be slower. Loosen the target, or lighten the load.",
                )
        if self.deepest:
            return None
        return Finding(
            Verdict.INCONCLUSIVE,
            "No lower setting could be tried: the server's queue or latency left no room for "
            "one. Tune under a lighter load, or loosen the targets.",
        )

    def aims_s(self, load: float) -> dict[str, float]:
        default = self.forecast.at(0.0, load)
        aims_s = limits_s(self._targets, self.forecast, default)
        for target in self._targets:
            default_s, limit_s = default.latencies_s[target.column], aims_s[target.column]
            if target.relative:
                aims_s[target.column] = default_s * (1 + _USED_RISE * target.most)
            elif default_s < limit_s:
                used = _USED_RISE if target.signal == "itl" else _USED_ROOM  # gaps do not queue
                aims_s[target.column] = default_s * (limit_s / default_s) ** used
        return aims_s

    def _cheapest(self, load: float) -> float:
        """Latency is judged at that load, and energy at the one that was seen."""

        def predict(depth: float) -> Prediction:
            latencies_s = self.forecast.at(depth, load).latencies_s
            return self.forecast.at(depth)._replace(latencies_s=latencies_s)

        return cheapest_depth(self.ladder, self.deepest, predict, self.aims_s(load))

    def _holds(self, depth: float, load: float) -> bool:
        latencies_s = self.forecast.at(depth, load).latencies_s
        return all(latencies_s[column] <= aim_s for column, aim_s in self.aims_s(load).items())

    def _most_load(self, depth: float) -> float:
        load = 1 + self._headroom
        while load * 1.05 <= _MOST_LOAD and self._holds(depth, load * 1.05):
            load *= 1.05
        return load

    def _why_no_room(self) -> str:
        if not self._cheapest(1.0):
            return "No lower setting that safely keeps the targets saves energy."
        return (
            f"A lower setting keeps the targets now, but not under {self._headroom:.0%} more "
            "load. Lower --headroom, or let `wattsweep govern` follow the load."
        )
