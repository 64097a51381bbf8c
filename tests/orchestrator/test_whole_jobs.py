"""`tune` on jobs that pause, drift and change, in virtual time, against their true cost."""

import pytest

from tests.support.standin import StandIn
from tests.support.virtual_training import Board, VirtualJob, answer_and_cycle, tune, used
from wattsweep_analysis.goal import Goal
from wattsweep_analysis.recommendation import Verdict
from wattsweep_analysis.recommendation.phases import phase_settings
from wattsweep_core.phases import MOST_PAUSES
from wattsweep_core.point import Phase, Status
from wattsweep_core.setting import Setting

pytestmark = pytest.mark.slow

GOAL = Goal(max_slowdown=0.05)
STEPS = {"work": 0.2, "memory_share": 0.7, "jitter": 0.01, "load_s": 2}
EVALUATION = {"name": "eval", "every": 30, "work": 2, "memory_share": 0.0}
CHECKPOINT = {"name": "save", "every": 30, "idle_s": 2}


@pytest.fixture
def board(tmp_path):
    return Board(StandIn(tmp_path / "nvml"))


def truth(board, shape, answer, phases=None, steps=600):
    """The slowdown and the saving of whole cycles."""
    shape = shape | {"steps": steps, "load_s": 0, "drift": 0, "warmup_steps": 0}
    (default_s, default_j), (time_s, energy_j) = (
        used(board, shape),
        used(board, shape, answer.setting, phases),
    )
    return time_s / default_s - 1, 1 - energy_j / default_j


def tuned(board, shape, goal=GOAL, **options):
    return answer_and_cycle(tune(VirtualJob(board, **shape), goal, **options), goal)


@pytest.mark.parametrize("marked", [False, True])
def test_the_limit_and_the_saving_are_those_of_whole_cycles(board, marked):
    shape = STEPS | {"pauses": [own | {"marked": marked} for own in (EVALUATION, CHECKPOINT)]}
    answer, _ = tuned(board, shape)
    slowdown, saving = truth(board, shape, answer)
    assert answer.confirmed
    assert 0.035 < slowdown < 0.056
    assert answer.slowdown == pytest.approx(slowdown, abs=0.006)
    assert answer.energy_saving == pytest.approx(saving, abs=0.01)
    shares = {phase.name: phase.time_share for phase in answer.phases}
    wanted = {"eval": 0.2, "save": 0.2} if marked else {"pause of 4 s": 0.4}
    assert shares == pytest.approx({"steps": 0.6} | wanted, abs=0.02)


def test_an_evaluation_that_falls_into_some_trial_does_not_sway_the_answer(board):
    for every in (110, 140, 170, 200):
        shape = STEPS | {"pauses": [EVALUATION | {"every": every, "work": 10}], "seed": every}
        answer, _ = tuned(board, shape)
        assert 0.03 < truth(board, shape, answer, steps=2 * every)[0] < 0.06
        assert answer.slowdown_high - answer.slowdown_low < 0.03


def test_a_long_checkpoint_after_a_change_of_clock_only_delays_the_trial(board):
    job = VirtualJob(board, **STEPS, pauses=[CHECKPOINT | {"idle_s": 15}])
    points = tune(job, GOAL)
    assert job.launches == 1
    assert {point.status for point in points} == {Status.OK}
    lengths_s = [point.time_s for point in points if point.job_phase == "idle"]
    assert lengths_s == pytest.approx([15] * int(job.steps // 30), abs=0.05)


@pytest.mark.parametrize(
    "trouble",
    [
        {"warmup_steps": 60, "compile_s": 30},
        {"drift": 0.1},
        {"stall_chance": 0.05, "stall_s": 1},
        {"work": 12, "jitter": 0.005},
        {"work": 0.01, "count": 4096},
    ],
    ids=["warm-up", "drift", "stalls", "long steps", "short steps of many tokens"],
)
def test_what_is_not_the_setting_does_not_pass_for_it(board, trouble):
    shape = STEPS | trouble
    answer, _ = tuned(board, shape)
    assert 0.03 < truth(board, shape, answer)[0] < 0.06


def test_a_phase_that_was_never_seen_gets_the_default(board):
    for marked in (False, True):
        rare = EVALUATION | {"every": 1500, "work": 300, "marked": marked}
        shape = STEPS | {"pauses": [rare]}
        answer, cycle = tuned(board, shape)
        assert "with no pause" in answer.covers
        assert truth(board, shape, answer, steps=1500)[0] > 0.08
        assert truth(board, shape, answer, phase_settings(answer, cycle), steps=1500)[0] < 0.03


def test_a_marked_phase_gets_a_setting_of_its_own(board):
    heavy = EVALUATION | {"memory_share": 0.95, "every": 20, "work": 4, "marked": True}
    shape, goal = STEPS | {"memory_share": 0.0, "pauses": [heavy]}, Goal(objective="edp")
    answer, cycle = tuned(board, shape, goal)
    (own,) = (phase.own_setting for phase in answer.phases if phase.name == "eval")
    assert own.core_mhz < answer.core_mhz
    followed = truth(board, shape, answer, phase_settings(answer, cycle))
    assert followed[1] > truth(board, shape, answer)[1] + 0.003


def test_too_little_time_is_inconclusive_and_the_named_budget_settles_it(board):
    shape = STEPS | {"work": 2, "jitter": 0.08, "memory_share": 0.2}
    answer, _ = tuned(board, shape, budget_s=60)
    assert (answer.verdict, answer.energy_saving) == (Verdict.INCONCLUSIVE, None)
    assert "should settle it" in answer.reason
    again, _ = tuned(board, shape, budget_s=answer.needed_budget_s)
    assert again.verdict is Verdict.CHANGE


def test_a_job_that_changes_is_tuned_anew_and_never_started_again(board):
    later = {"work": 0.5, "memory_share": 0.05}
    job, notes = VirtualJob(board, **STEPS, steps=2500, changes=[{"at": 1500, **later}]), []
    points = tune(job, GOAL, holds=True, notes=notes)
    answer, _ = answer_and_cycle(points, GOAL)
    held = [point.core_mhz for point in points if point.phase is Phase.HOLD and point.usable]
    assert job.launches == 1
    assert sum("has changed" in note.text for note in notes) == 1
    assert held[0] + 100 < held[-1] == answer.core_mhz
    assert 0.035 < truth(board, STEPS | later, answer)[0] < 0.056
    assert "where the job had changed" in answer.covers


@pytest.mark.parametrize("marked", [False, True])
def test_a_pause_that_first_comes_during_the_hold_keeps_the_limit(board, marked):
    rare = EVALUATION | {"every": 800, "work": 80, "marked": marked}
    shape = STEPS | {"steps": 6400, "pauses": [rare]}
    job = VirtualJob(board, **shape)
    answer, _ = answer_and_cycle(tune(job, GOAL, holds=True), GOAL)
    default_s, default_j = used(board, shape)
    assert job.used[0] / default_s < 1.06
    assert job.used[1] / default_j < 0.92
    assert len(answer.phases) == 2
    assert truth(board, shape, answer, steps=800)[0] < 0.06


def test_a_long_hold_stores_a_bounded_number_of_pauses(board):
    shape = STEPS | {"work": 1, "steps": 8000, "pauses": [CHECKPOINT | {"every": 10}]}
    points = tune(VirtualJob(board, **shape), GOAL, holds=True)
    answer, _ = answer_and_cycle(points, GOAL)
    assert MOST_PAUSES <= sum(point.job_phase is not None for point in points) < MOST_PAUSES + 60
    assert {point.search_round for point in points} == {0}
    assert answer.phases[1].time_share == pytest.approx(2 / 12, abs=0.01)


@pytest.mark.parametrize("killed_after", [4, 12])
def test_a_search_goes_on_from_the_trials_of_one_that_was_killed(board, killed_after):
    shape = STEPS | {"pauses": [EVALUATION]}
    earlier = tune(VirtualJob(board, **shape), GOAL, most_trials=killed_after)
    points = tune(VirtualJob(board, **shape), GOAL, earlier=earlier)
    searched = [p.setting for p in points if p.phase is Phase.SEARCH and p.per == "step"]
    locked = [setting for setting in searched if setting.knobs]
    assert len(locked) == len(set(locked))
    answer, _ = answer_and_cycle(points, GOAL)
    assert answer.confirmed
    assert answer.slowdown == pytest.approx(truth(board, shape, answer)[0], abs=0.006)


@pytest.mark.parametrize(
    ("work", "every", "more"), [(0.05, 16, 0.25), (3, 4, 1.3)], ids=["short steps", "long steps"]
)
def test_a_long_step_that_only_a_low_clock_makes_a_pause_still_counts(board, work, every, more):
    optimiser = {"every": every, "work": more, "memory_share": 0.05}
    shape = STEPS | {"work": work, "pauses": [optimiser]}
    answer, _ = tuned(board, shape)
    slowdown, saving = truth(board, shape, answer, steps=640)
    assert 0.03 < slowdown < 0.06
    assert answer.slowdown == pytest.approx(slowdown, abs=0.006)
    assert answer.energy_saving == pytest.approx(saving, abs=0.015)


def test_steps_of_mixed_lengths_are_not_taken_for_pauses(board):
    longer = [{"every": every, "work": 0.6, "memory_share": 0.05} for every in (3, 4, 7)]
    points = tune(VirtualJob(board, **STEPS, pauses=longer), GOAL, most_trials=6)
    assert {point.job_phase for point in points} == {None}


def test_a_budget_buys_longer_trials_only_for_noisy_steps(board):
    def second_trial(jitter, **options):
        job = VirtualJob(board, **STEPS | {"jitter": jitter})
        return tune(job, GOAL, most_trials=2, **options)[1]

    usual, longer = second_trial(0.25), second_trial(0.25, budget_s=5400)
    assert longer.time_s_high - longer.time_s < (usual.time_s_high - usual.time_s) / 2
    assert longer.gpu_time_s < 5400 / 25
    assert second_trial(0.01, budget_s=5400).gpu_time_s < 10


@pytest.mark.parametrize(("work", "marked"), [(1000, False), (1000, True), (4000, False)])
def test_a_long_phase_is_not_left_under_a_setting_on_trial(board, work, marked):
    early = EVALUATION | {"every": 10**6, "first": 60, "work": work, "marked": marked}
    shape = STEPS | {"memory_share": 0.6, "steps": 400, "pauses": [early]}
    job = VirtualJob(board, **shape)
    points = tune(job, GOAL, holds=True)
    assert job.used[0] / used(board, shape)[0] < 1.04
    assert Status.FAILED not in {point.status for point in points[:-1]}


@pytest.mark.parametrize(
    ("change", "rounds"),
    [({"changes": [{"at": 1500, "memory_share": 0.05}]}, {0, 1}), ({"drift": 0.01}, {0})],
    ids=["leans harder on the clock", "only drifts"],
)
def test_a_small_change_is_tuned_anew_if_it_breaks_the_limit(board, change, rounds):
    shape = STEPS | {"memory_share": 0.6, "steps": 8000} | change
    job = VirtualJob(board, **shape)
    points = tune(job, GOAL, holds=True)
    assert {point.search_round for point in points} == rounds
    assert job.used[0] / used(board, shape)[0] < 1.06


@pytest.mark.parametrize("every", [70, 100], ids=["seen at the default", "seen only under limits"])
def test_a_power_limit_holds_back_a_hungry_evaluation_more_than_the_steps(board, every):
    board.settings = tuple(Setting(power_limit_w=limit_w) for limit_w in range(200, 700, 25))
    hungry = EVALUATION | {"every": every, "work": 6, "memory_share": 0.05}
    shape = STEPS | {"memory_share": 0.6, "load_s": 0, "pauses": [hungry]}
    answer, _ = tuned(board, shape)
    slowdown, saving = truth(board, shape, answer, steps=700)
    assert 0.02 < slowdown < 0.06
    assert answer.energy_saving == pytest.approx(saving, abs=0.025)
