"""A catalogue workload on a real GPU, in a process of its own."""

import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any

from wattsweep_core.account import invoking_account
from wattsweep_core.errors import CudaUnavailableError, WattsweepError, WorkloadFailedError
from wattsweep_core.gpu import GpuInfo
from wattsweep_core.jobs import ProgressEvent
from wattsweep_core.specs import KernelSpec
from wattsweep_core.work import Level, Pipe, Work
from wattsweep_workloads.runner.protocol import Word
from wattsweep_workloads.runner.remote import Runner

_BUILD_TIMEOUT_S = 600.0
_CHECK_TIMEOUT_S = 120.0
# The lowest clock can make a batch ten times as long, and two are in flight.
_BATCHES_IN_A_HANG = 40


class KernelJob:
    """A `LoopingJob`. Construction compiles, allocates and warms up.

    It raises WorkloadSkippedError, WorkloadFailedError or CudaUnavailableError. After any later
    failure the process is gone and every call repeats the error: make a new job. No progress
    for `hang_s`, or for longer if an iteration is slow, is a failure.
    """

    def __init__(self, spec: KernelSpec, gpu: GpuInfo, *, hang_s: float = 30.0) -> None:
        self._name = spec.name
        self._events: list[ProgressEvent] = []
        self._failure: WattsweepError | None = None
        self._last_heard_s: float | None = None  # None while stopped
        self._runner = Runner(spec.name, gpu, spec.account)
        try:
            self._runner.send(Word.BUILD, spec.name, spec.file_text)
            if (ready := self._runner.receive(_BUILD_TIMEOUT_S)) is None:
                raise self._hang(_BUILD_TIMEOUT_S)
        except BaseException:
            self.close()
            raise
        _, work, batch_s = ready
        self._work = _work_from(work)
        self._hang_s = max(hang_s, _BATCHES_IN_A_HANG * float(batch_s))

    @property
    def work(self) -> Work | None:
        return self._work

    def start(self) -> None:
        with self._watching():
            if self._last_heard_s is None:
                self._events.clear()
                self._last_heard_s = time.monotonic()
                self._runner.send(Word.START)

    def stop(self) -> None:
        """After a failure that has been raised there is nothing to stop, so this returns."""
        if self._last_heard_s is None:
            return
        with self._watching():
            self._runner.send(Word.STOP)
            while (word := self._take_message(self._hang_s)) != Word.IDLE:
                if word is None:
                    raise self._hang(self._hang_s)
            self._last_heard_s = None

    def take_progress(self) -> list[ProgressEvent]:
        with self._watching():
            while self._take_message(0.0):
                pass
            if self._last_heard_s and time.monotonic() - self._last_heard_s > self._hang_s:
                raise self._hang(self._hang_s)
        events, self._events = self._events, []
        return events

    def process_ids(self) -> frozenset[int]:
        return self._runner.process_ids()

    def close(self) -> None:
        self._failure = self._failure or WorkloadFailedError(f"{self._name} has been closed.")
        self._last_heard_s = None
        self._runner.close()

    def _take_message(self, wait_s: float) -> str | None:
        if (message := self._runner.receive(wait_s)) is None:
            return None
        self._last_heard_s = time.monotonic()
        if message[0] == Word.PROGRESS:
            self._events.append(ProgressEvent(*map(float, message[1:])))
        return str(message[0])

    @contextmanager
    def _watching(self) -> Iterator[None]:
        if self._failure:
            raise self._failure
        try:
            yield
        except WattsweepError as error:
            self._failure = WorkloadFailedError(error.cause, error.fix)
            self.close()
            raise self._failure from None

    def _hang(self, waited_s: float) -> WorkloadFailedError:
        return WorkloadFailedError(
            f"{self._name} made no progress for {waited_s:.0f} s, so it was ended.",
            "Look for an endless loop in it, or for Xid errors in dmesg.",
        )


def check_cuda(gpu: GpuInfo) -> None:
    """Compile and run a tiny kernel on this GPU, in a child. Raises CudaUnavailableError."""
    try:
        with closing(Runner("the CUDA check", gpu, invoking_account())) as runner:
            runner.send(Word.CHECK)
            answer = runner.receive(_CHECK_TIMEOUT_S)
    except WorkloadFailedError as error:
        raise CudaUnavailableError(error.cause, error.fix) from None
    if answer is None:
        raise CudaUnavailableError(
            f"CUDA did not answer within {_CHECK_TIMEOUT_S:.0f} s on {gpu.label}.",
            "Look for Xid errors in dmesg.",
        )


def _work_from(plain: dict[str, Any]) -> Work | None:
    plain["operations"] = {Pipe(key): count for key, count in plain["operations"].items()}
    plain["traffic_bytes"] = {Level(key): count for key, count in plain["traffic_bytes"].items()}
    work = Work(**plain)
    return work if work.total_operations or work.total_bytes or work.items else None
