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

With Hugging Face's Trainer or with Lightning, pass `callbacks=[wattsweep.trainer_callback()]` or
`callbacks=[wattsweep.lightning_callback()]` instead.

The protocol: if the environment variable WATTSWEEP_STEP_FILE is set, append the line
"COUNT [SECONDS]" to the file that it names, in one write. COUNT is the work done since the last
line. SECONDS is the time on CLOCK_MONOTONIC; without it, the line is timed when it is read.
The lines "begin NAME" and "end NAME" mark a phase, with SECONDS after a tab. A worker may add its
process id to "begin" and to its later steps: a step without that id then ends the phase.
"""

from __future__ import annotations

import collections
import contextlib
import importlib
import os
import sys
import time
from collections.abc import Callable
from typing import Any, TypeVar, overload

STEP_FILE_VARIABLE = "WATTSWEEP_STEP_FILE"
LONGEST_PHASE_NAME = 40

_Function = TypeVar("_Function", bound="Callable[..., Any]")

# The last process to do each, which a forked child must not take for itself.
_pids = {"stepped": 0, "marked": 0}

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


def trainer_callback() -> Any:
    """For Hugging Face: `Trainer(..., callbacks=[wattsweep.trainer_callback()])`.

    It reports each optimiser step, and marks the phases "eval" and "checkpoint".
    """
    base = importlib.import_module("transformers").TrainerCallback
    return type("WattsweepCallback", (_TrainerHooks, base), {})()


def lightning_callback() -> Any:
    """For Lightning: `Trainer(..., callbacks=[wattsweep.lightning_callback()])`.

    It reports each optimiser step, and marks the phases "eval" and "checkpoint".
    """
    # Lightning comes as two packages, each of which accepts only callbacks of its own.
    names = [name for name in ("lightning.pytorch", "pytorch_lightning") if name in sys.modules]
    bases = [importlib.import_module(name).Callback for name in names or ["lightning.pytorch"]]
    return type("WattsweepCallback", (_LightningHooks, *bases), {})()


class _QueuedSteps:
    """Reports steps that the GPU may not have done yet, without making the job wait for them.

    A CUDA event follows each step, and a later hook reads its time. No thread waits on the events,
    since that would break the capture of a CUDA graph. No method raises.
    """

    def __init__(self) -> None:
        self._queued: collections.deque[tuple[Any, float]] = collections.deque()  # with their times
        self._last: tuple[Any, float] | None = None
        self._phase: _Phase | None = None
        self._phase_name: str | None = None

    def add(self) -> None:
        self.enter(None)
        with contextlib.suppress(Exception):
            if not _is_heard():
                return
            cuda = sys.modules["torch"].cuda
            if not cuda.is_initialized():
                step()
                return
            event = cuda.Event(enable_timing=True)
            event.record()
            self._queued.append((event, time.monotonic()))
        # One wait ties the GPU's clock to ours.
        self.report(wait=self._last is None)

    def report(self, *, wait: bool = False) -> None:
        with contextlib.suppress(Exception):
            while self._queued and (wait or self._queued[0][0].query()):
                event, queued_s = self._queued.popleft()
                if wait:
                    event.synchronize()
                done_s = time.monotonic()
                if self._last is not None:
                    last, last_s = self._last
                    done_s = min(max(last_s + last.elapsed_time(event) / 1000, queued_s), done_s)
                self._last = (event, done_s)
                _append(_step_line(1, done_s))

    def enter(self, name: str | None) -> None:
        """Leaves the phase that it is in. None is for the steps."""
        self.report(wait=name is not None)
        if name != self._phase_name:
            if self._phase is not None:
                self._phase.__exit__()
            self._phase, self._phase_name = _Phase(name) if name else None, name
            if self._phase is not None:
                self._phase.__enter__()

    def finish(self) -> None:
        self.report(wait=True)
        self.enter(None)


class _TrainerHooks:
    """The Trainer has no hook before an evaluation or a checkpoint, but `control` tells."""

    def __init__(self) -> None:
        self._steps = _QueuedSteps()

    def __reduce__(self) -> Any:
        return trainer_callback, ()

    def on_step_begin(self, *_: Any, **__: Any) -> None:
        self._steps.enter(None)

    on_substep_end = on_pre_optimizer_step = on_save = on_predict = on_step_begin

    def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self._steps.add()
        self.on_epoch_end(args, state, control)

    def on_epoch_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        if control.should_evaluate:
            self._steps.enter("eval")
        elif control.should_save:
            self._steps.enter("checkpoint")

    def on_prediction_step(self, *_: Any, **__: Any) -> None:
        self._steps.enter("eval")

    def on_evaluate(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self._steps.enter("checkpoint" if control.should_save else None)

    def on_train_end(self, *_: Any, **__: Any) -> None:
        self._steps.finish()


class _LightningHooks:
    """Lightning has no hook after a checkpoint, so whatever comes next ends that phase."""

    def __init__(self) -> None:
        self._steps = _QueuedSteps()
        self._global_step = 0

    def __reduce__(self) -> Any:
        return lightning_callback, ()  # the "ddp_spawn" strategy pickles its callbacks

    def on_train_batch_start(self, trainer: Any, *_: Any, **__: Any) -> None:
        self._global_step = trainer.global_step
        self._steps.enter(None)

    def on_train_batch_end(self, trainer: Any, *_: Any, **__: Any) -> None:
        if trainer.global_step != self._global_step:  # or it has only accumulated gradients
            self._steps.add()

    def on_validation_start(self, *_: Any, **__: Any) -> None:
        self._steps.enter("eval")

    on_test_start = on_validation_start

    def on_save_checkpoint(self, *_: Any, **__: Any) -> None:
        self._steps.enter("checkpoint")

    def on_before_backward(self, *_: Any, **__: Any) -> None:
        self._steps.enter(None)

    on_validation_end = on_test_end = on_train_epoch_start = on_before_backward

    def teardown(self, *_: Any, **__: Any) -> None:
        self._steps.finish()

    on_train_end = teardown


def _step_line(count: float, time_s: float) -> str:
    _pids["stepped"] = pid = os.getpid()
    return f"{float(count)!r} {time_s:.6f}" + (f" {pid}\n" if _pids["marked"] == pid else "\n")


def _phase_line(edge: str, name: str, time_s: float) -> str:
    letters = str(name).strip()[:LONGEST_PHASE_NAME]
    plain = "".join(letter if letter.isprintable() else " " for letter in letters)
    _pids["marked"] = pid = os.getpid()
    is_own = edge == "begin" and _pids["stepped"] == pid
    return f"{edge} {plain}\t{time_s:.6f}" + (f"\t{pid}\n" if is_own else "\n")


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
