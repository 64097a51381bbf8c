"""Builds workloads as the runner does, and prints what the recording driver sees of each.

python -m tests.support.recording_driver.steps gemm,fft networks
"""

import json
import os
import sys
from itertools import accumulate

from tests.support.recording_driver import read_calls
from wattsweep_workloads.catalogue import instantiate, resolve
from wattsweep_workloads.runner.batches import make_batch
from wattsweep_workloads.runner.cupy_device import open_device
from wattsweep_workloads.workload import require_fit


def observe(spec, device, log):
    cuda = device.xp.cuda
    workload = instantiate(spec, device.hardware())
    require_fit(spec.name, workload, device.free_bytes())
    log.read()
    with cuda.Stream(non_blocking=workload.capturable):
        built = workload.build(device)
        built.step()
        setup = read_calls(log)
        built.step()
        step = read_calls(log)
        is_graph = workload.capturable and make_batch(cuda, built.step, capturable=True).is_graph
    signs = {"allocate": 1, "free": -1}
    held_bytes = [0, *accumulate(signs.get(call.kind, 0) * call.amount for call in setup)]
    return {"step": step, "peak_bytes": max(held_bytes), "is_graph": is_graph}


def main():
    device = open_device()
    # CuPy's pool would hide an allocation from the driver.
    device.xp.cuda.set_allocator(None)
    with open(os.environ["RECORDING_DRIVER_LOG"]) as log:
        for spec in resolve(sys.argv[1:]):
            try:
                seen = observe(spec, device, log)
            except Exception as error:
                seen = {"error": repr(error)}
            print(json.dumps([spec.name, seen]), flush=True)


if __name__ == "__main__":
    main()
