"""One GPU, as a check sees it. It hands out a load or a guard only while nobody else uses it."""

import math
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from typing import NamedTuple

from wattsweep_agents import tenants
from wattsweep_agents.backends.hardware import open_reader
from wattsweep_agents.guard import ClaimState, list_claims
from wattsweep_core.account import invoking_account
from wattsweep_core.clock import RealClock
from wattsweep_core.errors import GpuBusyError, WattsweepError
from wattsweep_core.reading import Reading
from wattsweep_core.specs import KernelSpec
from wattsweep_workloads.kernel_job import KernelJob
from wattsweep_workloads.runner.cupy_device import CupyDevice, open_device

# Utilisation takes up to 1.5 s to forget the last check's load, and its guard a moment to leave.
_FORGET_S = 2.0
_RECHECK_S = 10.0
_BUSY_UTILIZATION = 0.1


class Sample(NamedTuple):
    time_s: float
    energy_j: float | None
    reading: Reading

    @property
    def power_w(self) -> float | None:
        return self.reading.power_w or self.reading.average_power_w


def in_use(cause: str = "Another program is using this GPU.") -> GpuBusyError:
    """The usual messages name the program and its user, and must stay out of the file."""
    return GpuBusyError(cause, "Try again when it is free, or choose another with --gpus.")


class GpuUnderTest:
    """`window_s` is how long a check waits for power to settle, and then averages it."""

    def __init__(self, uuid: str, window_s: float) -> None:
        self.reader = open_reader(uuid)
        self.info = self.reader.info
        self.window_s = window_s
        self._device: CupyDevice | None = None
        self._idle_residents: frozenset[int] = frozenset()
        self._known: frozenset[int] = frozenset()
        self._seen_free_s = -math.inf

    def sample(self, duration_s: float, poll_s: float = 0.02) -> list[Sample]:
        samples: list[Sample] = []
        end_s = time.monotonic() + duration_s
        while time.monotonic() < end_s or not samples:
            energy_j = self.reader.energy_j()
            samples.append(Sample(time.monotonic(), energy_j, self.reader.read()))
            time.sleep(poll_s)
        return samples

    def require_free(self) -> None:
        """Raise GpuBusyError if somebody uses the GPU. Call it while we are not loading it."""
        if self.info.mig_enabled:
            raise GpuBusyError("This GPU is in MIG mode, where others may share the board.")
        if self._listed() or self._is_loaded() or self._is_claimed():
            # Asked once: asking until the answer is no would find a pause in somebody's job.
            time.sleep(_FORGET_S)
            self._refuse_if_used()
        self._seen_free_s = time.monotonic()
        self._known = self._listed()
        if self._device is None:
            self._idle_residents = self._known

    def require_no_newcomer(self, ours: int = 0) -> None:
        """`ours` processes have just opened the GPU. In a container their ids cannot be known."""
        listed = self._listed()
        woken = self._idle_residents and self._idle_residents & (
            self.reader.busy_process_ids() or set()
        )
        # While we load the GPU, a resident at work may be the MPS server that works for us.
        if len(listed - self._known) > ours or (
            woken and self._known <= self._idle_residents and not ours
        ):
            raise in_use()
        self._known |= listed

    def device(self) -> CupyDevice:
        """CuPy in this process, which must have been shown this GPU alone."""
        if self._device is None:
            self.require_free()
            self._device = open_device()
            self.require_no_newcomer(ours=1)
        self.require_no_newcomer()
        if self._idle_residents and time.monotonic() > self._seen_free_s + _RECHECK_S:
            self.require_free()
        return self._device

    @contextmanager
    def loaded(self, workload: str) -> Iterator[KernelJob]:
        self.require_free()
        with closing(KernelJob(KernelSpec(workload, account=invoking_account()), self.info)) as job:
            self.require_no_newcomer(ours=1)
            job.start()
            yield job
            job.take_progress()  # raises if the load ended early

    def _listed(self) -> frozenset[int]:
        return self.reader.process_ids() or frozenset()

    def _is_loaded(self) -> bool:
        return (self.reader.read().utilization or 0) > _BUSY_UTILIZATION

    def _is_claimed(self) -> bool:
        with suppress(WattsweepError):  # a guard would report it, and reading needs none
            claims = [claim for claim in list_claims() if claim.gpu_uuid == self.info.uuid]
            return any(claim.state is not ClaimState.REBOOTED for claim in claims)
        return False

    def _refuse_if_used(self) -> None:
        if self._is_claimed():
            raise in_use("Another run holds this GPU, or left it changed: see `wattsweep status`.")
        active = tenants.active_processes(self.reader, RealClock())
        if self._device:
            active &= self._idle_residents  # the other one is this process
        # A driver may hide the processes of other containers, but not their load.
        if active or self._is_loaded():
            raise in_use()
