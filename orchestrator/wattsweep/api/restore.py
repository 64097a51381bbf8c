"""Puts back the GPUs that a killed run left changed."""

from dataclasses import dataclass

from wattsweep.api.status import GpuStatus, status
from wattsweep_agents.backends import hardware
from wattsweep_agents.diagnosis.finding import within
from wattsweep_agents.diagnosis.node import advice_for_pods
from wattsweep_agents.guard import ClaimState, Recovery, recover_all
from wattsweep_agents.guard.link import START_TIMEOUT_S
from wattsweep_core.gpu import GpuInfo


@dataclass(frozen=True)
class RestoreResult:
    """What became of each left-over journal, and the GPUs that live runs hold."""

    recoveries: tuple[Recovery, ...]
    held: tuple[GpuStatus, ...]

    @property
    def failures(self) -> tuple[Recovery, ...]:
        return tuple(recovery for recovery in self.recoveries if recovery.failed)


def restore(*, discard: bool = False) -> RestoreResult:
    """Carry out every journal on this node that has no live owner. It needs root, but no Ray.

    A GPU that a live run holds is never touched. A GPU that could not be put back is listed in
    `failures` and keeps its journal. With `discard`, such a journal is set aside instead, and the
    GPU's clocks are reset to the site's baseline; its power limit stays as it is.
    """
    recoveries = tuple(recover_all(discard=discard))
    held = tuple(gpu for gpu in status().gpus if gpu.state is ClaimState.HELD)
    return RestoreResult(recoveries, held)


def reachable_gpus() -> list[GpuInfo]:
    """The GPUs that a restore could put back. Raises DriverError if there is none."""
    with advice_for_pods():
        return within(START_TIMEOUT_S, hardware.discover)
