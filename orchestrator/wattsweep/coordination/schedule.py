"""What a coordinator needs from whatever chooses its points."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol, runtime_checkable

from wattsweep.plans.fleet import GpuGroup
from wattsweep_core.phases import Watch
from wattsweep_core.point import Phase, Point, Status
from wattsweep_core.setting import Setting
from wattsweep_core.specs import WorkloadSpec


class TrialRequest(NamedTuple):
    """A point to be measured, before it has a group."""

    workload: WorkloadSpec
    setting: Setting
    is_default: bool
    phase: Phase = Phase.GRID
    # Where the GPUs of the job are to differ: one for each, in the group's order.
    gpu_settings: tuple[Setting, ...] = ()
    watch: Watch | None = None
    search_round: int | None = None


class Dropped(NamedTuple):
    """A point that will not be measured. It is stored all the same, with the reason."""

    group: GpuGroup
    request: TrialRequest
    status: Status
    reason: str


class Schedule(Protocol):
    @property
    def trials_left(self) -> int:
        """A best guess, without those under way."""

    def ask(self, group: GpuGroup) -> TrialRequest | None:
        """None when there is nothing for this group, for now."""

    def tell(self, group: GpuGroup, request: TrialRequest, points: Sequence[Point]) -> None: ...

    def retire(self, group: GpuGroup, unfinished: TrialRequest | None, reason: str) -> None:
        """The group will take nothing more."""

    def take_dropped(self) -> Sequence[Dropped]: ...


@runtime_checkable
class SharingSchedule(Schedule, Protocol):
    """One whose points may be measured in any order, and may pass from group to group."""

    def defer(self, group: GpuGroup, request: TrialRequest) -> None:
        """Take back a request that went wrong, to be tried after the group's others."""

    def has_moved_work(self) -> bool:
        """Whether, since the last call, there may be something for a group that had nothing."""
