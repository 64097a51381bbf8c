"""The list of checks. As a program, it runs some of them on one GPU and prints a line for each."""

import json
import os
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from enum import Enum, auto
from functools import cache, partial

from wattsweep.selftests import kernels, sensors, settings
from wattsweep.selftests.gpu import GpuUnderTest
from wattsweep.selftests.result import CheckResult, CheckStatus
from wattsweep_core.errors import (
    GpuBusyError,
    GpuLostError,
    NoPermissionError,
    NotSupportedError,
    WattsweepError,
)
from wattsweep_core.plain import to_plain
from wattsweep_workloads import registry
from wattsweep_workloads.processes.tree import die_with_parent
from wattsweep_workloads.runner.protocol import Word, explain


class Needs(Enum):
    NOTHING = auto()
    FREE_GPU = auto()
    CUDA = auto()  # and a free GPU
    SET = auto()  # --set, and a free GPU


@dataclass(frozen=True)
class Check:
    run: Callable[[GpuUnderTest], CheckResult]
    needs: Needs
    limit_s: float
    # Starting CUDA takes seconds, so checks that only launch kernels follow each other in one.
    shares_process: bool = False


def _kernel_check(run: Callable[[GpuUnderTest], CheckResult]) -> Check:
    return Check(run, Needs.CUDA, 40, shares_process=True)


# In order. The workload families are last, as they are many and time may run out.
CHECKS = {
    "inventory": Check(sensors.check_inventory, Needs.NOTHING, 20, shares_process=True),
    "sensors": Check(sensors.check_sensors, Needs.NOTHING, 20, shares_process=True),
    "idle": Check(sensors.check_idle, Needs.FREE_GPU, 30),
    "cuda": Check(kernels.check_cuda, Needs.FREE_GPU, 60),
    "loaded": Check(sensors.check_loaded, Needs.CUDA, 60),
    "sweep": Check(kernels.check_sweep, Needs.CUDA, 70),
    "core lock": Check(settings.check_core_lock, Needs.SET, 60),
    "idle power": Check(settings.check_idle_power, Needs.SET, 50),
    "power limit": Check(settings.check_power_limit, Needs.SET, 50),
    "sigkill": Check(settings.check_sigkill, Needs.SET, 50),
    "stream target": _kernel_check(kernels.check_stream_target),
    "fp32 target": _kernel_check(kernels.check_fp32_target),
    "graph capture": _kernel_check(kernels.check_graph_capture),
    **{
        f"reference: {family}": _kernel_check(partial(kernels.check_reference, family=family))
        for family in registry.built_in()
    },
    **{
        f"default size: {family}": _kernel_check(partial(kernels.check_default_size, name=family))
        for family in registry.built_in()
    },
}


def _from_error(name: str, error: Exception) -> CheckResult:
    if isinstance(error, NotSupportedError):
        return CheckResult(CheckStatus.UNSUPPORTED, error.cause)
    word, cause, fix = explain(name.rpartition(": ")[2], error)
    lacks_cupy = isinstance(error.__cause__, ModuleNotFoundError) and error.__cause__.name == "cupy"
    is_skip = isinstance(error, GpuBusyError | NoPermissionError) or word is Word.SKIPPED
    status = CheckStatus.SKIPPED if is_skip or lacks_cupy else CheckStatus.FAILED
    return CheckResult(status, f"{cause} {fix}".strip())


def _serve(uuid: str, window_s: str, *names: str) -> None:
    die_with_parent()
    # Whatever a library prints must not pass for a result.
    results = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    open_gpu = cache(lambda: GpuUnderTest(uuid, float(window_s)))
    for name in names:
        start_s, failure = time.monotonic(), None
        try:
            result = CHECKS[name].run(open_gpu())
        except Exception as error:
            result, failure = _from_error(name, error), error
        message = {
            "result": replace(result, time_s=time.monotonic() - start_s),
            "gpu_is_unavailable": isinstance(failure, GpuBusyError | GpuLostError),
            # A CUDA error may fail every later call in this process.
            "is_last": not isinstance(failure, AssertionError | WattsweepError | None),
        }
        print(json.dumps(to_plain(message)), file=results, flush=True)
        if message["is_last"] or message["gpu_is_unavailable"]:
            break
    os._exit(0)  # after such an error, CuPy's destructors only raise it again


if __name__ == "__main__":
    _serve(*sys.argv[1:])
