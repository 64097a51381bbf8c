"""Each documented install, in a fresh environment, on a node that has a driver and no other CUDA.

These download about 2 GB, so they are not part of `make test`: run `make installs`, as root.
The driver is the recording driver, over the harsh NVML stand-in.
"""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import network
from tests.support.recording_driver import MEMORY_SHARES, recording_driver_env
from tests.support.recording_driver.audit import observe, on_h100, unstated
from tests.support.recording_driver.build import ROOT
from tests.support.standin import StandIn
from wattsweep_workloads import registry

pytestmark = pytest.mark.skipif(bool(network.obstacle()), reason=str(network.obstacle()))

WORKLOADS = {"gemm": "gemm", "stream": "kernel", "fft": "fft"}  # with their kinds of call
CLOCKS_MHZ = (900, 1200)

HIDE_CUDA = """
set -e
ip link set lo up
for folder in /usr/local/cuda* /opt/cuda* /opt/nvidia; do
    if [ -d "$folder" ]; then mount -t tmpfs hidden "$folder"; fi
done
unset CUDA_HOME CUDA_PATH CUDA_VISIBLE_DEVICES CONDA_PREFIX
PATH=/usr/bin:/bin exec "$@"
"""
# Compiles as `predict` does, and lists the libraries that CuPy then has.
PROBE = """
import contextlib, json, re
from wattsweep_workloads.nvrtc import compile_ptx
source = "#include <cuda_fp16.h>\\n#include <cuda/std/cstdint>\\n__global__ void k() {}"
assert ".entry" in compile_ptx(source, name="k.cu")
with contextlib.suppress(ModuleNotFoundError):
    import cupy
    cupy.cuda.cufft, cupy.cuda.cublas
maps = open("/proc/self/maps").read()
print(json.dumps(re.findall(r"/\\S+/lib(?:nvrtc|cublas|cufft)\\.so\\S*", maps)))
"""


class Node:
    def __init__(self, folder):
        self.folder = folder
        self.venv = folder / "venv"
        self.python = self.venv / "bin/python"
        subprocess.run([sys.executable, "-m", "venv", "--without-pip", self.venv], check=True)
        self.gpus = StandIn.harsh(folder / "nvml")
        self.env = recording_driver_env(folder / "cuda", self.gpus, with_cupy=False)
        self._hidden = ["unshare", "--mount", "--net", "sh", "-c", HIDE_CUDA, "sh"]

    def pip(self, *arguments):
        argv = [sys.executable, "-m", "pip", "-q", "--python", self.python]
        subprocess.run([*argv, *arguments], cwd=ROOT, check=True)

    def uv_install(self, *arguments):
        """uv links files from its cache, so many environments cost little more than one."""
        argv = [sys.executable, "-m", "uv", "pip", "install", "-q", "--python", self.python]
        subprocess.run([*argv, "--reinstall-package=wattsweep", *arguments], cwd=ROOT, check=True)

    def run(self, program, *arguments, expect=0):
        argv = [*self._hidden, self.venv / "bin" / program, *arguments]
        env = os.environ | self.env
        done = subprocess.run(argv, env=env, cwd=self.folder, capture_output=True, text=True)
        assert done.returncode == expect, done.stdout + done.stderr
        return done

    def libraries(self):
        """The names of those that load. All must come from the environment."""
        paths = {*map(Path, json.loads(self.run("python", "-c", PROBE).stdout))}
        assert all(path.is_relative_to(self.venv) for path in paths)
        return {path.name for path in paths}

    def assert_runs(self, names):
        seen = observe([*self._hidden, self.python], names, self.env, self.folder / "calls")
        assert len(seen) >= len(names)
        faults = {name: unstated(on_h100(name), calls) for name, calls in seen.items()}
        assert {name: found for name, found in faults.items() if found} == {}


@pytest.fixture
def node(tmp_path):
    node = Node(tmp_path)
    yield node
    shutil.rmtree(node.venv)


def libraries_of(extra):
    if "cuda13" in extra:
        return {"libnvrtc.so.13", "libcublas.so.13", "libcufft.so.12"}
    return {"libnvrtc.so.12", "libcublas.so.12", "libcufft.so.11"}


@pytest.mark.parametrize("extra", ["cuda13", "cuda12"])
def test_a_sweep_recommends_what_is_true(node, extra):
    node.pip("install", f".[{extra}]")
    assert node.libraries() == libraries_of(extra)
    found = [node.gpus.state(gpu) for gpu in range(8)]
    axes = ("-w", ",".join(WORKLOADS), "--core", ",".join(map(str, CLOCKS_MHZ)))
    print(node.run("wattsweep", "sweep", *axes, "--out", "run").stdout)
    assert [node.gpus.state(gpu) for gpu in range(8)] == found

    document = json.loads(node.run("wattsweep", "recommend", "run", "--json").stdout)
    answers = {answer["workload"]: answer for answer in document["recommendations"]}
    assert answers.keys() == WORKLOADS.keys()
    for name, answer in answers.items():
        shape = {"memory_share": MEMORY_SHARES[WORKLOADS[name]]}
        truths = {mhz: node.gpus.truth(mhz, **shape) for mhz in (None, *CLOCKS_MHZ)}
        default, chosen = truths[None], truths[answer["core_mhz"]]
        saving = 1 - chosen.energy_j / default.energy_j
        slowdown = chosen.time_s / default.time_s - 1
        print(
            f"{name} at {answer['core_mhz']} MHz: saves {answer['energy_saving']:.2%} "
            f"(truly {saving:.2%}), slows {answer['slowdown']:.2%} (truly {slowdown:.2%})"
        )
        assert answer["verdict"] == "change"
        assert chosen.energy_j <= 1.01 * min(truth.energy_j for truth in truths.values())
        assert answer["energy_saving"] == pytest.approx(saving, abs=0.02)
        assert 1 + answer["slowdown"] == pytest.approx(1 + slowdown, rel=0.03)


@pytest.mark.parametrize("extra", ["cuda13", "cuda12"])
def test_the_lowest_versions_run_every_workload(node, extra):
    node.uv_install("--resolution=lowest-direct", f".[{extra}]")
    assert node.libraries() == libraries_of(extra)
    node.assert_runs([*registry.built_in(), "roofline"])


@pytest.mark.parametrize(
    "extras",
    [
        "cuda12,nvrtc",
        "cuda12 nvrtc",
        "nvrtc cuda12",
        "cuda13,nvrtc",
        "cuda13 nvrtc",
        "nvrtc cuda13",
    ],
)
def test_nvrtc_harms_neither_extra_together_before_or_after(node, extras):
    for extra in extras.split():
        node.uv_install(f".[{extra}]")
    node.pip("check")
    assert node.libraries() == libraries_of(extras)
    node.assert_runs([*WORKLOADS, "fp16"])


@pytest.mark.parametrize("resolution", ["highest", "lowest-direct"])
def test_nvrtc_alone_compiles(node, resolution):
    node.uv_install(f"--resolution={resolution}", ".[nvrtc]")
    assert node.libraries() == {"libnvrtc.so.12"}


@pytest.mark.parametrize("extra", ["cuda13", "cuda12"])
def test_the_images_pins_run_every_workload_and_suite(node, extra):
    node.uv_install("--constraint=constraints.txt", f".[{extra}]")
    assert node.libraries() == libraries_of(extra)
    node.assert_runs([*registry.built_in(), *registry.suites()])


@pytest.mark.parametrize("packages", [[], ["cupy-cuda12x"]], ids=["base", "cupy-alone"])
def test_the_command_in_the_error_mends_the_install(node, packages):
    """Without it nothing runs, which also shows that the system's CUDA is hidden."""
    node.uv_install(".", "pip", *packages)
    assert "NVRTC, the CUDA compiler, is not" in node.run("python", "-c", PROBE, expect=1).stderr
    measure = ("measure", "-w", "stream", "--gpus", "0", "--out", "run")
    error = node.run("wattsweep", *measure, expect=1).stderr
    (command,) = re.findall(r"`([^`]+ pip install [^`]+)`", " ".join(error.split()))
    subprocess.run([*shlex.split(command), "-q"], cwd=node.folder, check=True)
    node.assert_runs(WORKLOADS)
