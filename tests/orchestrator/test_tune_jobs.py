"""`tune` on the user's own job, in real time on the stand-in library."""

import json
import subprocess

import pytest

import wattsweep
from tests.support.cli import cli_argv, run_cli, run_json
from tests.support.commands import living, shell, unruly_pids, unruly_tree
from tests.support.guards import journal_path
from tests.support.standin import SETTERS, StandIn
from wattsweep_core.errors import NoPermissionError
from wattsweep_core.point import Status

pytestmark = pytest.mark.slow

QUICK = ("--preset", "quick", "--precision", "20%", "--out", "run")
ONE_CLOCK = (*QUICK, "--core", "1200")
ENDLESS = {"work": 0.02, "steps": 10**6}
NOT_SUPPORTED, NO_PERMISSION = 3, 4


@pytest.fixture
def gpus(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with StandIn(tmp_path / "nvml", gpus=2).activate() as stand_in:
        found = stand_in.state(0), stand_in.state(1)
        yield stand_in
        assert (stand_in.state(0), stand_in.state(1)) == found


def true_saving(gpus, found):
    setting = found["core_mhz"], found["mem_mhz"], found["power_limit_w"]
    return 1 - gpus.truth(*setting).energy_j / gpus.truth().energy_j


def noting_launches(command):
    return (*shell('echo $$ >> launches; exec "$@"'), "sh", *command)


def launches():
    with open("launches") as file:
        return [int(line) for line in file]


def test_a_stepping_job_on_two_gpus_is_tuned_within_one_execution(gpus):
    job = noting_launches(gpus.job(**ENDLESS, report="step", idle_before=1))
    (found,) = run_json("tune", *QUICK, "--max-points", 3, "--", *job)["recommendations"]
    assert (found["per"], found["gpus_per_job"], found["confirmed"]) == ("step", 2, True)
    assert found["default_energy_j"] == pytest.approx(2 * 0.02 * gpus.truth().energy_j, rel=0.1)
    assert found["energy_saving"] == pytest.approx(true_saving(gpus, found), abs=0.05)
    assert true_saving(gpus, found) > 0.2
    first, second = ([(c.function, c.arguments) for c in gpus.setter_calls(gpu)] for gpu in (0, 1))
    assert first == second
    assert len(launches()) == 1
    assert not living(launches())


def test_a_job_that_prints_runs_on_under_the_winner_and_passes_on_its_exit_code(gpus):
    # The job ends once tuning is over and the GPU is locked again.
    journal = journal_path(gpus.uuids[0])
    watching = shell(f"""
        "$@" &
        until grep -q "[r]uns on to" log && [ -e {journal} ]; do sleep 0.1; done
        exit 5""")
    job = noting_launches((*watching, "sh", *gpus.job(**ENDLESS, report="print")))
    flags = (*ONE_CLOCK, "--gpus", 0, "--step-pattern", "^step ", "--keep-running", "--json")
    with open("log", "w") as log:
        done = subprocess.run(
            cli_argv("tune", *flags, "--", *job), stdout=subprocess.PIPE, stderr=log, timeout=180
        )
    (found,) = json.loads(done.stdout)["recommendations"]
    assert (done.returncode, found["core_mhz"], found["per"]) == (5, 1200, "step")
    assert len(launches()) == 1


def test_a_job_that_is_kept_running_is_never_launched_again(gpus):
    job = noting_launches(gpus.job(work=0.05))
    done = run_cli("tune", *ONE_CLOCK, "--gpus", 0, "--keep-running", "--", *job)
    assert "never starts it again" in done.stderr
    assert len(launches()) == 1


def test_a_server_is_no_tenant_and_is_left_running(gpus):
    job = gpus.job(**ENDLESS, report="serve")
    with subprocess.Popen(job, stdout=subprocess.PIPE, text=True) as server:
        try:
            attach = ("--attach", "--metric-url", server.stdout.readline().strip())
            document = run_json("tune", *ONE_CLOCK, "--gpus", 0, *attach, "--work", "steps")
            assert server.poll() is None
        finally:
            server.kill()
    (found,) = document["recommendations"]
    assert (found["core_mhz"], found["per"]) == (1200, "steps")
    assert found["energy_saving"] == pytest.approx(true_saving(gpus, found), abs=0.08)
    assert "other_tenant" not in [caution["flag"] for caution in found["flags"]]


def test_a_setting_that_hangs_the_job_fails_alone_and_its_tree_ends(gpus, tmp_path):
    pids = tmp_path / "pids"
    hang = unruly_tree(pids, then="echo stuck in allreduce; wait")
    when_locked = shell(f'if [ -e {journal_path(gpus.uuids[0])} ]; then exec "$@"; fi; sleep 0.1')
    flags = (*ONE_CLOCK, "--gpus", 0, "--timeout", "2s", "--step-pattern", "^never$")
    done = run_cli("tune", *flags, "--", *when_locked, "sh", *hang, expect=3)
    default, locked = wattsweep.open_run("run").points
    assert (default.status, default.per) == (Status.OK, "execution")
    assert locked.status is Status.FAILED
    assert "timed out" in locked.reason
    assert "\n  stuck in allreduce\n" in locked.reason
    assert "Too few lines match" in done.stderr
    assert not living(unruly_pids(pids))


def test_a_command_that_fails_at_the_default_is_not_tried_at_other_settings(gpus):
    job = noting_launches(shell("echo out of memory >&2; exit 7"))
    document = run_json("tune", *ONE_CLOCK, "--gpus", 0, "--", *job, expect=1)
    assert document["recommendations"][0]["verdict"] == "no_data"
    assert len(launches()) == 1


@pytest.mark.parametrize(
    ("refused", "knob", "note"),
    [
        (["*Clocks"], "power_limit_w", "The core clock is left out"),
        (["*MemoryLockedClocks", "*ApplicationsClocks"], "core_mhz", "The memory clock is left"),
    ],
)
def test_unasked_axes_narrow_to_what_the_gpu_accepts(gpus, refused, knob, note):
    for name in refused:
        gpus.fail(f"nvmlDeviceSet{name}", NOT_SUPPORTED)
    job = gpus.job(**ENDLESS, report="step")
    options = {"preset": "quick", "precision": 0.2, "gpus": 0, "max_points": 2}
    result = wattsweep.tune(command=job, **options)
    (found,) = result.answer.recommendations
    assert found.setting.knobs == (knob,)
    assert found.energy_saving > 0.05
    notes = result.run.manifest.notes
    for expected in ("No clocks or limits were named", note):
        assert sum(expected in text for text in notes) == 1


def test_without_privilege_the_job_is_never_started(gpus, tmp_path):
    gpus.fail(SETTERS, NO_PERMISSION)
    with pytest.raises(NoPermissionError):
        wattsweep.tune(command=shell("touch started"), gpus=0)
    assert [path.name for path in tmp_path.iterdir()] == ["nvml"]
