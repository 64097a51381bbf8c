"""Who has a GPU, and how a board that several have is divided among them."""

import pwd
import re
from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path
from typing import NamedTuple, Protocol

from wattsweep_agents.backends.hardware import Layout


class Kind(StrEnum):
    JOB = "job"
    POD = "pod"
    USER = "user"  # a process outside any job
    UNALLOCATED = "unallocated"
    UNKNOWN = "unknown"


class Activity(StrEnum):
    BUSY = "busy"
    IDLE = "idle"
    UNKNOWN = "unknown"


class Owner(NamedTuple):
    """The fields are the series' labels. Prometheus takes job, namespace and pod for itself."""

    kind: Kind
    slurm_job: str = ""
    slurm_account: str = ""
    user: str = ""
    pod_namespace: str = ""
    pod_name: str = ""


NOBODY, UNKNOWN = Owner(Kind.UNALLOCATED), Owner(Kind.UNKNOWN)


class Device(NamedTuple):
    """What a scheduler hands out: a board, or a MIG slice of that many compute slices."""

    board_uuid: str
    size: int = 1
    is_slice: bool = False


class Use(NamedTuple):
    """One board at one moment."""

    shares: Mapping[Owner, float]
    activity: Activity


@dataclass
class Allocations:
    """What a scheduler has handed out on this node."""

    # By board, each owner's weight: its MIG slices' size, or its number of replicas or shards.
    weights: dict[str, dict[Owner, float]] = field(default_factory=dict)
    jobs: dict[str, Owner] = field(default_factory=dict)  # by id, with or without a GPU
    parts: set[str] = field(default_factory=set)  # the boards that are held in slices or shards
    problem: str = ""  # why a board that is not in `weights` may yet have an owner

    def add(self, board_uuid: str, owner: Owner, weight: float, is_part: bool) -> None:
        if is_part:
            self.parts.add(board_uuid)
        owners = self.weights.setdefault(board_uuid, {})
        owners[owner] = owners.get(owner, 0) + weight


class Scheduler(Protocol):
    def may_have_changed(self, process_ids: Set[int]) -> bool:
        """Whether to ask again, given the processes on the GPUs. It is quick."""

    def allocations(self, layouts: Sequence[Layout], process_ids: Set[int]) -> Allocations:
        """`layouts` are of all boards, in the driver's order. Raises WattsweepError."""


def owner_of_process(pid: int, jobs: Mapping[str, Owner]) -> Owner:
    """By its cgroup and its real user, which unlike its variables it cannot choose."""
    try:
        cgroups = Path(f"/proc/{pid}/cgroup").read_bytes()
        status = Path(f"/proc/{pid}/status").read_bytes()
    except OSError:  # it has ended, or is hidden from this user or container
        return UNKNOWN
    user = _user_name(int(status.partition(b"\nUid:")[2].split()[0]))
    if match := re.search(rb"/(?:slurm[^/]*/uid_\d+|\w*slurmstepd\.scope)/job_(\d+)\b", cgroups):
        job = match[1].decode()
        return jobs.get(job, Owner(Kind.JOB, job, user=user))
    return Owner(Kind.USER, user=user)


def _user_name(uid: int) -> str:
    try:
        return pwd.getpwuid(uid).pw_name
    except KeyError:
        return str(uid)


def divide(weights: Mapping[Owner, float], at_work: Set[Owner]) -> dict[Owner, float]:
    """Shares that add up to 1. Owners who are known to be waiting pay nothing while others work."""
    if at_work and at_work <= weights.keys():
        weights = {owner: weight * (owner in at_work) for owner, weight in weights.items()}
    total = sum(weights.values())
    return {owner: weight / total for owner, weight in weights.items()}
