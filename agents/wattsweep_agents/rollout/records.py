"""What a node remembers of a job from its start until its rows are in the ledger."""

import hashlib
import json
from dataclasses import asdict, dataclass
from pathlib import Path

from wattsweep_agents.guard.state_dir import state_dir
from wattsweep_agents.guard.trust import open_trusted, resolve_trusted
from wattsweep_core.atomic import replacing
from wattsweep_core.ledger import LedgerRow


@dataclass(frozen=True)
class JobRecord:
    holder: str
    boot_id: str
    started_s: float  # since the boot, so that a step of the clock changes no duration
    rows: tuple[LedgerRow, ...]
    counters_j: tuple[float | None, ...]  # at the start, one for each row
    has_ended: bool = False
    is_final: bool = False  # its outcome is told too, or never will be

    @property
    def path(self) -> Path:
        name = hashlib.sha256(f"{self.holder} {self.boot_id} {self.started_s}".encode())
        return records_folder() / f"{name.hexdigest()[:32]}.json"


def records_folder() -> Path:
    return resolve_trusted(state_dir() / "jobs", create_folders=True)


def write_record(record: JobRecord) -> None:
    with replacing(record.path, mode=0o600) as file:
        file.write(json.dumps(asdict(record)).encode())


def list_records() -> list[JobRecord]:
    """A damaged one is renamed, so that it stops no other job."""
    records = []
    for path in records_folder().glob("*.json"):
        try:
            with open_trusted(path) as file:
                fields = json.load(file)
            fields["rows"] = tuple(LedgerRow(**row) for row in fields["rows"])
            records.append(JobRecord(**fields))
        except FileNotFoundError:  # another job's epilog has just put it in the ledger
            continue
        except (ValueError, TypeError, KeyError):
            path.replace(path.with_suffix(".damaged"))
    return records
