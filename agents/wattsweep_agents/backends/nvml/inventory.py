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


_WATCH_S, _LONGEST_WATCH_S = 0.8, 8.0
_POLL_S = 0.005
_LEAST_CPU_W = 20.0  # a driver that ignores the scope gives the same power for both


def counter_covers_module(gpu: Getters) -> bool:
    """Whether a superchip's counter may include its CPU, as on a GH200. NVML does not say, so the
    counter is watched beside both powers, and trusted only if it is seen to follow the GPU's.
    """
    if not (power_mw(gpu, "module") and gpu.insist("TotalEnergyConsumption")):
        return False
    ticks: list[tuple[float, float]] = []  # when each new value was seen, and the value
    powers_w: list[tuple[float, float]] = []  # of the GPU and of the module
    end_s = time.monotonic() + _LONGEST_WATCH_S
    while time.monotonic() < end_s:
        energy_j = from_milli(gpu.get("TotalEnergyConsumption"))
        if energy_j and not (ticks and energy_j == ticks[-1][1]):
            ticks.append((time.monotonic(), energy_j))
            gpu_mw, module_mw = power_mw(gpu, "gpu"), power_mw(gpu, "module")
            if gpu_mw and module_mw:
                powers_w.append((gpu_mw / 1000, module_mw / 1000))
            # The first value was there before we looked.
            if len(ticks) > 2 and powers_w and ticks[-1][0] - ticks[1][0] >= _WATCH_S:
                counter_w = (energy_j - ticks[1][1]) / (ticks[-1][0] - ticks[1][0])
                gpu_w, module_w = map(fmean, zip(*powers_w, strict=True))
                return module_w - gpu_w > _LEAST_CPU_W and counter_w > (gpu_w + module_w) / 2
        time.sleep(_POLL_S)
    return True
