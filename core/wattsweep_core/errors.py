"""Errors that reach users. Each says what went wrong and what to do about it."""

from enum import IntEnum
from typing import Any


class ExitCode(IntEnum):
    DONE = 0
    FAILED = 1
    WRONG_INPUT = 2
    PARTIAL = 3


class WattsweepError(Exception):
    """The base of every error that wattsweep raises on purpose."""

    exit_code = ExitCode.FAILED

    def __init__(self, cause: str, fix: str = "") -> None:
        # A cause of several lines ends in quoted output, which the fix must not run on from.
        super().__init__(("\n" if "\n" in cause else " ").join([cause, fix]).strip())
        self.cause = cause
        self.fix = fix

    def __reduce__(self) -> tuple[Any, ...]:
        # Errors cross process boundaries; the default would merge cause and fix.
        return type(self), (self.cause, self.fix), self.__dict__


class InputError(WattsweepError):
    """A flag, plan or file is wrong."""

    exit_code = ExitCode.WRONG_INPUT


class StoreError(WattsweepError):
    """A run folder could not be written."""


class DriverError(WattsweepError):
    """The NVIDIA driver cannot be used at all."""


class GpuError(WattsweepError):
    """A call on one GPU failed."""


class NotSupportedError(GpuError):
    """This GPU or driver lacks the capability."""


class NoPermissionError(GpuError):
    """The action needs root or CAP_SYS_ADMIN."""


class GpuLostError(GpuError):
    """The GPU fell off the bus or needs a reset."""


class GpuBusyError(GpuError):
    """Another process owns or uses the GPU."""


class LeaseExpiredError(GpuError):
    """The guard has put the GPU back, so the setting asked for no longer holds."""


class RestoreError(GpuError):
    """The GPU could not be put back. Its journal stays for the next start."""


class AgentLostError(GpuError):
    """The process that served the GPU died."""


class WorkloadFailedError(WattsweepError):
    """The workload crashed, hung or exited with an error."""

    child_exit_code: int | None = None
    ran_s: tuple[float, float] | None = None  # a command's start and end, on the agent's clock


class WorkloadSkippedError(WattsweepError):
    """The workload does not fit this GPU. The rest of the plan can go on."""


class CudaUnavailableError(WattsweepError):
    """No kernel can run here: CuPy, NVRTC or the CUDA driver is missing."""
