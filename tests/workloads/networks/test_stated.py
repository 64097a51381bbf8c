"""What the workloads state at full size, against the published architectures."""

import tracemalloc
from dataclasses import replace

import pytest

from tests.support.cuda_shim import SMALL_GPU, HostDevice
from wattsweep_core.errors import WorkloadSkippedError
from wattsweep_core.work import Level, Pipe
from wattsweep_workloads.catalogue import instantiate, resolve
from wattsweep_workloads.hardware import GIB, TYPICAL
from wattsweep_workloads.networks import COLLECTION
from wattsweep_workloads.workload import require_fit

# Parameters and multiply-adds per image: torchvision's model tables, and for GoogLeNet
# Caffe's model without its auxiliary heads.
PUBLISHED = {
    "alexnet": (61_100_840, 0.714e9),
    "vgg16": (138_357_544, 15.47e9),
    "googlenet": (6_998_552, 1.583e9),
    "resnet50": (25_557_032, 4.089e9),
}


def workload(text, hardware=TYPICAL):
    return instantiate(resolve([text])[0], hardware)


def multiply_adds(text):
    launches = workload(text).plan.program.launches
    return sum(launch.operations for launch in launches if launch.is_product) / 2


@pytest.mark.parametrize("name", PUBLISHED)
def test_parameters_and_operations_are_the_published_ones(name):
    parameters, per_image = PUBLISHED[name]
    assert sum(tensor.size for tensor in workload(name).network().tape.parameters) == parameters
    assert multiply_adds(f"{name}:phase=infer,batch=10") == pytest.approx(10 * per_image, rel=1e-3)
    # Both gradients of each layer, except the first layer's input.
    assert 2.9 < multiply_adds(f"{name}:phase=train,batch=1") / per_image < 3


def test_a_transformer_block_has_twelve_squares_of_weights_and_attends_to_every_token():
    hidden, tokens = 4096, 1024
    per_token = 12 * hidden**2 + 2 * tokens * hidden
    assert multiply_adds("transformer:phase=prefill,batch=2") == 2 * tokens * per_token
    assert multiply_adds("transformer:phase=decode,batch=2") == 2 * per_token
    work = workload("transformer:phase=decode,batch=2").work()
    assert (work.items, work.item) == (2, "token")
    weights_and_cache_bytes = 2 * (12 * hidden**2 + 2 * 2 * tokens * hidden)
    assert work.traffic_bytes[Level.DRAM] == pytest.approx(weights_and_cache_bytes, rel=0.01)
    assert work.operations[Pipe.TENSOR] == 4 * per_token


@pytest.mark.slow
def test_every_suite_fits_a_16_gib_gpu_and_gives_each_launch_more_work_than_the_host_has():
    small = replace(TYPICAL, memory_bytes=16 * GIB)
    for spec in resolve(list(COLLECTION.suites)):
        member = instantiate(spec, small)
        require_fit(spec.name, member, 15 * GIB)
        work, launches = member.work(), member.plan.program.launches
        assert 0.3 < work.efficiency < 1
        # At an A100's peak rates, against the 10 us that Python takes to launch.
        peaks = {Pipe.FP32: 19.5e12, Pipe.TENSOR: 312e12}
        busy_s = sum(
            max(at.operations / peaks[member.product_pipe], at.traffic_bytes / 1555e9)
            for at in launches
        )
        assert busy_s > 10e-6 * len(launches), spec.name


@pytest.mark.parametrize(
    ("text", "memory_gib", "reason"),
    [
        ("vgg16:batch=1024", 40, r"needs \d+\.\d GiB of GPU memory"),
        ("vgg16:phase=infer,batch=1024", 180, "choose a smaller batch"),
        ("transformer:batch=4096,tokens=128k", 180, r"needs \d+\.\d GiB of GPU memory"),
        ("conv:algorithm=winograd,size=5", 40, "winograd takes size 3"),
        ("conv:algorithm=fft,stride=2", 40, "at stride 1"),
    ],
)
def test_what_cannot_run_is_skipped_with_the_reason(text, memory_gib, reason):
    hardware = replace(TYPICAL, memory_bytes=memory_gib * GIB)
    with pytest.raises(WorkloadSkippedError, match=reason):
        require_fit(text, workload(text, hardware), hardware.memory_bytes)


@pytest.mark.slow
def test_the_planned_memory_is_what_gets_allocated():
    planned = workload("vgg16:batch=16,algorithm=winograd,image=64,width=25", SMALL_GPU)
    program, device = planned.plan.program, HostDevice()
    tracemalloc.start()
    loaded = program.load(device)
    held_bytes, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    del loaded
    assert held_bytes == pytest.approx(program.memory_bytes, rel=0.03)


def test_inference_reuses_the_memory_of_earlier_layers():
    program = workload("resnet50:phase=infer,batch=64").plan.program
    assert program.memory_bytes < sum(buffer.nbytes for buffer in program.buffers) / 4
