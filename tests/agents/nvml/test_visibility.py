import dataclasses
import os
import subprocess

import pytest

from wattsweep_agents.backends import hardware
from wattsweep_agents.backends.visibility import visible_gpus
from wattsweep_core.errors import InputError
from wattsweep_core.gpu import GpuInfo, Source

GPUS = [
    GpuInfo(f"GPU-{name}", index, "A100", "node", Source.NVML, pci_bus_id=f"0:1{index}:00.0")
    for index, name in enumerate(["aa11-0", "aa22-0", "bb33-0", "cc44-0"])
]


def visible(text, gpus=GPUS, **environ):
    return [gpu.index for gpu in visible_gpus(gpus, {"CUDA_VISIBLE_DEVICES": text, **environ})]


def test_without_the_variable_every_gpu_is_visible():
    assert visible_gpus(GPUS, {}) == GPUS


@pytest.mark.parametrize(
    ("text", "indices"),
    [
        ("3,2,1,0", [3, 2, 1, 0]),
        (" 2, 0,", [2, 0]),
        ("GPU-cc44-0,GPU-aa11-0", [3, 0]),
        ("GPU-b,GPU-AA2", [2, 1]),
        ("GPU-b,GPU-aa,GPU-c", [2]),
        ("1,-1,2", [1]),
        ("1,4,2", [1]),
        ("1,,2", [1]),
        ("1,²", [1]),
        ("0,1,0", []),
        ("0,GPU-aa11", []),
        ("", []),
        ("NoDevFiles", []),
    ],
)
def test_the_variable_is_read_as_cuda_reads_it(text, indices):
    assert visible(text) == indices


def test_ordinals_count_only_the_gpus_that_can_be_opened():
    assert visible("1,0", GPUS[2:]) == [3, 2]


def test_indices_among_mixed_models_need_a_stated_order():
    mixed = [dataclasses.replace(GPUS[0], model="T4"), GPUS[1]]
    with pytest.raises(InputError, match="PCI_BUS_ID"):
        visible("0", mixed)
    assert visible("0", mixed, CUDA_DEVICE_ORDER="PCI_BUS_ID") == [0]
    assert visible("GPU-aa22", mixed) == [1]
    assert visible("0,1", mixed) == [0, 1]


@pytest.mark.parametrize("text", ["MIG-0c757cd7", "MIG-GPU-aa11-0/1/0", "0,MIG-0c757cd7"])
def test_a_mig_slice_gets_one_line(text):
    with pytest.raises(InputError, match="MIG slice") as caught:
        visible(text)
    assert "\n" not in str(caught.value)


@pytest.mark.parametrize("form", ["index", "uuid", "prefix"])
def test_the_gpu_that_is_locked_is_the_gpu_that_is_loaded(stand_in, form):
    gpus = stand_in(3)
    names = {"index": "012", "uuid": gpus.uuids, "prefix": [uuid[:10] for uuid in gpus.uuids]}[form]
    chosen = visible_gpus(hardware.discover(), {"CUDA_VISIBLE_DEVICES": ",".join(names[::-1])})[0]
    hardware.open_control(chosen.uuid).lock_core_clock(900, 900)
    env = {**os.environ, "CUDA_VISIBLE_DEVICES": chosen.uuid}
    subprocess.run(gpus.job(work=0.01), env=env, check=True)
    assert [call.gpu for call in gpus.setter_calls()] == [job.gpu for job in gpus.jobs()] == [2]
