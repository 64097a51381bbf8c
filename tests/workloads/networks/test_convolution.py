"""The three algorithms against a convolution written as plain loops."""

import itertools

import numpy as np
import pytest

from wattsweep_workloads.networks.algorithms import ALGORITHMS, can_do, convolution
from wattsweep_workloads.networks.program import Program
from wattsweep_workloads.networks.tensors import new_tensor, noise, zeros
from wattsweep_workloads.networks.window import Window

# The image's side and the window: whole and partial tiles, odd padding, gaps between windows.
SHAPES = [
    (1, Window(3, pad=1)),
    (8, Window(3, pad=1)),
    (29, Window(3, pad=1)),
    (16, Window(3)),
    (13, Window(5, pad=2)),
    (9, Window(2, pad=1)),
    (6, Window(13, pad=6)),
    (5, Window(1)),
    (7, Window(1, stride=2)),
    (10, Window(3, stride=2, pad=1)),
    (24, Window(11, stride=4, pad=2)),
]
CASES = [(a, side, window) for a in ALGORITHMS for side, window in SHAPES if can_do(a, window)]


def by_loops(x, w, dy, window):
    """The output, and the gradients of sum(output * dy)."""
    y, dx, dw = (np.zeros(array.shape) for array in (dy, x, w))
    outputs, taps = range(dy.shape[1]), range(window.size)
    for p, q, r, s in itertools.product(outputs, outputs, taps, taps):
        row, column = p * window.stride + r - window.pad, q * window.stride + s - window.pad
        if 0 <= row < x.shape[1] and 0 <= column < x.shape[2]:
            y[:, p, q] += x[:, row, column] @ w[r, s]
            dx[:, row, column] += dy[:, p, q] @ w[r, s].T
            dw[r, s] += x[:, row, column].T @ dy[:, p, q]
    return y, dx, dw


@pytest.mark.parametrize("workspace_bytes", [2**30, 1], ids=["at once", "image by image"])
@pytest.mark.parametrize(("algorithm", "side", "window"), CASES, ids=str)
@pytest.mark.slow
def test_output_and_gradients_match_plain_loops(device, algorithm, side, window, workspace_bytes):
    program = Program(workspace_bytes)
    x = new_tensor(3, side, side, 5, fill=noise)
    w = new_tensor(window.size, window.size, 5, 7, fill=noise)
    dy = new_tensor(*window.out_shape(x, 7), fill=noise)
    y, dx, dw = (new_tensor(*like.shape, fill=zeros) for like in (dy, x, w))
    layer = convolution(program, window, algorithm)
    layer.forward(x, w, y)
    layer.input_gradient(dy, w, dx)
    layer.filter_gradient(x, dy, dw)
    step, array_of = program.load(device)
    step()
    step()  # what one step leaves behind must not reach the next
    expected = by_loops(*(device.to_host(array_of(t)).astype(float) for t in (x, w, dy)), window)
    for tensor, values in zip((y, dx, dw), expected, strict=True):
        actual = device.to_host(array_of(tensor))
        np.testing.assert_allclose(actual, values, rtol=0, atol=3e-5 * np.abs(values).max())


def multiplications(algorithm, window):
    program = Program(2**30)
    x, w = new_tensor(1, 28, 28, 8), new_tensor(window.size, window.size, 8, 8)
    convolution(program, window, algorithm).forward(x, w, new_tensor(*window.out_shape(x, 8)))
    return sum(launch.operations for launch in program.launches if launch.is_product)


def test_winograd_needs_a_quarter_of_the_multiplications():
    window = Window(3, pad=1)
    assert multiplications("gemm", window) == 4 * multiplications("winograd", window)
    assert multiplications("gemm", window) > 3 * multiplications("fft", window)


@pytest.mark.parametrize(
    ("algorithm", "window"),
    [
        ("winograd", Window(5)),
        ("winograd", Window(3, 2)),
        ("fft", Window(7, 2)),
        ("fft", Window(1)),
    ],
)
def test_what_an_algorithm_cannot_do_goes_by_gemm(algorithm, window):
    assert multiplications(algorithm, window) == multiplications("gemm", window)
