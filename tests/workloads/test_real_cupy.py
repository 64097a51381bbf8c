"""The workloads at their H100 sizes, through the real CuPy and NVRTC, on the recording driver."""

import json
import os
import subprocess
import sys
from contextlib import closing
from itertools import pairwise
from statistics import median

import pytest

from tests.support.fake_cupy import fake_cupy_env
from tests.support.recording_driver import MEMORY_SHARES, read_calls, recording_driver_env
from tests.support.recording_driver.audit import observe, on_h100, unstated
from tests.support.standin import StandIn
from tests.support.waiting import wait_until
from wattsweep_core.gpu import GpuInfo, Source
from wattsweep_workloads import registry
from wattsweep_workloads.catalogue import resolve
from wattsweep_workloads.kernel_job import KernelJob

pytestmark = pytest.mark.slow

# These suites vary a few workloads hundreds of times. `make installs` runs all of them.
SAMPLED = ("static-training", "counter-training", "networks-train", "networks-infer")
SUITES = [name for name in registry.suites() if name not in SAMPLED]
SAMPLE = [member for name in SAMPLED for member in registry.suites()[name].members[::7]]
NAMES = [spec.name for spec in resolve([*registry.built_in(), *SUITES, "gemm:dtype=fp64", *SAMPLE])]

CARELESS = """
import cupy
signals = cupy.zeros((64, 128), "float32").view("complex64")
a, b = cupy.zeros((2, 64, 64), "float32")
def view(): return lambda: cupy.fft.fft(signals)
def allocation(): return lambda: cupy.empty(1000, "uint8")
def copy(): return lambda: a.data.copy_from(b.data, 2000)
def read(): return lambda: a.get()
def clear(): return lambda: a.fill(0)
def hoard(): return lambda kept=cupy.empty(2**30, "uint8"): None
"""
# Whether each call makes CuPy copy an operand or the result.
LIBRARY_CALLS = {
    "cupy.fft.fft(z)": False,
    "cupy.fft.fft(z[:4])": True,
    "cupy.fft.fft(a.view('complex64'))": True,
    "cupy.fft.fft(a)": True,
    "cupy.matmul(a, a.T, out=c)": False,
    "cupy.matmul(a[:, ::2], a[:4], out=c)": True,
    "cupy.matmul(a, wide)": True,
    "cupy.matmul(a, a, out=c.T)": True,
}


@pytest.fixture(scope="module")
def gpus(tmp_path_factory):
    return StandIn(tmp_path_factory.mktemp("nvml"), gpus=2)


@pytest.fixture(scope="module")
def env(gpus, tmp_path_factory):
    return recording_driver_env(tmp_path_factory.mktemp("cuda"), gpus)


@pytest.fixture(scope="module")
def seen(env, tmp_path_factory):
    return observe([sys.executable], NAMES, env, tmp_path_factory.mktemp("calls") / "log")


@pytest.mark.parametrize("name", NAMES)
def test_a_step_does_nothing_that_its_stated_work_leaves_out(seen, name):
    assert unstated(on_h100(name), seen[name]) == []


def test_each_kind_of_hidden_work_is_noticed(env, tmp_path):
    expected = {
        "view": "kernel cupy_copy__complex64_complex64 of 4096",
        "allocation": "allocate device of 1000",
        "copy": "copy on-device of 2000",
        "read": "copy to-host of 16384",
        "clear": "memset device of 16384",
        "hoard": "bytes held",
    }
    (tmp_path / "careless.py").write_text(CARELESS)
    names = [f"{tmp_path}/careless.py:{function}" for function in expected]
    seen = observe([sys.executable], names, env, tmp_path / "log")
    for calls, complaint in zip(seen.values(), expected.values(), strict=True):
        assert complaint in "; ".join(unstated(on_h100("stream:n=4k"), calls))


def test_the_fake_cupy_copies_where_the_real_one_does(env, tmp_path):
    arrays = "(cupy.zeros((8, 8), kind) for kind in ('float32', 'float32', 'float64', 'complex64'))"
    program = "\n".join(["import cupy", f"a, c, wide, z = {arrays}", *LIBRARY_CALLS])
    for variables in (env, fake_cupy_env(log=tmp_path / "fake")):
        variables = os.environ | variables | {"RECORDING_DRIVER_LOG": str(tmp_path / "real")}
        subprocess.run([sys.executable, "-c", program], env=variables, check=True)
    with open(tmp_path / "real") as log:
        calls = [call for call in read_calls(log) if call.kind in ("kernel", "gemm", "fft")]
    real = ["cupy_copy" in call.name for call in calls]
    with open(tmp_path / "fake") as log:
        fake = [json.loads(line)["kernel"] == "copy" for line in log]
    assert fake == real
    assert sum(real) == sum(LIBRARY_CALLS.values())


@pytest.mark.parametrize(("name", "kind"), [("gemm", "gemm"), ("fft", "fft"), ("stream", "kernel")])
def test_the_runner_loads_its_own_gpu_and_times_it_at_its_clock(gpus, env, monkeypatch, name, kind):
    for variable, value in env.items():
        monkeypatch.setenv(variable, value)
    gpu, times_s = GpuInfo(gpus.uuids[1], 1, "H100", "node", Source.NVML), {}
    with closing(KernelJob(resolve([name])[0], gpu)) as job:
        for core_mhz in (900, 1980):
            gpus.set(1, app_core=core_mhz)
            job.start()
            marks = _marks(job, 60)
            wait_until(lambda: gpus.get("loading", gpu=1))
            assert not gpus.get("loading", gpu=0)
            job.stop()
            steps_s = ((b.time_s - a.time_s) / (b.done - a.done) for a, b in pairwise(marks))
            times_s[core_mhz] = median(steps_s)
    slow, fast = (gpus.truth(mhz, memory_share=MEMORY_SHARES[kind]).time_s for mhz in times_s)
    assert times_s[900] / times_s[1980] == pytest.approx(slow / fast, rel=0.02)


def _marks(job, count):
    marks = []
    wait_until(lambda: len(marks) >= count or marks.extend(job.take_progress()))
    return marks
