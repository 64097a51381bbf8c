"""What the profiler runs for a catalogue workload: a few iterations, with only those marked."""

import json
import os
import sys
from contextlib import suppress

from wattsweep_core.specs import KernelSpec
from wattsweep_workloads.catalogue import instantiate
from wattsweep_workloads.profiling.failures import FAILURE_PREFIX
from wattsweep_workloads.runner.cupy_device import open_device
from wattsweep_workloads.runner.protocol import explain
from wattsweep_workloads.workload import require_fit


def _run(spec: KernelSpec, iterations: int) -> None:
    device = open_device()
    runtime = device.xp.cuda.runtime
    workload = instantiate(spec, device.hardware())
    require_fit(spec.name, workload, device.free_bytes())
    built = workload.build(device)
    built.step()  # the first call compiles and plans
    runtime.deviceSynchronize()
    runtime.profilerStart()
    for _ in range(iterations):
        built.step()
    runtime.deviceSynchronize()
    runtime.profilerStop()


def main() -> None:
    # For a user's relative paths. The folder may be gone, or closed to this user.
    with suppress(OSError):
        os.chdir(sys.argv[1])
    name, file_text, iterations = json.load(sys.stdin)
    try:
        _run(KernelSpec(name, file_text), iterations)
    except (Exception, SystemExit) as error:
        print(FAILURE_PREFIX + json.dumps(explain(name, error)), flush=True)
        os._exit(1)  # after a sticky error CuPy's destructors only raise it again


main()
