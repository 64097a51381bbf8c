"""An append-only Arrow IPC stream that survives a kill, and ends as Parquet."""

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

import pyarrow as pa

from wattsweep_core.atomic import replacing

_ROW_GROUP_ROWS = 4_096  # writing 16,384 at once takes 12 MB more
# Small batches cost far more memory than their rows, so they are joined as they are read.
_BATCHES_JOINED = 64


class BatchLog:
    def __init__(
        self, folder: Path, name: str, schema: pa.Schema, earlier: Iterable[pa.RecordBatch] = ()
    ) -> None:
        """Starts with the `earlier` batches, which may come from the very files it replaces."""
        self._stream = folder / f"{name}.arrows"
        self._parquet = folder / f"{name}.parquet"
        self._schema = schema
        with replacing(self._stream, keep_open=True) as self._file:
            # A stream is its schema and then its batches, each serialised by itself.
            self._file.write(schema.serialize())
            for batch in earlier:
                self._file.write(batch.serialize())
        self._size = self._file.tell()
        self._parquet.unlink(missing_ok=True)

    def append(self, batch: pa.RecordBatch | bytes, *, sync: bool) -> None:
        """A batch that cannot be written whole is taken back, so that later ones can follow."""
        data = memoryview(batch if isinstance(batch, bytes) else batch.serialize())
        descriptor, written = self._file.fileno(), 0
        try:
            while written < len(data):
                written += os.pwrite(descriptor, data[written:], self._size + written)
            if sync:
                os.fdatasync(descriptor)
        except OSError:
            with suppress(OSError):
                os.ftruncate(descriptor, self._size)
            raise
        self._size += written

    def close(self) -> None:
        with suppress(OSError):  # a full disk has been reported by `append`
            self._file.close()

    def seal(self) -> None:
        """Rewrite the stream as Parquet. The stream goes only once that is safely on disk."""
        import pyarrow.parquet as pq  # 12 MB that a run does not need until it ends

        self.close()
        with (
            replacing(self._parquet) as file,
            pq.ParquetWriter(file, self._schema, compression="zstd") as writer,
        ):
            for row_group in _row_groups(_read_stream(self._stream)):
                writer.write_table(row_group)
        self._stream.unlink()


def read_batches(folder: Path, name: str, *, has_ended: bool) -> Iterator[pa.RecordBatch]:
    """From the stream or from the Parquet file, whichever is the later.

    A folder that was copied during the run and again afterwards holds both.
    """
    import pyarrow.parquet as pq

    stream, parquet = folder / f"{name}.arrows", folder / f"{name}.parquet"
    if stream.exists():
        rows = _sealed_rows(parquet)
        if rows is None or not (has_ended or rows > sum(map(len, _read_stream(stream)))):
            yield from _read_stream(stream)
            return
    yield from pq.ParquetFile(parquet).iter_batches()


def is_sealed(folder: Path, name: str) -> bool:
    return _sealed_rows(folder / f"{name}.parquet") is not None


def _sealed_rows(parquet: Path) -> int | None:
    import pyarrow.parquet as pq

    try:
        return int(pq.read_metadata(parquet).num_rows)
    except (OSError, pa.ArrowException):
        return None


def _read_stream(path: Path) -> Iterator[pa.RecordBatch]:
    """Every whole batch. A batch that a kill cut short ends the stream."""
    with pa.OSFile(str(path)) as file:
        try:
            yield from pa.ipc.open_stream(file)
        except (pa.ArrowInvalid, OSError):
            return


def _row_groups(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.Table]:
    pending: list[pa.RecordBatch] = []
    rows = 0
    for batch in batches:
        pending.append(batch)
        rows += batch.num_rows
        if len(pending) == _BATCHES_JOINED:
            pending = [pa.concat_batches(pending)]
        if rows >= _ROW_GROUP_ROWS:
            yield pa.Table.from_batches(pending)
            pending, rows = [], 0
    if pending:
        yield pa.Table.from_batches(pending)
