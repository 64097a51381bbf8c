"""Opens a run folder, finished or not."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import pyarrow as pa

from wattsweep_core.errors import InputError
from wattsweep_core.point import Point
from wattsweep_core.schema import POINT_SCHEMA, SAMPLE_SCHEMA, points_from_arrow
from wattsweep_core.setting import Knob
from wattsweep_core.store.log import is_sealed, read_batches
from wattsweep_core.store.manifest import Manifest, RunState, read_manifest
from wattsweep_core.store.plan_digest import is_edited

_SCHEMAS = {"points": POINT_SCHEMA, "samples": SAMPLE_SCHEMA}
# Without these, a row would be taken for something that it is not.
_ESSENTIAL = {
    "points": ("trial_id", "workload", "source", "status", "is_default", *(k.value for k in Knob)),
    "samples": ("trial_id", "gpu_uuid", "elapsed_s"),
}
# Answers rest on these, so their loss is told. Others may be newer than the run.
_FIGURES = ("time_s", "power_w", "energy_j", "flags", "gpu_uuid", "gpu_model")


@dataclass(frozen=True)
class Run:
    """A stored run. Its tables are read when first asked for. It can stand in for its path."""

    path: Path
    manifest: Manifest
    lost_entries: tuple[str, ...] = ()  # of the manifest, which holds empty ones in their place

    def __fspath__(self) -> str:
        return os.fspath(self.path)

    def __str__(self) -> str:
        return str(self.path)

    @cached_property
    def table(self) -> pa.Table:
        """The points, as an Arrow table."""
        with self._reading("points"):
            return _conformed(self._stored_points, "points")

    @cached_property
    def points(self) -> list[Point]:
        with self._reading("points"):
            return points_from_arrow(self.table)

    @cached_property
    def samples(self) -> pa.Table:
        """The raw sensor readings, as an Arrow table."""
        with self._reading("samples"):
            return _conformed(self._stored("samples"), "samples")

    def sample_batches(self) -> Iterator[pa.RecordBatch]:
        """The readings, a little at a time. Damage raises OSError or an ArrowException."""
        return (_conformed(batch, "samples") for batch in self._batches("samples"))

    @property
    def lost_columns(self) -> list[str]:
        """Those of the points that answers rest on, and that the file no longer has."""
        with self._reading("points"):
            stored = self._stored_points.schema.names
        return [n for n in POINT_SCHEMA.names if n.startswith(_FIGURES) and n not in stored]

    @property
    def is_resumable(self) -> bool:
        """Whether it is a sweep, or the tuning of a job and not of a server."""
        kind = self.manifest.kind
        return kind == "sweep" or (kind == "tune" and not self.manifest.plan.get("metric_url"))

    @property
    def warnings(self) -> tuple[str, ...]:
        """What is incomplete or damaged, which any answer from this run should mention."""
        found = []
        if not self.manifest.is_complete:
            fix = " `wattsweep resume` measures the rest." if self.is_resumable else ""
            found.append(f"The run is not complete, so points may be missing.{fix}")
        if self.lost_entries:
            loss = " Its goal is not known." if "plan" in self.lost_entries else ""
            found.append(f"The run's manifest has lost its {', '.join(self.lost_entries)}.{loss}")
        elif not isinstance(self.manifest.plan.get("goal", {}), Mapping):
            found.append("The run's manifest has lost its goal.")
        elif is_edited(self.manifest.plan):
            found.append(
                "The plan in the run's manifest has been edited, so its goal may not be the one "
                "that the run was made with."
            )
        if lost := self.lost_columns:
            found.append(f"The run's points have lost the columns {', '.join(lost)}.")
        if self.manifest.is_complete and not is_sealed(self.path, "points"):
            found.append("points.parquet is lost, and points.arrows may lack the later points.")
        return tuple(found)

    @cached_property
    def _stored_points(self) -> pa.Table:
        return self._stored("points")

    def _batches(self, name: str) -> Iterator[pa.RecordBatch]:
        return read_batches(self.path, name, has_ended=self.manifest.state is not RunState.RUNNING)

    def _stored(self, name: str) -> pa.Table:
        batches = list(self._batches(name))
        return pa.Table.from_batches(batches, None if batches else _SCHEMAS[name])

    @contextmanager
    def _reading(self, name: str) -> Iterator[None]:
        try:
            yield
        except (OSError, ValueError, pa.ArrowException) as error:
            cause = "the file is missing." if isinstance(error, FileNotFoundError) else error
            raise InputError(
                f"The {name} of {self.path} cannot be read: {cause}",
                f"Restore {name}.parquet from a copy.",
            ) from error


def _conformed(data: pa.Table | pa.RecordBatch, name: str) -> pa.Table | pa.RecordBatch:
    """With today's columns and types, whatever has rewritten the file. Further columns stay."""
    schema, stored = _SCHEMAS[name], data.schema.names
    if data.schema.equals(schema):
        return data
    if missing := [column for column in _ESSENTIAL[name] if column not in stored]:
        raise pa.ArrowInvalid(f"the file has lost the columns {', '.join(missing)}.")
    columns = {
        f.name: data[f.name].cast(f.type) if f.name in stored else pa.nulls(len(data), f.type)
        for f in schema
    }
    return data.from_pydict(columns | {n: data[n] for n in stored if n not in columns})


def open_run(path: str | os.PathLike[str]) -> Run:
    """Open a run folder. One that is still being written, or was killed, shows what it has."""
    return Run(Path(path), *read_manifest(Path(path)))
