"""Which profile a job gets, and whether it is one of those that run at the default."""

import hashlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from wattsweep_agents.guard.profiles import SiteProfile, read_profile
from wattsweep_agents.guard.site_file import EXAMPLES, read_table, refuse_unknown_keys
from wattsweep_core.errors import InputError
from wattsweep_core.quantities import parse_fraction

OPT_OUT = "off"
_HOLDOUT = 0.1


@dataclass(frozen=True, kw_only=True)
class Job:
    """A Slurm job or a pod, as its scheduler describes it."""

    holder: str  # of its GPUs' lasting settings, such as "slurm job 42"
    scheduler: str
    job_id: str  # the same on all its nodes
    asked: str | None = None  # a profile's name, in the user's words
    cluster: str | None = None
    job_name: str | None = None
    user_name: str | None = None
    account: str | None = None
    partition: str | None = None
    namespace: str | None = None


class Draw(NamedTuple):
    profile: SiteProfile
    chance: float
    gets_profile: bool


def draw_profile(path: Path | None, job: Job) -> Draw | None:
    """None if the job has no profile, or opts out. Raises InputError."""
    if job.asked == OPT_OUT:
        return None
    table = read_table(path, "jobs")
    refuse_unknown_keys(path, table, ("holdout", "shares", "partitions", "namespaces"))
    if job.namespace is None:
        name = job.asked or _part(path, table, "partitions").get(job.partition or "")
    else:
        name = job.asked or _part(path, table, "namespaces").get(job.namespace)
    if name is None:
        return None
    profile = read_profile(path, str(name))
    chance = 1 - _fraction(table.get("holdout", _HOLDOUT), f"{path}: holdout")
    shares = _part(path, table, "shares")
    # A misspelt name would otherwise put the profile on nearly every job.
    refuse_unknown_keys(path, shares, read_table(path, "profiles"))
    if not job.asked:
        chance = min(chance, _fraction(shares.get(name, 1), f"{path}: the share of {name}"))
    return Draw(profile, round(chance, 9), _random_number(job) < chance)


def _random_number(job: Job) -> float:
    """A hash, so that all nodes of a job draw alike without asking each other."""
    text = f"{job.scheduler}/{job.cluster}/{job.job_id}"
    return int.from_bytes(hashlib.sha256(text.encode()).digest()[:6]) / 2**48


def _part(path: Path | None, table: dict[str, Any], key: str) -> dict[str, Any]:
    if not isinstance(part := table.get(key, {}), dict):
        raise InputError(f"{path}: jobs.{key} must be a table.", EXAMPLES["jobs"])
    return part


def _fraction(value: Any, what: str) -> float:
    fraction = 1.0 if value == 1 and value is not True else parse_fraction(value, what)
    if fraction > 1:
        raise InputError(f"{what} cannot be {value!r}.", 'Give "0%" to "100%".')
    return fraction
