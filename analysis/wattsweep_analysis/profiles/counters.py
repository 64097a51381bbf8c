"""A profile's counters under nvprof's names, which the published models and tables use."""

from itertools import product

from wattsweep_analysis.profiles.kernel import KernelProfile
from wattsweep_analysis.profiles.ncu import by_metric_name
from wattsweep_core.gpu_models import SECTOR_BYTES, THREADS_PER_WARP

_GB = 2**30  # as nvprof counts
_SCHEDULERS_PER_SM = 4
_PERCENT = 0.01
_LONGEST_CYCLES = "gpc__cycles_elapsed.max"
_ACTIVE_THREADS = "sm__thread_inst_executed_per_inst_executed.ratio"
_SECTORS_PER_REQUEST = "l1tex__average_t_sectors_per_request_pipe_lsu_mem_global_op_{op}"
_BYTES_PER_SECTOR = "sm__sass_average_data_bytes_per_sector_mem_global_op_{op}"
# In the tables below, a row with braces stands for one of reads and one of writes.
_WAYS = ({"way": "read", "op": "ld", "word": "load"}, {"way": "write", "op": "st", "word": "store"})
_NVPROF_PERCENTAGES = ("efficiency", "hit_rate", "sm_activity", "issue_slot_utilization")


def _threads(operation: str) -> str:
    return f"sm__sass_thread_inst_executed_op_{operation}_pred_on.sum"


# nvprof's name -> Nsight Compute's stand-in, and the factor to it. The first one present counts.
_STAND_INS = (
    ("achieved_occupancy", "sm__warps_active.avg.pct_of_peak_sustained_active", _PERCENT),
    ("sm_efficiency", "sm__cycles_active.avg.pct_of_peak_sustained_elapsed", _PERCENT),
    ("branch_efficiency", "sm__sass_average_branch_targets_threads_uniform.pct", _PERCENT),
    ("warp_execution_efficiency", _ACTIVE_THREADS, 1 / THREADS_PER_WARP),
    ("eligible_warps_per_cycle", "sm__warps_eligible.avg.per_cycle_active", _SCHEDULERS_PER_SM),
    ("ipc", "sm__inst_executed.avg.per_cycle_active", 1),
    ("warps", "sm__warps_launched.sum", 1),
    ("inst_executed", "sm__inst_executed.sum", 1),
    ("inst_per_warp", "sm__average_inst_executed_per_warp.ratio", 1),
    ("inst_integer", _threads("integer"), 1),
    ("inst_fp_32", _threads("fp32"), 1),
    ("inst_fp_64", _threads("fp64"), 1),
    ("flop_count_sp_fma", _threads("ffma"), 1),
    ("flop_count_dp_fma", _threads("dfma"), 1),
    ("tex_cache_hit_rate", "l1tex__t_sector_hit_rate.pct", _PERCENT),
    ("l2_{way}_transactions", "lts__t_sectors_op_{way}.sum", 1),
    # Failing that, the part that comes from the SMs, which is nearly all of it.
    ("l2_{way}_transactions", "lts__t_sectors_srcunit_tex_op_{way}.sum", 1),
    ("l2_tex_{way}_transactions", "lts__t_sectors_srcunit_tex_op_{way}.sum", 1),
    ("dram_{way}_transactions", "dram__sectors_{way}.sum", 1),
    ("dram_{way}_transactions", "dram__bytes_{way}.sum", 1 / SECTOR_BYTES),
    # The same two, on the newest GPUs.
    ("dram_{way}_transactions", "dram__sectors_op_{way}.sum", 1),
    ("dram_{way}_transactions", "dram__bytes_op_{way}.sum", 1 / SECTOR_BYTES),
    ("g{op}_transactions", "l1tex__t_sectors_pipe_lsu_mem_global_op_{op}.sum", 1),
    ("g{op}_transactions_per_request", _SECTORS_PER_REQUEST + ".ratio", 1),
    ("g{op}_efficiency", _BYTES_PER_SECTOR + ".pct", _PERCENT),
    ("g{op}_efficiency", _BYTES_PER_SECTOR + ".ratio", 1 / SECTOR_BYTES),
    ("inst_executed_global_{word}s", "sm__inst_executed_op_global_{op}.sum", 1),
    ("inst_executed_global_{word}s", "sm__sass_inst_executed_op_global_{op}.sum", 1),
    ("inst_executed_global_{word}s", "l1tex__t_requests_pipe_lsu_mem_global_op_{op}.sum", 1),
    ("shared_{word}_transactions", "l1tex__data_pipe_lsu_wavefronts_mem_shared_op_{op}.sum", 1),
    ("inst_executed_shared_{word}s", "sm__inst_executed_op_shared_{op}.sum", 1),
    ("inst_executed_shared_{word}s", "sm__sass_inst_executed_op_shared_{op}.sum", 1),
    ("shared_{op}_bank_conflict", "l1tex__data_bank_conflicts_pipe_lsu_mem_shared_op_{op}.sum", 1),
)
# Counters that follow from two others: the name, its dividend and its divisor.
_QUOTIENTS = (
    ("warps", "inst_executed", "inst_per_warp"),
    ("inst_per_warp", "inst_executed", "warps"),
    ("g{op}_transactions_per_request", "g{op}_transactions", "inst_executed_global_{word}s"),
    (
        "shared_{word}_transactions_per_request",
        "shared_{word}_transactions",
        "inst_executed_shared_{word}s",
    ),
)
_RENAMED = {"sm_activity": "sm_efficiency", "executed_ipc": "ipc", "warps_launched": "warps"}


def nvprof_counters(profile: KernelProfile) -> dict[str, float]:
    """The counters that the profile has or implies, per invocation; the others are absent.

    As in the published tables, shares run from 0 to 1, throughputs are in GiB/s, and `warps` is
    the number launched. Nsight Compute's metrics are stand-ins: the hardware counts differently.
    """
    counters = _from_ncu(profile) if profile.profiler == "ncu" else _from_nvprof(profile)
    if profile.warps:
        counters.setdefault("warps", profile.warps)
    for row, way in product(_QUOTIENTS, _WAYS):
        name, dividend, divisor = (part.format_map(way) for part in row)
        if dividend in counters and counters.get(divisor):
            counters.setdefault(name, counters[dividend] / counters[divisor])
    for path in ("gld", "gst", "dram_read", "dram_write", "l2_read", "l2_write"):
        if profile.time_s and (sectors := counters.get(f"{path}_transactions")) is not None:
            rate = sectors * SECTOR_BYTES / profile.time_s / _GB
            counters.setdefault(f"{path}_throughput", rate)
    return counters


def _from_nvprof(profile: KernelProfile) -> dict[str, float]:
    counters = {}
    for name, value in profile.metrics.items():
        name = name.lower()
        if name.endswith(_NVPROF_PERCENTAGES) or name.startswith("stall_"):
            value *= _PERCENT
        elif name.endswith("_throughput"):
            value /= _GB
        counters[name] = value
    return counters | {new: counters[old] for old, new in _RENAMED.items() if old in counters}


def _from_ncu(profile: KernelProfile) -> dict[str, float]:
    # A sum over SMs equals the sum over their sub-partitions, and exports have either.
    named = by_metric_name(profile.metrics)
    metrics = {name.replace("smsp__", "sm__"): value for name, value in named.items()}
    if "smsp__inst_executed.avg.per_cycle_active" in named:
        per_scheduler = named["smsp__inst_executed.avg.per_cycle_active"]
        metrics["sm__inst_executed.avg.per_cycle_active"] = per_scheduler * _SCHEDULERS_PER_SM
    counters: dict[str, float] = {}
    for (name, stand_in, factor), way in product(_STAND_INS, _WAYS):
        if (value := metrics.get(stand_in.format_map(way))) is not None:
            counters.setdefault(name.format_map(way), value * factor)
    for precision, letter in (("sp", "f"), ("dp", "d"), ("hp", "h")):
        add, multiply, fused = (_thread_count(metrics, letter + op) for op in ("add", "mul", "fma"))
        if add is not None and multiply is not None and fused is not None:
            counters[f"flop_count_{precision}"] = add + multiply + 2 * fused
    return counters


def _thread_count(metrics: dict[str, float], operation: str) -> float | None:
    """`--set full` gives these counts only per cycle."""
    name = _threads(operation)
    per_cycle = f"{name}.per_cycle_elapsed"
    cycles = "sm__cycles_elapsed.avg" if "sm__cycles_elapsed.avg" in metrics else _LONGEST_CYCLES
    if name not in metrics and per_cycle in metrics and cycles in metrics:
        return metrics[per_cycle] * metrics[cycles]
    return metrics.get(name)
