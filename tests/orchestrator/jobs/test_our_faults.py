"""Whatever fails on our side, the user's job runs once and to its own end."""

import shutil
import signal

import pytest

import wattsweep
from tests.support.training_job import TrainingJob
from wattsweep.updates import LiveReading, Printed
from wattsweep_core.flags import Flag
from wattsweep_core.point import Status

pytestmark = pytest.mark.slow

RUN = ("run", "--core", 1200)
TUNE = ("tune", "--keep-running", "--preset", "quick", "--precision", "20%", "--core", 1200)


def test_a_long_checkpoint_after_a_clock_change_does_not_end_the_job(start):
    checkpoint = {"name": "checkpoint", "first": 12, "every": 10**6, "idle_s": 15}
    watched = start(*TUNE, work=0.1, pauses=[checkpoint])
    watched.wait_for(lambda: watched.job.spans("checkpoint"))
    watched.wait_for(lambda: "core 1200 MHz:" in watched.stderr)
    assert (watched.end_job(), watched.job.starts) == (0, 1)
    assert "sensors " not in watched.stderr  # that they were silent, or not read


def test_a_full_disk_costs_samples_and_nothing_else(start):
    watched = start(*RUN, exit_code=7)
    watched.fill_disk()
    watched.wait_for(lambda: "The job goes on" in watched.stderr)
    watched.wait_for_steps(3)
    assert watched.gpus.state().core_lock == (1200, 1200)
    assert watched.end_job() == 7
    assert "Traceback" not in watched.stderr


def test_a_run_whose_folder_is_removed_is_saved_elsewhere(start, tmp_path):
    watched = start("measure")
    shutil.rmtree(watched.run)
    assert watched.end_job() == 0
    (saved,) = tmp_path.glob("wattsweep-*/run")
    assert f"saved in {saved} instead" in watched.stderr
    assert wattsweep.open_run(saved).points[0].energy_j > 0


def test_silent_sensors_leave_a_gap_and_the_counter_still_gives_the_energy(start):
    watched = start(*RUN, "--lease", "2s")
    watched.gpus.hang("*EnergyConsumption", seconds=7, times=1)
    watched.wait_for(lambda: "has its setting again" in watched.stderr)
    watched.wait_for(lambda: "the samples have a gap" in watched.stderr)
    assert watched.end_job() == 0
    (point,) = wattsweep.open_run(watched.run).points
    assert {Flag.SENSOR_GAP, Flag.SETTING_LAPSED} <= set(point.flags)
    assert point.energy_j == pytest.approx(watched.job.used().energy_j, rel=0.15)


def test_after_a_stall_the_setting_is_applied_again_and_nobody_else_is_blamed(start):
    watched = start(*RUN, "--lease", "2s")
    watched.process.send_signal(signal.SIGSTOP)
    watched.wait_for(lambda: watched.gpus.state().core_lock is None)
    watched.process.send_signal(signal.SIGCONT)
    watched.wait_for(lambda: "has its setting again" in watched.stderr)
    watched.wait_for(lambda: watched.gpus.state().core_lock == (1200, 1200))
    assert watched.end_job() == 0
    run = wattsweep.open_run(watched.run)
    assert Flag.SETTING_LAPSED in run.points[0].flags
    assert any("ran at the default for up to" in note for note in run.manifest.notes)
    assert "Slurm" not in watched.stderr


def test_tuning_goes_on_after_its_guard_is_killed(start):
    watched = start(*TUNE)
    watched.wait_for(lambda: watched.gpus.state().core_lock)
    watched.signal_guard(signal.SIGKILL)
    calls = len(watched.gpus.setter_calls())
    watched.wait_for(lambda: any(call.arguments for call in watched.gpus.setter_calls()[calls:]))
    assert (watched.end_job(), watched.job.starts) == (0, 1)


@pytest.mark.parametrize(
    ("command", "bug"),
    [
        (RUN, "wattsweep_agents.trial:TrialMonitor.poll"),
        (TUNE, "wattsweep.coordination.coordinator:Coordinator._gather"),
    ],
    ids=["agent", "coordinator"],
)
def test_after_a_bug_of_ours_the_job_finishes_at_the_default_and_is_measured(start, command, bug):
    watched = start(*command, bug=bug, exit_code=5)
    watched.start_bug()
    watched.wait_for(lambda: "the job is left to finish" in watched.stderr)
    watched.wait_for(lambda: watched.gpus.state().core_lock is None)
    watched.wait_for_steps(20)
    assert (watched.end_job(), watched.job.starts) == (5, 1)
    run = wattsweep.open_run(watched.run)
    assert run.manifest.exit_code == 5
    if command is RUN:
        assert run.points[0].energy_j == pytest.approx(watched.job.used().energy_j, rel=0.3)
    else:
        assert any("The whole job took" in note for note in run.manifest.notes)


def test_a_reader_of_our_notes_that_has_gone_changes_nothing(start):
    watched = start(*RUN)
    watched.stop_reading_stderr()
    for _ in range(2):  # each is worth a note
        watched.signal_guard(signal.SIGKILL)
        calls = len(watched.gpus.setter_calls())
        watched.wait_for(lambda n=calls: any(c.arguments for c in watched.gpus.setter_calls()[n:]))
        watched.wait_for_steps(10)
    assert watched.end_job() == 0


def test_a_callback_that_raises_is_a_warning_and_still_gets_all_the_output(gpus):
    job, printed = TrainingJob(gpus, steps=30, report="print"), []

    def on_update(update):
        if isinstance(update, Printed):
            printed.append(update.text)
        if isinstance(update, LiveReading):
            raise KeyError("dashboard")

    with gpus.activate(), pytest.warns(UserWarning, match="dashboard"):
        result = wattsweep.run(job.argv, core=1200, gpus=0, output="capture", on_update=on_update)
    assert (result.exit_code, result.points[0].status) == (0, Status.OK)
    assert "".join(printed).splitlines() == [f"step {number}" for number in range(1, 31)]
