"""Where a run's results go: into its folder, if it has one, and to whoever is watching."""

import platform
import tempfile
import warnings
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from datetime import datetime
from importlib import metadata
from itertools import count, islice
from pathlib import Path
from typing import TYPE_CHECKING

import pyarrow as pa

from wattsweep.plans.plan import PathLike
from wattsweep.plans.resolve import ResolvedPlan
from wattsweep.plans.stored import store_plan
from wattsweep.updates import (
    JobEnded,
    LiveReading,
    Note,
    OnUpdate,
    TrialFinished,
    Update,
    ignore_update,
)
from wattsweep_agents.messages import Samples
from wattsweep_core.account import as_invoking_user
from wattsweep_core.errors import InputError, StoreError
from wattsweep_core.plain import to_plain
from wattsweep_core.point import OUTSIDE_SEARCH, Point, Status
from wattsweep_core.schema import (
    POINT_SCHEMA,
    SAMPLE_SCHEMA,
    point_schema,
    points_from_arrow,
    points_to_batch,
)
from wattsweep_core.store.manifest import Manifest, RunState
from wattsweep_core.store.reader import Run
from wattsweep_core.store.writer import RunWriter, check_new_run_folder
from wattsweep_core.version import VERSION

if TYPE_CHECKING:  # a sweep imports no search
    from wattsweep_analysis.search.balance import Balance

_LIBRARIES = ("nvidia-ml-py", "cupy-cuda12x", "cupy-cuda13x", "ray", "pyarrow", "numpy")
_MOST_NOTES = 1000  # a fault may recur for weeks


def new_run_path(kind: str) -> Path:
    """For a run without --out: runs/KIND-DATE-TIME."""
    stem = f"{kind}-{datetime.now():%Y%m%d-%H%M%S}"
    paths = (Path("runs", f"{stem}-{number}" if number > 1 else stem) for number in count(1))
    return next(path for path in paths if not path.exists())


class Recorder:
    """Call it with updates: it passes them on, and keeps the notes for the manifest."""

    def __init__(
        self,
        kind: str,
        folder: Path | None,
        on_update: OnUpdate,
        *,
        earlier: Run | None = None,
        may_rename: bool = False,
    ) -> None:
        self.latency_columns: Sequence[str] = ()  # those of every batch; set it before `begin`
        self.watchers = [on_update]
        self._earlier, self._may_rename = earlier, may_rename
        self.folder = folder
        self.statuses: Counter[Status] = Counter()
        self.points: list[Point] = []  # not those of a sweep or a hold, which have no bound
        self.is_whole = True  # no GPU was set aside, and no point failed
        # Beside the user's job, a fault of the disk or of a watcher is only worth a warning.
        self.outlives_faults = False
        self._told_faults: set[object] = set()
        self._unstored: list[pa.RecordBatch] = []
        self.kind = kind
        # Trial ids differ from all before the resumption, even from those that left only samples.
        self.trial_prefix = f"r{earlier.manifest.resumes + 1}-" if earlier else ""
        self.notes: list[str] = []
        self._writer: RunWriter | None = None

    def __call__(self, update: Update) -> None:
        if isinstance(update, Note):
            self.notes.append(update.text)
            if self.outlives_faults and len(self.notes) > _MOST_NOTES:
                del self.notes[_MOST_NOTES // 2]
        elif isinstance(update, JobEnded) and (writer := self._writer):
            exit_code = writer.manifest.exit_code or update.exit_code
            writer.manifest = replace(writer.manifest, exit_code=exit_code)
        for watcher in self.watchers:
            try:
                watcher(update)
            except Exception as error:
                if not self.outlives_faults:
                    raise
                if self._is_news(id(watcher)):
                    self.notes.append(f"on_update raised {error!r}. The job goes on.")
                    with suppress(Exception):  # the caller may have made warnings errors
                        warnings.warn(self.notes[-1], stacklevel=1)

    def note(self, text: str) -> None:
        self(Note(text))

    def keep_balance(self, balance: "Balance | None") -> None:
        if writer := self._writer:
            writer.manifest = replace(writer.manifest, balance=to_plain(balance))

    def begin(self, resolved: ResolvedPlan) -> None:
        if self.folder is None:
            return
        notes, self.notes = self.notes, []
        if self._earlier is None:
            plan = store_plan(resolved)
            gpus = tuple(gpu_spec.info for gpu_spec in resolved.gpu_specs)
            manifest = Manifest(self.kind, plan, resolved.seed, gpus, _versions(), tuple(notes))
            schema = point_schema(self.latency_columns)
            while self._writer is None:
                try:
                    self._writer = RunWriter(self.folder, manifest, schema)
                except InputError:
                    if not (self._may_rename and self.folder.exists()):
                        raise
                    self.folder = new_run_path(self.kind)  # another run began in the same second
            return
        # What failed or was skipped is tried again, and so must not stay beside its successor.
        table, manifest = self._earlier.table, self._earlier.manifest
        is_ok = [point.status is Status.OK for point in self._earlier.points]
        kept = table.select(POINT_SCHEMA.names).filter(pa.array(is_ok, pa.bool_()))
        notes.append(f"Resumed with {len(kept)} rows; {len(table) - len(kept)} were tried again.")
        manifest = replace(
            manifest,
            state=RunState.RUNNING,
            notes=tuple(dict.fromkeys([*manifest.notes, *notes])),
            resumes=manifest.resumes + 1,
        )
        samples = self._whole_samples(self._earlier)
        self._writer = RunWriter(self.folder, manifest, kept_points=kept, kept_samples=samples)

    def _whole_samples(self, earlier: Run) -> Iterator[pa.RecordBatch]:
        try:
            yield from (batch.select(SAMPLE_SCHEMA.names) for batch in earlier.sample_batches())
        except (OSError, pa.ArrowException) as error:
            self.note(f"Earlier samples cannot be read, and are left out; the points stay. {error}")

    def add_samples(self, samples: Samples) -> None:
        if self._writer and samples.ipc:
            with self._storing():
                self._writer.append_samples(samples.ipc)
        self(LiveReading(samples.gpu_uuid, samples.latest, samples.energy_counter_j))

    def add_trials(self, batches: Sequence[pa.RecordBatch]) -> list[Sequence[Point]]:
        """Each batch is one trial's rows. They go to disk together, for the price of one sync."""
        if not batches:
            return []
        together = pa.concat_batches(batches)
        self._unstored.append(together)
        with self._storing():
            self._store_points()
        points = points_from_arrow(together)
        if self.kind != "sweep":
            self.points += [point for point in points if point.phase not in OUTSIDE_SEARCH]
        self.statuses.update(point.status for point in points if point.job_phase is None)
        self.is_whole &= not self.statuses[Status.FAILED]
        rows = iter(points)
        trials: list[Sequence[Point]] = [list(islice(rows, len(batch))) for batch in batches]
        for trial in trials:
            self(TrialFinished([point for point in trial if point.job_phase is None]))
        return trials

    def finish(self, *, reached_the_end: bool) -> None:
        if self._writer:
            state = RunState.COMPLETE if reached_the_end and self.is_whole else RunState.PARTIAL
            try:
                if self.outlives_faults:
                    self._store_points()
                self._writer.finish(state, self.notes)
            except StoreError as error:
                if not self.outlives_faults:
                    raise
                self._save_elsewhere(self._writer, state, error)

    def _store_points(self) -> None:
        if self._writer and self._unstored:
            self._writer.append_points(pa.concat_batches(self._unstored))
        self._unstored = []

    @contextmanager
    def _storing(self) -> Iterator[None]:
        try:
            yield
        except StoreError as error:
            if not self.outlives_faults:
                raise
            if self._is_news(StoreError):
                self.note(
                    f"{error.cause} The job goes on. Its points are kept in memory, and its "
                    "samples have a gap until they can be written again."
                )

    def _is_news(self, fault: object) -> bool:
        is_news = fault not in self._told_faults
        self._told_faults.add(fault)
        return is_news

    def _save_elsewhere(self, failed: RunWriter, state: RunState, error: StoreError) -> None:
        """Without its samples, which may be large. If this fails too, the run has no folder."""
        failed.abandon()
        self.folder = None
        try:
            with as_invoking_user():
                folder = Path(tempfile.mkdtemp(prefix="wattsweep-"), failed.folder.absolute().name)
            writer = RunWriter(folder, failed.manifest, point_schema(self.latency_columns))
            writer.append_points(points_to_batch(self.points, self.latency_columns))
            writer.finish(state, self.notes)
        except (OSError, InputError, StoreError):
            self.note(f"{error.cause} The run could not be stored anywhere else either.")
        else:
            self.folder = folder
            self.note(f"{error.cause} The points are saved in {folder} instead.")


def open_recorder(
    kind: str, out: PathLike | None, on_update: OnUpdate | None, *, always_stored: bool
) -> Recorder:
    """Refuses a bad `out` now. The folder is made only when the run can begin."""
    folder = Path(out) if out is not None else new_run_path(kind) if always_stored else None
    if folder is not None:
        check_new_run_folder(folder)
    return Recorder(kind, folder, on_update or ignore_update, may_rename=out is None)


def _versions() -> dict[str, str]:
    versions = {"wattsweep": VERSION, "python": platform.python_version()}
    for library in _LIBRARIES:
        with suppress(metadata.PackageNotFoundError):
            versions[library] = metadata.version(library)
    return versions
