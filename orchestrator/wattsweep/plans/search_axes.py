"""What `tune` searches when no axis is given: as much as the GPU turns out to allow."""

from collections.abc import Collection
from dataclasses import replace

from wattsweep.plans.grid import Grid
from wattsweep.plans.resolve import ResolvedPlan, usual_axes
from wattsweep.plans.site_locks import under_lock
from wattsweep_core.errors import GpuError, NoPermissionError, NotSupportedError
from wattsweep_core.gpu import GpuInfo
from wattsweep_core.setting import Knob

_LOWEST_MEM_SHARE = 0.4  # slower memory clocks are idle states
_POWER_LIMITS = 51


def search_axes(gpu: GpuInfo, refused: Collection[Knob]) -> dict[str, str]:
    """Core and memory clocks, or else power limits, which are a coarser way to the same clocks."""
    axes = usual_axes(gpu)
    if Knob.CORE in refused or "core" not in axes:
        return {"power": f"min:max:{_POWER_LIMITS}"} if gpu.power_limit_range_w else {}
    allowed_mhz = under_lock(gpu.mem_clocks_mhz, gpu.site_mem_lock_mhz)
    mems_mhz = [mhz for mhz in allowed_mhz if mhz >= _LOWEST_MEM_SHARE * allowed_mhz[-1]]
    if Knob.MEM in refused or len(mems_mhz) <= 1:
        return axes
    return {**axes, "mem": ",".join(map(str, mems_mhz))}


def with_top_memory_left(resolved: ResolvedPlan) -> ResolvedPlan:
    """A GPU under load is at its top memory clock anyway, so an answer need not lock it there."""

    def eased(grid: Grid) -> Grid:
        top_mhz = max(setting.mem_mhz or 0 for setting in grid.settings)
        settings = (replace(s, mem_mhz=None) if s.mem_mhz == top_mhz else s for s in grid.settings)
        return replace(grid, settings=tuple(settings))

    pools = [
        replace(pool, grids={name: eased(grid) for name, grid in pool.grids.items()})
        for pool in resolved.pools
    ]
    return replace(resolved, pools=pools)


def knob_to_give_up(resolved: ResolvedPlan, error: GpuError) -> Knob | None:
    """A listed clock may not be settable, and drivers refuse a memory clock in several ways."""
    grids = [grid for pool in resolved.pools for grid in pool.grids.values()]
    knobs = {knob for grid in grids for setting in grid.settings for knob in setting.knobs}
    if Knob.MEM in knobs and type(error) in (GpuError, NoPermissionError, NotSupportedError):
        return Knob.MEM
    return Knob.CORE if Knob.CORE in knobs and isinstance(error, NotSupportedError) else None
