"""What each column of a point measures, and the names that other people give it."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field

import pyarrow as pa

from wattsweep_analysis.tables import units
from wattsweep_analysis.tables.units import Quantity, key_of, split_header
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


def _keys(*words: str) -> frozenset[str]:
    """Every way to join one word of each argument. A leading space makes one optional."""
    keys = {""}
    for choices in words:
        keys = {key + key_of(choice) for key in keys for choice in choices.split(" ")}
    return frozenset(keys)


_MEAN = " avg average mean median"
_FREQUENCY = "clock clocks clk freq frequency"
_CORE = _keys("core sm gpu graphics gr", _FREQUENCY) | _keys(f"{_FREQUENCY} core sm graphics mhz")
_MEMORY = _keys("mem memory", " " + _FREQUENCY)
_ACHIEVED = _keys("achieved actual measured")

ALIASES = {
    "workload": _keys("workload app application benchmark kernel program job", " name"),
    "gpu_uuid": _keys("uuid"),
    "gpu_model": _keys("gpu device card", " name model type"),
    "node": _keys("host hostname"),
    "core_mhz": _CORE | _keys("gpu"),
    "mem_mhz": _MEMORY,
    "power_limit_w": _keys(" power", "limit cap") | _keys("pl tdp"),
    "achieved_core_mhz": frozenset(a + b for a in _ACHIEVED for b in _CORE),
    "achieved_mem_mhz": frozenset(a + b for a in _ACHIEVED for b in _MEMORY),
    "time_s": _keys(_MEAN, " run wall exec execution elapsed kernel total step", "time", _MEAN)
    | _keys(_MEAN, "duration elapsed latency", _MEAN)
    | _keys("seconds")
    | _keys("timeper", "iteration iter step epoch batch"),
    "power_w": _keys(_MEAN, " gpu board", "power watts", " draw usage", _MEAN),
    "energy_j": _keys(_MEAN, " total gpu", "energy joules", " consumption used", _MEAN),
    "temperature_c": _keys(" gpu", "temp temperature", " gpu"),
    "utilization": _keys(" gpu", "util utilization utilisation", " gpu"),
    "mem_utilization": _keys("mem memory", "util utilization utilisation"),
    "is_default": _keys("default baseline isbaseline"),
}
# Taken as the workload only where no column has one of the names above.
VAGUE_WORKLOAD_NAMES = _keys("name model network test case task")
# A column of this kind says that rows of one setting are repeats.
REPEAT_NAMES = _keys("timestamp date") | _keys(
    "repeat repetition rep run trial sample iteration seed attempt round", " id no number"
)

# With one of these in its name, a column's unit is not enough to say what it is.
_SOMETHING_ELSE = re.compile(
    "^feature|per$|cpu|host|node|system|mem|dram|hbm|idle|static|dynamic|peak|max|^min|min$"
    "|std|deviation|err|^low|low$|high|limit|cap|achieved|actual|counter|stamp|start|end$"
    "|warm|setup|compile|wait"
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
