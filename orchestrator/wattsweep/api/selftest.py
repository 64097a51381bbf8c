"""Check wattsweep against this node's GPUs."""

import json
import os
import platform
import time
from contextlib import suppress
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path

from wattsweep.selection import select_gpus
from wattsweep.selftests.checks import CHECKS, Needs
from wattsweep.selftests.redaction import describe_board
from wattsweep.selftests.result import CheckResult, CheckStatus, GpuSelfTest, SelfTest, verdict
from wattsweep.selftests.running import WINDOW_S, CheckRun, OnCheck, run_checks
from wattsweep_agents.backends.hardware import survey
from wattsweep_agents.backends.visibility import callers_allocation, visible_gpus
from wattsweep_agents.diagnosis.finding import within
from wattsweep_core.account import as_invoking_user
from wattsweep_core.errors import DriverError, GpuLostError, InputError
from wattsweep_core.gpu import GpuInfo
from wattsweep_core.quantities import counted
from wattsweep_core.store.writer import new_file
from wattsweep_core.version import VERSION

# With 2 s to end a check and 10 s for its guard to put the GPU back, this is under five minutes.
TIME_LIMIT_S = 270.0
_DRIVER_LIMIT_S = 60.0


def selftest(
    *,
    set: bool = False,
    out: str | os.PathLike[str] | None = None,
    gpus: str | None = None,
    on_check: OnCheck | None = None,
) -> SelfTest:
    """Check the sensors, the built-in workloads and a short sweep, in under five minutes.

    Args:
        set: also change clocks and the power limit, and put them back. It needs root.
        out: the new JSON file; by default wattsweep-selftest-DATE-TIME.json, here.
        gpus: as for `--gpus`. A GPU that somebody is using is only read.
        on_check: is called with a GPU's index, a check's name and its result, from any thread.

    Whatever is wrong with the node comes back as a result. Only wrong arguments raise InputError.
    """
    start_s = time.monotonic()
    path = Path(time.strftime("wattsweep-selftest-%Y%m%d-%H%M%S.json") if out is None else out)
    with new_file(path), as_invoking_user():
        path.unlink()  # this only finds out, before minutes are spent, that it can be written
    driver, chosen = _check_driver(gpus, changes_them=set)
    names = [name for name, check in CHECKS.items() if set or check.needs is not Needs.SET]
    results = run_checks(chosen, names, CheckRun(start_s + TIME_LIMIT_S, WINDOW_S, on_check))
    result = SelfTest(
        path=path,
        versions=_versions(),
        set=set,
        time_s=time.monotonic() - start_s,
        driver=driver,
        gpus=tuple(
            GpuSelfTest(gpu.index, describe_board(gpu), checks)
            for gpu, checks in zip(chosen, results, strict=True)
        ),
    )
    with new_file(path) as file:
        file.write(json.dumps(result.to_document(), indent=1).encode() + b"\n")
    return result


def _versions() -> dict[str, str]:
    versions = {"wattsweep": VERSION, "python": platform.python_version()}
    with suppress(PackageNotFoundError):  # other packages bring the same module
        versions["nvidia-ml-py"] = version("nvidia-ml-py")
    return versions | {"architecture": platform.machine()}


def _check_driver(wanted: str | None, changes_them: bool) -> tuple[CheckResult, list[GpuInfo]]:
    try:
        found, unopened = within(_DRIVER_LIMIT_S, survey)
    except DriverError as error:
        return CheckResult(CheckStatus.FAILED, str(error)), []
    allocation = callers_allocation()
    visible = visible_gpus(found, allocation.variables)
    if changes_them and not (wanted or allocation.is_known) and len(visible) > 1:
        raise InputError(
            "sudo drops CUDA_VISIBLE_DEVICES, so it is not known which GPUs are yours to change.",
            "Name them with --gpus, or give --gpus all.",
        )
    if found and not visible:
        raise InputError(
            "CUDA_VISIBLE_DEVICES hides every GPU.",
            "Unset it, or list GPUs as `nvidia-smi -L` shows them, each once.",
        )
    # A job that is given some of a node's GPUs is refused the others, and that is no fault.
    faults = [e for e in unopened if not found or (isinstance(e, GpuLostError) and not wanted)]
    result = verdict(
        f"NVML opens {len(found)} of {counted(len(found) + len(unopened), 'GPU')}.",
        {"opened": len(found), "unopened": len(unopened)},
        (not faults, " ".join(map(str, faults))),
    )
    return result, select_gpus(visible, wanted) if found else []
