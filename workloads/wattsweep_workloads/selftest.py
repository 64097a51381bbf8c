"""Runs workloads in the calling process, to check them on a GPU. It is for `wattsweep selftest`."""

import gc
import time
from dataclasses import replace
from itertools import pairwise
from statistics import median

import numpy as np

from wattsweep_core.errors import NotSupportedError
from wattsweep_core.specs import KernelSpec
from wattsweep_core.work import Work
from wattsweep_workloads.catalogue import instantiate
from wattsweep_workloads.device import Device, Step
from wattsweep_workloads.hardware import KIB, MIB, Hardware
from wattsweep_workloads.runner.batches import make_batch, run_batches
from wattsweep_workloads.runner.cupy_device import CupyDevice
from wattsweep_workloads.workload import Workload, require_fit


def check_reference(name: str, device: Device, hardware: Hardware) -> None:
    """Raise AssertionError unless one step matches the reference, which the CPU computes."""
    small = replace(
        hardware, sm_count=1, threads_per_sm=512, l2_bytes=72 * KIB, memory_bytes=64 * MIB
    )
    built = _supported(name, small).build(device)
    assert built.check, "every built-in workload has a reference"
    built.step()
    built.check()


def time_workload(name: str, device: CupyDevice, duration_s: float) -> tuple[Work, float]:
    """One iteration's work and seconds, when it is run as in a sweep."""
    # What the last workload held must not count against this one.
    gc.collect()
    device.xp.get_default_memory_pool().free_all_blocks()
    workload = _supported(name, device.hardware())
    require_fit(name, workload, device.free_bytes())
    with device.xp.cuda.Stream(non_blocking=workload.capturable):
        built = workload.build(device)
        return workload.work(), _iteration_s(device, built.step, workload.capturable, duration_s)


def copy_bytes_per_s(device: CupyDevice, duration_s: float) -> float:
    """The DRAM traffic of the driver's own device-to-device copy, read and written."""
    size = device.hardware().dram_array_bytes
    original, copy = (device.words(size // 4) for _ in range(2))

    def step() -> None:
        copy.data.copy_from_device_async(original.data, size)

    return 2 * size / _iteration_s(device, step, False, duration_s)


def peak_fp32_per_s(hardware: Hardware, core_mhz: float) -> float:
    capability = hardware.compute_capability
    lanes = 64 if capability == (6, 0) or (7, 0) <= capability <= (8, 0) else 128
    return 2 * lanes * hardware.sm_count * core_mhz * 1e6


def check_graph_capture(device: CupyDevice) -> bool:
    """Whether a cuBLAS call can be captured. Either way, the batch must give the right product."""
    xp = device.xp
    with xp.cuda.Stream(non_blocking=True):
        a, product = (device.uniform((256, 256)) for _ in range(2))
        batch = make_batch(xp.cuda, lambda: xp.matmul(a, a, out=product), capturable=True)
        product.fill(0)
        batch.launch()
        expected = device.to_host(a) @ device.to_host(a)
        np.testing.assert_allclose(device.to_host(product), expected, atol=0.05)
    return batch.is_graph


def _supported(name: str, hardware: Hardware) -> Workload:
    workload = instantiate(KernelSpec(name), hardware)
    if obstacle := workload.obstacle():
        raise NotSupportedError(f"{name} {obstacle}.")
    return workload


def _iteration_s(device: CupyDevice, step: Step, capturable: bool, duration_s: float) -> float:
    batch = make_batch(device.xp.cuda, step, capturable=capturable)
    end_s = time.monotonic() + duration_s
    marks = run_batches(device.xp.cuda, batch, 0, lambda: time.monotonic() > end_s)
    times_s = [(b.time_s - a.time_s) / (b.done - a.done) for a, b in pairwise(marks)]
    return median(times_s[len(times_s) // 2 :])  # by the second half, the clock has risen
