"""What a coordinator asks of an agent, and what it hears back."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import datetime

import pyarrow as pa

from wattsweep_agents.kept_job import KeptJob
from wattsweep_agents.meter.presets import MeterConfig
from wattsweep_core.errors import WattsweepError
from wattsweep_core.gpu import GpuInfo
from wattsweep_core.phases import Watch
from wattsweep_core.point import Phase, Point
from wattsweep_core.reading import Reading
from wattsweep_core.schema import POINT_SCHEMA, SAMPLE_SCHEMA
from wattsweep_core.setting import Setting
from wattsweep_core.specs import WorkloadSpec


@dataclass(frozen=True)
class Acquire:
    """Take the GPU for a lease. Without this, an agent can only observe."""

    owner: str
    lease_s: float


@dataclass(frozen=True)
class Inspect:
    """Find out now what would stop the run: another user, no CUDA, a knob that is refused."""

    workloads: tuple[WorkloadSpec, ...]
    must_be_free: bool
    preflight_settings: tuple[Setting, ...] = ()  # tried, and undone, after the other checks
    finds_tenants: bool = False  # and tells them from processes that are only listed


@dataclass(frozen=True)
class RunTrial:
    """Measure one workload on a group of GPUs, which may be on several nodes."""

    trial_id: str
    workload: WorkloadSpec
    settings: Mapping[str, Setting]  # by GPU UUID
    config: MeterConfig
    seed: int
    is_default: bool = False
    phase: Phase = Phase.GRID
    started_at: datetime | None = (
        None  # by the coordinator's clock, since nodes' clocks may disagree
    )
    send_every_s: float = 0.5  # how long samples are gathered into one batch
    must_be_free: bool = False  # change nothing if someone else is using a GPU
    forced: bool = False  # keep the point even if someone else was
    outlives_lease: bool = False  # a lost lease is taken again, and the trial goes on
    watch: Watch | None = None
    search_round: int | None = None
    job: KeptJob | None = None  # the workload itself, if the agent is in the coordinator's process

    def blank_point(self, gpu: GpuInfo) -> Point:
        """This trial's row for one GPU, with nothing measured yet."""
        setting = self.settings[gpu.uuid]
        return Point(
            trial_id=self.trial_id,
            workload=self.workload.name,
            gpu_uuid=gpu.uuid,
            gpu_model=gpu.model,
            node=gpu.node,
            source=gpu.source,
            core_mhz=setting.core_mhz,
            mem_mhz=setting.mem_mhz,
            power_limit_w=setting.power_limit_w,
            is_default=self.is_default,
            phase=self.phase,
            search_round=self.search_round,
            started_at=self.started_at,
            power_scope=gpu.power_scope,
        )


@dataclass(frozen=True)
class Release:
    """End the job, put the GPU back and give it up."""


Request = Inspect | Acquire | RunTrial | Release


@dataclass(frozen=True)
class Samples:
    gpu_uuid: str
    ipc: bytes  # one Arrow record batch, without its schema; empty if none is to be stored yet
    # The last row again, so that a live display costs the coordinator no look into the batch.
    latest: Reading
    energy_counter_j: float | None

    def batch(self) -> pa.RecordBatch:
        return pa.ipc.read_record_batch(pa.py_buffer(self.ipc), SAMPLE_SCHEMA)


@dataclass(frozen=True)
class Printed:
    """Output of the user's command."""

    text: str


@dataclass(frozen=True)
class Noted:
    """Something that the user should know now."""

    text: str


@dataclass(frozen=True)
class Finished:
    """The last event of every request. A trial's rows come with it, so they count only once."""

    gpu_uuid: str  # of the agent that was asked
    ipc: bytes | None = None
    error: WattsweepError | None = None
    child_exit_code: int | None = None
    note: str | None = None  # for the user

    def batch(self) -> pa.RecordBatch | None:
        return pa.ipc.read_record_batch(pa.py_buffer(self.ipc), POINT_SCHEMA) if self.ipc else None


Event = Samples | Printed | Noted | Finished
Emit = Callable[[Event], None]


def to_ipc(batch: pa.RecordBatch) -> bytes:
    data: bytes = batch.serialize().to_pybytes()
    return data
