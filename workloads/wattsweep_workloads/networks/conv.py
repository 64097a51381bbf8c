"""A single convolution, to compare the algorithms without a network around them."""

from wattsweep_workloads.networks.algorithms import ALGORITHMS, can_do, convolution
from wattsweep_workloads.networks.classifiers import PHASES
from wattsweep_workloads.networks.planned import (
    NetworkPlan,
    PlannedWorkload,
    Read,
    assert_close,
    batch_size,
)
from wattsweep_workloads.networks.program import Program
from wattsweep_workloads.networks.reference import assert_gradients, direct_convolution
from wattsweep_workloads.networks.tensors import new_tensor, noise, zeros
from wattsweep_workloads.networks.window import Window, centred
from wattsweep_workloads.parameters import Choice, Count


class Conv(PlannedWorkload):
    """One convolution by GEMM, tiled FFT or Winograd; training adds both gradients."""

    name = "conv"
    check_sizes = tuple(
        f"phase=train,batch=2,algorithm={algorithm},image=17,channels=5,filters=7"
        for algorithm in ALGORITHMS
    )

    phase: Choice[str] = Choice("forward, or gradients too", *PHASES[::-1], always_named=True)
    batch = batch_size(64)
    algorithm: Choice[str] = Choice("how it is computed", *ALGORITHMS, always_named=True)
    image = Count("pixels along a side", 56, most=4096)
    channels = Count("of the input", 256, most=8192)
    filters = Count("channels of the output", 256, most=8192)
    size = Count("pixels along a filter's side", 3, most=13)
    stride = Count("pixels between windows", 1, most=8)

    @property
    def _window(self) -> Window:
        return centred(self.size, self.stride)

    def obstacle(self) -> str | None:
        if not can_do(self.algorithm, self._window):
            return "is beyond its algorithm: winograd takes size 3, fft 2 to 13, both at stride 1"
        return super().obstacle()

    def make_plan(self) -> NetworkPlan:
        program, window = Program(self.workspace_bytes), self._window
        x = new_tensor(self.batch, self.image, self.image, self.channels, fill=noise)
        w = new_tensor(self.size, self.size, self.channels, self.filters, fill=noise)
        y = new_tensor(*window.out_shape(x, self.filters), fill=zeros)
        dy = new_tensor(*y.shape, fill=noise)
        dx, dw = new_tensor(*x.shape, fill=zeros), new_tensor(*w.shape, fill=zeros)
        algorithm = convolution(program, window, self.algorithm)
        algorithm.forward(x, w, y)
        if self.phase == "train":
            algorithm.input_gradient(dy, w, dx)
            algorithm.filter_gradient(x, dy, dw)

        def check(read: Read) -> None:
            assert_close(read(y), direct_convolution(read(x), read(w), window), 1e-4)
            if self.phase == "train":
                assert_gradients(
                    lambda at: (direct_convolution(at[0], at[1], window) * read(dy)).sum(),
                    [read(x), read(w)],
                    [read(dx), read(dw)],
                    1e-3,
                )

        return NetworkPlan(program, check)
