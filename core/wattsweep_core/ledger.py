"""The rows of the ledger, in which each node records its jobs. See docs/ledger.md."""

from dataclasses import dataclass
from enum import StrEnum
from typing import Any

FORMAT = 1  # a new column does not raise it; a change in what a column means does


class Assigned(StrEnum):
    """What a job drew. One that was in no draw, as after opting out, has neither."""

    PROFILE = "profile"
    DEFAULT = "default"


class Outcome(StrEnum):
    COMPLETED = "completed"  # only such a job is known to have done all its work
    FAILED = "failed"  # or was cancelled
    TIMEOUT = "timeout"
    INTERACTIVE = "interactive"
    PARTIAL = "partial"  # the row covers a part of the job, as after a restart
    UNKNOWN = "unknown"


@dataclass(frozen=True, kw_only=True)
class LedgerRow:
    """One GPU of one job."""

    scheduler: str
    cluster: str | None = None
    job_id: str
    job_name: str | None = None
    user_name: str | None = None
    account: str | None = None
    partition: str | None = None
    namespace: str | None = None
    node: str
    gpu_uuid: str
    gpu_model: str
    profile: str | None = None
    chance: float | None = None  # of drawing the profile
    assigned: str | None = None
    applied: bool = False
    core_mhz: int | None = None
    mem_mhz: int | None = None
    power_limit_w: float | None = None
    start_time: float  # since 1970; the file has a timestamp
    time_s: float | None = None
    energy_j: float | None = None
    outcome: str = Outcome.UNKNOWN
    note: str | None = None


def ledger_schema() -> Any:
    import pyarrow as pa  # a prolog has no time for it

    kinds = {
        "format": pa.int32(),
        **dict.fromkeys(LedgerRow.__dataclass_fields__, pa.string()),
        **dict.fromkeys(("chance", "power_limit_w", "time_s", "energy_j"), pa.float64()),
        **dict.fromkeys(("core_mhz", "mem_mhz"), pa.int32()),
        "applied": pa.bool_(),
        "start_time": pa.timestamp("ms", "UTC"),
    }
    return pa.schema(kinds)
