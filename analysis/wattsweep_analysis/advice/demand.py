"""What a kernel's counters would cost at the microbenchmarks' rates."""

from collections.abc import Mapping
from enum import StrEnum
from typing import NamedTuple

from wattsweep_analysis.advice.costs import CostTable, Fault
from wattsweep_core.gpu_models import SECTOR_BYTES, THREADS_PER_WARP, WAVEFRONT_BYTES

_OVERLAP = 3  # the norm that joins times which overlap: 1 adds them, infinity takes the longest


class Activity(StrEnum):
    LOADS = "global loads"
    STORES = "global stores"
    SHARED = "shared memory"
    ARITHMETIC = "arithmetic"


class Cost(NamedTuple):
    time_s: float = 0.0
    energy_j: float = 0.0  # beyond what the GPU draws while it waits


Demand = dict[Activity, Cost]


class Way(NamedTuple):
    """A direction of global memory traffic, in the words that its counters use."""

    op: str
    direction: str
    activity: Activity
    fault: Fault


LOADS = Way("gld", "read", Activity.LOADS, Fault.LOADS)
STORES = Way("gst", "write", Activity.STORES, Fault.STORES)


def cost_of(costs: CostTable, component: str, units: float) -> Cost:
    rates = costs.components[component]
    time_s = units / rates.units_per_s
    return Cost(time_s, time_s * max((rates.power_w or 0) - (costs.waiting_power_w or 0), 0))


def demand_of(counters: Mapping[str, float], costs: CostTable) -> Demand:
    wavefronts = sum(counters.get(f"shared_{word}_transactions", 0) for word in ("load", "store"))
    return {
        Activity.LOADS: traffic_cost(costs, *sectors_of(counters, LOADS)),
        Activity.STORES: traffic_cost(costs, *sectors_of(counters, STORES)),
        Activity.SHARED: cost_of(costs, "shared", wavefronts * WAVEFRONT_BYTES),
        Activity.ARITHMETIC: arithmetic_cost(counters, costs),
    }


def sectors_of(counters: Mapping[str, float], way: Way) -> tuple[float, float, float]:
    """At L1, L2 and DRAM."""
    return (
        counters.get(f"{way.op}_transactions", 0),
        counters.get(f"l2_{way.direction}_transactions", 0),
        counters.get(f"dram_{way.direction}_transactions", 0),
    )


def traffic_cost(costs: CostTable, l1: float, l2: float, dram: float) -> Cost:
    """The slowest level sets the time. A level's energy includes the way through those above."""
    passing = {"l1": l1, "l2": l2, "dram": dram}
    ending = {"l1": max(l1 - max(l2, dram), 0), "l2": max(l2 - dram, 0), "dram": dram}
    return Cost(
        max(cost_of(costs, level, n * SECTOR_BYTES).time_s for level, n in passing.items()),
        sum(cost_of(costs, level, n * SECTOR_BYTES).energy_j for level, n in ending.items()),
    )


def instruction_slots(counters: Mapping[str, float], precision: str) -> float:
    """As operations of a benchmark that is all multiply-adds, since an add takes as long."""
    bits = {"sp": 32, "dp": 64}[precision]
    return max(2 * counters.get(f"inst_fp_{bits}", 0), counters.get(f"flop_count_{precision}", 0))


def arithmetic_cost(counters: Mapping[str, float], costs: CostTable) -> Cost:
    pipes = [
        cost_of(costs, "fp32", instruction_slots(counters, "sp")),
        cost_of(costs, "fp64", instruction_slots(counters, "dp")),
        cost_of(costs, "int32", 2 * counters.get("inst_integer", 0)),
        cost_of(costs, "special", counters.get("flop_count_sp_special", 0)),
    ]
    # Those count active threads only, but a masked lane takes its turn all the same.
    paths = 1 / (counters.get("warp_execution_efficiency") or 1)
    issue_s = cost_of(costs, "fp32", THREADS_PER_WARP * counters.get("inst_executed", 0)).time_s
    busiest_s = max(pipe.time_s for pipe in pipes) * costs.slowdown(Fault.DIVERGENCE, paths)
    return Cost(
        max(busiest_s, issue_s),
        sum(pipe.energy_j for pipe in pipes) * extra_energy(costs, Fault.DIVERGENCE, paths),
    )


def extra_energy(costs: CostTable, fault: Fault, level: float) -> float:
    """The factor by which a fault raises the energy beyond waiting."""
    waiting_w = costs.waiting_power_w or 0
    faulty_w, sound_w = (costs.power_w(fault, at) - waiting_w for at in (level, 1))
    return max(costs.slowdown(fault, level) * faulty_w / sound_w, 1) if sound_w > 0 else 1


def duration_s(demand: Demand, memory_slowdown: float = 1.0) -> float:
    """Loads and stores share their buses, and overlap with the rest."""
    memory_s = (demand[Activity.LOADS].time_s + demand[Activity.STORES].time_s) * memory_slowdown
    times_s = (memory_s, demand[Activity.SHARED].time_s, demand[Activity.ARITHMETIC].time_s)
    if not (longest_s := max(times_s)):
        return 0.0
    return longest_s * float(sum((t / longest_s) ** _OVERLAP for t in times_s) ** (1 / _OVERLAP))
