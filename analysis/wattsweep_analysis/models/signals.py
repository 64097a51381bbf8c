"""How hard one run worked each part of the GPU, from whatever the run came with."""

from collections.abc import Collection, Sequence

import numpy as np

from wattsweep_analysis.models.observation import Observation
from wattsweep_analysis.models.stored import Floats, Stored

# The kernel time that profiler counters belong to, where that is not the row's own time.
PROFILED_TIME = "profiled_time_s"

# A rate is the sum of these counters, per second.
_RATES = {
    "dram": ("dram_read_transactions", "dram_write_transactions"),
    "dram_write": ("dram_write_transactions",),
    "l2": ("l2_read_transactions", "l2_write_transactions"),
    "l2_write": ("l2_write_transactions",),
    "shared": ("shared_load_transactions", "shared_store_transactions"),
    "texture": ("tex_cache_transactions",),
    "fp32": ("inst_fp_32",),
    "fp64": ("inst_fp_64",),
    "integer": ("inst_integer",),
}
# Shares run from 0 to 1 as they are. The first feature present counts.
_SHARES = {
    "occupancy": ("achieved_occupancy", "sm_occupancy"),
    "sm_active": ("sm_efficiency", "sm_active"),
    "engine_active": ("gr_engine_active",),
    "dram_active": ("dram_active",),
    "fp16_active": ("fp16_active",),
    "fp32_active": ("fp32_active",),
    "fp64_active": ("fp64_active",),
    "tensor_active": ("tensor_active",),
    "utilization": ("utilization",),
    "mem_utilization": ("mem_utilization",),
}
_DRAM_SIGNALS = ("dram", "dram_active", "mem_utilization")
# Beyond this multiple of the busiest training workload, a model has nothing to go by.
_HIGHEST_LOAD = 1.25

SIGNAL_FEATURES = frozenset(
    {PROFILED_TIME, "inst_per_warp", "inst_executed", "warps"}.union(
        *_RATES.values(), *_SHARES.values()
    )
)


def counted_time_s(seen: Observation) -> float | None:
    """The time in which the counters were counted."""
    return seen.features.get(PROFILED_TIME) or seen.time_s


def signals_of(seen: Observation) -> dict[str, float]:
    features, signals = seen.features, {}
    if time_s := counted_time_s(seen):
        for name, counters in _RATES.items():
            if all(counter in features for counter in counters):
                signals[name] = sum(features[counter] for counter in counters) / time_s
        if "inst_per_warp" in features and "warps" in features:
            signals["issue"] = features["inst_per_warp"] * features["warps"] / time_s
        elif "inst_executed" in features:
            signals["issue"] = features["inst_executed"] / time_s
    for name, sources in _SHARES.items():
        if present := [features[source] for source in sources if source in features]:
            signals[name] = present[0]
    if seen.power_w:
        signals["power"] = seen.power_w / seen.gpus
    if seen.time_s:
        signals["pace"] = 1 / seen.time_s
    return signals


class LoadScale(Stored):
    """Turns signals into loads, on which 1 is a full unit or the busiest training workload."""

    full_scale: dict[str, float]
    typical: dict[str, float]  # the median load, which fills gaps

    @classmethod
    def fit(cls, training: Sequence[Observation], without: Collection[str] = ()) -> "LoadScale":
        """It keeps the signals that at least half of the workloads have."""
        rows = [signals_of(seen) for seen in training]
        full_scale, typical = {}, {}
        for name in sorted({name for row in rows for name in row}.difference(without)):
            values = [row[name] for row in rows if name in row]
            if 2 * len(values) >= len(rows) and max(values) > 0:
                full_scale[name] = _full_scale(name, max(values))
                typical[name] = float(np.median(values)) / full_scale[name]
        return cls(full_scale=full_scale, typical=typical)

    def read(self, seen: Observation) -> dict[str, float]:
        """The loads that this observation has, however high."""
        signals = signals_of(seen)
        return {
            name: signals[name] / top for name, top in self.full_scale.items() if name in signals
        }

    def loads(self, observations: Sequence[Observation]) -> dict[str, Floats]:
        rows = [self.typical | self.read(seen) for seen in observations]
        return {
            name: np.minimum([row[name] for row in rows], _HIGHEST_LOAD) for name in self.full_scale
        }


def dram_load(loads: dict[str, Floats]) -> Floats | None:
    return next((loads[name] for name in _DRAM_SIGNALS if name in loads), None)


def _full_scale(name: str, highest: float) -> float:
    if name not in _SHARES:
        return highest
    is_percentage = highest > 1.5
    return 100.0 if is_percentage else 1.0
