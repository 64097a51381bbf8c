"""Signals reach the job, and however it ends it gets its time, its energy and its exit code."""

import json
import os
import signal
import subprocess
import time

import pytest

import wattsweep
from tests.support.cli import cli_argv, run_cli, run_json
from tests.support.commands import living, shell
from tests.support.training_job import TrainingJob
from tests.support.waiting import wait_until
from wattsweep_core.point import Status

pytestmark = pytest.mark.slow

RUN = ("run", "--core", 1200)
TUNE = ("tune", "--preset", "quick", "--precision", "20%", "--core", 1200)


@pytest.mark.parametrize("command", [RUN, (*TUNE, "--keep-running")], ids=["run", "tune"])
def test_the_job_saves_on_sigusr1_and_on_sigterm_and_the_gpu_goes_back_first(start, command):
    watched = start(*command, signal_checkpoint_s=3, exit_code=9)
    watched.process.send_signal(signal.SIGUSR1)
    watched.wait_for(lambda: watched.job.spans("SIGUSR1"))
    watched.wait_for_steps()
    watched.process.send_signal(signal.SIGTERM)
    assert watched.finish() == 9
    assert len(watched.job.spans("SIGTERM")) == 1
    assert "SIGTERM has been passed on to the job. The GPUs go back" in watched.stderr


def test_with_a_grace_period_a_job_that_outstays_it_is_killed(start):
    watched = start("measure", "--grace", "0.5s", signal_checkpoint_s=600)
    watched.process.send_signal(signal.SIGTERM)
    assert watched.finish() == 128 + signal.SIGKILL
    (point,) = wattsweep.open_run(watched.run).points
    assert (point.status, point.energy_j > 0) == (Status.FAILED, True)


def test_ctrl_c_ends_the_job_as_it_would_alone_and_the_job_is_measured(start):
    watched = start(*RUN, signal_checkpoint_s=None)
    watched.wait_for_steps(20)
    watched.process.send_signal(signal.SIGINT)
    assert watched.finish() == 128 + signal.SIGINT
    run = wattsweep.open_run(watched.run)
    assert run.manifest.exit_code == 130
    assert run.points[0].energy_j >= 0.9 * watched.job.used().energy_j


@pytest.mark.parametrize(
    ("flags", "shape", "code", "reason"),
    [
        ((), {"steps": 30, "exit_code": 3}, 3, "exited with code 3"),
        (("--timeout", "5s"), {}, 124, "timed out"),
    ],
    ids=["fails", "times out"],
)
def test_a_job_that_fails_still_gets_its_figures(gpus, tmp_path, flags, shape, code, reason):
    job = TrainingJob(gpus, report="", **shape)
    flags = ("--gpus", 0, "--out", tmp_path / "run", *flags)
    document = run_json("measure", *flags, "--", *job.argv, env=gpus.env, expect=code)
    (point,) = document["points"]
    assert (document["exit_code"], point["status"]) == (code, "failed")
    assert reason in point["reason"]
    idle_j = gpus.get("idle_w") * (point["time_s"] - job.used().time_s)
    assert point["energy_j"] == pytest.approx(job.used().energy_j + idle_j, rel=0.06)


def test_an_exit_code_is_stored_only_where_there_was_a_job(gpus, tmp_path):
    run_cli("measure", "--gpus", 0, "--out", tmp_path / "job", "--", "true", env=gpus.env)
    wattsweep.measure(simulate="a100", workloads="gemm", preset="quick", out=tmp_path / "kernel")
    job, kernel = (
        json.loads((tmp_path / n / "manifest.json").read_text()) for n in ("job", "kernel")
    )
    assert job["exit_code"] == 0
    assert "exit_code" not in kernel


def test_if_wattsweep_is_killed_the_job_is_ended_after_it_has_saved(start):
    watched = start(*RUN, signal_checkpoint_s=3)
    watched.process.kill()
    wait_until(lambda: watched.job.has_ended)
    assert watched.job.spans("SIGTERM")


def test_a_job_that_is_left_running_outlives_wattsweep_with_its_output(start):
    flags = ("--keep-running", "--leave-running", "--step-pattern", "^step ")
    watched = start(*TUNE, *flags, report="print")
    watched.wait_for(lambda: watched.gpus.state().core_lock)
    watched.process.kill()
    wait_until(lambda: watched.gpus.state().core_lock is None)
    later = len(watched.job.spans("step")) + 30
    wait_until(lambda: f"step {later}\n" in watched.stdout)
    watched.end_job()
    wait_until(lambda: not living([watched.job.spans("start")[0].pid]))


def test_plain_tune_says_that_it_ends_the_job_and_lets_it_save(gpus, tmp_path):
    job = TrainingJob(gpus, signal_checkpoint_s=3)
    saving = (*shell('trap : TERM; "$@"; echo saved'), "sh", *job.argv)
    flags = ("--gpus", 0, "--grace", "1m", "--out", tmp_path / "run")
    done = run_cli(*TUNE, *flags, "--", *saving, env=gpus.env, expect=None)
    assert "is sent SIGTERM, and has 60 s" in done.stderr
    assert (job.has_ended, "saved\n" in done.stdout) == (True, True)


def test_plain_tune_says_so_each_time_that_it_starts_a_job_again(gpus, tmp_path):
    job = TrainingJob(gpus, steps=60, work=0.03)
    flags = ("--gpus", 0, "--out", tmp_path / "run")
    done = run_cli(*TUNE, *flags, "--", *job.argv, env=gpus.env, expect=None)
    assert job.starts > 1
    assert done.stderr.count("started again") == job.starts - 1


def test_a_slow_reader_gets_all_that_a_tuned_job_printed(gpus, tmp_path):
    job = shell(f"seq 18000; touch {tmp_path}/ended")  # more than one pipe holds
    flags = ("--keep-running", "--gpus", 0, "--out", tmp_path / "run")
    argv, env = cli_argv(*TUNE, *flags, "--", *job), os.environ | gpus.env
    with subprocess.Popen(argv, env=env, stdout=subprocess.PIPE, text=True) as process:
        wait_until((tmp_path / "ended").exists, 120)
        time.sleep(6)
        assert "\n17999\n18000\n" in process.stdout.read()
    assert process.returncode == 0
