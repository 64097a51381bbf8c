"""What only hardware can show: the checks of `wattsweep selftest`, and some that take longer.

These tests read the GPU and load it, and change no setting.
"""

import os
import time
from contextlib import closing

import pytest

from tests.support.selftests import first_gpu, passed, read_only_checks
from wattsweep.selftests.checks import CHECKS
from wattsweep_agents.backends.hardware import discover
from wattsweep_agents.backends.visibility import visible_gpus
from wattsweep_core.errors import NotSupportedError, WorkloadFailedError, WorkloadSkippedError
from wattsweep_workloads.catalogue import resolve
from wattsweep_workloads.kernel_job import KernelJob, check_cuda
from wattsweep_workloads.runner.cupy_device import open_device
from wattsweep_workloads.selftest import time_workload

pytestmark = pytest.mark.gpu

# test_references.py has every reference, and more.
KERNEL_CHECKS = ["stream target", "fp32 target", "graph capture"]
KERNEL_CHECKS += [name for name in CHECKS if name.startswith("default size")]


@pytest.fixture(scope="module")
def results():
    return read_only_checks(*KERNEL_CHECKS)


@pytest.fixture(scope="module")
def device():
    return open_device()


@pytest.mark.parametrize("name", KERNEL_CHECKS)
def test_the_selftest_passes(results, name):
    passed(results[name])


def test_cuda_shows_each_gpu_alone_and_where_nvml_has_it():
    for gpu in visible_gpus(discover(), os.environ):
        passed(read_only_checks("cuda", gpu=gpu)["cuda"])


def test_the_runner_sees_only_the_gpu_that_nvml_names(tmp_path):
    check_cuda(first_gpu())
    (tmp_path / "where.py").write_text(
        "import cupy\n"
        "def where():\n"
        "    assert cupy.cuda.runtime.getDeviceCount() == 1\n"
        "    return lambda: None, {'items': 1, 'item': cupy.cuda.Device().pci_bus_id}\n"
    )
    for gpu in visible_gpus(discover(), os.environ):
        with closing(KernelJob(resolve([f"{tmp_path}/where.py"])[0], gpu)) as job:
            # NVML pads the domain to eight digits, and CUDA to four.
            assert not gpu.pci_bus_id or gpu.pci_bus_id.lower().endswith(job.work.item.lower())


@pytest.mark.parametrize(
    ("better", "worse"),
    [
        ("latency:of=l1", "latency:of=l2"),
        ("latency:of=l2", "latency:of=dram"),
        ("l1", "l2"),
        ("l2", "dram"),
        ("coalescing:stride=1", "coalescing:stride=8"),
        ("bank-conflicts:ways=1", "bank-conflicts:ways=8"),
        ("divergence:paths=1", "divergence:paths=8"),
        ("occupancy:percent=100", "occupancy:percent=6"),
        ("transpose:form=tuned", "transpose:form=naive"),
        ("reduction:form=tuned", "reduction:form=naive"),
        ("matmul:form=tuned", "matmul:form=naive"),
    ],
)
def test_each_benchmark_feels_what_it_is_built_to_feel(device, better, worse):
    def rate(name):
        work, time_s = time_workload(name, device, 0.2)
        return (work.items or work.total_bytes or work.total_operations) / time_s

    assert rate(better) > 1.2 * rate(worse)


@pytest.mark.parametrize("name", [spec.name for spec in resolve(["applications", "components"])])
def test_an_iteration_at_the_default_size_is_of_a_length_that_measures_well(device, name):
    try:
        _, time_s = time_workload(name, device, 0.1)
    except (NotSupportedError, WorkloadSkippedError) as skipped:
        pytest.skip(skipped.cause)
    assert 2e-5 < time_s < 2


def test_a_sticky_error_costs_one_job(tmp_path):
    (tmp_path / "bad.cu").write_text('__global__ void bad() { asm("trap;"); }')
    with pytest.raises(WorkloadFailedError, match=r"(?i)cuda"):
        KernelJob(resolve([f"{tmp_path}/bad.cu:grid=1,block=1"])[0], first_gpu())
    with closing(KernelJob(resolve(["stream"])[0], first_gpu())) as job:
        job.start()
        time.sleep(0.1)
        job.stop()
        assert job.take_progress()[-1].done > 0
