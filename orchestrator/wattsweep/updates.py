"""What a run tells its caller while it goes on."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from wattsweep_agents.messages import Printed as Printed
from wattsweep_core.gpu import GpuInfo
from wattsweep_core.point import Point
from wattsweep_core.reading import Reading
from wattsweep_core.setting import Setting


@dataclass(frozen=True)
class Note:
    """Something that the user should know, such as a request that was snapped."""

    text: str


@dataclass(frozen=True)
class RunStarted:
    """Every check has passed, and the first trial comes next."""

    gpus: Sequence[GpuInfo]
    exports_gpus: bool  # false on a cluster, whose nodes export their real GPUs themselves
    job_shares_streams: bool = False  # it prints where this process does, until `JobEnded`


@dataclass(frozen=True)
class GpuReleased:
    """The run has no more use for the GPU, or has lost it."""

    gpu_uuid: str


@dataclass(frozen=True)
class TrialStarted:
    gpus: Sequence[GpuInfo]
    workload: str
    setting: Setting
    gpu_settings: Sequence[Setting] = ()  # one for each GPU, where they differ


@dataclass(frozen=True)
class LiveReading:
    gpu_uuid: str
    reading: Reading
    energy_counter_j: float | None


@dataclass(frozen=True)
class TrialFinished:
    points: Sequence[Point]  # one for each GPU of the trial


@dataclass(frozen=True)
class Progress:
    done: int
    total: int  # may change: defaults are measured again, and a search stops when it can
    time_left_s: float | None


@dataclass(frozen=True)
class JobEnded:
    """The job of `measure`, `run` or `tune` with `keep_running` has come to its end."""

    exit_code: int
    points: Sequence[Point]  # one for each GPU, with the time and energy of the whole execution


Headway = Progress  # its first name

Update = (
    Note
    | RunStarted
    | TrialStarted
    | LiveReading
    | TrialFinished
    | Progress
    | GpuReleased
    | Printed
    | JobEnded
)
OnUpdate = Callable[[Update], None]


def ignore_update(update: Update) -> None:
    """The OnUpdate of a caller that gave none."""
