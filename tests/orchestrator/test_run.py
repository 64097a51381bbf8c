"""`run`: one job under one setting, on the stand-in library."""

import signal
import subprocess

import pytest

import wattsweep
from tests.support.cli import cli_argv, run_cli, run_json
from tests.support.commands import shell
from tests.support.standin import StandIn
from tests.support.waiting import wait_until
from wattsweep_core.errors import InputError

pytestmark = pytest.mark.slow

TABLE = """workload,core_mhz,time_s,power_w
train,1980,1.0,560
train,1860,1.04,500
train,1200,1.45,270
lookup,1980,1.0,300
lookup,1200,1.6,290
"""


@pytest.fixture
def gpus(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "table.csv").write_text(TABLE)
    with StandIn(tmp_path / "nvml", gpus=2).activate() as stand_in:
        found = stand_in.state(0), stand_in.state(1)
        yield stand_in
        assert (stand_in.state(0), stand_in.state(1)) == found


def test_the_job_runs_once_on_every_gpu_at_the_recommended_setting(gpus):
    flags = ("--from", "table.csv", "-w", "train", "--max-slowdown", "5%")
    document = run_json("run", *flags, "--", *gpus.job(work=0.5, report="print"))
    assert [(p["core_mhz"], p["achieved_core_mhz"]) for p in document["points"]] == [
        (1860,) * 2
    ] * 2
    assert document["exit_code"] == 0
    assert [job.gpu for job in gpus.jobs()] == [0, 1]
    for job in gpus.jobs():
        true_s = 0.5 * gpus.truth(1860).time_s
        assert job.load_end_s - job.load_start_s == pytest.approx(true_s, abs=0.2)


def test_the_job_keeps_standard_output_and_its_exit_code(gpus):
    done = run_cli("run", "--power", 400, "--gpus", 1, "--", *shell("echo hi; exit 9"), expect=9)
    assert done.stdout == "hi\n"
    assert {call.gpu for call in gpus.setter_calls()} == {1}


def test_keeping_the_default_runs_the_job_and_sets_nothing(gpus):
    result = wattsweep.run(gpus.job(work=0.05), from_run="table.csv", workload="lookup", gpus=0)
    assert (result.exit_code, len(gpus.jobs()), gpus.setter_calls()) == (0, 1, [])


def test_a_stopped_job_has_time_to_save_its_work(gpus, tmp_path):
    job = shell(
        "trap 'sleep 3; touch saved; exit' TERM; touch started; while :; do sleep 0.1; done"
    )
    with subprocess.Popen(cli_argv("run", "--core", 1200, "--gpus", 0, "--", *job)) as process:
        try:
            wait_until((tmp_path / "started").exists)
            assert gpus.state().core_lock == (1200, 1200)
        finally:
            process.send_signal(signal.SIGTERM)
    assert process.returncode == 0  # its own
    assert (tmp_path / "saved").exists()


def test_a_simulated_answer_is_not_put_on_a_real_gpu(gpus):
    tuned = wattsweep.tune(simulate="h100", workloads="gemm", max_points=2)
    with pytest.raises(InputError, match="found on Simulated"):
        wattsweep.run("true", from_run=tuned.run)
    assert not gpus.setter_calls()


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({}, "from one place"),
        ({"core": 1200, "from_run": "table.csv"}, "from one place"),
        ({"core": "900,1200"}, "one setting"),
        ({"core": 1200, "max_slowdown": "5%"}, "Add --from"),
        ({"core": 1200, "grace": "long"}, "--grace"),
        ({"from_run": "table.csv"}, "2 recommendations"),
        ({"from_run": "missing"}, "missing"),
    ],
)
def test_wrong_input_is_refused_before_anything_runs(gpus, options, complaint):
    with pytest.raises(InputError, match=complaint):
        wattsweep.run(gpus.job(work=0.01), **options)
    assert not gpus.setter_calls()
    assert not gpus.jobs()


def with_column(name, value):
    header, *rows = TABLE.splitlines()
    return "\n".join([f"{header},{name}", *(f"{row},{value}" for row in rows)])


def test_a_table_of_another_gpu_is_refused_unless_forced(gpus, tmp_path):
    (tmp_path / "table.csv").write_text(with_column("gpu_model", "NVIDIA A100"))
    options = {"from_run": "table.csv", "workload": "train", "gpus": 0}
    with pytest.raises(InputError, match="found on NVIDIA A100"):
        wattsweep.run("true", **options)
    assert not gpus.setter_calls()
    assert wattsweep.run("true", force=True, **options).points[0].core_mhz == 1200


def test_a_knob_that_the_table_never_moved_is_left_and_the_origin_is_told(gpus, tmp_path):
    (tmp_path / "table.csv").write_text(with_column("mem_mhz", 2619))
    done = run_cli("run", "--from", "table.csv", "-w", "train", "--gpus", 0, "--", "true")
    assert "is: core 1200 MHz. The data is IMPORTED" in done.stderr
    assert not any("Memory" in call.function for call in gpus.setter_calls())


def test_an_inconclusive_answer_still_runs_the_job_and_changes_nothing(gpus, tmp_path):
    rows = "".join(f"train,{mhz},1.0,{mhz / 4}\n" for mhz in (1980, 1200, 345))
    (tmp_path / "window.csv").write_text(f"workload,core_mhz,time_s,power_w\n{rows}")
    done = run_cli("run", "--from", "window.csv", "--", *shell("touch ran"))
    assert "inconclusive, so nothing is changed" in done.stderr
    assert (tmp_path / "ran").exists()
    assert "recommends nothing" in run_cli("apply", "--from", "window.csv", expect=2).stderr
    assert not gpus.setter_calls()
