"""Files that users ask for with --out."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from wattsweep_core.account import as_invoking_user
from wattsweep_core.errors import InputError, StoreError
from wattsweep_core.store.writer import write_remedy


@contextmanager
def new_file(out: Path) -> Iterator[BinaryIO]:
    """A new file of the invoking user's. If writing fails, none is left behind."""
    with as_invoking_user():
        try:
            if not os.path.lexists(out.parent):
                out.parent.mkdir(parents=True)
            file = out.open("xb")
        except FileExistsError as error:
            raise InputError(
                f"{out} already exists, and is never overwritten.",
                "Give --out a new name, or move the old one away.",
            ) from error
        except OSError as error:
            raise InputError(
                f"{out} cannot be created: {error.strerror}.",
                "Give --out a path in a folder that you can write to.",
            ) from error
        try:
            with file:
                yield file
        except BaseException as error:
            out.unlink()
            if isinstance(error, OSError):
                cause = f"Writing {out} failed: {error.strerror}."
                raise StoreError(cause, write_remedy(error)) from error
            raise
