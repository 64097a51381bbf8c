"""What a job and its runner process say to each other, failures included."""

import json
import socket
import traceback
from enum import StrEnum

from wattsweep_core.errors import CudaUnavailableError, WattsweepError, WorkloadSkippedError
from wattsweep_workloads.installing import pip_install
from wattsweep_workloads.nvrtc import rejection
from wattsweep_workloads.runner.cupy_device import cupy_cuda_major, one_line

CONNECTION_FD = 3


class Word(StrEnum):
    # To the runner.
    CHECK = "check"
    BUILD = "build"  # name, file text
    START = "start"
    STOP = "stop"
    # From it.
    READY = "ready"  # after BUILD: work, seconds per batch
    PROGRESS = "progress"  # time, iterations done
    IDLE = "idle"
    SKIPPED = "skipped"  # cause, fix
    UNAVAILABLE = "unavailable"  # cause, fix
    FAILED = "failed"  # cause, fix


def send(connection: socket.socket, word: Word, *details: object) -> None:
    connection.sendall(json.dumps([word, *details], default=float).encode() + b"\n")


_OUT_OF_MEMORY = ("OutOfMemoryError", "cudaErrorMemoryAllocation", "OUT_OF_MEMORY", "ALLOC_FAILED")
# What brings each library, by CUDA's major version. Only users' own workloads need the first three.
_PACKAGES = {
    **dict.fromkeys(("curand", "cusolver", "cusparse"), "cupy-cuda{}x[ctk]"),
    **dict.fromkeys(("cublas", "cufft"), "wattsweep[cuda{}]"),
}


def explain(name: str, error: BaseException) -> tuple[Word, str, str]:
    if isinstance(error, WorkloadSkippedError):
        return Word.SKIPPED, error.cause, error.fix
    if isinstance(error, CudaUnavailableError):
        return Word.UNAVAILABLE, error.cause, error.fix
    if type(error).__name__ == "CompileException":
        error = rejection(name, str(error))
    if isinstance(error, WattsweepError):
        return Word.FAILED, error.cause, error.fix
    summary = one_line(error)
    if any(sign in summary for sign in _OUT_OF_MEMORY):
        return Word.SKIPPED, f"{name} does not fit in memory: {summary}", "Choose a smaller size."
    could_not_load = isinstance(error, ImportError) or "NotFound" in type(error).__name__
    missing = [library for library in _PACKAGES if library in summary.lower()]
    if could_not_load and missing:
        fix = f"{pip_install(_PACKAGES[missing[0]].format(cupy_cuda_major()))} brings it."
        return Word.SKIPPED, f"{name} needs a CUDA library that is missing: {summary}", fix
    frames = traceback.extract_tb(error.__traceback__)
    lines = [frame.lineno for frame in frames if name.startswith(f"{frame.filename}:")]
    where = f" at line {lines[-1]}" if lines else ""
    return Word.FAILED, f"{name} failed{where}: {summary}", ""
