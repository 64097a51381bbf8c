"""What a parent says to the child that holds its Ray. The child answers each of the first three."""

from collections.abc import Sequence
from dataclasses import dataclass

from wattsweep_agents.backends.backend import GpuSpec
from wattsweep_agents.messages import Request
from wattsweep_core.address import Address


@dataclass(frozen=True)
class BeNode:
    """Be a cluster's head, or join one."""

    head: Address
    own_ip: str
    is_head: bool
    resource: str | None = None  # what marks a node that offers GPUs


@dataclass(frozen=True)
class Survey:
    """Join a cluster, wait for enough nodes, and report on each."""

    membership: BeNode
    min_nodes: int
    wait_s: float
    recover: bool


@dataclass(frozen=True)
class Start:
    """Start agents: on their nodes after a Survey, and otherwise in an embedded Ray."""

    gpu_specs: Sequence[GpuSpec]


@dataclass(frozen=True)
class Submit:
    gpu_uuids: Sequence[str]
    request: Request


@dataclass(frozen=True)
class Renew:
    patience: int


@dataclass(frozen=True)
class Cancel:
    pass
