"""What models read from one run: how hard it worked each part of the GPU, and its counters."""

from collections.abc import Collection, Sequence
from statistics import median

import numpy as np

from wattsweep_analysis.models.observation import Floats, Observation, Stored
from wattsweep_core.errors import InputError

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


WARPS_PER_SM = 64

_DIVISORS = ("warps", "achieved_occupancy")
_TRAFFIC = tuple(
    f"{level}_{way}_transactions" for level in ("dram", "l2") for way in ("read", "write")
)
_SM_COUNT_COUNTERS = ("inst_per_warp", "warps", "ipc", "sm_efficiency")
# Counters that may be absent, and then count as zero.
OPTIONAL_COUNTERS = (
    "shared_load_transactions",
    "shared_store_transactions",
    "tex_cache_transactions",
    "inst_fp_64",
    "inst_integer",
    "flop_count_sp",
    "flop_count_dp",
)
COUNTER_FEATURES = frozenset({*_DIVISORS, *_TRAFFIC, *_SM_COUNT_COUNTERS, *OPTIONAL_COUNTERS})


def missing_counters(seen: Observation, also_needed: Sequence[str] = ()) -> list[str]:
    missing = [name for name in _DIVISORS if not seen.features.get(name)]
    return missing + [name for name in (*_TRAFFIC, *also_needed) if name not in seen.features]


class Counters:
    """Those of several kernels. Each is a column, so that it broadcasts over settings."""

    def __init__(
        self, observations: Sequence[Observation], also_needed: Sequence[str] = ()
    ) -> None:
        for seen in observations:
            if missing := missing_counters(seen, also_needed):
                raise InputError(
                    f"This model needs profiler counters, and {seen.workload} has no "
                    f"{', '.join(missing)}.",
                    "Collect them with `sweep --profile` or `ncu --csv --page raw --set full "
                    "--clock-control none`, or use an onerun model, which does without.",
                )
        self._observations = observations

    def total(self, *names: str) -> Floats:
        sums = [sum(seen.features.get(name, 0.0) for name in names) for seen in self._observations]
        return np.array(sums, dtype=np.float64)[:, None]

    def per_warp(self, *names: str) -> Floats:
        return self.total(*names) / self.total("warps")

    def transactions_per_warp(self, level: str) -> Floats:
        return self.per_warp(f"{level}_read_transactions", f"{level}_write_transactions")

    @property
    def occupancy(self) -> Floats:
        return self.total("achieved_occupancy")

    def rounds(self, sm_count: int) -> Floats:
        """How many times over the resident warps are replaced."""
        return self.total("warps") / (WARPS_PER_SM * self.occupancy * sm_count)


def implied_sm_count(observations: Sequence[Observation], core_mhz: float) -> int | None:
    """Instructions executed, over those that one SM executes in the kernel's time."""
    counts = []
    for seen in observations:
        per_warp, warps, ipc, active = (seen.features.get(name, 0) for name in _SM_COUNT_COUNTERS)
        time_s = counted_time_s(seen)
        if time_s and ipc * active * core_mhz > 0:
            counts.append(per_warp * warps / (ipc * active * time_s * core_mhz * 1e6))
    return (round(median(counts)) or None) if counts else None
