"""What a run was: its plan, seed, software and GPUs."""

import codecs
import json
from dataclasses import dataclass, field, fields, replace
from datetime import UTC, datetime
from enum import StrEnum
from pathlib import Path
from typing import Any

from wattsweep_core.atomic import replacing
from wattsweep_core.errors import InputError
from wattsweep_core.gpu import GpuInfo, Source
from wattsweep_core.plain import to_plain

FORMAT_VERSION = 1
MANIFEST_NAME = "manifest.json"
# The points can be read without these.
_DISPENSABLE: dict[str, type] = {"plan": dict, "gpus": list, "versions": dict, "notes": list}


class RunState(StrEnum):
    RUNNING = "running"  # or killed before it could say otherwise
    COMPLETE = "complete"
    PARTIAL = "partial"


@dataclass(frozen=True)
class Manifest:
    kind: str  # the command that made it: sweep, measure, tune, import...
    plan: dict[str, Any] = field(default_factory=dict)
    seed: int | None = None
    gpus: tuple[GpuInfo, ...] = ()
    versions: dict[str, str] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    state: RunState = RunState.RUNNING
    resumes: int = 0
    created_at: datetime = field(default_factory=lambda: datetime.now(UTC))
    format_version: int = FORMAT_VERSION
    exit_code: int | None = None  # of a job that was run to its end; left out where there is none
    balance: dict[str, Any] | None = None  # what `tune --balance` found; left out likewise

    @property
    def is_complete(self) -> bool:
        return self.state is RunState.COMPLETE

    @property
    def is_unfinished_sweep(self) -> bool:
        return self.kind == "sweep" and not self.is_complete


def write_manifest(folder: Path, manifest: Manifest) -> None:
    plain = to_plain(replace(manifest, gpus=()))
    for key in ("exit_code", "balance"):
        if plain[key] is None:
            del plain[key]
    # A fleet's clock tables hold a million numbers, which are plain as they are.
    plain["gpus"] = [
        to_plain(replace(gpu, core_mhz_by_mem={})) | {"core_mhz_by_mem": dict(gpu.core_mhz_by_mem)}
        for gpu in manifest.gpus
    ]
    with replacing(folder / MANIFEST_NAME) as file:
        # Piece by piece: the whole text of a large fleet takes 90 MB to put together.
        json.dump(plain, codecs.getwriter("utf-8")(file), indent=1)


def read_manifest(folder: Path) -> tuple[Manifest, tuple[str, ...]]:
    """The manifest, and the names of its entries that are missing or damaged."""
    path = folder / MANIFEST_NAME
    if not path.is_file():
        raise InputError(
            f"{folder} is not a run folder: it has no {MANIFEST_NAME}.",
            "Name a folder that wattsweep wrote with --out, or a table file.",
        )
    try:
        stored = json.loads(path.read_bytes())
        if stored["format_version"] > FORMAT_VERSION:
            raise InputError(
                f"{folder} has run format {stored['format_version']}, and this wattsweep reads "
                f"up to format {FORMAT_VERSION}.",
                "Upgrade wattsweep.",
            )
        lost = {key: k() for key, k in _DISPENSABLE.items() if not isinstance(stored.get(key), k)}
        stored |= lost
        manifest = Manifest(
            kind=stored["kind"],
            plan=stored["plan"],
            seed=stored.get("seed"),
            gpus=tuple(_gpu(entry) for entry in stored["gpus"]),
            versions=stored["versions"],
            notes=tuple(stored["notes"]),
            state=RunState(stored["state"]),
            resumes=stored.get("resumes", 0),
            created_at=datetime.fromisoformat(stored["created_at"]),
            format_version=stored["format_version"],
            exit_code=stored.get("exit_code"),
            balance=stored.get("balance"),
        )
    except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
        raise InputError(
            f"{path} cannot be read ({type(error).__name__}: {error}).",
            "Restore it from a copy, or name the folder's points.parquet instead.",
        ) from error
    return manifest, tuple(lost)


def _gpu(entry: dict[str, Any]) -> GpuInfo:
    known = {f.name: entry[f.name] for f in fields(GpuInfo) if f.name in entry}
    known = {name: tuple(v) if isinstance(v, list) else v for name, v in known.items()}
    known["source"] = Source(entry["source"])
    known["core_mhz_by_mem"] = {
        int(mem_mhz): tuple(cores) for mem_mhz, cores in entry["core_mhz_by_mem"].items()
    }
    return GpuInfo(**known)
