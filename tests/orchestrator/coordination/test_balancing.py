"""Balancing within a job's search, and the hold that follows it, on scripted trials."""

from itertools import count

import pytest

from wattsweep.coordination.workload_search import WorkloadSearch
from wattsweep.updates import Note
from wattsweep_analysis.goal import Goal
from wattsweep_analysis.search import Tuning
from wattsweep_core.gpu import Source
from wattsweep_core.point import Phase, Point
from wattsweep_core.setting import DEFAULT, Setting
from wattsweep_core.specs import CommandSpec

GOAL = Goal(max_slowdown=0.05)
CANDIDATES = [Setting(mhz) for mhz in range(1080, 1981, 100)]


class Job:
    """Two GPUs, of which the second has less to do."""

    def __init__(self):
        self.works, self.notes, self.requests = [1.0, 0.7], [], []
        self._ids = count()
        self.search = WorkloadSearch(
            CommandSpec("job", ("job",), ".", {}, counts_steps=True),
            lambda: Tuning(CANDIDATES, DEFAULT, GOAL, max_points=3),
            GOAL,
            holds=True,
            tell=self.notes.append,
            balance_among=CANDIDATES,
        )

    def has_said(self, words):
        return any(words in note.text for note in self.notes if isinstance(note, Note))

    def run_until(self, words, most_trials=60):
        for _ in range(most_trials):
            if self.has_said(words):
                break
            self.requests.append(request := self.search.ask())
            self.search.tell(self._rows(request))
        return self.has_said(words)

    def _rows(self, request):
        number, settings = next(self._ids), request.gpu_settings or [request.setting] * 2
        speeds = [(setting.core_mhz or 1980) / 1980 for setting in settings]
        busy_s = [work / speed for work, speed in zip(self.works, speeds, strict=True)]
        time_s, rows = max(busy_s) * (1 + 0.0002 * (number % 3)), []
        for gpu, (setting, speed, own_s) in enumerate(zip(settings, speeds, busy_s, strict=True)):
            energy_j = 70 * time_s + 500 * speed**3 * own_s
            rows.append(
                Point(
                    trial_id=f"t{number}",
                    workload="job",
                    gpu_uuid=f"GPU-{gpu}",
                    source=Source.NVML,
                    core_mhz=setting.core_mhz,
                    achieved_core_mhz=1980 * speed,
                    is_default=request.is_default,
                    phase=request.phase,
                    search_round=request.search_round,
                    per="step",
                    first_step=10.0 * number,
                    iterations=10.0,
                    time_s=time_s,
                    time_s_low=0.999 * time_s,
                    time_s_high=1.001 * time_s,
                    energy_j=energy_j,
                    energy_j_low=0.999 * energy_j,
                    energy_j_high=1.001 * energy_j,
                    power_w=energy_j / time_s,
                )
            )
        return rows


@pytest.fixture
def balanced():
    job = Job()
    assert job.run_until("Balancing lowers 1 of the 2 GPUs"), job.notes
    return job


def test_no_long_phase_of_the_users_job_is_left_at_a_probe(balanced):
    probes = [request for request in balanced.requests if request.phase is Phase.BALANCE]
    assert len(probes) > 8
    for probe in probes:
        assert probe.watch.phases.default == DEFAULT
        assert probe.watch.phases.steps == min(probe.gpu_settings, key=lambda own: own.height)


def test_a_job_that_stays_as_it_is_stays_balanced(balanced):
    assert not balanced.run_until("tuned anew.", most_trials=20)
    settings = tuple(balanced.search.balance.settings.values())
    assert {request.gpu_settings for request in balanced.requests[-19:]} == {settings, ()}


def test_a_job_whose_lowered_gpu_gets_more_work_is_tuned_anew(balanced):
    """It is then 7% slower, which is too little to pass for a change without a check."""
    assert not balanced.run_until("tuned anew.", most_trials=2)
    first, second = (own.core_mhz or 1980 for own in balanced.search.balance.settings.values())
    balanced.works[1] = 1.07 * second / first
    assert balanced.run_until("tuned anew.", most_trials=4)
