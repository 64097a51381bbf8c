"""Reads what a GPU is and what it offers."""

import os
import time
from contextlib import suppress
from statistics import fmean

from wattsweep_agents.backends.nvml.calls import Getters, call, field
from wattsweep_core.gpu import UNKNOWN_MEM_MHZ, GpuInfo, Source

SCOPES = {"gpu": 0, "module": 1}
CORE_CLOCK, MEM_CLOCK = 0, 2  # NVML's clock types
_LOWEST_UNLISTED_MHZ, _UNLISTED_STEP_MHZ = 210, 5
_VIRTUALIZATION = {1: "passthrough", 2: "vgpu", 3: "vgpu host", 4: "vsga host"}


def from_milli(value: float | None) -> float | None:
    """No GPU draws, allows or has used nothing, so a zero is a failed read."""
    return value / 1000 if value else None


def read_inventory(gpu: Getters, uuid: str, index: int) -> GpuInfo:
    limits_mw = gpu.insist("PowerManagementLimitConstraints")
    memory = gpu.insist("MemoryInfo")
    listed = _clock_tables(gpu)
    capability = gpu.insist("CudaComputeCapability")
    mig_modes = gpu.insist("MigMode")
    return GpuInfo(
        uuid=uuid,
        index=index,
        model=gpu.insist("Name") or "unknown",
        node=os.uname().nodename,
        source=Source.NVML,
        core_mhz_by_mem=listed or _clocks_up_to_the_highest(gpu),
        lists_core_clocks=bool(listed),
        power_limit_range_w=(
            (limits_mw[0] / 1000, limits_mw[1] / 1000) if limits_mw and limits_mw[1] else None
        ),
        found_power_limit_w=from_milli(gpu.insist("PowerManagementLimit")),
        factory_power_limit_w=from_milli(gpu.insist("PowerManagementDefaultLimit")),
        memory_bytes=(memory.total or None) if memory else None,
        compute_capability=capability if capability and capability[0] else None,
        driver_version=call("nvmlSystemGetDriverVersion")[1] or None,
        pci_bus_id=_pci_bus_id(gpu),
        mig_enabled=bool(mig_modes and mig_modes[0]),
        virtualization=_VIRTUALIZATION.get(gpu.insist("VirtualizationMode")),
        power_scope=_power_scope(gpu),
    )


def _clock_tables(gpu: Getters) -> dict[int, tuple[int, ...]]:
    return {
        mem_mhz: tuple(sorted(set(core_mhz)))
        for mem_mhz in sorted(gpu.insist("SupportedMemoryClocks") or ())
        if (core_mhz := gpu.insist("SupportedGraphicsClocks", mem_mhz))
    }


def _clocks_up_to_the_highest(gpu: Getters) -> dict[int, tuple[int, ...]]:
    """Some boards, such as the GB10, list no clocks and take locks. The driver rounds them."""
    if not (highest_mhz := gpu.insist("MaxClockInfo", CORE_CLOCK)):
        return {}
    lower_mhz = range(_LOWEST_UNLISTED_MHZ, min(highest_mhz, 10_000), _UNLISTED_STEP_MHZ)
    return {UNKNOWN_MEM_MHZ: (*lower_mhz, highest_mhz)}


def _pci_bus_id(gpu: Getters) -> str | None:
    with suppress(UnicodeDecodeError):
        if pci := gpu.insist("PciInfo"):
            return pci.busId or None
    return None


def power_mw(gpu: Getters, scope: str) -> float | None:
    """The steadiest power reading of a scope."""
    wanted = [
        key for kind in ("AVERAGE", "INSTANT") if (key := field(f"POWER_{kind}", SCOPES[scope]))
    ]
    return next(filter(None, map(gpu.answering(*wanted).get, wanted)), None)


def _power_scope(gpu: Getters) -> str:
    if gpu.insist("PowerUsage") or power_mw(gpu, "gpu"):
        return "gpu"
    return "module" if power_mw(gpu, "module") else "gpu"


_WATCH_S = 1.0
_POLL_S = 0.005


def counter_covers_module(gpu: Getters) -> bool:
    """Whether it follows the module's power, CPU included, as on a GH200, and not the GPU's."""
    if not power_mw(gpu, "module"):
        return False
    first_seen_s: dict[float, float] = {}  # by the counter's value
    halfway_w = []
    end_s = time.monotonic() + _WATCH_S
    while time.monotonic() < end_s:
        energy_j = from_milli(gpu.get("TotalEnergyConsumption"))
        if energy_j and energy_j not in first_seen_s:
            first_seen_s[energy_j] = time.monotonic()
            gpu_mw, module_mw = power_mw(gpu, "gpu"), power_mw(gpu, "module")
            if gpu_mw and module_mw and module_mw > gpu_mw:
                halfway_w.append((gpu_mw + module_mw) / 2000)
        time.sleep(_POLL_S)
    if len(first_seen_s) < 3 or not halfway_w:
        return False
    # The first value was there before we looked.
    _, (first_j, first_s), *_, (last_j, last_s) = first_seen_s.items()
    return (last_j - first_j) / (last_s - first_s) > fmean(halfway_w)
