"""Workloads while they run, as the meter sees them. Times are on the agent's clock."""

from typing import NamedTuple, Protocol, runtime_checkable

from wattsweep_core.work import Work


class ProgressEvent(NamedTuple):
    """By `time_s`, `done` iterations, steps or tokens were complete. Neither ever falls."""

    time_s: float
    done: float


class PhaseMark(NamedTuple):
    """From `time_s` the job is in the phase `name`, or with None is back at its steps."""

    time_s: float
    name: str | None


class Execution(NamedTuple):
    """One successful run of a command."""

    start_s: float
    end_s: float


class Job(Protocol):
    def process_ids(self) -> frozenset[int]:
        """This job's live processes, so that they do not pass for other tenants."""

    def close(self) -> None:
        """End every process that the job started. Harmless to repeat."""


class ReportingJob(Job, Protocol):
    def take_progress(self) -> list[ProgressEvent]:
        """The progress since the last call. Does not wait; raises WorkloadFailedError."""


@runtime_checkable
class LoopingJob(ReportingJob, Protocol):
    """Repeats one iteration, back to back, from `start` until `stop`."""

    @property
    def work(self) -> Work | None: ...

    def start(self) -> None:
        """Load the GPU. The first event that follows is the moment at which the load began."""

    def stop(self) -> None:
        """Return once the GPU is idle."""


@runtime_checkable
class CommandJob(ReportingJob, Protocol):
    """Runs to its end, as often as it is launched. Its events are the steps that it reports."""

    def launch(self) -> None: ...

    def poll(self) -> Execution | None:
        """None while it runs. Raises WorkloadFailedError if it failed or timed out."""

    def take_marks(self) -> list[PhaseMark]:
        """Those that `take_progress` has come across since the last call, in order of time."""

    def take_output(self) -> str:
        """What it has printed since the last call, if its output is captured."""


@runtime_checkable
class UserCommand(CommandJob, Protocol):
    """The user's own command, on one node or on several."""

    def take_notes(self) -> list[str]:
        """What the user should know of this job. Each is given once."""

    def note_gpu_use(self, *, is_idle: bool) -> None: ...

    def send_signal(self, number: int, *, to_group: bool) -> None: ...
