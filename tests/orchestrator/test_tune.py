"""`tune` on simulated and replayed GPUs."""

import pytest

import wattsweep
from benchmarks.regret.cases import cases_of
from tests.support.cli import run_cli, run_json
from tests.support.shared_data import data_file
from wattsweep_analysis.goal import Goal
from wattsweep_analysis.recommendation import Verdict
from wattsweep_core.errors import InputError
from wattsweep_core.point import Phase

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def _own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def tuned(**options):
    return wattsweep.tune(**{"simulate": "a100", "workloads": "gemm", "seed": 1} | options)


def answer(**options):
    (only,) = tuned(**options).answer.recommendations
    return only


def table(path, rows, workloads=("job",)):
    lines = [",".join(map(str, (name, *row))) for name in workloads for row in rows]
    path.write_text("\n".join(["workload,core_mhz,time_s,power_w", *lines]))
    return path


def test_the_winner_takes_turns_with_the_default_and_the_run_keeps_its_goal():
    flags = ("--simulate", "a100", "-w", "gemm", "--max-points", 5, "--max-slowdown", "5%")
    document = run_json("tune", *flags, "--seed", 1, "--out", "run")
    (found,) = document["recommendations"]
    assert found["confirmed"]
    assert found["source"] == "simulated"
    assert 0 < found["energy_saving_low"] < found["energy_saving"] < found["energy_saving_high"]
    assert 0 < found["slowdown"] <= 0.05
    assert (found["mem_mhz"], found["power_limit_w"]) == (None, None)
    assert any("--host-watts" in note for note in document["notes"])
    run = wattsweep.open_run("run")
    assert len({point.setting for point in run.points}) <= 5
    turns = [point.core_mhz for point in run.points if point.phase is Phase.CONFIRM]
    assert turns == [found["core_mhz"], None] * 3
    assert wattsweep.recommend(run).recommendations[0].core_mhz == found["core_mhz"]


def test_the_note_on_confirming_stands_between_the_search_and_the_confirmation():
    done = run_cli("tune", "--simulate", "a100", "-w", "gemm", "--seed", 1, "--out", "run")
    searched = sum(point.phase is not Phase.CONFIRM for point in wattsweep.open_run("run").points)
    before, after = done.stderr.split("Confirming")
    assert f"[{searched}/" in before
    assert f"[{searched + 1}/" in after


def test_the_goal_steers_the_search():
    frugal, hosted = answer(), answer(host_watts=1500)
    assert hosted.energy_saving < frugal.energy_saving / 2
    assert answer(objective="ed2p").time_s < frugal.time_s
    ceiling_w = 0.9 * frugal.power_w
    assert 0.9 * ceiling_w < answer(max_power_w=ceiling_w).power_w <= ceiling_w


def test_memory_clocks_are_searched_unasked_and_the_top_one_is_never_locked():
    points = tuned(simulate="h100").run.points
    assert {point.mem_mhz for point in points} == {None, 1593}


def test_a_budget_cuts_the_search_short_but_not_the_confirmation():
    points = tuned(budget="50s").run.points
    assert sum(point.gpu_time_s for point in points) <= 50
    assert 2 < sum(point.phase is Phase.SEARCH for point in points) < 6
    assert sum(point.phase is Phase.CONFIRM for point in points) in (2, 4)


def test_keeping_the_default_is_an_answer(tmp_path):
    flat_power = table(
        tmp_path / "t.csv", [(mhz, 1500 / mhz, 200) for mhz in range(600, 1501, 100)]
    )
    done = run_cli("tune", "--replay", flat_power)
    assert "keep the default" in done.stdout
    assert "REPLAYED" in done.stdout


def test_a_ceiling_that_nothing_keeps_gives_no_setting():
    found = answer(max_power_w=20, max_points=3)
    assert (found.verdict, found.setting.knobs) == (Verdict.LIMITS_UNMET, ())


@pytest.mark.parametrize("goal", [Goal(), Goal(max_slowdown=0.05)])
def test_a_real_table_is_tuned_through_the_meter_as_well_as_in_the_benchmark(goal):
    path = data_file("counters/gtx980-low.csv")
    cases = {case.workload: case for case in cases_of(path)[::10]}
    result = wattsweep.tune(
        replay=path, workloads=list(cases), max_points=8, max_slowdown=goal.max_slowdown
    )
    for found in result.answer.recommendations:
        score = cases.pop(found.workload).score_choice(found.setting, goal)
        assert score.regret < 0.01
        assert score.overshoot < 0.01
    assert not cases


def test_a_model_names_the_first_setting_to_try(tmp_path):
    rows = [(mhz, 1.0, 100 + abs(mhz - 600) / 10) for mhz in range(500, 1501, 100)]
    path = table(tmp_path / "t.csv", rows, workloads="abcdef")
    wattsweep.fit_model("median", path, out=tmp_path / "model")
    options = {"replay": path, "workloads": "a", "max_points": 2}
    plain = wattsweep.tune(**options).answer.recommendations[0]
    guided = wattsweep.tune(**options, model=tmp_path / "model").answer.recommendations[0]
    assert plain.core_mhz != guided.core_mhz == 600


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"max_points": 1}, "--max-points cannot be 1"),
        ({"budget": "soon"}, "--budget"),
        ({"objective": "speed"}, "--objective cannot be"),
        ({"keep_running": True}, "for a command"),
        ({"work": "tokens"}, "already running on real GPUs"),
        ({"work": "tokens", "metric_url": "unused"}, "already running on real GPUs"),
        ({"command": "true", "workloads": None}, "need a real GPU"),
    ],
)
def test_wrong_input_is_refused_before_a_run_is_made(options, complaint, tmp_path):
    with pytest.raises(InputError, match=complaint):
        tuned(**options)
    assert not list(tmp_path.iterdir())


def test_a_budget_that_holds_only_the_default_says_that_nothing_was_compared():
    run = tuned(budget="1s").run
    assert len(run.points) == 1
    assert sum("nothing was compared" in note for note in run.manifest.notes) == 1


@pytest.mark.parametrize(("workloads", "exit_code"), [("blind", 1), ("blind,seen", 3)])
def test_a_search_without_power_does_not_pass_for_done(workloads, exit_code, tmp_path):
    path = table(tmp_path / "t.csv", [(900, 1.2, 100), (1500, 1, 200)], ["seen"])
    path.write_text(path.read_text() + "\nblind,900,1.2,\nblind,1500,1,\n")
    document = run_json("tune", "--replay", path, "-w", workloads, expect=exit_code)
    assert document["recommendations"][0]["verdict"] == "no_data"
