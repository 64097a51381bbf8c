"""Check wattsweep against this node's GPUs."""

import json
import os
import platform
import time
from importlib.metadata import packages_distributions, version
from pathlib import Path

from wattsweep.api.new_file import new_file
from wattsweep.selection import select_gpus
from wattsweep.selftests.checks import CHECKS, Needs
from wattsweep.selftests.redaction import describe_board
from wattsweep.selftests.result import CheckResult, CheckStatus, GpuSelfTest, SelfTest, verdict
from wattsweep.selftests.running import WINDOW_S, OnCheck, Session, run_checks
from wattsweep_agents.backends.nvml import survey
from wattsweep_agents.backends.visibility import visible_gpus
from wattsweep_agents.diagnosis.deadline import within
from wattsweep_core.errors import DriverError, GpuLostError, InputError
from wattsweep_core.gpu import GpuInfo
from wattsweep_core.ownership import as_invoking_user
from wattsweep_core.quantities import counted
from wattsweep_core.version import VERSION

# With 2 s to end a check and 10 s for its guard to put the GPU back, this is under five minutes.
TIME_LIMIT_S = 280.0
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
    driver, chosen = _check_driver(gpus)
    names = [name for name, check in CHECKS.items() if set or check.needs is not Needs.SET]
    results = run_checks(chosen, names, Session(start_s + TIME_LIMIT_S, WINDOW_S, on_check))
    result = SelfTest(
        path=path,
        versions={
            "wattsweep": VERSION,
            "python": platform.python_version(),
            "machine": platform.machine(),
            **{name: version(name) for name in packages_distributions().get("pynvml", ())},
        },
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


def _check_driver(wanted: str | None) -> tuple[CheckResult, list[GpuInfo]]:
    try:
        found, unopened = within(_DRIVER_LIMIT_S, survey)
    except DriverError as error:
        return CheckResult(CheckStatus.FAILED, str(error)), []
    visible = visible_gpus(found, os.environ)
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
