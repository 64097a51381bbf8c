"""Starts NVML, and finds and opens its GPUs."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from wattsweep_agents.backends.nvml.calls import Getters, call, field
from wattsweep_agents.backends.nvml.codes import (
    GONE_FOR_GOOD,
    WITHOUT_A_GPU,
    Code,
    describe,
    driver_error,
    open_error,
)
from wattsweep_agents.backends.nvml.inventory import (
    CORE_CLOCK,
    counter_covers_module,
    from_milli,
    power_mw,
    read_inventory,
)
from wattsweep_agents.backends.visibility import refuse_mig_slice
from wattsweep_core.errors import DriverError, GpuError
from wattsweep_core.gpu import GpuInfo

_FIELDS = (
    "POWER_AVERAGE",
    "POWER_INSTANT",
    "POWER_CURRENT_LIMIT",
    "MEMORY_TEMP",
    "PERF_POLICY_POWER",
    "PERF_POLICY_THERMAL",
    "CLOCKS_EVENT_REASON_SW_THERM_SLOWDOWN",
    "CLOCKS_EVENT_REASON_HW_THERM_SLOWDOWN",
    "CLOCKS_EVENT_REASON_HW_POWER_BRAKE_SLOWDOWN",
)


class Discovered(NamedTuple):
    gpus: list[GpuInfo]
    unopened: list[GpuError]  # one for each GPU that the driver counts but does not hand over


def _start() -> None:
    # Never shut down: without persistence mode, a GPU drops its settings with its last client.
    code, _ = call("nvmlInit")
    if code:
        raise driver_error(code)


def survey() -> Discovered:
    """Every GPU of this node, whatever CUDA_VISIBLE_DEVICES says. Raises DriverError."""
    _start()
    code, count = call("nvmlDeviceGetCount")
    if code:
        raise driver_error(code)
    if not count:
        raise DriverError(
            "The NVIDIA driver runs, but shows no GPU.",
            f"Ask the scheduler or container runtime for one. {WITHOUT_A_GPU}",
        )
    found = Discovered([], [])
    for index in range(count):
        try:
            found.gpus.append(_read_by_index(index))
        except GpuError as error:
            found.unopened.append(error)
    return found


def discover() -> list[GpuInfo]:
    """The GPUs that NVML lets us open, of which there is at least one. Raises DriverError."""
    gpus, unopened = survey()
    if not gpus:
        raise DriverError(f"No GPU can be used. {unopened[0].cause}", unopened[0].fix)
    return gpus


def _read_by_index(index: int) -> GpuInfo:
    label = f"GPU {index}"
    code, handle = call("nvmlDeviceGetHandleByIndex", index)
    if code:
        raise open_error(code, label)
    gpu = Getters(handle, label)
    if not (uuid := gpu.insist("UUID")):
        raise GpuError(f"{label} does not tell its UUID.", "Check that `nvidia-smi -L` lists it.")
    return read_inventory(gpu, uuid, index)


def open_handle(uuid: str) -> tuple[object, GpuInfo]:
    refuse_mig_slice(uuid)
    _start()
    code, handle = call("nvmlDeviceGetHandleByUUID", uuid)
    if code:
        raise open_error(code, uuid)
    gpu = Getters(handle, uuid)
    return handle, read_inventory(gpu, uuid, gpu.insist("Index") or 0)


def describe_driver(uuid: str) -> tuple[dict[str, Any], str]:
    """What this driver answers for a GPU, for a bug report; and what is wrong, if anything is."""
    handle, info = open_handle(uuid)
    gpu = Getters(handle, info.label)
    answers = gpu.answering(*map(field, _FIELDS))
    code, _ = call("nvmlDeviceGetApplicationsClock", handle, CORE_CLOCK)
    figures = {
        "fields": {name: field(name) in answers for name in _FIELDS},
        "module_power_w": from_milli(power_mw(gpu, "module")),
        "counter_covers_module": info.power_scope == "gpu" and counter_covers_module(gpu),
        "application_clocks_code": code,
    }
    is_sound = code in (Code.SUCCESS, Code.NOT_SUPPORTED, *GONE_FOR_GOOD)
    return figures, "" if is_sound else f"Reading the application clocks gives {describe(code)}."


def one_read(uuid: str) -> Callable[[], object]:
    """A single call to the driver, for timing."""
    return partial(Getters(open_handle(uuid)[0], uuid).get, "ClockInfo", CORE_CLOCK)


def persistence_mode(uuid: str) -> bool | None:
    """Whether the driver stays loaded for a GPU that nobody has open. None if it does not tell."""
    code, mode = call("nvmlDeviceGetPersistenceMode", open_handle(uuid)[0])
    return None if code else bool(mode)
