"""The tuner and the governor in virtual time, judged by the server's own log of its requests."""

from collections import Counter
from unittest import mock

import numpy as np
import pytest

import wattsweep
from tests.support.llm_server import Server, Traffic, at_clock, listed, poisson
from tests.support.llm_server.engine import place
from tests.support.queue_server import QueueServer
from tests.support.virtual_serving import LADDER, VirtualServing
from wattsweep import Verdict
from wattsweep_analysis.serving.choice import Choice
from wattsweep_analysis.serving.governor import Governor
from wattsweep_analysis.serving.model import ServerModel
from wattsweep_analysis.serving.status import State
from wattsweep_analysis.serving.watcher import Watcher
from wattsweep_core.errors import InputError, WorkloadFailedError
from wattsweep_core.reading import Reading

pytestmark = pytest.mark.slow

TABLE = "a100pcie-14b"
WITHIN_25 = ["ttft:mean=+25%", "itl:mean=+25%"]


def rise(truth, default, signal):
    return truth.latency_s(signal, "mean") / default.latency_s(signal, "mean") - 1


def saving_governor(traffic, until_s=120):
    serving = VirtualServing(Server(TABLE, traffic), WITHIN_25)
    governor = serving.governor()
    steps = serving.steps(governor)
    next(step for step in steps if step.elapsed_s > until_s and governor.state is State.SAVING)
    assert governor.setting.core_mhz
    return serving.server, governor, steps


def settings_during(steps, duration_s):
    """The locks that are in force over the next reads."""
    return [next(steps).setting.core_mhz for _ in range(int(4 * duration_s))]


def test_a_tuned_clock_keeps_its_targets_under_the_headroom():
    found = VirtualServing(Server(TABLE, poisson(1.4, 400)), WITHIN_25).tuned(budget_s=400)
    busier, core_mhz = poisson(1.4 * 1.25, 900, seed=1), LADDER.setting(found.depth).core_mhz
    tuned, default = (at_clock(TABLE, busier, mhz, 900) for mhz in (core_mhz, None))
    assert found.holds_to_load >= 1.25
    assert max(rise(tuned, default, "ttft"), rise(tuned, default, "itl")) < 0.25
    assert tuned.energy_j < 0.85 * default.energy_j


def test_a_server_whose_clients_set_its_throughput_is_not_slowed_down():
    serving = VirtualServing(QueueServer(rate=12), ["e2e:mean=+5%"])
    core_mhz = LADDER.setting(serving.tuned(budget_s=300).depth).core_mhz
    tuned, default = (QueueServer(seed=1, core_mhz=mhz).advance(300) for mhz in (core_mhz, None))
    assert np.mean(tuned.latencies_s) <= 1.05 * np.mean(default.latencies_s)


def test_a_busy_server_of_short_requests_is_tuned_by_comparing_turns():
    kind = {"rate": 100, "service_s": 0.008, "batch": 8}
    found = VirtualServing(QueueServer(**kind), ["e2e:mean=+25%"]).tuned(budget_s=200)
    core_mhz = LADDER.setting(found.depth).core_mhz
    tuned, default = (QueueServer(**kind, core_mhz=mhz).advance(100) for mhz in (core_mhz, None))
    assert np.mean(tuned.latencies_s) <= 1.25 * np.mean(default.latencies_s)
    assert tuned.counter_j < 0.85 * default.counter_j


def test_tuning_leaves_alone_a_server_that_misses_its_target_anyway():
    serving = VirtualServing(Server(TABLE, poisson(2, 300)), ["ttft:p90=100ms"])
    found = serving.tuned(budget_s=300)
    assert (found.verdict, serving.changes) == (Verdict.LIMITS_UNMET, 0)
    assert "The default already misses ttft:p90=100ms" in found.reason


def test_so_does_governing_and_it_says_why():
    serving, notes = VirtualServing(Server(TABLE, poisson(2, 90)), ["ttft:p90=100ms"]), []
    account = serving.governed(90, notes.append)
    assert (account.state, account.setting_changes) == (State.DEFAULT_MISSES, 0)
    assert sum("already misses ttft:p90=100ms" in getattr(n, "text", "") for n in notes) == 1


def test_also_where_the_default_begins_to_miss_it_only_later():
    ((_, calm),), ((_, busy),) = poisson(0.7, 150), poisson(3, 330, seed=1)
    traffic = listed([*calm, *(busy + np.array([calm[-1, 0], 0, 0]))])
    serving, notes = VirtualServing(Server(TABLE, traffic), ["ttft:p99=1s"]), []
    account = serving.governed(420, notes.append)
    assert account.state_s[State.SAVING] > 0
    assert (account.state, account.setting.core_mhz) == (State.DEFAULT_MISSES, None)
    assert any("already misses ttft:p99=1s" in getattr(note, "text", "") for note in notes)


def test_workers_that_answer_in_turns_are_refused_before_any_change():
    serving = VirtualServing(Server(TABLE, poisson(2, 200), workers=2).advance(60), WITHIN_25)
    serving.clock.sleep(60)
    with pytest.raises(InputError, match="several workers answer"):
        serving.run(serving.governor(), 60)
    assert serving.changes == 0


def test_the_governor_saves_what_it_reports_within_its_targets(tmp_path):
    traffic = Traffic("conv", 0.2, seed=7)
    serving = VirtualServing(Server(TABLE, traffic), WITHIN_25)
    account = serving.governed(960, out=tmp_path / "run")
    truth, default = serving.server.truth(), at_clock(TABLE, traffic, None, 960)
    assert max(rise(truth, default, "ttft"), rise(truth, default, "itl")) < 0.25
    saving = 1 - truth.energy_j / default.energy_j
    assert 0.15 < account.energy_saving_low < saving < account.energy_saving_high
    rows = wattsweep.open_run(account.run).points
    assert sum(row.power_w * row.window_s for row in rows) == pytest.approx(truth.energy_j, 0.01)
    with pytest.raises(InputError, match=r"a run of `govern`.* of the GPUs' energy saved"):
        wattsweep.report(account.run)


class UnderLoadGenerator(Server):
    """Eight clients, each of which asks again as soon as it has its answer."""

    def __init__(self, core_mhz=None):
        super().__init__(TABLE, listed([]))
        self.run_at(core_mhz, core_mhz)
        self._sent, self._rng = 0, np.random.default_rng(0)

    def advance(self, to_s):
        while self.now_s < to_s - 1e-9:
            while self._sent - self._engine.tallies[place("finished")] < 8:
                self._engine.submit([[self.now_s, *self._rng.integers((300, 100), (900, 300))]])
                self._sent += 1
            super().advance(min(to_s, self.now_s + 0.05))
        return self

    def saving_per_token(self):
        own, default = self.truth(), UnderLoadGenerator().advance(self.now_s).truth()
        return 1 - (own.energy_j / own.tokens) / (default.energy_j / default.tokens)


def test_tuning_counts_the_throughput_that_waiting_clients_lose():
    serving = VirtualServing(UnderLoadGenerator(), WITHIN_25)
    history = serving.run(serving.tuner(budget_s=400)).history
    choice = Choice(ServerModel(history.reads, history.latencies), LADDER, serving.targets, 0.25)
    tuned = UnderLoadGenerator(LADDER.setting(choice.depth).core_mhz).advance(400)
    told = 1 - choice.forecast.at(choice.depth).cost_w / choice.default.cost_w
    assert 0.15 < told == pytest.approx(tuned.saving_per_token(), abs=0.02)


def test_and_so_does_governing():
    serving = VirtualServing(UnderLoadGenerator(), WITHIN_25)
    told = serving.run(serving.governor(), 900).meter.saving
    assert 0.15 < told.low < serving.server.saving_per_token() < told.high


@pytest.mark.parametrize("rate", [0.05, 0.3, 2, 12])
def test_random_arrivals_are_not_taken_for_waiting_clients(rate):
    serving = VirtualServing(Server(TABLE, poisson(rate, 200)))
    assert not serving.run(Watcher(), 200).history.reads.is_closed_loop


def test_a_restarted_server_is_learnt_anew():
    serving, locks = VirtualServing(Server(TABLE, poisson(1.5, 300)), WITHIN_25), []
    fetch = serving.fetch

    def restarting():
        if len(locks) == 4 * 200:
            serving.server.restart(down_s=5)
        locks.append(serving.server.lock_mhz or 1410)
        return fetch()

    serving.fetch = restarting
    serving.governed(280)
    assert min(locks[4 * 180 : 4 * 200]) < 1150 < min(locks[4 * 201 : 4 * 230])
    assert min(locks[4 * 230 :]) < 1410


def test_nor_does_tuning_mix_its_traffic_with_that_before(tmp_path):
    serving = VirtualServing(Server(TABLE, poisson(1.5, 120)), WITHIN_25)
    fetch = serving.fetch

    def restarting():
        if 100 <= serving.clock.now_s() < 100.25:
            serving.server.restart(down_s=2)
        return fetch()

    serving.fetch = restarting
    serving.tune_into(tmp_path / "run", 120)
    (answer,) = wattsweep.recommend(tmp_path / "run").recommendations
    assert answer.verdict is Verdict.INCONCLUSIVE
    assert "an answer needs 50" in answer.reason


def test_gpus_that_rest_while_the_server_works_are_not_its_own():
    serving = VirtualServing(Server(TABLE, poisson(2, 60)), WITHIN_25)
    read = serving.read
    serving.read = lambda: read()._replace(readings=[Reading(utilization=0.0)])
    with pytest.raises(WorkloadFailedError, match="are idle"):
        serving.run(serving.governor(), 60)
    assert serving.changes == 0


def test_a_surge_brings_the_default_within_a_second():
    server, _, steps = saving_governor(Traffic("conv", 0.25, 3, changes=((150, 200, 3),)))
    reads = [next(steps) for _ in range(240)]
    queued = [step.traffic.waiting > 0 for step in reads]
    lasting = [reads[n] for n in range(4, len(reads)) if all(queued[n - 4 : n])]
    assert len(lasting) > 20
    assert {step.setting.core_mhz for step in lasting} == {None}
    assert server.now_s > 150


def test_a_bursty_server_idles_far_below_a_base_that_would_idle_on_more_than_the_default():
    traffic = Traffic("code", 0.1, seed=2)
    serving = VirtualServing(Server("a100sxm-32b", traffic), ["ttft:mean=+10%"])
    serving.run(serving.governor(seed=2), 1200)
    default = at_clock("a100sxm-32b", traffic, None, 1200)
    assert serving.server.truth().energy_j < 0.97 * default.energy_j


def test_a_page_that_stands_still_gives_the_default_until_it_is_back():
    server, governor, steps = saving_governor(poisson(1.5, 300))
    server.freeze_page(20)
    assert set(settings_during(steps, 20)[16:]) == {None}
    assert governor.state is State.STALE
    assert any(settings_during(steps, 40))


def test_so_does_a_restart_at_once():
    server, _, steps = saving_governor(poisson(1.5, 300))
    server.restart(down_s=10)
    assert set(settings_during(steps, 15)[1:]) == {None}
    assert any(settings_during(steps, 40))


def test_no_high_lock_is_held_while_idle():
    server, _, steps = saving_governor(poisson(1.5, 170))
    next(step for step in steps if step.elapsed_s > 300)
    assert server.truth(240).power_w <= at_clock(TABLE, listed([]), None, 60).power_w * 1.001


def test_the_base_clock_does_not_hunt_under_a_steady_load():
    serving = VirtualServing(Server(TABLE, poisson(1.4, 900)), ["itl:mean=+10%"])
    governor = serving.governor()
    bases = [governor.base_setting for step in serving.steps(governor, 900) if step.elapsed_s > 300]
    assert len(Counter(bases)) <= 5


def test_a_fault_of_ours_gives_the_default_and_governing_goes_on():
    serving, notes = VirtualServing(Server(TABLE, poisson(1.5, 300)), WITHIN_25), []
    plan, locks = Governor.plan, []

    def failing_once(governor):
        if serving.clock.now_s() > 100 and not locks:
            locks.append(governor.base_setting.core_mhz)
            raise ZeroDivisionError
        if len(locks) == 1:
            locks.append(serving.server.lock_mhz)
        plan(governor)

    with mock.patch.object(Governor, "plan", failing_once):
        account = serving.governed(280, notes.append)
    assert locks[0] is not None
    assert locks[1] is None
    assert account.state_s[State.FAULT] == pytest.approx(60, abs=2)
    assert account.base_setting.core_mhz
    assert any("ZeroDivisionError" in getattr(note, "text", "") for note in notes)


@pytest.mark.parametrize(("rate", "is_saturated"), [(1, False), (12, True)])
def test_saturation_shows_in_the_queue(rate, is_saturated):
    serving = VirtualServing(Server(TABLE, poisson(rate, 30), histograms=False).advance(10))
    serving.clock.sleep(10)
    assert serving.run(Watcher(), 8).saw_saturation(True, 1.0) is is_saturated


def test_the_demo_tunes_and_governs_and_its_run_answers_other_goals(tmp_path):
    shown = wattsweep.demo(serving=True, out=tmp_path / "run")
    (found,) = wattsweep.recommend(shown.run).recommendations
    assert (found.verdict, found.source) == (Verdict.CHANGE, wattsweep.Source.SIMULATED)
    assert found.latencies_s["ttft_p99_s"] < 1
    assert "should hold up to" in found.covers
    assert shown.governed.energy_saving_low > 0
    assert "SIMULATED" in (shown.run.path / "report.html").read_text()
    (with_host,) = wattsweep.recommend(shown.run, host_watts=found.default_power_w).recommendations
    assert with_host.node_energy_saving == pytest.approx(found.energy_saving / 2)
    (strict,) = wattsweep.recommend(shown.run, slo="ttft:mean=+3%").recommendations
    assert (strict.core_mhz or 1410) > found.core_mhz
    (shown.run.path / "traffic.parquet").write_bytes(b"PAR1")
    with pytest.raises(InputError, match="is missing or damaged"):
        wattsweep.recommend(shown.run)
