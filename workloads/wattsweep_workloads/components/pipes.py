"""The throughput of each arithmetic unit."""

import numpy as np

from wattsweep_core.work import Pipe, Work
from wattsweep_workloads.components.circle import NUMBERS, Number
from wattsweep_workloads.components.resident import Resident
from wattsweep_workloads.device import Device
from wattsweep_workloads.launch import BLOCK, WARP
from wattsweep_workloads.sources import cuda_source
from wattsweep_workloads.workload import Built


class _Arithmetic(Resident):
    # 256 multiply-adds a pass, beside the three instructions that close the loop.
    _POINTS, _STEPS = 4, 32

    @property
    def _number(self) -> Number:
        return NUMBERS[self.name]

    def default_rounds(self) -> int:
        return 512

    def work(self) -> Work:
        instructions = self.threads * self.rounds * 2 * self._POINTS * self._STEPS
        return Work({self._number.pipe: 2 * self._number.lanes * instructions}, efficiency=0.97)

    def memory_bytes(self) -> int:
        return 4 * self._POINTS * self.threads * self._number.lanes * self._number.dtype.itemsize

    def source(self) -> str:
        return cuda_source(
            "components/arithmetic.cu",
            Number=self._number.cuda_type,
            POINTS=self._POINTS,
            STEPS=self._STEPS,
        )

    def build(self, device: Device) -> Built:
        number = self._number
        before = number.draw(device, (2, self._POINTS, self.threads * number.lanes))
        after = device.xp.zeros_like(before)
        arguments = (after, before, *number.factor_arguments(), np.int32(self.rounds))
        steps = self.rounds * self._STEPS
        return Built(
            device.bind(self.source(), "arithmetic", self.blocks, BLOCK, *arguments),
            lambda: number.check(device.to_host(before), device.to_host(after), steps),
        )


class Int32(_Arithmetic):
    """32-bit integer multiply-adds."""

    name = "int32"


class Fp16(_Arithmetic):
    """Half-precision multiply-adds, two to an instruction."""

    name = "fp16"


class Fp32(_Arithmetic):
    """Single-precision multiply-adds."""

    name = "fp32"


class Fp64(_Arithmetic):
    """Double-precision multiply-adds."""

    name = "fp64"

    def default_rounds(self) -> int:
        return 256 if self.hardware.has_fast_fp64 else 16


class Special(Resident):
    """Special functions: exp2 and log2."""

    name = "special"
    _CHAINS, _STEPS = 4, 31

    def default_rounds(self) -> int:
        return 128

    def work(self) -> Work:
        operations = self.threads * self.rounds * 2 * self._CHAINS * self._STEPS
        return Work({Pipe.SPECIAL: operations}, efficiency=0.97)

    def memory_bytes(self) -> int:
        return 8 * self._CHAINS * self.threads

    def source(self) -> str:
        return cuda_source("components/special.cu", CHAINS=self._CHAINS, STEPS=self._STEPS)

    def build(self, device: Device) -> Built:
        before, after = (device.uniform((self._CHAINS, self.threads)) for _ in range(2))
        arguments = (after, before, np.int32(self.rounds))

        def check() -> None:
            expected = (-1) ** (self.rounds * self._STEPS) * device.to_host(before)
            np.testing.assert_allclose(device.to_host(after), expected, atol=1e-3)

        return Built(device.bind(self.source(), "special", self.blocks, BLOCK, *arguments), check)


class TensorCore(Resident):
    """Tensor cores: fp16 matrix products summed in fp32."""

    name = "tensor"
    check_sizes = ("rounds=2",)
    _ROWS, _COLUMNS, _STEPS = 2, 4, 4

    def default_rounds(self) -> int:
        return 512

    def obstacle(self) -> str | None:
        is_old = self.hardware.compute_capability < (7, 5)
        return "needs compute capability 7.5 or later" if is_old else None

    def work(self) -> Work:
        products = self.threads // WARP * self.rounds * self._STEPS * self._ROWS * self._COLUMNS
        # From Hopper on, the peak needs instructions that differ with each architecture.
        efficiency = 0.6 if self.hardware.compute_capability >= (9, 0) else 0.95
        return Work({Pipe.TENSOR: products * 2 * 16 * 8 * 16}, efficiency=efficiency)

    def memory_bytes(self) -> int:
        return 16 * self._ROWS * self._COLUMNS * self.threads

    def source(self) -> str:
        sizes = {"ROWS": self._ROWS, "COLUMNS": self._COLUMNS, "STEPS": self._STEPS}
        return cuda_source("components/tensor.cu", **sizes)

    def build(self, device: Device) -> Built:
        rows, columns = 16 * self._ROWS, 8 * self._COLUMNS
        a, b = (device.uniform((lines, 16), np.float16) for lines in (rows, columns))
        c = device.xp.zeros((self.threads // WARP, rows, columns), np.float32)
        arguments = (c, a, b, np.int32(self.rounds))

        def check() -> None:
            product = device.to_host(a).astype(float) @ device.to_host(b).astype(float).T
            expected = np.broadcast_to(self.rounds * self._STEPS * product, c.shape)
            np.testing.assert_allclose(device.to_host(c), expected, atol=1e-3)

        return Built(device.bind(self.source(), "tensor", self.blocks, BLOCK, *arguments), check)
