"""`budget`, and the objective `time`."""

import random

import pytest

import wattsweep
from tests.support.cli import run_cli, run_json
from tests.support.power_tables import best_throughput, read_table, small_case, table_path
from wattsweep import InputError

HEADER = "workload,gpu_model,power_limit_w,time_s,power_w"
# "compute" needs all the power that it can get, and "memory" hardly any.
ROWS = """
compute,A,100,4,100
compute,A,200,2,200
compute,A,300,1,290
memory,A,100,1.25,100
memory,A,200,1,150
memory,A,300,1,150
"""


@pytest.fixture
def table(tmp_path):
    path = tmp_path / "sweep.csv"
    path.write_text(HEADER + ROWS)
    return path


def limits_w(result):
    return [own.power_limit_w for own in result.workloads]


def test_power_goes_where_it_does_the_most_work(table):
    result = wattsweep.budget(table, watts="40kW", gpu_count=200)
    assert (limits_w(result), result.basis) == ([300, 100], "limit")
    assert (result.budgeted_w, result.default_budgeted_w) == (40_000, 60_000)
    assert result.power_w == pytest.approx(39_000)
    assert result.throughput_lost == pytest.approx(0.1)
    assert result.equal_cap_w == pytest.approx(200)
    assert result.gain_over_equal_cap == pytest.approx(0.9 / 0.75 - 1)


def test_the_equal_cap_is_not_rounded_down_to_a_measured_limit(table):
    result = wattsweep.budget(table, watts=598)
    assert result.equal_cap_w == pytest.approx(299)
    assert result.equal_cap_throughput_lost == pytest.approx(0.0025)


def test_mean_power_lets_a_gpu_that_draws_less_leave_the_rest_to_others(table):
    result = wattsweep.budget(table, watts=440, basis="mean")
    assert (limits_w(result)[0], result.throughput_lost) == (300, pytest.approx(0))
    assert any("Nothing enforces it" in note for note in result.notes)


def test_megawatts_are_no_milliwatts_and_spare_power_is_not_spent(table):
    result = wattsweep.budget(table, watts="1.5MW")
    assert (result.total_w, limits_w(result)) == (1.5e6, [300, 200])


def test_no_workload_is_slowed_more_than_allowed(table):
    counts = {"compute": 1, "memory": 10}
    assert limits_w(wattsweep.budget(table, watts=2100, count=counts)) == [100, 200]
    limited = wattsweep.budget(table, watts=2100, count=counts, max_slowdown="30%")
    assert limits_w(limited) == [300, 100]


def test_the_least_energy_within_the_total(table):
    assert limits_w(wattsweep.budget(table, watts=600, objective="energy")) == [300, 100]


def test_each_gpu_model_gets_its_own_limit(table):
    table.write_text(HEADER + ROWS + "compute,B,100,1.1,100\ncompute,B,400,1,300\n")
    result = wattsweep.budget(table, watts=800, count=["compute@A=2", "compute@B=2"])
    assert (limits_w(result), result.gpu_count) == ([300, 100], 4)
    with pytest.raises(InputError, match="more than once"):
        wattsweep.budget(table, watts=800, count="compute=2")


def test_a_workload_without_power_is_named_and_never_silently_counted(table):
    table.write_text(HEADER + ROWS + "blind,A,100,2,\nblind,A,300,1,\n")
    assert any("Left out" in n and "blind" in n for n in wattsweep.budget(table, watts=600).notes)
    with pytest.raises(InputError, match="blind"):
        wattsweep.budget(table, watts=600, count={"blind": 1, "memory": 1})


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"watts": 199}, "add up to 200 W"),
        ({"watts": 0}, "too little"),
        ({"watts": 450, "max_slowdown": 0}, "within 0% slowdown add up to 500 W"),
        ({"watts": "much"}, "--watts cannot be"),
        ({"gpu_count": 1}, "takes 2 GPUs"),
        ({"gpu_count": -3}, "cannot be -3"),
        ({"count": "memroy=2"}, "no workload 'memroy'"),
        ({"count": "memory"}, "--count cannot be"),
        ({"count": {"memory": 1.5}}, "cannot be 1.5"),
        ({"count": "memory=1", "gpu_count": 1}, "both say"),
        ({"workloads": "memroy"}, "no workload 'memroy'"),
        ({"workloads": "memory", "watts": 99}, "add up to 100 W"),
        ({"basis": "peak"}, "peak"),
    ],
    ids=str,
)
def test_wrong_input(table, options, message):
    with pytest.raises(InputError, match=message):
        wattsweep.budget(table, **{"watts": 600} | options)


@pytest.mark.slow
@pytest.mark.parametrize("basis", ["limit", "mean"])
@pytest.mark.parametrize("model", ["a40", "v100"])
def test_it_equals_brute_force_on_the_public_tables(model, basis):
    measured = read_table(model)
    for seed in range(5):
        counts, total_w = small_case(measured, random.Random(seed), basis)
        result = wattsweep.budget(table_path(model), watts=total_w, count=counts, basis=basis)
        best = best_throughput(measured, counts, total_w, basis)
        assert 1 - result.throughput_lost == pytest.approx(best, rel=1e-6)
        assert result.budgeted_w <= total_w


@pytest.mark.slow
def test_a_run_of_our_own_has_limits_intervals_and_a_default(tmp_path):
    plan = {"workloads": "gemm,stream", "power": "150,250", "preset": "quick", "seed": 1}
    run = wattsweep.sweep(**plan, simulate="a100", engine="inline", out=tmp_path / "run")
    result = wattsweep.budget(run, watts=420)
    assert (result.basis, result.default_budgeted_w, result.budgeted_w) == ("limit", 800, 400)
    assert all(own.throughput_lost_low < own.throughput_lost_high for own in result.workloads)
    assert "SIMULATED" in result.provenance


@pytest.mark.slow
def test_the_command_line(table):
    flags = ("--watts", "40kW", "--gpu-count", 200, "--objective", "time")
    text = run_cli("budget", table, *flags).stdout
    assert "-10.0% against the default, +20.0% against an equal cap of 200 W" in text
    assert "IMPORTED" in text
    document = run_json("budget", table, *flags)
    assert [own["power_limit_w"] for own in document["workloads"]] == [300, 100]


@pytest.mark.slow
def test_a_total_given_as_max_power_points_to_budget(table):
    done = run_cli("recommend", table, "--max-power", "30kW", expect=2)
    assert "wattsweep budget RUN --watts 30kW" in done.stderr


def test_the_objective_time_takes_the_fastest_setting_under_a_ceiling(tmp_path):
    path = tmp_path / "sweep.csv"
    path.write_text(f"{HEADER}\na,A,100,1.5,100\na,A,200,1.1,200\na,A,300,1,290\n")
    answers = [wattsweep.recommend(path, objective=o, max_power=250) for o in ("time", "energy")]
    assert [answer.recommendations[0].power_limit_w for answer in answers] == [200, 100]


@pytest.mark.slow
def test_tune_finds_the_fastest_clock_under_a_ceiling(tmp_path):
    goal = {"objective": "time", "max_power": 250, "workloads": "gemm", "simulate": "a100"}
    tuned = wattsweep.tune(**goal, seed=1, out=tmp_path / "tuned").answer
    swept = wattsweep.sweep(**goal, core="900:max:12", engine="inline", out=tmp_path / "swept")
    (found,), (best,) = tuned.recommendations, wattsweep.recommend(swept).recommendations
    assert found.power_w <= 250
    assert found.time_s <= best.time_s * 1.03


def test_a_server_without_a_latency_target_is_not_starved(tmp_path):
    """Its clients set its throughput, so the lowest limit would seem to cost nothing."""
    path = tmp_path / "server.csv"
    path.write_text(f"{HEADER},requests_per_s\ns,A,100,1,100,12\ns,A,300,1,200,12\n")
    with pytest.raises(InputError, match="latency target"):
        wattsweep.budget(path, watts=150)
