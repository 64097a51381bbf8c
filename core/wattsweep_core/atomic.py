"""Replaces a file in one step, so that a kill never leaves half of one."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import BinaryIO


@contextmanager
def replacing(
    path: Path, *, mode: int | None = None, sync_folder: bool = False, keep_open: bool = False
) -> Iterator[BinaryIO]:
    """A new file that takes the place of `path` once the block has ended and it is on disk.

    With `mode` it is private until then, and has that mode whatever the umask. With `sync_folder`
    the replacement outlasts a power cut too. A path may have only one writer at a time.
    """
    draft = path.with_name(f".{path.name}.new")
    draft.unlink(missing_ok=True)
    first_mode = 0o666 if mode is None else 0o600
    with ExitStack() as cleanup:
        cleanup.callback(draft.unlink, missing_ok=True)
        file = cleanup.enter_context(
            open(draft, "xb", opener=lambda name, flags: os.open(name, flags, first_mode))
        )
        yield file
        file.flush()
        if mode is not None:
            os.fchmod(file.fileno(), mode)
        os.fsync(file.fileno())
        draft.replace(path)
        if sync_folder:
            _sync_folder(path.parent)
        cleanup.pop_all()
    if not keep_open:
        file.close()


def _sync_folder(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
