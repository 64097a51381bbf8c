"""Tells wattsweep that a job has finished a step, or is in a phase such as evaluation.

This file needs only the standard library of Python 3.8 or later. Where wattsweep is not
installed, copy it next to the job as wattsweep.py:

    import wattsweep

    for batch in batches:
        train(batch)
        torch.cuda.synchronize()
        wattsweep.step()
    with wattsweep.phase("eval"):
        evaluate()

The protocol: if the environment variable WATTSWEEP_STEP_FILE is set, append the line
"COUNT [SECONDS]" to the file that it names, in one write. COUNT is the work done since the last
line. SECONDS is the time on CLOCK_MONOTONIC; without it, the line is timed when it is read.
The lines "begin NAME" and "end NAME" mark a phase, with SECONDS after a tab. Any line may have the
writer's process id after SECONDS.
"""

from __future__ import annotations

import contextlib
import os
import sys
import time
from collections.abc import Callable
from typing import Any, TypeVar, overload

STEP_FILE_VARIABLE = "WATTSWEEP_STEP_FILE"
LONGEST_PHASE_NAME = 40

_Function = TypeVar("_Function", bound="Callable[..., Any]")

# Innermost launcher first: the workers of a torchrun inside a Slurm task share a SLURM_PROCID.
_RANK_VARIABLES = (
    "RANK",  # torchrun, DeepSpeed, Accelerate
    "OMPI_COMM_WORLD_RANK",
    "MV2_COMM_WORLD_RANK",
    "PMI_RANK",  # MPICH, Intel MPI
    "PMIX_RANK",
    "PALS_RANKID",  # HPE Cray
    "SLURM_PROCID",
)


def step(count: float = 1) -> None:
    """Report that `count` more steps, samples or tokens are complete.

    Call it once the GPU has finished them. It does nothing unless wattsweep is listening, or on
    any rank but 0. It takes microseconds, never waits for wattsweep and never raises.
    """
    with contextlib.suppress(Exception):
        if _is_heard():
            _append(_step_line(count, time.monotonic()))


@overload
def phase(name: str) -> _Phase: ...
@overload
def phase(name: _Function) -> _Function: ...
def phase(name: Any) -> Any:
    """Mark a part of the job that is not its steps: `with wattsweep.phase("eval"):`.

    It is a decorator too, which without a name takes the function's. Phases may be nested, or
    overlap between threads: the one that began last counts. Like `step`, it does nothing unless
    wattsweep is listening, or on any rank but 0, and it never waits and never raises.
    """
    return _Phase(getattr(name, "__name__", ""))(name) if callable(name) else _Phase(name)


class _Phase(contextlib.ContextDecorator):
    """wattsweep keeps track of what is open, so that no thread here needs a lock."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._was_heard = False

    def __enter__(self) -> None:
        with contextlib.suppress(Exception):
            if _is_heard():
                self._was_heard = True
                _append(_phase_line("begin", self._name, time.monotonic()))

    def __exit__(self, *_: object) -> None:
        # The rank is not asked again: a process may learn it only during the phase.
        if self._was_heard:
            with contextlib.suppress(Exception):
                _append(_phase_line("end", self._name, time.monotonic()))


def _step_line(count: float, time_s: float) -> str:
    return f"{float(count)!r} {time_s:.6f} {os.getpid()}\n"


def _phase_line(edge: str, name: str, time_s: float) -> str:
    letters = str(name).strip()[:LONGEST_PHASE_NAME]
    plain = "".join(letter if letter.isprintable() else " " for letter in letters)
    return f"{edge} {plain}\t{time_s:.6f}\t{os.getpid()}\n"


def _append(line: str) -> None:
    # Opened every time: a job may close a kept descriptor and reuse its number.
    fd = os.open(os.environ[STEP_FILE_VARIABLE], os.O_WRONLY | os.O_APPEND | os.O_NONBLOCK)
    try:
        os.write(fd, line.encode())
    finally:
        os.close(fd)


def _is_heard() -> bool:
    return bool(os.environ.get(STEP_FILE_VARIABLE)) and _is_rank_zero()


def _is_rank_zero() -> bool:
    # Workers made by torch.multiprocessing.spawn have a rank, but no variable that holds it.
    group = sys.modules.get("torch.distributed")
    if group and group.is_available() and group.is_initialized() and group.get_world_size() > 1:
        return bool(group.get_rank() == 0)
    for name in _RANK_VARIABLES:
        rank = os.environ.get(name, "")
        if rank.isdecimal():
            return int(rank) == 0
    return True
