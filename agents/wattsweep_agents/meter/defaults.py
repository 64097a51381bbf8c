"""Checks that a point at the default ran at the default's clock, and not at an earlier lock's."""

from wattsweep_agents.meter.flagging import LASTING_SLOWDOWNS
from wattsweep_agents.meter.settling import CORE_ROUNDING_MHZ, ClockState, top_core_mhz
from wattsweep_core.gpu import GpuInfo
from wattsweep_core.point import Point

_DEPARTURE = 0.03
_LOWEST_BOOST_SHARE = 0.9  # of the top clock


class DefaultClocks:
    """The core clock of each workload's first default on each GPU."""

    def __init__(self) -> None:
        self._first_mhz: dict[tuple[str, str | None], float] = {}

    def remember(self, point: Point) -> None:
        if point.is_default and point.usable and point.achieved_core_mhz:
            self._first_mhz.setdefault((point.workload, point.gpu_uuid), point.achieved_core_mhz)

    def departs(self, point: Point) -> bool:
        """Whether a default ran at another clock than the first did, for no stated reason."""
        first_mhz = self._first_mhz.get((point.workload, point.gpu_uuid))
        if not (point.is_default and first_mhz and point.achieved_core_mhz):
            return False
        is_explained = (point.throttle_reasons or 0) & LASTING_SLOWDOWNS
        return abs(point.achieved_core_mhz / first_mhz - 1) > _DEPARTURE and not is_explained

    def kept_old_clocks(self, gpu: GpuInfo, point: Point, clocks: ClockState) -> bool:
        """Whether the GPU never left the setting before this one."""
        if clocks.arrived:
            return False
        if point.achieved_core_mhz is None:
            return True
        old_mhz = clocks.left.core_mhz
        if old_mhz is None or abs(point.achieved_core_mhz - old_mhz) > CORE_ROUNDING_MHZ:
            return False
        if point.core_mhz is not None:
            return abs(point.core_mhz - old_mhz) > CORE_ROUNDING_MHZ
        # An unlocked GPU may happen to run at the clock that it was locked at.
        if (point.workload, point.gpu_uuid) in self._first_mhz:
            return self.departs(point)
        return old_mhz < _LOWEST_BOOST_SHARE * top_core_mhz(gpu)
