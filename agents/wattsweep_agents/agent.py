"""The agent: a plain class that owns one GPU and serves a coordinator's requests, one at a time."""

import threading
import traceback
from collections.abc import Sequence
from dataclasses import replace

from wattsweep_agents.backends.backend import GpuSpec, JobHost
from wattsweep_agents.backends.real import sharers_of_host
from wattsweep_agents.host.share import HostShare
from wattsweep_agents.local_gpu import GpuHandle, HeldGpu, LocalGpu
from wattsweep_agents.messages import (
    Acquire,
    Emit,
    Finished,
    Inspect,
    Noted,
    Printed,
    Release,
    Request,
    RunTrial,
    to_ipc,
)
from wattsweep_agents.meter.points import DefaultClocks
from wattsweep_agents.meter.settling import CLOCK_POLL_S, LONGEST_SWITCH_S
from wattsweep_agents.running_workload import RunningWorkload
from wattsweep_agents.tenants import gpu_in_use, process_list
from wattsweep_agents.trial import CancelledError, TrialMonitor
from wattsweep_core.errors import (
    GpuError,
    WattsweepError,
    WorkloadFailedError,
    WorkloadSkippedError,
)
from wattsweep_core.point import Status
from wattsweep_core.schema import points_to_batch
from wattsweep_core.setting import DEFAULT, Setting
from wattsweep_core.specs import CommandSpec, WorkloadSpec
from wattsweep_core.threads import in_daemon_thread


def _open_here(gpu_spec: GpuSpec) -> tuple[JobHost, HeldGpu]:
    gpu = gpu_spec.open()
    return gpu, LocalGpu(gpu, gpu_spec.info, HostShare(sharers_of_host(gpu_spec)))


class Agent:
    def __init__(self, gpu_spec: GpuSpec, elsewhere: tuple[JobHost, HeldGpu] | None = None) -> None:
        """`elsewhere` is for a GPU that has been opened on another node."""
        self.info = gpu_spec.info
        points_to_batch([])  # Arrow's first conversion imports a lot; not during a measurement
        self._gpu, self.local_gpu = elsewhere or _open_here(gpu_spec)
        self._workload: RunningWorkload | None = None
        self._adopted: set[int] = set()  # what worked for the last workload, such as an MPS server
        self._ended_early: WorkloadSpec | None = None  # a job that a failed trial has ended
        self._defaults = DefaultClocks()
        self._cancel = threading.Event()

    def perform(self, request: Request, peers: Sequence[GpuHandle], emit: Emit) -> Finished:
        """`peers` are the other GPUs of the group that this agent leads."""
        try:
            match request:
                case Inspect():
                    return Finished(self.info.uuid, note=self._inspect(request))
                case Acquire():
                    self.local_gpu.acquire(request.owner, request.lease_s)
                case RunTrial():
                    return self._run(request, peers, emit)
                case Release():
                    self._release(emit)
        except WattsweepError as error:
            return Finished(self.info.uuid, error=error)
        return Finished(self.info.uuid)

    def perform_in_thread(self, request: Request, peers: Sequence[GpuHandle], emit: Emit) -> None:
        """The last thing emitted is the request's Finished event, even after a fault of our own."""

        def perform() -> None:
            try:
                finished = self.perform(request, peers, emit)
            except Exception as error:
                place = traceback.extract_tb(error.__traceback__)[-1]
                fault = GpuError(
                    f"The agent of {self.info.label} failed: {error!r} at "
                    f"{place.filename}:{place.lineno}.",
                    "Please report this as a bug.",
                )
                finished = Finished(self.info.uuid, error=fault)
            emit(finished)

        in_daemon_thread(perform)

    def cancel(self) -> None:
        """Call off the present trial and any later one. Safe from any thread."""
        self._cancel.set()

    def _inspect(self, request: Inspect) -> str | None:
        """Returns a note on the other processes that are on the GPU."""
        idle = tenants = frozenset[int]()
        if request.finds_tenants:
            self.local_gpu.find_occupants()
            described = self.local_gpu.describe()
            idle, tenants = described.idle, described.active
        if tenants and request.must_be_free:
            raise gpu_in_use(self.info, tenants)
        for spec in request.workloads:
            self._gpu.check_can_run(spec)
        for setting in request.preflight_settings:
            self._try_setting(setting)
        if request.preflight_settings:
            self._try_setting(DEFAULT)
        if tenants:
            return (
                f"Another program is using {self.info.label} (processes: {process_list(tenants)}). "
                "Its energy is counted with the workload's."
            )
        if idle:
            return f"Idle processes ({process_list(idle)}) are ignored until they are seen to work."
        return None

    def _try_setting(self, setting: Setting) -> None:
        """Waiting for the clocks shows how long this GPU takes to switch."""
        local_gpu = self.local_gpu
        local_gpu.apply(setting)
        deadline_s = local_gpu.clock.now_s() + LONGEST_SWITCH_S
        while not local_gpu.clock_state().arrived and local_gpu.clock.now_s() < deadline_s:
            if self._cancel.is_set():
                break
            local_gpu.clock.sleep(CLOCK_POLL_S)

    def _release(self, emit: Emit) -> None:
        # The GPU first: a job may take its time to end.
        try:
            self.local_gpu.release()
        finally:
            self._close_workload(emit)

    def _close_workload(self, emit: Emit) -> None:
        workload, self._workload = self._workload, None
        if workload is None:
            return
        self._adopted = workload.adopted
        if warning := workload.warning_of_end:
            emit(Noted(warning))
        workload.close()
        if text := workload.take_output():
            emit(Printed(text))

    def _run(self, trial: RunTrial, peers: Sequence[GpuHandle], emit: Emit) -> Finished:
        handles = [self.local_gpu, *peers]
        child_exit_code = None
        try:
            if self._workload is None or self._workload.spec != trial.workload:
                self._close_workload(emit)
                self._workload = RunningWorkload(
                    self._gpu, trial.workload, handles, self._adopted, trial.job
                )
                if trial.workload == self._ended_early:
                    emit(Noted("The last trial failed, so the job is started again."))
                self._ended_early = None
            monitor = TrialMonitor(self.local_gpu, peers, self._workload, emit, self._cancel, trial)
            monitor.apply(trial.settings)
            points = monitor.measure(self._defaults)
            child_exit_code = monitor.failure.child_exit_code if monitor.failure else None
        except CancelledError:
            raise  # a Release follows, which puts the GPU back before it ends the job
        except BaseException as error:
            self._after_fault(trial, error, emit)
            if not isinstance(error, WorkloadFailedError | WorkloadSkippedError):
                raise
            for handle in handles:
                # A lost GPU fails its workload too, and is the real cause.
                handle.poll(list_processes=False, await_sampler=False)
            status = Status.SKIPPED
            if isinstance(error, WorkloadFailedError):
                status, child_exit_code = Status.FAILED, error.child_exit_code
            blanks = (trial.blank_point(handle.describe().info) for handle in handles)
            points = [replace(blank, status=status, reason=str(error)) for blank in blanks]
        return Finished(self.info.uuid, to_ipc(points_to_batch(points)), None, child_exit_code)

    def _after_fault(self, trial: RunTrial, error: BaseException, emit: Emit) -> None:
        """A job that reports steps outlives a fault of ours. Any other workload is replaced,
        since a CUDA error sticks to its process.
        """
        if (workload := self._workload) is None:
            return
        if text := workload.take_output():
            emit(Printed(text))
        may_be_hung = isinstance(error, WorkloadFailedError) and trial.job is None
        if may_be_hung or not workload.outlives_fault():
            self._close_workload(emit)
            if isinstance(workload.spec, CommandSpec) and workload.spec.counts_steps:
                self._ended_early = workload.spec
