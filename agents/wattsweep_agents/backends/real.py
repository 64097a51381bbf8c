"""A real GPU for an agent: NVML for the sensors, a detached guard, and child processes."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from wattsweep_agents.backends.backend import GpuSpec
from wattsweep_agents.backends.hardware import open_reader
from wattsweep_agents.daemon.client import open_guard
from wattsweep_core.account import Account
from wattsweep_core.clock import RealClock
from wattsweep_core.device import Guard
from wattsweep_core.errors import InputError
from wattsweep_core.gpu import GpuInfo
from wattsweep_core.jobs import ReportingJob
from wattsweep_core.specs import CommandSpec, KernelSpec, WorkloadSpec
from wattsweep_workloads.commands import AttachedServer, Command, check_command
from wattsweep_workloads.kernel_job import KernelJob, check_cuda


@dataclass(frozen=True)
class JobSite:
    node: str
    agent_is_root: bool
    account: Account | None
    workdir: str
    env: Mapping[str, str] = field(repr=False, hash=False)  # beneath what the plan names

    def settle(self, spec: WorkloadSpec) -> WorkloadSpec:
        """The workload with this node's user, directory and environment."""
        is_users_code = isinstance(spec, CommandSpec) or getattr(spec, "file_text", None)
        if is_users_code and self.agent_is_root and self.account is None:
            raise InputError(
                f"The agent on {self.node} is root, and will not run {spec.name} as root.",
                "Start it with --run-as USER.",
            )
        if isinstance(spec, CommandSpec):
            env = {**self.env, **spec.env}
            return replace(spec, account=self.account, cwd=spec.cwd or self.workdir, env=env)
        return replace(spec, account=self.account) if isinstance(spec, KernelSpec) else spec


class OpenRealGpu:
    """An OpenGpu. It holds no setter: only the guard's own process does."""

    def __init__(self, info: GpuInfo, site: JobSite | None) -> None:
        self._site = site
        self.reader = open_reader(info.uuid)
        self.clock = RealClock()
        self._info = info

    def open_guard(self, owner: str, lease_s: float) -> Guard:
        return open_guard(self._info, lease_s=lease_s, owner=owner)

    def open_job(self, spec: WorkloadSpec, gpu_uuids: Sequence[str]) -> ReportingJob:
        spec = self._site.settle(spec) if self._site else spec
        if isinstance(spec, KernelSpec):
            return KernelJob(spec, self._info)
        if isinstance(spec, CommandSpec):
            return Command(spec, gpu_uuids)
        return AttachedServer(spec)

    def check_can_run(self, spec: WorkloadSpec) -> None:
        spec = self._site.settle(spec) if self._site else spec
        if isinstance(spec, KernelSpec):
            check_cuda(self._info)
        elif isinstance(spec, CommandSpec):
            check_command(spec)
        else:
            AttachedServer(spec).close()


@dataclass(frozen=True)
class RealGpu:
    """A GpuSpec."""

    info: GpuInfo
    site: JobSite | None = None  # on a cluster node
    virtual_time: bool = False
    run_uuids: frozenset[str] = frozenset()  # the run's GPUs on this node, which share its host

    def open(self) -> OpenRealGpu:
        return OpenRealGpu(self.info, self.site)


def sharing_hosts(gpu_specs: Sequence[GpuSpec]) -> list[GpuSpec]:
    """All GPUs of a run, each real one told which of them are on its node."""
    by_node: dict[str, set[str]] = defaultdict(set)
    for gpu_spec in gpu_specs:
        by_node[gpu_spec.info.node].add(gpu_spec.info.uuid)
    return [
        replace(s, run_uuids=frozenset(by_node[s.info.node])) if isinstance(s, RealGpu) else s
        for s in gpu_specs
    ]


def sharers_of_host(gpu_spec: GpuSpec) -> frozenset[str]:
    """None for a simulated or replayed GPU, whose host is not this machine."""
    if not isinstance(gpu_spec, RealGpu):
        return frozenset()
    return gpu_spec.run_uuids | {gpu_spec.info.uuid}
