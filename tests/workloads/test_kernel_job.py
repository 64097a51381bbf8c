"""The real runner process, on the stand-in for CuPy."""

import csv
import json
import os
import sys
import time
from contextlib import ExitStack, closing
from dataclasses import replace
from itertools import pairwise
from statistics import median

import psutil
import pytest

from tests.support.cli import run_cli
from tests.support.fake_cupy import fake_cupy_env
from tests.support.standin import StandIn
from tests.support.waiting import wait_until
from wattsweep_core.account import Account
from wattsweep_core.errors import CudaUnavailableError, WorkloadFailedError, WorkloadSkippedError
from wattsweep_core.gpu import GpuInfo, Source
from wattsweep_core.jobs import LoopingJob
from wattsweep_core.work import Level
from wattsweep_workloads.catalogue import resolve
from wattsweep_workloads.kernel_job import KernelJob, check_cuda

GPU = GpuInfo("GPU-1234", 3, "NVIDIA A100", "node", Source.NVML)


@pytest.fixture
def use_fake(monkeypatch, tmp_path):
    def use(**options):
        for name, value in fake_cupy_env(log=tmp_path / "log", **options).items():
            monkeypatch.setenv(name, value)

    return use


@pytest.fixture
def open_job(use_fake):
    with ExitStack() as jobs:

        def open_one(text, hang_s=60.0, **options):
            use_fake(**options)
            return jobs.enter_context(closing(KernelJob(resolve([text])[0], GPU, hang_s=hang_s)))

        yield open_one


def launches(tmp_path):
    return [json.loads(line) for line in (tmp_path / "log").read_text().splitlines()]


def wait_for_marks(job, count):
    marks = []
    wait_until(lambda: len(marks) >= count or marks.extend(job.take_progress()))
    return marks


@pytest.mark.parametrize(
    ("text", "fault", "is_graph"),
    [("stream", "", True), ("stream", "no-graphs", False), ("gemm", "", False)],
)
def test_marks_give_the_gpus_own_time_per_iteration(open_job, tmp_path, text, fault, is_graph):
    job = open_job(text, kernel_s=0.002, fault=fault)
    assert isinstance(job, LoopingJob)
    started_s = time.monotonic()
    job.start()
    marks = wait_for_marks(job, 40)
    job.stop()
    marks += job.take_progress()

    assert started_s <= marks[0].time_s < marks[-1].time_s <= time.monotonic()
    per_iteration_s = [(b.time_s - a.time_s) / (b.done - a.done) for a, b in pairwise(marks)]
    assert median(per_iteration_s) == pytest.approx(0.002, rel=0.01)
    assert launches(tmp_path)[-1]["is_graph"] == is_graph
    assert {launch["visible"] for launch in launches(tmp_path)} == {GPU.uuid}


def test_marks_count_every_iteration_across_stops(open_job, tmp_path):
    job = open_job("stream:n=4k")
    assert job.work.traffic_bytes == {Level.DRAM: 12 * 4096}
    warm_up, done = len(launches(tmp_path)), 0
    for wanted_marks in (3, 0, 3):
        job.start()
        marks = wait_for_marks(job, wanted_marks)
        job.stop()
        marks += job.take_progress()
        assert marks[0].done == done
        done = marks[-1].done
    assert done == sum(launch["count"] for launch in launches(tmp_path)[warm_up:])


def test_an_iteration_longer_than_a_batch_runs_alone_with_the_next_queued(open_job, tmp_path):
    job = open_job("stream", kernel_s=0.05)
    job.start()
    marks = wait_for_marks(job, 6)
    job.stop()
    assert [mark.done for mark in marks[:3]] == [0, 1, 2]
    assert 0 < median(launch["queued_s"] for launch in launches(tmp_path)[-5:]) <= 0.05


@pytest.mark.slow
@pytest.mark.parametrize(
    ("fault", "reason"),
    [("sticky", "cudaErrorIllegalAddress"), ("crash", "SIGKILL"), ("hang", "no progress")],
)
def test_a_fault_ends_the_process_and_the_next_job_works(open_job, tmp_path, fault, reason):
    job = open_job("stream", hang_s=2.0, fault=f"{fault}:{tmp_path / 'now'}")
    processes = job.process_ids()
    assert processes
    (tmp_path / "now").touch()
    job.start()
    with pytest.raises(WorkloadFailedError, match=reason):
        wait_for_marks(job, 1000)
    job.stop()
    with pytest.raises(WorkloadFailedError, match=reason):
        job.start()
    assert not any(map(psutil.pid_exists, processes))

    following = open_job("stream")
    following.start()
    assert wait_for_marks(following, 2)[-1].done > 0


@pytest.mark.parametrize(
    ("text", "fault", "reason"),
    [("gemm:n=64k", "", "needs 48.0 GiB"), ("gemm", "no-cublas", r"libcublas.*\[cuda12\]")],
)
def test_what_cannot_run_is_skipped_with_the_reason(open_job, text, fault, reason):
    with pytest.raises(WorkloadSkippedError, match=reason):
        open_job(text, fault=fault)


@pytest.mark.parametrize(
    ("fault", "cause", "fix"),
    [
        ("absent", "CuPy is not installed", "wattsweep[cuda13]"),
        ("no-driver", "InsufficientDriver", "nvidia-smi"),
        ("no-nvrtc", "libnvrtc", f"`{sys.executable} -m pip install 'wattsweep[cuda12]'`"),
        ("old-driver", "INVALID_IMAGE", "too new for this driver"),
        ("old-gpu", "INVALID_IMAGE", "too new for this GPU"),
    ],
)
def test_each_missing_part_of_cuda_has_its_own_fix(use_fake, fault, cause, fix):
    use_fake(fault=fault)
    with pytest.raises(CudaUnavailableError, match=cause) as caught:
        check_cuda(GPU)
    assert fix in caught.value.fix


def test_a_job_reports_missing_nvrtc_although_the_check_once_passed(use_fake, open_job):
    use_fake()
    check_cuda(GPU)
    with pytest.raises(CudaUnavailableError, match="libnvrtc"):
        open_job("gemm", fault="no-nvrtc")


def test_a_users_function_runs_from_the_text_that_travelled(use_fake, tmp_path):
    path = tmp_path / "mine.py"
    path.write_text(
        "import cupy\n"
        "def product(n=2):\n"
        "    print('setting up')\n"
        "    a = cupy.ones((n, n))\n"
        "    return lambda: cupy.matmul(a, a), {'items': n, 'item': 'row'}\n"
    )
    (spec,) = resolve([f"{path}:product,n=5"])
    path.unlink()
    use_fake()
    with closing(KernelJob(spec, GPU)) as job:
        assert (job.work.items, job.work.item) == (5, "row")
        job.start()
        assert wait_for_marks(job, 2)[-1].done > 0


@pytest.mark.parametrize(
    ("body", "error", "reason"),
    [
        ("1 / 0", WorkloadFailedError, "at line 3: ZeroDivisionError"),
        ("raise ImportError('libcurand.so.10')", WorkloadSkippedError, r"cupy-cuda12x\[ctk\]"),
        ("cupy.empty(2**40)", WorkloadSkippedError, "does not fit"),
        ("sys.stderr.write('oh no'); os.abort()", WorkloadFailedError, "SIGABRT.*oh no"),
    ],
)
def test_an_error_in_a_users_function_is_reported(open_job, tmp_path, body, error, reason):
    (tmp_path / "mine.py").write_text(f"import cupy, os, sys\ndef step():\n    {body}\n")
    with pytest.raises(error, match=reason):
        open_job(f"{tmp_path}/mine.py:step")


def test_a_users_kernel_that_does_not_compile_shows_the_compilers_words(open_job, tmp_path):
    (tmp_path / "k.cu").write_text("#error not yet\n__global__ void k() {}")
    with pytest.raises(WorkloadFailedError, match=r"does not compile:\n.*not yet"):
        open_job(f"{tmp_path}/k.cu:grid=1,block=1")


def test_the_workload_runs_under_its_account(use_fake, tmp_path):
    (tmp_path / "who.py").write_text(
        "import os\ndef who():\n    return lambda: None, {'items': 1, 'item': os.environ['HOME']}\n"
    )
    (spec,) = resolve([f"{tmp_path}/who.py"])
    account = Account("someone", os.geteuid(), os.getegid(), "/nonexistent")
    use_fake()
    with closing(KernelJob(replace(spec, account=account), GPU)) as job:
        assert job.work.item == account.home


@pytest.mark.slow
def test_a_sweep_measures_a_kernel_and_goes_on_past_one_that_does_not_fit(tmp_path):
    env = StandIn(tmp_path / "nvml", gpus=1).env | fake_cupy_env(kernel_s=0.05)
    sweep = ("sweep", "--observe", "--engine", "inline", "-w", "gemm:n=64k,stream")
    run_cli(*sweep, "--out", tmp_path / "run", env=env)
    exported = run_cli("export", tmp_path / "run").stdout.splitlines()
    rows = {row["workload"]: row for row in csv.DictReader(exported)}
    assert rows["gemm:n=65536"]["status"] == "skipped"
    assert "48.0 GiB" in rows["gemm:n=65536"]["reason"]
    assert rows["stream"]["status"] == "ok"
    assert float(rows["stream"]["time_s"]) > 0.049
