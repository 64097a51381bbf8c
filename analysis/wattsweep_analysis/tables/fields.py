"""What each column of a point measures, and the names that other people give it."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field

import pyarrow as pa

from wattsweep_analysis.tables import units
from wattsweep_analysis.tables.units import Quantity, key_of, split_header
from wattsweep_core.latency import latency_column, split_latency_column
from wattsweep_core.schema import POINT_SCHEMA
from wattsweep_core.setting import Knob

KNOBS = tuple(knob.value for knob in Knob)
RESULTS = ("time_s", "power_w", "energy_j")

_BY_SUFFIX = {
    "_s": units.TIME,
    "_mhz": units.CLOCK,
    "_w": units.POWER,
    "_j": units.ENERGY,
    "_c": units.TEMPERATURE,
    "utilization": units.SHARE,
}


def _quantity(name: str) -> Quantity:
    name = name.removesuffix("_low").removesuffix("_high")
    return next((q for suffix, q in _BY_SUFFIX.items() if name.endswith(suffix)), units.NUMBER)


QUANTITIES = {
    field.name: _quantity(field.name)
    for field in POINT_SCHEMA
    if field.type in (pa.float64(), pa.int64())
}
# What --column can name beside the columns of a point.
WORK_COLUMNS = {"work": units.NUMBER, "throughput": units.NUMBER}
TRACE_COLUMNS = {"elapsed_s": units.TIME, "energy_counter_j": units.ENERGY}


def quantity_for(name: str) -> Quantity | None:
    if split_latency_column(name):
        return units.TIME
    return QUANTITIES.get(name) or WORK_COLUMNS.get(name) or TRACE_COLUMNS.get(name)


def _keys(*words: str) -> frozenset[str]:
    """Every way to join one word of each argument. A leading space makes one optional."""
    keys = {""}
    for choices in words:
        keys = {key + key_of(choice) for key in keys for choice in choices.split(" ")}
    return frozenset(keys)


_MEAN = " avg average mean median"
_NUMBER = " id no nr num number idx index"
_FREQUENCY = "clock clocks clk freq frequency"
_CORE = _keys("core sm gpu graphics gr", _FREQUENCY) | _keys(f"{_FREQUENCY} core sm graphics mhz")
_MEMORY = _keys("mem memory", " " + _FREQUENCY)
_LIMIT = _keys(" gpu", " power pwr", "limit cap") | _keys("pl tdp")
_ACHIEVED = "achieved actual measured observed effective real"
_REQUESTED = "requested request req target locked lock set fixed applied app application"


def _qualified(words: str, keys: frozenset[str]) -> frozenset[str]:
    return frozenset(k for word in words.split() for key in keys for k in (word + key, key + word))


# Beside one of these, a column that is plainly called a clock or a limit holds a reading.
REQUESTED = {
    "core_mhz": _qualified(_REQUESTED, _CORE) | _keys("lgc"),
    "mem_mhz": _qualified(_REQUESTED, _MEMORY) | _keys("lmc"),
    "power_limit_w": _qualified(_REQUESTED, _LIMIT | {"power"}),
}
READING_OF = {
    "core_mhz": "achieved_core_mhz",
    "mem_mhz": "achieved_mem_mhz",
    "power_limit_w": "enforced_power_limit_w",
}
MEAN_CLOCKS = _qualified(_MEAN, _CORE)

ALIASES = {
    "workload": _keys("workload app application bench benchmark kernel program job", " name"),
    "gpu_uuid": _keys("uuid"),
    "gpu_model": _keys("gpu device card", " name model type"),
    "node": _keys("host hostname"),
    "core_mhz": _CORE | _keys("gpu"),
    "mem_mhz": _MEMORY,
    "power_limit_w": _LIMIT,
    "achieved_core_mhz": _qualified(_ACHIEVED, _CORE),
    "achieved_mem_mhz": _qualified(_ACHIEVED, _MEMORY),
    "time_s": _keys(_MEAN, " run wall exec execution elapsed kernel total", "time", _MEAN)
    | _keys(_MEAN, " total", "duration elapsed latency", _MEAN)
    | _keys("seconds"),
    "power_w": _keys(_MEAN, " gpu board", "power watts pwr", " draw usage", _MEAN)
    | _keys("DCGM_FI_DEV_POWER_USAGE"),
    "energy_j": _keys(_MEAN, " total gpu", "energy joules", " consumption used", _MEAN),
    "temperature_c": _keys(" gpu", "temp temperature", " gpu"),
    "utilization": _keys(" gpu", "util utilization utilisation", " gpu"),
    "mem_utilization": _keys("mem memory", "util utilization utilisation"),
    "is_default": _keys("default baseline isbaseline"),
}
# Taken as the workload only where no column has one of the names above.
VAGUE_WORKLOAD_NAMES = _keys("name model network test case task")
# A column of this kind says that rows of one setting are repeats.
RUN_NAMES = _keys("repeat repetition rep run trial seed attempt round", _NUMBER)
REPEAT_NAMES = RUN_NAMES | _keys("timestamp date") | _keys("sample iteration iter", _NUMBER)

_SIGNALS = {"ttft": "ttft", "itl": "itl", "tbt": "itl", "tpot": "tpot", "e2e": "e2e", "e2el": "e2e"}
_STAT = r"mean|avg|median|p\d\d"
_LATENCY = re.compile(rf"({_STAT})?({'|'.join(_SIGNALS)})(?:latency)?({_STAT})?")


def latency_named(header: str) -> str | None:
    """Our column for a server's latency: ttft_p99_s for `p99_ttft_ms` or `TTFT p99 [ms]`."""
    match = _LATENCY.fullmatch(split_header(header).key)
    if match is None or bool(match[1]) == bool(match[3]):
        return None
    stat = match[1] or match[3]
    return latency_column(_SIGNALS[match[2]], {"avg": "mean", "median": "p50"}.get(stat, stat))


# With one of these in its name, a column's unit is not enough to say what it is.
_SOMETHING_ELSE = re.compile(
    "^feature|per$|cpu|host|node|system|mem|dram|hbm|idle|static|dynamic|peak|max|^min|min$"
    "|std|deviation|err|^low|low$|high|limit|cap|achieved|actual|counter|stamp|start|end$"
    "|warm|setup|compile|wait|interval|period"
)
_MAYBE_A_RATE = re.compile(r"/\s*\w+$|[\s_.-](s|secs?|seconds?)$", re.I)


def telling_unit(header: str) -> str:
    """The unit that is enough to say what a column is: not that of `images/s` or `CPU [W]`."""
    key, unit = split_header(header)
    return "" if _SOMETHING_ELSE.search(key) or _MAYBE_A_RATE.search(header) else unit


@dataclass(frozen=True)
class Layout:
    """A published table, which is recognised by its main columns.

    Columns map our name to a header. A unit in the file's own header wins over one here.
    """

    name: str
    workload: str
    required: Mapping[str, str]
    optional: Mapping[str, str] = field(default_factory=dict)
    name_parts: tuple[str, ...] = ()  # always part of a workload's name
    qualifiers: tuple[str, ...] = ()  # part of it where the name would be ambiguous
    per: str | None = None

    @property
    def headers(self) -> tuple[str, ...]:
        return (self.workload, *self.name_parts, *self.required.values(), *self.optional.values())


LAYOUTS = (
    Layout(
        "dcgm",
        workload="application",
        required={
            "core_mhz": "sm_app_clock [MHz]",
            "time_s": "run_time [s]",
            "power_w": "power_usage [W]",
        },
        # total_energy_consumption is the board's counter, not the run's energy.
        optional={
            "mem_mhz": "memory_app_clock [MHz]",
            "achieved_core_mhz": "sm_clock [MHz]",
            "achieved_mem_mhz": "memory_clock [MHz]",
            "temperature_c": "gpu_temp [C]",
            "utilization": "gpu_utilization [%]",
            "mem_utilization": "mem_copy_utilization [%]",
        },
        per="execution",
    ),
    Layout(
        "zeus",
        workload="dataset",
        name_parts=("network", "batch_size", "optimizer"),
        required={
            "power_limit_w": "power_limit [W]",
            "time_s": "time_per_epoch [s]",
            "power_w": "average_power [W]",
        },
        per="epoch",
    ),
    Layout(
        "zeus-windows",
        workload="window_name",
        required={"time_s": "elapsed_time [s]", "energy_j": "gpu_energy [J]"},
        per="window",
    ),
    Layout(
        "codecarbon",
        workload="project_name",
        qualifiers=("task_name",),
        # gpu_power is only the last reading, and energy_consumed covers the host too.
        required={"time_s": "duration [s]", "energy_j": "gpu_energy [kWh]"},
        per="execution",
    ),
    Layout(
        "nv-dvfs",
        workload="appName",
        qualifiers=("argNo", "arg", "kernel"),
        required={"core_mhz": "coreF [MHz]", "time_s": "time"},
        optional={"mem_mhz": "memF [MHz]", "power_w": "power [W]"},
    ),
    Layout(
        "nv-dvfs-ptx",
        workload="benchmark",
        name_parts=("argNo",),
        qualifiers=("kernel",),
        required={
            "core_mhz": "core_frequency [MHz]",
            "time_s": "time [ms]",
            "power_w": "average_power [W]",
        },
        optional={"mem_mhz": "memory_frequency [MHz]"},
    ),
    Layout(
        "synergy",
        workload="kernel-name",
        required={
            "core_mhz": "core-freq [MHz]",
            "time_s": "kernel-time [s]",
            "energy_j": "mean-energy [J]",
        },
        optional={"mem_mhz": "memory-freq [MHz]"},
    ),
)
