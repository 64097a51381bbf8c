"""What real training frameworks report, against what their models logged."""

from contextlib import closing
from itertools import pairwise

import pytest

from tests.support.commands import command_spec
from tests.support.real_training import RealTraining
from tests.support.standin import StandIn
from tests.support.waiting import wait_until
from wattsweep_workloads.commands import Command

pytestmark = pytest.mark.slow
FRAMEWORKS = ["with_trainer.py", "with_lightning.py"]


def heard_from(job, gpus):
    """Its steps, and its phases as (name, start, end)."""
    spec = command_spec(job.argv, env=job.env, cwd=str(job.folder), counts_steps=True)
    with closing(Command(spec, gpus.uuids)) as command:
        command.launch()
        wait_until(command.poll, timeout_s=600)
        events, marks = command.take_progress(), command.take_marks()
    assert marks[-1].name is None
    return events, [(a.name, a.time_s, b.time_s) for a, b in pairwise(marks) if a.name]


def phases_at(spans, phases):
    middles_s = [(span.start_s + span.end_s) / 2 for span in spans]
    return [next((name for name, a, b in phases if a < at_s < b), None) for at_s in middles_s]


@pytest.mark.parametrize("script", FRAMEWORKS)
def test_a_callback_reports_each_optimiser_step_and_marks_the_pauses(tmp_path, script):
    gpus = StandIn(tmp_path / "nvml")
    shape = {"epochs": 2, "batches": 12, "accumulate": 2, "eval_batches": 3, "save_s": 0.2}
    job = RealTraining(gpus, tmp_path / "job", script, callback=True, **shape)
    events, phases = heard_from(job, gpus)
    assert [event.done for event in events] == list(range(1, 13))
    batches = job.spans("train")
    for event in events:
        assert sum(batch.end_s < event.time_s for batch in batches) == 2 * event.done
    assert set(phases_at(batches, phases)) == {None}
    assert set(phases_at(job.spans("eval"), phases)) == {"eval"}
    assert set(phases_at(job.spans("checkpoint"), phases)) == {"checkpoint"}


@pytest.mark.parametrize("script", FRAMEWORKS)
def test_an_unchanged_job_is_followed_by_its_bars(tmp_path, script):
    gpus = StandIn(tmp_path / "nvml")
    shape = {"epochs": 2, "batches": 20, "eval_batches": 5, "save_s": 0.2, "work": 0.12}
    job = RealTraining(gpus, tmp_path / "job", script, **shape)
    events, phases = heard_from(job, gpus)
    # Counting begins once the bar has been chosen, and from then on no step is lost or added.
    assert 20 < events[-1].done <= 38
    assert set(phases_at(job.spans("train"), phases)) == {None}
    assert phases_at(job.spans("eval"), phases)[-4:-1] == ["eval"] * 3
    assert [name for name, *_ in phases] == ["eval", "eval"]
