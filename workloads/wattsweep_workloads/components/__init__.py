"""Microbenchmarks that each stress one component."""

from wattsweep_workloads.components.latency import TYPICAL_CYCLES, Latency
from wattsweep_workloads.components.memories import L1, L2, Constant, Dram, Shared, Texture
from wattsweep_workloads.components.pipes import Fp16, Fp32, Fp64, Int32, Special, TensorCore
from wattsweep_workloads.workload import Collection, Suite

_THROUGHPUTS = (
    Int32,
    Fp16,
    Fp32,
    Fp64,
    Special,
    TensorCore,
    Shared,
    Constant,
    L1,
    Texture,
    L2,
    Dram,
)

COLLECTION = Collection(
    "component",
    (*_THROUGHPUTS, Latency),
    {
        "components": Suite(
            "The throughput of each unit and memory.", [kind.name for kind in _THROUGHPUTS]
        ),
        "latencies": Suite(
            "The latency of a multiply-add and of each memory.",
            [f"latency:of={subject}" for subject in reversed(TYPICAL_CYCLES)],
        ),
    },
)
