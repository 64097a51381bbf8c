"""What a GPU's inventory says about changing it. Listed is not always settable."""

from wattsweep_agents.diagnosis.finding import Finding, from_error, ok, warning
from wattsweep_agents.guard.site import baseline_locks, site_config_path
from wattsweep_core.errors import WattsweepError
from wattsweep_core.gpu import GpuInfo

_FIRST_WITH_CORE_LOCKS = (7, 0)
_ONLY_MEASURING = "Nothing can be set on this GPU; `measure` and `monitor` still work."


def check_knobs(gpu: GpuInfo, enforced_limit_w: float | None) -> list[Finding]:
    return [
        _core_clock(gpu),
        _mem_clock(gpu),
        _power_limit(gpu, enforced_limit_w),
        *_site_baseline(gpu),
        _mig(gpu),
        _virtualization(gpu),
    ]


def _core_clock(gpu: GpuInfo) -> Finding:
    if not (clocks := gpu.core_clocks_mhz()):
        fix = "Use --power, not --core." if gpu.power_limit_range_w else _ONLY_MEASURING
        return warning("core clock", "The driver lists no clocks.", fix)
    if not gpu.lists_core_clocks:
        return ok("core clock", f"up to {clocks[-1]} MHz; the driver lists no steps, and rounds")
    detail = f"{clocks[0]}-{clocks[-1]} MHz, {len(clocks)} values"
    if gpu.compute_capability and gpu.compute_capability < _FIRST_WITH_CORE_LOCKS:
        detail += ", through application clocks"
    return ok("core clock", detail)


def _mem_clock(gpu: GpuInfo) -> Finding:
    if not any(clocks := gpu.mem_clocks_mhz):
        return warning("memory clock", "The driver lists no clocks.", "Leave out --mem.")
    if len(clocks) == 1:
        return ok("memory clock", f"fixed at {clocks[0]} MHz")
    return ok("memory clock", f"{', '.join(map(str, clocks))} MHz")


def _power_limit(gpu: GpuInfo, enforced_w: float | None) -> Finding:
    found_w, factory_w = gpu.found_power_limit_w, gpu.factory_power_limit_w
    if not gpu.power_limit_range_w or not found_w:
        fix = "Use --core, not --power." if gpu.core_clocks_mhz() else _ONLY_MEASURING
        return warning("power limit", "The driver offers none.", fix)
    low_w, high_w = gpu.power_limit_range_w
    if enforced_w and enforced_w < found_w:
        return warning(
            "power limit",
            f"Set to {found_w:g} W of {low_w:g}-{high_w:g} W, but {enforced_w:g} W is enforced.",
            f"The cap comes from outside, often the BMC. Keep --power to {enforced_w:g} or less.",
        )
    detail = f"{low_w:g}-{high_w:g} W, now {found_w:g} W"
    if factory_w and factory_w != found_w:
        detail += f" (factory {factory_w:g} W; {found_w:g} W is what a run puts back)"
    return ok("power limit", detail)


def _site_baseline(gpu: GpuInfo) -> list[Finding]:
    try:
        locks = baseline_locks(site_config_path(), gpu)
    except WattsweepError as error:
        return [from_error("site baseline", error)]
    detail = ", ".join(f"{control} {control.describe(value)}" for control, value in locks.items())
    return [ok("site baseline", detail)] if locks else []


def _mig(gpu: GpuInfo) -> Finding:
    if not gpu.mig_enabled:
        return ok("MIG", "off")
    return warning(
        "MIG",
        "On. Power is that of the whole board, and no setting is changed under its slices.",
        "Choose a whole GPU with --gpus, or have its owner turn MIG off.",
    )


def _virtualization(gpu: GpuInfo) -> Finding:
    if gpu.virtualization in (None, "passthrough"):
        return ok("virtualization", gpu.virtualization or "none")
    return warning(
        "virtualization",
        f"Shared between virtual machines ({gpu.virtualization}). "
        "Settings may be refused, and power includes the other guests.",
        "Use a GPU on bare metal, or one that is passed through whole.",
    )
