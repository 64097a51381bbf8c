"""A node's side of a job on several nodes: its GPUs, and its part of the job."""

import os
import socket
import threading
import time
from collections import deque
from collections.abc import Collection, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

from wattsweep_agents.backends.real import JobSite, RealGpu, sharers_of_host
from wattsweep_agents.host.share import HostShare
from wattsweep_agents.local_gpu import GpuDescription, GpuReport, LocalGpu
from wattsweep_agents.sampling.trace import Trace
from wattsweep_core.errors import WattsweepError, WorkloadFailedError
from wattsweep_core.jobs import Execution, PhaseMark
from wattsweep_core.specs import CommandSpec
from wattsweep_core.threads import side_by_side
from wattsweep_workloads.commands import Command, check_command
from wattsweep_workloads.commands.steps import ProgressLog, StepFile

_MOST_TRACES = 6000  # if the coordinator stops asking


class Steps(NamedTuple):
    time_s: float
    work: float  # since the last


class JobNews(NamedTuple):
    """What the node's part of the job has done since the last report."""

    launch: int  # the coordinator's number for it
    progress: Sequence[Steps | PhaseMark] = ()
    output: str = ""
    notes: Sequence[str] = ()
    outcome: Execution | WorkloadFailedError | None = None


class NodeStatus(NamedTuple):
    """Times are on the node's clock."""

    gpus: dict[str, GpuReport | WattsweepError]
    job: JobNews | None


class _ServedGpu:
    """Several threads poll it, but only reports carry samples, so that those stay in order."""

    def __init__(self, gpu_spec: RealGpu) -> None:
        self.gpu = LocalGpu(gpu_spec.open(), gpu_spec.info, HostShare(sharers_of_host(gpu_spec)))
        self.taking_samples = threading.Lock()
        self._traces: deque[Trace] = deque(maxlen=_MOST_TRACES)
        self.gpu.on_trace = self._traces.append

    def poll(self, list_processes: bool = False, await_sampler: bool = False) -> GpuReport:
        with self.taking_samples:
            return self.gpu.poll(list_processes, await_sampler)._replace(trace=Trace())

    def report(self) -> GpuReport | WattsweepError:
        try:
            report = self.poll()
        except WattsweepError as error:
            return error
        traces = [self._traces.popleft() for _ in range(len(self._traces))]
        return report._replace(trace=Trace.join([Trace(), *traces]))


class NodeServer:
    """The coordinator calls its public methods, from several threads at once."""

    def __init__(self) -> None:
        self._gpus: dict[str, _ServedGpu] = {}
        self._job_lock = threading.RLock()
        self._launch = 0
        self._command: Command | None = None
        self._listener: tuple[StepFile, ProgressLog] | None = None
        self._done = 0.0

    def now_s(self) -> float:
        return time.monotonic()

    def open_gpus(self, gpu_specs: Sequence[RealGpu]) -> None:
        # Side by side, as each spends half a second watching its sensors.
        opened = side_by_side([partial(_ServedGpu, gpu_spec) for gpu_spec in gpu_specs])
        self._gpus = {spec.info.uuid: gpu for spec, gpu in zip(gpu_specs, opened, strict=True)}

    def close_gpus(self) -> None:
        gpus, self._gpus = self._gpus, {}
        for served in gpus.values():
            served.gpu.close()

    def describe(self, uuid: str) -> GpuDescription:
        return self._gpus[uuid].gpu.describe()

    def call_gpu(self, uuid: str, method: str, *arguments: Any) -> Any:
        return getattr(self._gpus[uuid].gpu, method)(*arguments)

    def change_gpu(self, uuid: str, method: str, *arguments: Any) -> tuple[Any, GpuReport]:
        """With the GPU's state afterwards, since earlier reports no longer tell that."""
        served = self._gpus[uuid]
        with served.taking_samples:
            result = getattr(served.gpu, method)(*arguments)
        return result, served.poll()

    def poll_gpu(self, uuid: str, list_processes: bool, await_sampler: bool) -> GpuReport:
        return self._gpus[uuid].poll(list_processes, await_sampler)

    def report(self, to_renew: Collection[str], job_is_idle: bool) -> NodeStatus:
        gpus = self._gpus
        for uuid in gpus.keys() & to_renew:
            gpus[uuid].gpu.renew()
        reports = {uuid: served.report() for uuid, served in gpus.items()}
        return NodeStatus(reports, self._job_news(job_is_idle))

    def free_port(self) -> int:
        with socket.socket() as probe:
            probe.bind(("", 0))
            return int(probe.getsockname()[1])

    def check(self, spec: CommandSpec, site: JobSite) -> None:
        check_command(_settled(spec, site))

    def prepare(self, spec: CommandSpec, site: JobSite, gpu_uuids: Sequence[str]) -> None:
        """All that is slow or may fail, so that the nodes then launch together."""
        with self._job_lock:
            self.close_job()
            self._command = Command(_settled(spec, site), gpu_uuids)

    def launch(self, number: int) -> None:
        with self._job_lock:
            assert self._command is not None
            self._command.launch()
            self._launch = number

    def listen(self, number: int, step_file: str, uid: int) -> None:
        """For a job that a launcher starts: rank 0 finds its step file here too."""
        with self._job_lock:
            self.close_job()
            progress = ProgressLog()
            with suppress(FileExistsError):  # the coordinator runs here, and reads it itself
                self._listener = StepFile(progress, path=step_file), progress
                self._launch = number
                with suppress(PermissionError):  # an agent without root is the job's user anyway
                    os.fchown(self._listener[0].fd, uid, -1)

    def send_signal(self, number: int, to_group: bool) -> None:
        if command := self._command:
            command.send_signal(number, to_group=to_group)

    def process_ids(self) -> frozenset[int]:
        return command.process_ids() if (command := self._command) else frozenset()

    def close_job(self) -> str:
        """Returns its last output."""
        with self._job_lock:
            command, listener = self._command, self._listener
            self._command, self._listener, self._launch, self._done = None, None, 0, 0.0
            if listener:
                listener[0].close()
            if command is None:
                return ""
            command.close()
            return command.take_output()

    def _job_news(self, is_idle: bool) -> JobNews | None:
        if not self._job_lock.acquire(blocking=False):  # a job may take its time to end
            return None
        try:
            if not self._launch:
                return None
            if self._listener:
                self._listener[0].read()
                return JobNews(self._launch, self._progress_of(self._listener[1]))
            assert self._command is not None
            return self._news_of(self._command, is_idle)
        finally:
            self._job_lock.release()

    def _news_of(self, command: Command, is_idle: bool) -> JobNews:
        command.note_gpu_use(is_idle=is_idle)
        outcome: Execution | WorkloadFailedError | None
        try:
            outcome = command.poll()
        except WorkloadFailedError as error:
            outcome = error
        progress = self._progress_of(command)
        return JobNews(self._launch, progress, command.take_output(), command.take_notes(), outcome)

    def _progress_of(self, source: Command | ProgressLog) -> list[Steps | PhaseMark]:
        progress: list[Steps | PhaseMark] = []
        with suppress(WorkloadFailedError):
            for time_s, done in source.take_progress():
                progress.append(Steps(time_s, done - self._done))
                self._done = done
        return sorted([*progress, *source.take_marks()], key=lambda item: item.time_s)


def _settled(spec: CommandSpec, site: JobSite) -> CommandSpec:
    settled = site.settle(spec)
    assert isinstance(settled, CommandSpec)
    return settled
