"""What a reader is asked, and what it answers."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import pyarrow as pa

from wattsweep_analysis.goal import Goal
from wattsweep_core.point import Point
from wattsweep_core.schema import points_from_arrow
from wattsweep_core.store.reader import Run


@dataclass(frozen=True)
class Hints:
    """What the user says about a table that the table does not say itself."""

    columns: Mapping[str, str] = field(default_factory=dict)  # our name -> the file's header
    repeats: bool = False  # rows of one workload and setting are repeats, however they differ
    ignore: Sequence[str] = ()  # headers
    period_s: float | None = None  # between the readings of a log that has no timestamps
    names: str | None = None  # a pattern for the names of a folder's files


@dataclass(frozen=True)
class LoadedTable:
    table: pa.Table  # POINT_SCHEMA, then further numeric columns under FEATURE_PREFIX
    layout: str
    notes: tuple[str, ...] = ()  # sentences for the user
    samples: pa.Table | None = None  # SAMPLE_SCHEMA, where the file is a log of readings
    run: Run | None = None  # where it is a run

    @cached_property
    def points(self) -> list[Point]:
        return self.run.points if self.run else points_from_arrow(self.table)

    @property
    def goal(self) -> Goal:
        """The goal that the run was made with. Without one, it is the least energy."""
        stored = self.run.manifest.plan.get("goal") if self.run else None
        return Goal.from_plain(stored) if isinstance(stored, Mapping) else Goal()

    def sample_batches(self) -> Iterator[pa.RecordBatch]:
        if self.run:
            yield from self.run.sample_batches()
        elif self.samples is not None:
            yield from self.samples.to_batches()
