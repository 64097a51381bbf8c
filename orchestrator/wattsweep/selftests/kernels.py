"""Checks that the built-in workloads are right and fast on this GPU, and can be measured."""

import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict
from pathlib import Path
from textwrap import shorten

from wattsweep.selftests.gpu import GpuUnderTest, Sample
from wattsweep.selftests.result import CheckResult, CheckStatus, verdict
from wattsweep.selftests.sensors import median_of
from wattsweep_core.errors import NotSupportedError, WorkloadSkippedError
from wattsweep_core.flags import Flag
from wattsweep_core.point import Status
from wattsweep_core.quantities import counted
from wattsweep_workloads import registry, selftest

_POINT_FIGURES = ("time_s", "power_w", "energy_j", "utilization", "flags", "gpu_time_s")


def check_cuda(gpu: GpuUnderTest) -> CheckResult:
    device = gpu.device()
    cuda, hardware = device.xp.cuda, device.hardware()
    figures = {
        "cupy_version": device.xp.__version__,
        "cuda_runtime_version": cuda.runtime.runtimeGetVersion(),
        **asdict(hardware),
    }
    address = (gpu.info.pci_bus_id or "").lower()
    # NVML pads the domain to eight digits, and CUDA to four.
    is_same_gpu = not address or address.endswith(cuda.Device().pci_bus_id.lower())
    return verdict(
        f"CuPy {device.xp.__version__} compiles and runs a kernel, on {hardware.sm_count} SMs.",
        figures,
        (cuda.runtime.getDeviceCount() == 1, "CUDA shows more GPUs than the one it was given."),
        (is_same_gpu, "CUDA and NVML mean different GPUs."),
    )


def check_graph_capture(gpu: GpuUnderTest) -> CheckResult:
    is_graph = selftest.check_graph_capture(gpu.device())
    way = "as a CUDA graph" if is_graph else "in a loop, as it cannot be captured"
    return verdict(f"A cuBLAS product is right {way}.", {"is_graph": is_graph})


def check_stream_target(gpu: GpuUnderTest) -> CheckResult:
    copy_bytes_per_s = selftest.copy_bytes_per_s(gpu.device(), gpu.window_s / 3)
    work, time_s = selftest.time_workload("stream", gpu.device(), gpu.window_s / 3)
    bytes_per_s = (work.total_bytes or 0) / time_s
    share = bytes_per_s / copy_bytes_per_s
    return verdict(
        f"stream moves {bytes_per_s / 1e9:.4g} GB/s, {share:.1%} of a device-to-device copy.",
        {"bytes_per_s": bytes_per_s, "copy_bytes_per_s": copy_bytes_per_s, "share": share},
        (0.9 < share < 1.25, "The target is 90 to 125%."),
    )


def check_fp32_target(gpu: GpuUnderTest) -> CheckResult:
    device = gpu.device()
    hardware = device.hardware()
    samples: list[Sample] = []
    # The kernel has a thread of its own, so that a slow read never leaves the GPU idle.
    with ThreadPoolExecutor(1) as pool:
        timing = pool.submit(selftest.time_workload, "fp32", device, gpu.window_s)
        while not (samples and timing.done()):
            samples += gpu.sample(0, poll_s=gpu.window_s / 20)
    work, time_s = timing.result()
    since_s = min(time.monotonic() - gpu.window_s / 2, samples[-1].time_s)
    core_mhz = median_of(sample.reading.core_mhz for sample in samples if sample.time_s >= since_s)
    if not core_mhz:
        raise NotSupportedError("This GPU does not report its core clock, so its peak is unknown.")
    flops = (work.total_operations or 0) / time_s
    share = flops / selftest.peak_fp32_per_s(hardware, core_mhz)
    return verdict(
        f"fp32 does {flops / 1e12:.3g} TFLOP/s, {share:.1%} of peak at {core_mhz:.0f} MHz.",
        {"operations_per_s": flops, "core_mhz": core_mhz, "share": share},
        (0.9 < share < 1.05, "The target is 90 to 105%."),
    )


def check_reference(gpu: GpuUnderTest, family: str) -> CheckResult:
    device, sizes = gpu.device(), registry.find(family).check_sizes
    unsupported = []
    for parameters in sizes:
        name = f"{family}:{parameters}".rstrip(":")
        try:
            selftest.check_reference(name, device, device.hardware())
        except NotSupportedError as error:
            unsupported.append(error)
        except AssertionError as error:
            difference = shorten(str(error), 200, placeholder=" ...")
            return CheckResult(
                CheckStatus.FAILED, f"{name} differs from its reference. {difference}"
            )
    if not (cases := len(sizes) - len(unsupported)):
        raise unsupported[0]
    return verdict(f"Right in {counted(cases, 'case')}.", {"cases": cases})


def check_default_size(gpu: GpuUnderTest, name: str) -> CheckResult:
    work, time_s = selftest.time_workload(name, gpu.device(), gpu.window_s / 30)
    stated = {"operations": work.total_operations, "bytes": work.total_bytes, "items": work.items}
    return verdict(
        f"An iteration takes {time_s * 1e3:.3g} ms.",
        {"time_s": time_s, **stated},
        (1e-6 < time_s < 10, "It should take between a microsecond and 10 s."),
    )


def check_sweep(gpu: GpuUnderTest) -> CheckResult:
    from wattsweep.api.sweep import sweep  # slow to import, and no other check needs it

    gpu.require_free()
    with tempfile.TemporaryDirectory() as folder:
        points = sweep(
            workloads="gemm,stream",
            observe=True,
            engine="inline",
            gpus=gpu.info.uuid,
            max_time=2 * gpu.window_s,
            out=Path(folder, "run"),
        ).points
    if any(Flag.OTHER_TENANT in point.flags for point in points):
        gpu.require_free()  # raises if there really is one
    if skipped := [point.reason for point in points if point.status is Status.SKIPPED]:
        raise WorkloadSkippedError(skipped[0] or "A workload was skipped.")
    most_w = 1.1 * gpu.info.power_limit_range_w[1] if gpu.info.power_limit_range_w else 3000
    wrong_flags = {Flag.SENSORS_DISAGREE, Flag.OTHER_TENANT, Flag.UNUSED}
    faults = [f"{name} has no point." for name in {"gemm", "stream"} - {p.workload for p in points}]
    for point in points:
        if point.status is not Status.OK or not point.source.is_measured:
            faults.append(f"{point.workload} was not measured: {point.reason}")
        elif not 5 < (point.power_w or 0) < most_w:
            faults.append(f"{point.workload} has a power that this board cannot draw.")
        faults += [f"{point.workload}: {flag.meaning}" for flag in wrong_flags & set(point.flags)]
    figures = {p.workload: {name: getattr(p, name) for name in _POINT_FIGURES} for p in points}
    powers = [f"{p.workload} draws {p.power_w:.0f} W" for p in points if p.power_w]
    return verdict(
        f"{', '.join(powers) or 'No power was measured'}.", figures, (not faults, " ".join(faults))
    )
