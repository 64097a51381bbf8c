"""What an agent needs from a kind of GPU."""

from collections.abc import Sequence
from typing import Protocol

from wattsweep_core.clock import Clock
from wattsweep_core.device import GpuReader, Guard
from wattsweep_core.gpu import GpuInfo
from wattsweep_core.jobs import ReportingJob
from wattsweep_core.specs import WorkloadSpec


class JobHost(Protocol):
    """Where an agent starts its workloads."""

    @property
    def clock(self) -> Clock: ...

    def open_job(self, spec: WorkloadSpec, gpu_uuids: Sequence[str]) -> ReportingJob: ...

    def check_can_run(self, spec: WorkloadSpec) -> None:
        """Raise now what would otherwise stop every point of this kind of workload."""


class OpenGpu(JobHost, Protocol):
    """One GPU, opened in the process of its agent."""

    @property
    def reader(self) -> GpuReader: ...

    def open_guard(self, owner: str, lease_s: float) -> Guard: ...


class GpuSpec(Protocol):
    """Plain data from which an agent opens its GPU, wherever that agent runs."""

    @property
    def info(self) -> GpuInfo: ...

    @property
    def virtual_time(self) -> bool: ...

    def open(self) -> OpenGpu: ...
