"""A GPU that the job is given and does not use."""

import pytest

import wattsweep
from tests.support.training_job import TrainingJob
from tests.support.watched_job import WatchedJob
from wattsweep_core.flags import Flag

pytestmark = pytest.mark.slow


def test_it_goes_back_to_its_default_while_the_job_runs(gpus, tmp_path):
    job = TrainingJob(gpus, signal_checkpoint_s=0)
    job.argv = ["env", f"CUDA_VISIBLE_DEVICES={gpus.uuids[1]}", *job.argv]
    with WatchedJob(gpus, job, tmp_path, "run", "--core", 1200) as watched:
        watched.wait_for_steps()
        watched.wait_for(lambda: gpus.state(0).core_lock is None)
        assert gpus.state(1).core_lock == (1200, 1200)
        assert watched.end_job() == 0
    idle, used = wattsweep.open_run(watched.run).points
    assert Flag.IDLE_GPU in idle.flags
    assert not {Flag.NOT_APPLIED, Flag.CLOCK_NOT_HELD} & set(idle.flags)
    assert Flag.IDLE_GPU not in used.flags


def test_it_stays_out_of_the_answer(gpus, tmp_path):
    job = ["env", f"CUDA_VISIBLE_DEVICES={gpus.uuids[1]}", *TrainingJob(gpus, work=0.02).argv]
    with gpus.activate():
        tuned = wattsweep.tune(
            command=job, core=1200, preset="quick", precision=0.2, out=tmp_path / "run"
        )
    (found,) = tuned.answer.recommendations
    assert found.gpus_per_job == 1
    assert all(
        (Flag.IDLE_GPU in p.flags) == (p.gpu_uuid == gpus.uuids[0])
        for p in tuned.run.points
        if p.job_phase is None
    )
