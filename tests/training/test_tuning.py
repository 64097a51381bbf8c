"""Real torchrun, Trainer and Lightning are tuned, and run once to their own end."""

import json
import os
import subprocess

import pytest

from tests.support.cli import cli_argv
from tests.support.real_training import RealTraining
from tests.support.standin import StandIn
from tests.support.waiting import wait_until

pytestmark = pytest.mark.slow
FLAGS = ("--preset", "quick", "--precision", "20%", "--core", "1200", "--out", "run", "--json")
EPOCH = {"work": 0.15, "batches": 24, "eval_batches": 5}


def tuned(job, gpus):
    """The answer, and what the user was told. The job is asked to end once there is an answer."""
    found = [gpus.state(gpu) for gpu in range(len(gpus.uuids))]
    log = job.folder / "log.txt"
    with log.open("w") as errors:
        process = subprocess.Popen(
            cli_argv("tune", "--keep-running", *FLAGS, "--", *job.argv),
            cwd=job.folder,
            env=os.environ | job.env,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=errors,
        )
        try:
            wait_until(lambda: process.poll() is not None or "runs on" in log.read_text(), 600)
        finally:
            job.stop()
            document = process.communicate(timeout=600)[0]
    assert process.returncode == 0, log.read_text()[-3000:]
    assert (len(job.spans("start")), len(job.spans("end"))) == (1, 1)
    assert [gpus.state(gpu) for gpu in range(len(gpus.uuids))] == found
    (answer,) = json.loads(document)["recommendations"]
    assert (answer["per"], answer["core_mhz"], answer["confirmed"]) == ("step", 1200, True), answer
    return answer, log.read_text()


def assert_plausible(answer, gpus):
    """The frameworks' own time on the CPU, in which the GPU idles, dilutes the truth."""
    slow, usual = gpus.truth(core_mhz=1200), gpus.truth()
    true_saving = 1 - slow.energy_j / usual.energy_j
    assert 0.6 * true_saving < answer["energy_saving"] < true_saving + 0.05
    assert 0 < answer["slowdown"] < slow.time_s / usual.time_s - 1 + 0.1


def test_torchrun_with_two_ranks_is_tuned_by_its_bars(tmp_path):
    gpus = StandIn(tmp_path / "nvml", gpus=2)
    job = RealTraining(gpus, tmp_path / "job", "ddp.py", ranks=2, **EPOCH)
    answer, told = tuned(job, gpus)
    assert_plausible(answer, gpus)
    assert "Steps are read from the bar 'Epoch" in told
    assert "other nodes" not in told
    assert answer["gpus_per_job"] == 2
    # Both ranks draw each step, and it counts once.
    step_j = 2 * EPOCH["work"] * gpus.truth().energy_j
    assert answer["default_energy_j"] == pytest.approx(step_j, rel=0.25)


@pytest.mark.parametrize("script", ["with_trainer.py", "with_lightning.py"])
def test_a_framework_is_tuned_by_its_callback(tmp_path, script):
    gpus = StandIn(tmp_path / "nvml")
    job = RealTraining(gpus, tmp_path / "job", script, callback=True, **EPOCH)
    answer, told = tuned(job, gpus)
    assert_plausible(answer, gpus)
    assert "Steps are read from" not in told
    assert {"steps", "eval", "checkpoint"} <= {phase["name"] for phase in answer["phases"]}
