"""The base of the workloads that plan a Program."""

from abc import abstractmethod
from collections.abc import Callable
from functools import cached_property
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray

from wattsweep_core.work import Level, Pipe, Work
from wattsweep_workloads.device import Device
from wattsweep_workloads.hardware import GIB, MIB
from wattsweep_workloads.networks.program import Program
from wattsweep_workloads.networks.tensors import Tensor
from wattsweep_workloads.parameters import Count
from wattsweep_workloads.workload import Built, Workload

Values = NDArray[Any]
Read = Callable[[Tensor], Values]  # a float64 copy on the host

_MOST_ELEMENTS = 2**31 - 2**20  # the kernels index with int, and round their grids up
_LIBRARY_BYTES = 128 * MIB  # cuBLAS's workspace and code

# For the simulator: the operations in the time of one DRAM byte, on a data-centre GPU...
_BALANCE = {Pipe.FP32: 15.0, Pipe.TENSOR: 200.0}
# ...the share of the roofline that a launch reaches, and the gap between two launches.
_ROOFLINE_SHARE = 0.85
_CYCLES_PER_LAUNCH = 3000


def batch_size(default: int, of: str = "images") -> Count:
    return Count(of, default, most=4096, always_named=True)


class NetworkPlan(NamedTuple):
    program: Program
    check: Callable[[Read], None]


class PlannedWorkload(Workload):
    item: ClassVar[str] = "image"
    # CuPy refuses to call cuBLAS while it captures a graph.
    capturable = False

    # Declared by each subclass, since a name lists parameters in the order of their declaration.
    batch: Count

    @property
    def items(self) -> int:
        """The images or tokens of one step."""
        return self.batch

    @abstractmethod
    def make_plan(self) -> NetworkPlan: ...

    @cached_property
    def plan(self) -> NetworkPlan:
        return self.make_plan()

    @property
    def workspace_bytes(self) -> int:
        return min(GIB, self.hardware.memory_bytes // 16)

    @property
    def product_pipe(self) -> Pipe:
        return Pipe.FP32

    def work(self) -> Work:
        launches = self.plan.program.launches
        operations = dict.fromkeys([self.product_pipe, Pipe.FP32], 0.0)
        in_turn = 0.0
        for launch in launches:
            pipe = self.product_pipe if launch.is_product else Pipe.FP32
            operations[pipe] += launch.operations
            in_turn += max(launch.operations / _BALANCE[pipe], launch.traffic_bytes)
        traffic_bytes = sum(launch.traffic_bytes for launch in launches)
        # One launch's arithmetic cannot hide another's traffic, as the totals alone would imply.
        overlapped = max(traffic_bytes, *(n / _BALANCE[pipe] for pipe, n in operations.items()))
        return Work(
            operations,
            {Level.DRAM: traffic_bytes},
            items=self.items,
            item=self.item,
            efficiency=_ROOFLINE_SHARE * overlapped / in_turn,
            serial_cycles=_CYCLES_PER_LAUNCH * len(launches),
        )

    def memory_bytes(self) -> int:
        return self.plan.program.memory_bytes + _LIBRARY_BYTES

    def obstacle(self) -> str | None:
        largest = max(buffer.size for buffer in self.plan.program.buffers)
        if largest > _MOST_ELEMENTS and self.memory_bytes() <= self.hardware.memory_bytes:
            return (
                f"has an array of {largest:.3g} elements, and its kernels can index "
                f"{_MOST_ELEMENTS:.3g}: choose a smaller batch"
            )
        return None

    def build(self, device: Device) -> Built:
        step, array_of = self.plan.program.load(device)

        def read(tensor: Tensor) -> Values:
            return device.to_host(array_of(tensor)).astype(np.float64)

        return Built(step, lambda: self.plan.check(read))


def assert_close(actual: Values, expected: Values, share: float) -> None:
    """Within a share of the largest value, since a sum's error does not shrink with the sum."""
    tolerance = share * np.abs(expected).max()
    np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance, equal_nan=False)
