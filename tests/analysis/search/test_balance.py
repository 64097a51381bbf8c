"""Balancing, on noisy jobs whose steps end when their slowest GPU is done."""

import random
from dataclasses import replace
from itertools import count

import pytest

from wattsweep_analysis.goal import Goal
from wattsweep_analysis.search.balance import Balancing
from wattsweep_core.gpu import Source
from wattsweep_core.point import Point, Status
from wattsweep_core.setting import Setting

COMMON = Setting(1800)
CANDIDATES = [Setting(mhz) for mhz in range(660, 1981, 15)]


class Job:
    """A GPU that waits spins, as under NCCL, and a part of each step is spent on the network."""

    def __init__(self, works, noise=0.002, coupling=0.0):
        self._works, self._noise, self._coupling = works, noise, coupling
        self._rng, self._ids = random.Random(1), count()

    def truth(self, settings):
        busy_s = [
            w * (0.2 + 0.8 * (1980 / s.core_mhz) ** 0.9)
            for w, s in zip(self._works, settings, strict=True)
        ]
        time_s = 0.15 + max(busy_s) + self._coupling * sum(busy_s)
        powers_w = [120 + 480 * (setting.core_mhz / 1980) ** 2.6 for setting in settings]
        return time_s, [p * (b + 0.4 * (time_s - b)) for p, b in zip(powers_w, busy_s, strict=True)]

    def rows(self, settings):
        time_s, energies_j = self.truth(settings)
        trial_id, luck = str(next(self._ids)), self._rng.gauss(1, self._noise)
        return [
            Point(
                trial_id=trial_id,
                workload="job",
                gpu_uuid=f"GPU-{gpu}",
                source=Source.SIMULATED,
                core_mhz=setting.core_mhz,
                time_s=time_s * luck,
                energy_j=energy_j * luck,
                power_w=energy_j / time_s,
            )
            for gpu, (setting, energy_j) in enumerate(zip(settings, energies_j, strict=True))
        ]

    def balanced(self, rows=None, common_high=None):
        points = self.rows([COMMON] * len(self._works))
        goal = Goal(max_slowdown=0.05)
        balancing = Balancing(COMMON, 0.04, CANDIDATES, points, goal, common_high)
        self.trials = 0
        while settings := balancing.ask():
            self.trials += 1
            balancing.tell((rows or self.rows)(settings))
        return balancing.result


@pytest.mark.parametrize("per_node", [1, 8])
def test_gpus_that_wait_are_lowered_and_the_saving_is_true(per_node):
    job = Job([work for work in (0.8, 1.0, 0.9, 0.75) for _ in range(per_node)])
    balance = job.balanced()
    settings = list(balance.settings.values())
    clocks_mhz = [setting.core_mhz for setting in settings[::per_node]]
    assert clocks_mhz[3] < clocks_mhz[0] < clocks_mhz[2] < clocks_mhz[1] == 1800
    (time_s, energies_j), (usual_s, usual_j) = map(job.truth, (settings, [COMMON] * len(settings)))
    assert time_s / usual_s * 1.04 <= 1.05
    assert (
        0.1 < 1 - sum(energies_j) / sum(usual_j) == pytest.approx(balance.energy_saving, abs=0.01)
    )
    assert job.trials <= 22


def test_an_even_job_keeps_its_common_setting():
    balance = Job([1.0] * 4).balanced()
    assert not balance.is_kept
    assert not balance.settings


def test_nothing_is_kept_that_breaks_the_limit():
    balance = Job([1.0, 0.6, 0.6], coupling=0.5).balanced()
    assert not balance.is_kept


def test_a_job_too_noisy_to_show_that_it_keeps_the_limit_is_not_balanced():
    assert not Job([1.0, 0.97], noise=0.03).balanced().is_kept


def test_trials_that_fail_end_it():
    job = Job([1.0, 0.7])
    balance = job.balanced(
        rows=lambda _: [
            Point(trial_id="t", workload="job", status=Status.FAILED, source=Source.SIMULATED)
        ]
    )
    assert (balance.is_kept, job.trials) == (False, 2)


@pytest.mark.parametrize(("common_high", "is_kept"), [(0.045, True), (0.08, False)])
def test_the_doubt_about_the_common_settings_slowdown_counts(common_high, is_kept):
    assert Job([1.0, 0.7]).balanced(common_high=common_high).is_kept == is_kept


def test_a_probe_that_noise_has_slowed_does_not_pass_for_a_gpu_without_slack():
    job = Job([1.0, 0.3], noise=0.0001)

    def rows(settings):
        luck = 1.02 if job.trials in (3, 4) else 1.0  # each GPU is lowered alone
        own = (replace(row, time_s=row.time_s * luck) for row in job.rows(settings))
        return [replace(row, time_s_high=row.time_s * luck) for row in own]

    assert [own.core_mhz for own in job.balanced(rows).settings.values()] == [1800, 1080]
