"""Writes what users ask for with --out: a run folder, or a single file. Neither overwrites."""

import errno
import fcntl
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import BinaryIO

import pyarrow as pa

from wattsweep_core.account import as_invoking_user
from wattsweep_core.errors import InputError, StoreError
from wattsweep_core.schema import POINT_SCHEMA, SAMPLE_SCHEMA
from wattsweep_core.store.log import BatchLog
from wattsweep_core.store.manifest import Manifest, RunState, read_manifest, write_manifest

_RENAME = "Give --out a new name, or move the old one away."


def check_new_run_folder(folder: Path) -> None:
    """Refuse, without creating anything, a folder that exists or could not be made."""
    if os.path.lexists(folder):
        fix = _RENAME
        with suppress(InputError, OSError):
            if read_manifest(folder)[0].is_unfinished_sweep:
                fix += " It holds an unfinished sweep, which `wattsweep resume` can finish."
        raise InputError(f"{folder} already exists, and a run is never overwritten.", fix)
    parent = next(path for path in folder.absolute().parents if os.path.lexists(path))
    try:
        # Permission bits say nothing about root, read-only mounts or /proc: only trying does.
        with as_invoking_user():
            probe = parent / f".wattsweep-probe-{os.urandom(6).hex()}"
            probe.mkdir()
            probe.rmdir()
    except OSError as error:
        raise _unwritable(folder, error) from error


@contextmanager
def new_file(out: Path) -> Iterator[BinaryIO]:
    """A new file of the invoking user's. If writing fails, none is left behind."""
    with as_invoking_user():
        try:
            if not os.path.lexists(out.parent):
                out.parent.mkdir(parents=True)
            file = out.open("xb")
        except FileExistsError as error:
            raise InputError(f"{out} already exists, and is never overwritten.", _RENAME) from error
        except OSError as error:
            raise _unwritable(out, error) from error
        try:
            with file:
                yield file
        except BaseException as error:
            out.unlink()
            if isinstance(error, OSError):
                cause = f"Writing {out} failed: {error.strerror}."
                raise StoreError(cause, _remedy(error)) from error
            raise


def _remedy(error: OSError) -> str:
    if error.errno in (errno.ENOSPC, errno.EDQUOT):
        return "Free some space there."
    return "Check that the place is still there, and that you may write to it."


def _unwritable(out: Path, error: OSError) -> InputError:
    return InputError(
        f"{out} cannot be created: {error.strerror}.",
        "Give --out a path in a folder that you can write to.",
    )


class FolderLock:
    """Keeps a folder to one writer. Held until it is closed or the process ends."""

    def __init__(self, folder: Path) -> None:
        self._descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
        try:
            fcntl.flock(self._descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            self.close()
            raise InputError(
                f"{folder} is still being written by another process.", "Wait for it, or end it."
            ) from None
        except OSError:
            pass  # some network file systems have no locks, and must still take runs

    def close(self) -> None:
        os.close(self._descriptor)


class RunWriter:
    """Creates a run folder and appends to it. A kill loses nothing that was appended."""

    def __init__(
        self,
        folder: Path,
        manifest: Manifest,
        point_schema: pa.Schema = POINT_SCHEMA,
        *,
        kept_points: pa.Table | None = None,
        kept_samples: Iterable[pa.RecordBatch] = (),
    ) -> None:
        """With `kept_points`, it carries on in a folder whose lock the caller holds."""
        self.folder = folder
        self.manifest = manifest
        self._lock = None
        if kept_points is None:
            check_new_run_folder(folder)
            try:
                with as_invoking_user():
                    folder.mkdir(parents=True)
            except OSError as error:
                raise _unwritable(folder, error) from error
            self._lock = FolderLock(folder)
        with self._writing(), as_invoking_user():
            points = () if kept_points is None else kept_points.to_batches()
            self._samples = BatchLog(folder, "samples", SAMPLE_SCHEMA, kept_samples)
            self._points = BatchLog(folder, "points", point_schema, points)
            write_manifest(folder, manifest)

    def append_points(self, batch: pa.RecordBatch) -> None:
        with self._writing():
            self._points.append(batch, sync=True)

    def append_samples(self, batch: pa.RecordBatch | bytes) -> None:
        """A batch that is already serialised is written as it is."""
        with self._writing():
            self._samples.append(batch, sync=False)

    def finish(self, state: RunState, notes: Sequence[str] = ()) -> None:
        try:
            with self._writing(), as_invoking_user():
                self._points.seal()
                self._samples.seal()
                notes = (*self.manifest.notes, *notes)
                write_manifest(self.folder, replace(self.manifest, state=state, notes=notes))
        finally:
            self.abandon()

    def abandon(self) -> None:
        """Leave the folder as it is, as a kill would."""
        self._points.close()
        self._samples.close()
        lock, self._lock = self._lock, None
        if lock:
            lock.close()

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise StoreError(
                f"Writing to {self.folder} failed: {error.strerror or error}.",
                f"{_remedy(error)} The points stored so far are safe, and `wattsweep resume` "
                "finishes a sweep.",
            ) from error
