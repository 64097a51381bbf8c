import math
from dataclasses import replace
from itertools import product

import numpy as np
import pytest

from tests.support.measured import measured
from wattsweep_analysis.goal import Goal, Limit, Objective
from wattsweep_analysis.recommendation import Verdict, recommend
from wattsweep_analysis.search import SearchEnd, Tuning
from wattsweep_core.errors import InputError
from wattsweep_core.flags import Flag
from wattsweep_core.point import Phase, Status
from wattsweep_core.setting import DEFAULT, Setting

CLOCKS = [Setting(core_mhz) for core_mhz in range(345, 1981, 15)]


def usual(setting):
    """Seconds and watts, from a cubic law that is not the search's own."""
    core, mem = (setting.core_mhz or 1980) / 1980, (setting.mem_mhz or 2619) / 2619
    core = min(core, (((setting.power_limit_w or 700) - 170) / 450) ** (1 / 3))
    return 0.7 / core + 0.3 / mem, 110 + 60 * mem + 450 * core**3


def row(request, time_s, power_w, **fields):
    setting = request.setting
    return measured(
        setting.core_mhz,
        time_s,
        power_w,
        mem_mhz=setting.mem_mhz,
        power_limit_w=setting.power_limit_w,
        is_default=request.is_default,
        phase=request.phase,
        **fields,
    )


def failure(request):
    return [row(request, None, None, status=Status.FAILED)]


def obeying(law):
    return lambda request: [row(request, *law(request.setting))]


class Tuned:
    def __init__(self, trial, goal=None, candidates=CLOCKS, **options):
        goal = goal or Goal()
        self.tuning, self.requests, points = Tuning(candidates, DEFAULT, goal, **options), [], []
        while request := self.tuning.ask():
            rows = trial(request)
            self.tuning.tell(request, rows)
            self.requests.append(request)
            points += rows
            assert len(self.requests) < 100
        self.answer = next(iter(recommend(points, goal).recommendations), None)

    def asked(self, phase):
        return [request.setting for request in self.requests if request.phase is phase]


def regret(law, setting, goal=None, candidates=CLOCKS):
    goal = goal or Goal()

    def cost(setting):
        time_s, power_w = law(setting)
        slowest_s = law(DEFAULT)[0] * (1 + (goal.max_slowdown or math.inf))
        if time_s <= slowest_s and power_w <= (goal.max_power_w or math.inf):
            return (power_w + (goal.host_watts or 0)) * time_s ** (1 + goal.objective.time_exponent)
        return math.inf

    return cost(setting) / min(map(cost, [DEFAULT, *candidates])) - 1


@pytest.mark.parametrize(
    "goal",
    [
        Goal(),
        Goal(Objective.EDP),
        Goal(Objective.ED2P),
        Goal(max_slowdown=0.05),
        Goal(max_power_w=220),
        Goal(host_watts=400),
    ],
    ids=str,
)
def test_it_finds_each_goal_in_eight_settings_and_stops_by_itself(goal):
    tuned = Tuned(obeying(usual), goal)
    assert regret(usual, tuned.answer.setting, goal) < 0.01
    assert len(tuned.asked(Phase.SEARCH)) <= 8
    assert tuned.tuning.stop_reason is SearchEnd.CONVERGED


def test_the_default_comes_first_and_the_winner_alternates_with_it():
    tuned = Tuned(obeying(usual), max_points=4)
    searched = tuned.asked(Phase.SEARCH)
    assert (searched[0], len(searched), len(set(searched))) == (DEFAULT, 4, 4)
    assert tuned.asked(Phase.CONFIRM) == [tuned.answer.setting, DEFAULT] * 3
    assert tuned.answer.confirmed
    assert tuned.tuning.stop_reason is SearchEnd.MAX_POINTS


def test_it_copes_with_thousands_of_settings():
    knobs = product(range(345, 1981, 15), (1593, 2619), range(200, 701, 25))
    candidates = [Setting(*values) for values in knobs]
    tuned = Tuned(obeying(usual), candidates=candidates, max_points=8)
    assert regret(usual, tuned.answer.setting, candidates=candidates) < 0.03


def test_power_limits_alone():
    candidates = [Setting(power_limit_w=watts) for watts in range(200, 701, 10)]
    tuned = Tuned(obeying(usual), candidates=candidates, max_points=8)
    assert regret(usual, tuned.answer.setting, candidates=candidates) < 0.01


@pytest.mark.parametrize(
    ("law", "most_regret"),
    [
        pytest.param(lambda x: (1 + 2 * abs(x - 0.45), 300), 0.02, id="faster when slower"),
        pytest.param(lambda x: (1, 100 + 200 * x), 0.02, id="blind to the clock"),
        pytest.param(lambda x: (1 if x > 0.55 else 4, 100 + 300 * x), 0.08, id="a cliff"),
        pytest.param(lambda x: (1, 300 + 60 * math.sin(7 * x)), 0.02, id="a wave"),
    ],
)
def test_it_stays_right_when_a_workload_disobeys_the_physics(law, most_regret):
    def by_setting(setting):
        return law((setting.core_mhz or 1980) / 1980)

    tuned = Tuned(obeying(by_setting), max_points=12)
    # `recommend` distrusts a job that is much faster at a lower clock, so the finalist is judged.
    assert regret(by_setting, tuned.asked(Phase.CONFIRM)[0]) < most_regret


@pytest.mark.parametrize(
    ("default_mhz", "highest_mhz", "achieved_mhz"),
    [
        pytest.param(1500, 1500, 1500, id="capped"),
        pytest.param(1500, 1980, 1500, id="starts lower"),
        pytest.param(1980, 1980, 900, id="pauses"),
    ],
)
@pytest.mark.parametrize("goal", [Goal(), Goal(max_slowdown=0.05)], ids=str)
def test_a_default_that_achieves_a_lower_clock(default_mhz, highest_mhz, achieved_mhz, goal):
    def law(setting):
        return usual(Setting(min(setting.core_mhz or default_mhz, highest_mhz)))

    tuned = Tuned(lambda r: [row(r, *law(r.setting), achieved_core_mhz=achieved_mhz)], goal)
    assert regret(law, tuned.answer.setting, goal) < 0.015


def test_it_keeps_the_default_when_nothing_is_cheaper():
    tuned = Tuned(obeying(lambda setting: (1980 / (setting.core_mhz or 1980), 300)))
    assert tuned.answer.verdict is Verdict.KEEP_DEFAULT
    assert tuned.asked(Phase.CONFIRM) == []


def noisy(law, noise, seed, **fields):
    rng = np.random.default_rng(seed)
    return lambda r: [row(r, *np.exp(rng.normal(0, noise, 2)) * law(r.setting), **fields)]


@pytest.mark.slow
@pytest.mark.parametrize("within", [None, 0.02])
def test_one_percent_of_noise(within):
    answers = [Tuned(noisy(usual, 0.01, n, within=within), seed=n).answer for n in range(8)]
    assert max(regret(usual, answer.setting) for answer in answers) < 0.03
    assert all(answer.energy_saving_low > 0 for answer in answers)


@pytest.mark.slow
def test_noise_alone_is_seldom_taken_for_a_saving():
    tuned = [Tuned(noisy(lambda _: (1, 300), 0.02, n), seed=n, max_points=5) for n in range(30)]
    assert sum(one.answer.verdict is Verdict.CHANGE for one in tuned) <= 3


@pytest.mark.parametrize("second_time", ["slower", "fails"])
def test_a_winner_that_does_not_hold_gives_way_to_the_next(second_time):
    goal = Goal(max_slowdown=0.05)
    winner = Tuned(obeying(usual), goal, max_points=6).answer.setting

    def trial(request):
        time_s, power_w = usual(request.setting)
        if request.phase is Phase.CONFIRM and request.setting == winner:
            return failure(request) if second_time == "fails" else [row(request, 1.08, power_w)]
        return [row(request, time_s, power_w)]

    tuned = Tuned(trial, goal, max_points=6)
    assert tuned.answer.setting not in (winner, DEFAULT)
    assert tuned.answer.confirmed
    assert tuned.answer.slowdown <= 0.05
    assert len({request.setting for request in tuned.requests}) <= 6


def test_it_works_around_clocks_that_fail():
    def trial(request):
        works = (request.setting.core_mhz or 1980) >= 1350
        return obeying(usual)(request) if works else failure(request)

    tuned = Tuned(trial, max_points=8)
    assert 1350 <= tuned.answer.core_mhz <= 1550


def test_a_memory_clock_that_is_not_applied_is_given_up():
    def trial(request):
        flags = (Flag.NOT_APPLIED,) if request.setting.mem_mhz == 1593 else ()
        return [row(request, *usual(replace(request.setting, mem_mhz=None)), flags=flags)]

    candidates = [replace(clock, mem_mhz=mem) for clock in CLOCKS for mem in (1593, 2619)]
    tuned = Tuned(trial, candidates=candidates, max_points=8)
    assert sum(setting.mem_mhz == 1593 for setting in tuned.asked(Phase.SEARCH)) <= 2
    assert regret(usual, tuned.answer.setting) < 0.01


@pytest.mark.parametrize("trial", [failure, lambda _: [], lambda r: [row(r, 1.0, None)]])
def test_without_a_default_it_stops_at_once(trial):
    tuned = Tuned(trial)
    assert (len(tuned.requests), tuned.tuning.stop_reason) == (1, SearchEnd.NO_DEFAULT)


def test_it_gives_up_when_no_setting_works():
    tuned = Tuned(lambda r: obeying(usual)(r) if r.is_default else failure(r))
    assert (len(tuned.requests), tuned.tuning.stop_reason) == (4, SearchEnd.FAILURES)


def test_a_trial_that_another_process_spoiled_is_run_once_more():
    def trial(request):
        flags = (Flag.OTHER_TENANT,) if request.number == 0 else ()
        return [row(request, *usual(request.setting), flags=flags)]

    tuned = Tuned(trial)
    assert tuned.asked(Phase.SEARCH).count(DEFAULT) == 2
    assert regret(usual, tuned.answer.setting) < 0.01


def test_the_gpus_of_a_job_are_tuned_as_one():
    def trial(request):
        time_s, power_w = usual(request.setting)
        trial_id = str(request.number)
        return [
            row(request, time_s, w, trial_id=trial_id, gpu_uuid=f"G{n}")
            for n, w in enumerate((power_w, 400))
        ]

    assert regret(usual, Tuned(trial).answer.setting, Goal(host_watts=400)) < 0.01


@pytest.mark.parametrize("count", [0, 1, 2])
def test_a_few_candidates_are_all_tried(count):
    tuned = Tuned(obeying(usual), candidates=CLOCKS[60 : 60 + count])
    assert len(tuned.asked(Phase.SEARCH)) == 1 + count
    assert tuned.tuning.stop_reason is SearchEnd.EXHAUSTED


def test_asking_or_telling_twice_is_harmless():
    tuning, requests = Tuning(CLOCKS, DEFAULT, Goal()), []
    while request := tuning.ask():
        assert tuning.ask() == request
        for earlier in requests:
            tuning.tell(earlier, failure(earlier))
        tuning.tell(request, obeying(usual)(request))
        requests.append(request)
    assert requests == Tuned(obeying(usual)).requests


@pytest.mark.parametrize(
    ("trials", "settings", "pairs"), [(1, 1, 0), (3, 2, 0), (4, 2, 1), (9, 5, 2), (12, 6, 3)]
)
def test_a_budget_is_shared_between_the_search_and_whole_pairs(trials, settings, pairs):
    tuning, phases = Tuning(CLOCKS, DEFAULT, Goal(), max_points=12), []
    while request := tuning.ask():
        tuning.tell(request, obeying(usual)(request))
        phases.append(request.phase)
        tuning.allow(trials - len(phases))
    assert phases == [Phase.SEARCH] * settings + [Phase.CONFIRM] * 2 * pairs
    assert tuning.stop_reason is SearchEnd.BUDGET


def prior_from(law):
    def prior(default_points):
        (default,) = default_points
        return {s: (law(s)[0] / default.time_s, law(s)[1] / default.power_w) for s in CLOCKS}

    return prior


def test_a_good_prior_is_tried_first():
    tuned = Tuned(obeying(usual), max_points=2, prior=prior_from(usual))
    assert regret(usual, tuned.answer.setting) == 0


@pytest.mark.parametrize(
    "wrong",
    [lambda s: (1, s.core_mhz / 4), lambda s: (3, 900), lambda s: (math.nan, -1)],
    ids=["lowest is best", "nothing saves", "nonsense"],
)
def test_it_recovers_from_a_wrong_prior(wrong):
    tuned = Tuned(obeying(usual), max_points=8, prior=prior_from(wrong))
    assert regret(usual, tuned.answer.setting) < 0.01


def test_one_point_is_no_search():
    with pytest.raises(InputError, match="--max-points"):
        Tuning(CLOCKS, DEFAULT, Goal(), max_points=1)


@pytest.mark.parametrize("ceiling_w", [205, 220, 235, 250])
def test_a_power_ceiling_is_kept_on_a_gpu_that_warms_up(ceiling_w):
    def warming(request):
        time_s, power_w = usual(request.setting)
        return [row(request, time_s, power_w * (1.06 - 0.06 * math.exp(-request.number / 12)))]

    answer = Tuned(warming, Goal(max_power_w=ceiling_w)).answer
    assert answer.verdict is Verdict.CHANGE
    assert 0.9 * ceiling_w < answer.power_w <= ceiling_w


def warmth(setting):
    return 30 + 0.08 * usual(setting)[1]


def queueing(setting):
    """Flat at high clocks and then steep, as a latency under load is."""
    return 20 + 2 / max(1.35 - usual(setting)[0], 0.01)


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize(
    ("law", "limit", "ceiling"),
    [
        (warmth, Limit("temperature_c", 45), 45),
        (queueing, Limit("temperature_c", 35), 35),
        (queueing, Limit("temperature_c", 0.1, relative=True), 1.1 * queueing(DEFAULT)),
    ],
)
def test_a_limit_on_any_other_column_binds(law, limit, ceiling, seed):
    def trial(request):
        return [row(request, *usual(request.setting), temperature_c=law(request.setting))]

    allowed = [setting for setting in CLOCKS if law(setting) <= ceiling]
    assert min(CLOCKS, key=lambda setting: math.prod(usual(setting))) not in allowed
    answer = Tuned(trial, Goal(other_limits=(limit,)), seed=seed).answer
    assert answer.confirmed
    assert answer.setting in allowed
    assert regret(usual, answer.setting, candidates=allowed) < 0.03


def disturbed_once(number, time_factor, power_factor):
    def trial(request):
        factors = (time_factor, power_factor) if request.number == number else (1, 1)
        return [row(request, *np.multiply(usual(request.setting), factors))]

    return trial


@pytest.mark.parametrize("factors", [(1.25, 1), (1.25, 0.8), (0.8, 1), (1, 0.7)], ids=str)
@pytest.mark.parametrize("number", [0, 1, 2], ids=["default", "second", "third"])
@pytest.mark.parametrize("goal", [Goal(), Goal(max_slowdown=0.05)], ids=["free", "limited"])
@pytest.mark.slow
def test_one_disturbed_trial_does_not_decide_the_answer(goal, number, factors):
    answer = Tuned(disturbed_once(number, *factors), goal).answer
    assert answer.confirmed
    assert regret(usual, answer.setting, goal) < 0.02


def test_a_row_that_is_odd_every_time_is_repeated_only_once():
    odd = Tuned(obeying(usual)).requests[1].setting

    def law(setting):
        return np.multiply(usual(setting), (1.3 if setting == odd else 1, 1))

    tuned = Tuned(obeying(law), max_points=6)
    assert tuned.asked(Phase.SEARCH).count(odd) == 2
    assert len(set(tuned.asked(Phase.SEARCH))) == 6
    assert regret(law, tuned.answer.setting) < 0.01
