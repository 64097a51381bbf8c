"""A table on standard output, for another program to read."""

import io
import os
import sys

import pyarrow as pa

from wattsweep_analysis.tables import write_table
from wattsweep_core.errors import InputError, StoreError
from wattsweep_core.text import printable


def print_table(table: pa.Table, format: str) -> None:
    if format == "parquet" and sys.stdout.isatty():
        raise InputError("Parquet is binary, and this is a terminal.", "Add --out FILE.parquet.")
    try:
        if sys.stdout.isatty():  # which would act on an escape code in a name
            written = io.BytesIO()
            write_table(table, written, format)
            lines = written.getvalue().decode().split("\n")
            sys.stdout.buffer.write("\n".join(map(printable, lines)).encode())
        else:
            write_table(table, sys.stdout.buffer, format)
        sys.stdout.buffer.flush()
    except OSError as error:
        # Python would try the buffered rest again as it exits, and complain.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if not isinstance(error, BrokenPipeError):  # `| head` has seen enough
            raise StoreError(
                f"Writing to standard output failed: {error.strerror}.", "Try --out FILE."
            ) from error
