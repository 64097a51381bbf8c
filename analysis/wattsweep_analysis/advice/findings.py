"""Places a kernel on the graded curves, and says what its demand would be without each fault."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from wattsweep_analysis.advice.costs import CostTable, Fault
from wattsweep_analysis.advice.demand import (
    LOADS,
    STORES,
    Activity,
    Cost,
    Demand,
    Way,
    arithmetic_cost,
    cost_of,
    extra_energy,
    instruction_slots,
    sectors_of,
    traffic_cost,
)
from wattsweep_analysis.advice.kernels import ALLOWED_OCCUPANCY_PERCENT, REGISTERS, WAVES
from wattsweep_core.gpu_models import SECTOR_BYTES, THREADS_PER_WARP, WAVEFRONT_BYTES

_Counters = Mapping[str, float]

IDLE_SMS = "idle-sms"
NOTICEABLE = 1.2  # a level below this is no fault
# A coalesced request takes this many sectors with 4-byte words, and with the widest, 16 bytes.
_NARROW_SECTORS, _WIDE_SECTORS = 4, 16
_LEAST_INFERRED = 1.5  # a stride that is inferred from traffic needs a wider margin
_MOST_STRIDE = 8  # from here on each thread has a sector to itself
_MANY_REGISTERS = 96
_MOSTLY_IDLE = 0.5
_SHARED_OPS = {"ld": "load", "st": "store"}


class Placed(NamedTuple):
    level: float
    evidence: str


def stride_of(counters: _Counters, way: Way) -> Placed | None:
    """The sectors that are moved for each that is needed. None if the counters cannot tell."""
    l1, l2, dram = sectors_of(counters, way)
    if counters.get(f"{way.op}_transactions") == 0:
        return Placed(1, "")
    per_request = counters.get(f"{way.op}_transactions_per_request")
    if used := counters.get(f"{way.op}_efficiency"):
        if per_request and per_request < NOTICEABLE * _NARROW_SECTORS:
            return Placed(1, "")  # threads that share a word use little of a sector, at no cost
        evidence = f"Its {way.activity} use {used:.0%} of the bytes that they move."
        return Placed(min(max(1 / used, 1), _MOST_STRIDE), evidence)
    evidence = "A warp's request takes {:.1f} sectors, where 4-byte words side by side take 4."
    if per_request is None and way is STORES:
        # Element-wise kernels and their kin store as often as they load.
        if not (loads := counters.get("inst_executed_global_loads")) or not l1:
            return None
        per_request = l1 / loads
        evidence += " That assumes as many stores as loads, since their count is missing."
    if per_request is None:
        return None
    evidence = evidence.format(per_request)
    if per_request < NOTICEABLE * _NARROW_SECTORS:
        return Placed(1, evidence)
    # Wide words take more sectors too, but they do not come back to a sector in pieces.
    revisits = min(l2, l1 or l2) / dram if dram else 0.0
    reaching_l2 = per_request * min(l2 / l1, 1) if l1 else per_request
    level = max(min(revisits, reaching_l2 / _NARROW_SECTORS), per_request / _WIDE_SECTORS)
    if level < _LEAST_INFERRED:
        return None
    if revisits >= _LEAST_INFERRED:
        evidence += f" L2 {way.direction}s {revisits:.1f} sectors for each one in DRAM."
    return Placed(min(level, _MOST_STRIDE), evidence)


def conflict_ways(counters: _Counters) -> Placed | None:
    made = needed = 0.0
    is_assumed = False
    word_bytes = 8 if counters.get("inst_fp_64", 0) > counters.get("inst_fp_32", 0) else 4
    for op, word in _SHARED_OPS.items():
        if (transactions := counters.get(f"shared_{word}_transactions")) is None:
            return None
        made += transactions
        if (conflicts := counters.get(f"shared_{op}_bank_conflict")) is not None:
            needed += max(transactions - conflicts, transactions / 32)
        elif per_request := counters.get(f"shared_{word}_transactions_per_request"):
            needed += transactions / max(per_request * 4 / word_bytes, 1)
            is_assumed = True
        elif transactions:
            return None
    ways = made / needed if needed else 1.0
    evidence = f"Shared memory takes {ways:.1f} transactions for each that it needs"
    assumption = f", if its words have {word_bytes} bytes" if is_assumed else ""
    return Placed(ways, f"{evidence}{assumption}.")


def occupancy_of(counters: _Counters) -> Placed | None:
    """In percent."""
    # Where whole SMs are idle, that is the fault, and it must not count twice.
    filled = min(counters.get(WAVES, 1) / busy_share(counters), 1)
    if counters.get(REGISTERS, 0) > _MANY_REGISTERS:
        # Such a kernel, a library's GEMM for one, has traded warps for many loads in flight in
        # each thread. Only a grid that is too small can be held against it.
        percent, words = 100 * filled, "Its grid fills {} of the GPU's places for its blocks."
    elif "achieved_occupancy" in counters:
        percent, words = 100 * counters["achieved_occupancy"], "Its achieved occupancy is {}."
    elif WAVES in counters and ALLOWED_OCCUPANCY_PERCENT in counters:
        percent = counters[ALLOWED_OCCUPANCY_PERCENT] * filled
        words = "Its grid and its blocks allow an occupancy of at most {}."
    else:
        return None
    percent = min(max(percent, 1), 100)
    return Placed(percent, words.format(f"{percent:.0f}%"))


def busy_share(counters: _Counters) -> float:
    """Of the SMs' time. It is 1 unless most is idle, since every kernel has a start and a tail."""
    share = counters.get("sm_efficiency") or counters.get("sm_activity") or 1
    return share if share < _MOSTLY_IDLE else 1


def unchecked(counters: _Counters) -> dict[str, str]:
    """For each check that could not be made, the counter that would allow it."""
    checks = (
        (Fault.LOADS, "gld_efficiency", stride_of(counters, LOADS)),
        (Fault.STORES, "gst_efficiency", stride_of(counters, STORES)),
        ("reloads", "l2_read_transactions", False),
        ("reloads", "dram_read_transactions", False),
        (Fault.BANK_CONFLICTS, "shared_load_transactions_per_request", conflict_ways(counters)),
        (Fault.DIVERGENCE, "warp_execution_efficiency", False),
        ("double-precision", "inst_fp_64", "flop_count_dp" in counters),
        (Fault.OCCUPANCY, "achieved_occupancy", occupancy_of(counters)),
        (IDLE_SMS, "sm_efficiency", WAVES in counters or "sm_activity" in counters),
    )
    return {
        str(check): counter
        for check, counter, is_known_otherwise in checks
        if counter not in counters and not is_known_otherwise
    }


_RELOADED = 2.0  # reads of L2 for each read of DRAM
_ADDRESS_INSTRUCTIONS = 2  # for a global load's 64-bit address; a tile is read at fixed offsets
_LOW_OCCUPANCY = 0.5


@dataclass(frozen=True)
class KernelFault:
    name: str
    action: str
    evidence: str
    fixed: Demand = field(default_factory=dict)  # the activities that it touches, by the curve
    floor: Demand = field(default_factory=dict)  # the least that those can cost, if that is more


def find_faults(counters: _Counters, demand: Demand, costs: CostTable) -> Iterator[KernelFault]:
    candidates = (
        _uncoalesced(LOADS, counters, demand, costs),
        _uncoalesced(STORES, counters, demand, costs),
        _reloads(counters, demand, costs),
        _bank_conflicts(counters, demand, costs),
        _divergence(counters, demand, costs),
        _double_precision(counters, costs),
        _occupancy(counters),
        _idle_sms(counters),
    )
    return filter(None, candidates)


def _without(fault: Fault, level: float, cost: Cost, costs: CostTable) -> Cost:
    slowdown = max(costs.slowdown(fault, level), 1)
    return Cost(cost.time_s / slowdown, cost.energy_j / extra_energy(costs, fault, level))


def _uncoalesced(
    way: Way, counters: _Counters, demand: Demand, costs: CostTable
) -> KernelFault | None:
    stride = stride_of(counters, way)
    if stride is None or stride.level < NOTICEABLE:
        return None
    l1, l2, dram = sectors_of(counters, way)
    useful = (l1 or l2 or dram) / stride.level
    floor = traffic_cost(costs, useful, min(l2, useful), min(dram, useful))
    fixed = _without(way.fault, stride.level, demand[way.activity], costs)
    return KernelFault(
        way.fault.value,
        f"Coalesce the {way.activity}: let neighbouring threads touch neighbouring addresses, "
        "by way of a tile in shared memory if need be.",
        stride.evidence,
        {way.activity: Cost(fixed.time_s, max(fixed.energy_j, floor.energy_j))},
        {way.activity: floor},
    )


def _reloads(counters: _Counters, demand: Demand, costs: CostTable) -> KernelFault | None:
    l1, l2, dram = sectors_of(counters, LOADS)
    stride = stride_of(counters, LOADS)
    if not dram or l2 / (stride.level if stride else 1) < _RELOADED * dram:
        return None
    # A tile serves only its own block, so about half of the reuse, in doublings, is within reach.
    kept = (l2 * dram) ** 0.5
    per_request = counters.get("gld_transactions_per_request") or WAVEFRONT_BYTES / SECTOR_BYTES
    moved_requests = max((l1 or l2) - kept, 0) / per_request
    tile = cost_of(costs, "shared", moved_requests * WAVEFRONT_BYTES)
    shared = demand[Activity.SHARED]
    spared = _ADDRESS_INSTRUCTIONS * moved_requests
    remaining = {
        name: max(counters.get(name, 0) - count, 0)
        for name, count in (("inst_executed", spared), ("inst_integer", spared * THREADS_PER_WARP))
    }
    return KernelFault(
        "reloads",
        "Keep data that is used again on the SM: load a tile into shared memory or registers "
        "once, or make the tile larger.",
        f"It reads {l2 / dram:.1f} sectors from L2 for each one from DRAM.",
        {
            Activity.LOADS: traffic_cost(costs, kept, kept, dram),
            Activity.SHARED: Cost(shared.time_s + tile.time_s, shared.energy_j + tile.energy_j),
            Activity.ARITHMETIC: arithmetic_cost({**counters, **remaining}, costs),
        },
    )


def _bank_conflicts(counters: _Counters, demand: Demand, costs: CostTable) -> KernelFault | None:
    ways = conflict_ways(counters)
    if ways is None or ways.level < NOTICEABLE:
        return None
    return KernelFault(
        Fault.BANK_CONFLICTS.value,
        "Spread shared-memory accesses over the banks: pad each row by one word, or swizzle.",
        ways.evidence,
        {
            Activity.SHARED: _without(
                Fault.BANK_CONFLICTS, ways.level, demand[Activity.SHARED], costs
            )
        },
    )


def _divergence(counters: _Counters, demand: Demand, costs: CostTable) -> KernelFault | None:
    active = counters.get("warp_execution_efficiency")
    if not active or 1 / active < NOTICEABLE:
        return None
    fixed = _without(Fault.DIVERGENCE, 1 / active, demand[Activity.ARITHMETIC], costs)
    return KernelFault(
        Fault.DIVERGENCE.value,
        "Let the threads of a warp take the same path: branch on the warp, or sort the work.",
        f"On average {active:.0%} of a warp's threads are active.",
        {Activity.ARITHMETIC: fixed},
    )


def _double_precision(counters: _Counters, costs: CostTable) -> KernelFault | None:
    single, double = (instruction_slots(counters, precision) for precision in ("sp", "dp"))
    if not double:
        return None
    changed = {"inst_fp_64": 0, "flop_count_dp": 0, "flop_count_sp": single + double}
    ratio = costs.components["fp32"].units_per_s / costs.components["fp64"].units_per_s
    return KernelFault(
        "double-precision",
        "Use float where its accuracy is enough, and look for literals that lack their f.",
        f"{double / (single + double):.0%} of its floating-point instructions are fp64, which "
        f"takes {ratio:.1f} times as long as fp32 here.",
        {Activity.ARITHMETIC: arithmetic_cost({**counters, **changed}, costs)},
    )


def _occupancy(counters: _Counters) -> KernelFault | None:
    occupancy = occupancy_of(counters)
    if occupancy is None or occupancy.level >= 100 * _LOW_OCCUPANCY:
        return None
    return KernelFault(
        Fault.OCCUPANCY.value,
        "Give each SM more warps, to hide the memory's latency: launch more blocks, or use "
        "fewer registers and less shared memory in each.",
        occupancy.evidence,
    )


def _idle_sms(counters: _Counters) -> KernelFault | None:
    if (share := busy_share(counters)) == 1:
        return None
    return KernelFault(
        IDLE_SMS,
        "Spread the work over every SM: launch more and smaller blocks, or even out their work.",
        f"The average SM has work for {share:.0%} of the time.",
    )
