"""Once the user's job has run to its end, its exit code is ours, whatever fails after that."""

import os
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, suppress

job_exit_codes: list[int] = []


@contextmanager
def exiting_as_the_job() -> Iterator[None]:
    try:
        yield
    except (SystemExit, Exception) as error:
        if not job_exit_codes:
            raise
        if not isinstance(error, SystemExit | OSError):
            with suppress(OSError):
                traceback.print_exc()
        _drop_what_cannot_be_written()
        sys.exit(next(filter(None, job_exit_codes), 0))


def _drop_what_cannot_be_written() -> None:
    """Python would try again as it exits, and then exit with 120."""
    for stream in filter(None, (sys.stdout, sys.stderr)):
        try:
            stream.flush()
        except OSError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
