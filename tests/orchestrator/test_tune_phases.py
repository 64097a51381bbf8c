"""A job with phases through `tune`, `resume` and `run --from`, in real time on the stand-in."""

import signal
import subprocess

import pytest

import wattsweep
from tests.support.cli import cli_argv, run_cli, run_json
from tests.support.standin import StandIn
from tests.support.training_job import TrainingJob
from tests.support.waiting import wait_until
from wattsweep_core.point import Phase

pytestmark = pytest.mark.slow

QUICK = ("--preset", "quick", "--precision", "20%", "--out", "run")
EVALUATION = {"name": "eval", "every": 15, "work": 0.6, "memory_share": 0.0, "marked": True}


@pytest.fixture
def gpus(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with StandIn(tmp_path / "nvml").activate() as stand_in:
        found = stand_in.state()
        yield stand_in
        assert stand_in.state() == found


def test_run_keeps_the_setting_in_measured_phases_and_drops_it_in_others(gpus):
    job = TrainingJob(gpus, memory_share=0.8, pauses=[EVALUATION])
    (found,) = run_json("tune", *QUICK, "--core", 1200, "--", *job.argv)["recommendations"]
    truth = job.cost(core_mhz=1200).time_s / job.cost().time_s - 1
    assert [phase["name"] for phase in found["phases"]] == ["steps", "eval"]
    assert found["slowdown"] == pytest.approx(truth, abs=0.12)
    assert found["slowdown"] > found["phases"][0]["slowdown"] + 0.1

    unseen = EVALUATION | {"name": "sample", "every": 20, "work": 4}
    job = TrainingJob(gpus, memory_share=0.8, steps=31, pauses=[EVALUATION, unseen])
    run_cli("run", "--from", "run", "--out", "applied", "--", *job.argv)
    stretch = {s.name: (s.end_s - s.start_s) / s.work for s in job.spans() if s.work}
    assert stretch["eval"] > 1.5
    assert stretch["sample"] < 1.3
    (point,) = wattsweep.open_run("applied").points
    assert point.usable


def test_a_killed_tune_is_resumed_without_trying_a_setting_again(gpus, tmp_path):
    job = TrainingJob(gpus)
    argv = cli_argv("tune", *QUICK, "--core", "900,1200,1500", "--", *job.argv)

    def searched():
        points = wattsweep.open_run("run").points if job.starts else ()
        return [p.core_mhz for p in points if p.phase is Phase.SEARCH and p.per == "step"]

    with subprocess.Popen(argv, stderr=subprocess.DEVNULL) as first:
        wait_until(lambda: len(searched()) >= 2, timeout_s=120)
        first.send_signal(signal.SIGKILL)
    wait_until(lambda: gpus.state().core_lock is None and not gpus.get("loading"), timeout_s=30)
    (found,) = run_json("resume", "run")["recommendations"]
    assert found["confirmed"]
    assert sorted(filter(None, searched())) == [900, 1200, 1500]
    assert "already complete" in run_cli("resume", "run").stderr
    assert job.starts == 2
