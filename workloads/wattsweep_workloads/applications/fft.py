import math
from functools import partial
from typing import Any

import numpy as np

from wattsweep_core.work import Level, Pipe, Work
from wattsweep_workloads.device import Array, Device, Step
from wattsweep_workloads.parameters import Count
from wattsweep_workloads.workload import Built, Workload


class Fft(Workload):
    """A batch of complex single-precision Fourier transforms by cuFFT."""

    name = "fft"
    check_sizes = ("n=64,batch=3",)

    n = Count("points in a transform", 4096, least=2)
    batch = Count("transforms", lambda self: max(self.hardware.dram_array_bytes // 8 // self.n, 1))

    def work(self) -> Work:
        points = self.batch * self.n
        operations = 5 * points * math.log2(self.n)
        return Work({Pipe.FP32: operations}, {Level.DRAM: 16 * points}, efficiency=0.8)

    def memory_bytes(self) -> int:
        # Input, output and cuFFT's work area.
        return 3 * 8 * self.batch * self.n

    def build(self, device: Device) -> Built:
        signals = device.uniform((self.batch, 2 * self.n)).view(np.complex64)
        spectra = device.xp.zeros_like(signals)

        def check() -> None:
            k = np.arange(self.n)
            expected = device.to_host(signals) @ np.exp(-2j * np.pi * np.outer(k, k) / self.n)
            np.testing.assert_allclose(device.to_host(spectra), expected, atol=1e-4)

        return Built(_bind_transform(device.xp, signals, spectra), check)


def _bind_transform(xp: Any, signals: Array, spectra: Array) -> Step:
    if xp is np:
        return partial(np.fft.fft, signals, out=spectra)
    # cupy.fft.fft would allocate its output, and first copy an input that is a view.
    # CuPy 14.3 deprecates plans in favour of nvmath-python, which earlier versions lack.
    cufft, (batch, points) = xp.cuda.cufft, signals.shape
    plan = cufft.Plan1d(points, cufft.CUFFT_C2C, batch)
    return partial(plan.fft, signals, spectra, cufft.CUFFT_FORWARD)
