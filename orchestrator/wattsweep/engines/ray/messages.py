"""What the coordinator's engine and the relay say to each other.

GPU specs, requests and events pass through the relay as pickles. It never opens them, and so needs
neither NumPy nor Arrow in its memory.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from wattsweep.engines.ray.internals import RayNodeConfig
from wattsweep_core.errors import WattsweepError
from wattsweep_core.gpu import GpuInfo


@dataclass(frozen=True)
class JoinCluster:
    """Join, and wait for enough nodes. The answer is a report on each."""

    node: RayNodeConfig
    min_nodes: int
    wait_s: float
    recover: bool


@dataclass(frozen=True)
class AgentSpec:
    gpu: GpuInfo
    pickled_gpu_spec: bytes
    resource: str | None  # that of the GPU's node, in a cluster


@dataclass(frozen=True)
class StartAgents:
    """In the cluster that was joined, or else in an embedded Ray. Answered when all are ready."""

    agents: Sequence[AgentSpec]


@dataclass(frozen=True)
class SubmitRequest:
    """Answered by pickled lists of events, up to a Finished event or a RequestFailed."""

    gpu_uuids: Sequence[str]
    pickled_request: bytes
    may_restart_agent: bool


@dataclass(frozen=True)
class RequestFailed:
    gpu_uuid: str
    error: WattsweepError


@dataclass(frozen=True)
class RenewLeases:
    patience: int


@dataclass(frozen=True)
class CancelTrials:
    pass
