"""Regions around a real PyTorch loop. Nothing here can change a setting."""

import subprocess
import sys
import time

import pytest

import wattsweep
from wattsweep.regions.recorders import RECORDERS
from wattsweep_agents.backends import hardware

pytestmark = [pytest.mark.gpu, pytest.mark.slow]


@pytest.fixture
def torch():
    yield pytest.importorskip("torch")
    RECORDERS.close()


def test_regions_of_a_training_loop_agree_with_cuda_events_and_the_plain_counter(torch):
    layers = [torch.nn.Linear(4096, 4096) for _ in range(4)]
    model, batch = torch.nn.Sequential(*layers).cuda(), torch.randn(8192, 4096, device="cuda")
    optimizer = torch.optim.SGD(model.parameters(), lr=1e-4)

    def train(steps):
        """Returns long before the GPU has done the work."""
        first, last = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        first.record()
        for _ in range(steps):
            optimizer.zero_grad()
            model(batch).square().mean().backward()
            optimizer.step()
        last.record()
        return first, last

    train(2)
    with wattsweep.region("calibrate", gpus="cuda:0") as calibration:
        train(4)
    (uuid,) = calibration.by_gpu
    assert uuid.removeprefix("GPU-") == str(torch.cuda.get_device_properties(0).uuid)
    reader, steps = hardware.open_reader(uuid), max(round(4 * 0.5 / calibration.time_s), 1)
    time.sleep(1)
    before_j, passes = reader.energy_j(), []
    with wattsweep.region("all", gpus="cuda:0") as everything:
        for _ in range(10):
            with wattsweep.region("train", gpus="cuda:0") as training:
                first, last = train(steps)
            assert last.query(), "the region ended before its work had"
            assert training.time_s == pytest.approx(first.elapsed_time(last) / 1000, rel=0.1)
            with wattsweep.region("rest", gpus="cuda:0") as rest:
                time.sleep(0.5)
            passes.append((training, rest))
    counted_j, totals = reader.energy_j() - before_j, wattsweep.region_totals()
    print(totals, *(training for training, _ in passes), f"counter: {counted_j:.1f} J", sep="\n")
    assert everything.energy_j == pytest.approx(counted_j, rel=0.02)
    parts_j = totals["train"].energy_j + totals["rest"].energy_j
    assert parts_j == pytest.approx(everything.energy_j, rel=0.01)
    assert all(training.power_w_low > rest.power_w_high for training, rest in passes)


def test_a_region_starts_no_cuda_and_breaks_no_graph(torch):
    program = """
import torch, wattsweep
with wattsweep.region("before") as before:
    pass
assert before.energy_j is not None and not torch.cuda.is_initialized()
numbers, graph = torch.zeros(8, device="cuda"), torch.cuda.CUDAGraph()
with torch.cuda.graph(graph), wattsweep.region("captured"):
    numbers += 1
graph.replay()
assert numbers.sum().item() == 8
"""
    argv = [sys.executable, "-W", "error:wattsweep:RuntimeWarning", "-c", program]
    done = subprocess.run(argv, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
