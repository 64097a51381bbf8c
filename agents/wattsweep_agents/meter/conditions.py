"""How a GPU ran while it was measured: clocks, heat and throttling."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from wattsweep_agents.sampling.trace import Trace
from wattsweep_core.reading import Throttle

# Samples this close to a span stand in when it is too short to hold one.
_NEARBY_S = 0.15
_LEAST_CAPPED_SHARE = 0.02
_SHORTEST_EVENT_S = 0.002
_MOST_CREEP = 2e-4  # seconds a second


@dataclass(frozen=True)
class RunningConditions:
    core_mhz: float | None
    mem_mhz: float | None
    temperature_c: float | None
    temperature_rise_c: float
    enforced_power_limit_w: float | None
    utilization: float | None
    mem_utilization: float | None
    throttle_reasons: int | None  # the bits that were seen, or that a running total gave away
    was_busy: bool


def conditions_during(trace: Trace, spans_s: Sequence[tuple[float, float]]) -> RunningConditions:
    inside = trace.during(spans_s)
    if not len(inside.samples):
        inside = trace.during([(start - _NEARBY_S, end + _NEARBY_S) for start, end in spans_s])
    reasons = inside.column("throttle_reasons")
    # A command leaves the GPU idle at times, and an idle clock says nothing about its work.
    busy = (np.nan_to_num(reasons).astype(np.int64) & Throttle.IDLE.value) == 0
    working = Trace(samples=inside.samples[busy]) if busy.any() else inside
    _, temperatures_c = inside.series("temperature_c")
    return RunningConditions(
        core_mhz=_mean(working, "core_mhz"),
        mem_mhz=_mean(working, "mem_mhz"),
        temperature_c=_mean(inside, "temperature_c"),
        temperature_rise_c=float(np.diff(temperatures_c).sum()),
        enforced_power_limit_w=_mean(inside, "enforced_power_limit_w"),
        utilization=_mean(inside, "utilization"),
        mem_utilization=_mean(inside, "mem_utilization"),
        throttle_reasons=_reasons(inside, working, trace.during([(spans_s[0][0], spans_s[-1][1])])),
        was_busy=bool(busy.any()),
    )


def _mean(trace: Trace, name: str) -> float | None:
    _, values = trace.series(name)
    return round(float(values.mean()), 6) if len(values) else None


def _reasons(inside: Trace, working: Trace, throughout: Trace) -> int | None:
    """The totals creep up on some boards whatever the load, so only a real growth counts."""
    _, seen = inside.series("throttle_reasons")
    reasons = int(np.bitwise_or.reduce(seen.astype(np.int64))) if len(seen) else None
    if reasons is not None:
        reasons &= ~Throttle.POWER_CAP.value
    if _capped_share(working) >= _LEAST_CAPPED_SHARE:
        reasons = (reasons or 0) | Throttle.POWER_CAP.value
    for name, bit in (
        ("thermal_throttled_s", Throttle.SW_THERMAL),
        ("power_braked_s", Throttle.POWER_BRAKE),
    ):
        times_s, totals_s = throughout.series(name)
        if len(totals_s) and totals_s[-1] - totals_s[0] > _SHORTEST_EVENT_S + _MOST_CREEP * (
            times_s[-1] - times_s[0]
        ):
            reasons = (reasons or 0) | bit.value
    return reasons


def _capped_share(working: Trace) -> float:
    """Of the time under load: by the reasons that were seen, or by the total if that is more."""
    _, seen = working.series("throttle_reasons")
    capped = seen.astype(np.int64) & Throttle.POWER_CAP.value != 0
    share = float(capped.mean()) if len(seen) else 0.0
    times_s, totals_s = working.series("power_capped_s")
    if len(times_s) > 1:
        gaps_s = np.diff(times_s)
        unbroken = gaps_s <= 2 * np.median(gaps_s)
        share = max(share, float(np.diff(totals_s)[unbroken].sum() / gaps_s[unbroken].sum()))
    return share
