import pytest

import wattsweep
from tests.support.cli import run_cli, run_json
from tests.support.measured import measured
from tests.support.report_runs import HOSTILE, stored
from wattsweep_core.errors import InputError
from wattsweep_core.store.manifest import RunState


@pytest.fixture
def run_at(tmp_path):
    def make(name, power_w, within=0.005, **options):
        points = [
            measured(mhz, 1.0, power_w, within=within, workload=HOSTILE) for mhz in (None, 900)
        ]
        return stored(tmp_path / name, points, **options)

    return make


@pytest.mark.slow
@pytest.mark.parametrize(
    ("power_w", "within", "code", "words"),
    [
        (201, 0.005, 0, "B is not worse"),
        (180, 0.005, 0, "better -10.0%"),
        (220, 0.005, 1, "worse +10.0% ±"),
        (220, None, 3, "see --noise"),
    ],
)
def test_exit_codes(run_at, power_w, within, code, words):
    shown = run_cli("compare", run_at("a", 200), run_at("b", power_w, within), expect=code).stdout
    assert words in shown
    assert HOSTILE in shown


@pytest.mark.slow
def test_json_has_the_changes_and_the_same_exit_code(run_at):
    b = run_at("b", 220, state=RunState.PARTIAL)
    document = run_json("compare", run_at("a", 200), b, expect=1)
    assert document["conclusion"] == "worse"
    assert document["workloads"][0]["energy"]["change"] == pytest.approx(0.1)
    assert [note.partition(",")[0] for note in document["notes"]] == ["B: The run is not complete"]


@pytest.mark.slow
def test_a_missing_run_is_wrong_input_and_not_a_regression(run_at, tmp_path):
    assert "does not exist" in run_cli("compare", run_at("a", 200), tmp_path / "b", expect=2).stderr


@pytest.mark.parametrize(
    "options", [{"threshold": "much"}, {"threshold": "-1%"}, {"noise": "nan"}, {"fail_on": "heat"}]
)
def test_a_bad_option_is_named(run_at, options):
    run = run_at("a", 200)
    with pytest.raises(InputError, match=f"--{next(iter(options)).replace('_', '-')}"):
        wattsweep.compare(run, run, **options)


@pytest.mark.slow
def test_two_sweeps_of_one_fleet_do_not_differ_and_a_hungrier_kernel_does(tmp_path):
    def sweep(workload, seed):
        plan = {"simulate": "a100x2", "core": "900:max:6", "engine": "inline", "seed": seed}
        return wattsweep.sweep(workloads=workload, out=tmp_path / str(seed), **plan)

    before = sweep("gemm:n=4096", 1)
    assert wattsweep.compare(before, sweep("gemm:n=4096", 2)).exit_code == 0
    assert wattsweep.compare(before, sweep("gemm:n=4352", 3)).exit_code == 1
