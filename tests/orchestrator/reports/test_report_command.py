import pytest

import wattsweep
from tests.support.cli import run_cli, run_json
from tests.support.report_runs import HOSTILE, stored, valley
from wattsweep_core.errors import InputError
from wattsweep_core.store.manifest import Manifest


@pytest.fixture
def run(tmp_path):
    return stored(tmp_path / "run", valley(workload=HOSTILE))


@pytest.mark.slow
def test_the_page_goes_into_the_run_and_replaces_an_earlier_one(run):
    shown = run_cli("report", run).stdout
    assert f"{HOSTILE}: Use core 1000 MHz" in shown
    assert str(run / "report.html") in shown
    document = run_json("report", run, "--max-slowdown", "15%")
    assert document["report"] == str(run / "report.html")
    assert document["recommendations"][0]["core_mhz"] == 1200
    assert "Use core 1200 MHz" in (run / "report.html").read_text()


def test_a_tables_page_goes_into_the_current_folder(tmp_path, monkeypatch):
    table = tmp_path / "data" / "mine.csv"
    table.parent.mkdir()
    table.write_text("workload,core_mhz,time_s,power_w\njob,900,1.1,100\njob,1400,1,200\n")
    monkeypatch.chdir(tmp_path)
    wattsweep.report(table)
    assert "IMPORTED from a table" in (tmp_path / "mine-report.html").read_text()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"out": "notes.txt"}, "not from an earlier report"),
        ({"out": "run"}, "run is a folder"),
        ({"out": "notes.txt/page.html"}, "cannot be created"),
        ({"figures": "notes.txt"}, "is not a folder"),
        ({"figures": "plot.PDF"}, "takes a folder"),
        ({"figures": "figures", "figure_format": "png"}, "cannot be 'png'"),
        ({"figure_format": "pdf"}, "none were asked for"),
        ({"workloads": "nope"}, "nope"),
        ({"max_slowdown": "soon"}, "soon"),
    ],
)
def test_bad_input_is_refused_and_nothing_changes(run, tmp_path, monkeypatch, options, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "notes.txt").write_text("mine")
    before = sorted(tmp_path.rglob("*"))
    with pytest.raises(InputError, match=message):
        wattsweep.report(run, **options)
    assert sorted(tmp_path.rglob("*")) == before
    assert (tmp_path / "notes.txt").read_text() == "mine"


@pytest.mark.slow
def test_a_folder_that_is_no_run_exits_with_2(tmp_path):
    assert "is not a run folder" in run_cli("report", tmp_path, expect=2).stderr


def test_broken_samples_cost_only_the_traces(run):
    (run / "samples.parquet").write_bytes(b"not Parquet")
    page = wattsweep.report(run).path.read_text()
    assert "Use core 1000 MHz" in page
    assert "There are no power traces" in page


def test_the_plans_environment_and_address_stay_out_of_the_page(tmp_path):
    plan = {"core": [800, 1000], "env": {"TOKEN": "hunter2"}, "address": "head.internal"}
    page = wattsweep.report(stored(tmp_path / "run", valley(), Manifest("sweep", plan))).path
    assert "--core 800,1000" in page.read_text()
    assert "hunter2" not in page.read_text()
    assert "head.internal" not in page.read_text()
