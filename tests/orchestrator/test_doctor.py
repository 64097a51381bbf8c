import json
import subprocess
import threading

import pytest

from tests.support.cli import cli_argv, run_cli, run_json
from tests.support.fake_cupy import fake_cupy_env
from tests.support.guards import as_nobody, changing_agent, leave_changed, state_dir
from tests.support.standin import StandIn
from tests.support.waiting import wait_until
from wattsweep.api.doctor import doctor

pytestmark = pytest.mark.slow


@pytest.fixture
def gpus(tmp_path, monkeypatch):
    for name, value in fake_cupy_env().items():
        monkeypatch.setenv(name, value)
    with StandIn(tmp_path / "nvml", gpus=2, power_limit_w=500).activate() as stand_in:
        yield stand_in


def by_check(part):
    return {finding["check"]: finding for finding in part["findings"]}


def test_sound_gpus_are_described_and_nothing_is_changed(gpus):
    document = run_json("doctor")
    assert document["healthy"]
    assert [each["gpu"]["uuid"] for each in document["gpus"]] == gpus.uuids
    first = document["gpus"][0]
    assert {finding["severity"] for finding in first["findings"]} == {"ok"}
    assert by_check(first)["core clock"]["detail"] == "345-1980 MHz, 110 values"
    assert "now 500 W" in by_check(first)["power limit"]["detail"]
    assert by_check(first)["kernel"]["detail"] == "compiles and runs"
    assert first["sensors"]["period_s"] > 0
    assert gpus.setter_calls() == []
    assert list(state_dir().iterdir()) == []


def test_the_terminal_shows_each_trouble_with_its_fix(gpus):
    gpus.set(gpu=1, mig=True)
    gpus.add_process(4_100_000, gpu=1, loading=True)
    text = run_cli("doctor", env=fake_cupy_env(fault="no-nvrtc")).stdout
    first, second = text.split(gpus.uuids[1])
    assert "NVRTC" in first
    assert all(part in second for part in ("pid 4100000", "turn MIG off", "Not tried"))
    assert "No setting was changed" in second
    assert " \n" not in text


@pytest.mark.parametrize(("code", "fix"), [(12, "wattsweep demo"), (9, "modprobe"), (18, "Reboot")])
def test_without_a_driver_the_cause_and_fix_are_given(gpus, code, fix):
    gpus.fail("nvmlInit", code)
    document = run_json("doctor", expect=1)
    assert (document["healthy"], document["gpus"]) == (False, [])
    assert fix in by_check(document)["driver"]["fix"]
    assert "privilege" in by_check(document)


def test_gpus_can_be_chosen(gpus):
    assert [each["gpu"]["index"] for each in run_json("doctor", "--gpus", "1")["gpus"]] == [1]
    assert "7" in run_cli("doctor", "--gpus", "7", expect=2).stderr


@pytest.mark.parametrize(("value", "cause"), [("", "hides every GPU"), ("MIG-12ab", "MIG slice")])
def test_a_variable_that_leaves_no_gpu_is_a_problem(gpus, monkeypatch, value, cause):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", value)
    diagnosis = doctor()
    assert not diagnosis.healthy
    assert any(cause in finding.detail and finding.fix for finding in diagnosis.findings)


def test_a_journal_left_behind_is_a_problem_and_is_not_acted_on(gpus):
    leave_changed(gpus, 0)
    with changing_agent(gpus, 1):
        calls = gpus.setter_calls()
        left, held = map(by_check, run_json("doctor", expect=1)["gpus"])
        hidden = run_json("doctor", env={"CUDA_VISIBLE_DEVICES": "1"}, expect=1)
        assert gpus.setter_calls() == calls
    assert (left["journal"]["severity"], held["journal"]["severity"]) == ("problem", "warning")
    assert "wattsweep restore" in left["journal"]["fix"]
    assert "Not tried" in held["kernel"]["detail"]
    assert gpus.uuids[0] in by_check(hidden)["journal"]["detail"]


def test_a_lost_gpu_does_not_hide_the_other(gpus):
    gpus.set(gpu=0, lost=True)
    diagnosis = doctor()
    assert not diagnosis.healthy
    assert any("GPU 0 is lost" in finding.detail for finding in diagnosis.findings)
    assert [each.gpu.index for each in diagnosis.gpus] == [1]


@pytest.mark.parametrize("function", ["nvmlInit", "nvmlDeviceGetTotalEnergyConsumption"])
def test_a_hung_driver_is_reported(gpus, function):
    gpus.hang(function)
    try:
        diagnosis = doctor(timeout_s=0.3)
    finally:
        gpus.set(lost=True)  # so that the abandoned queries end at once
        gpus.heal()
        wait_until(lambda: all(each.name != "driver query" for each in threading.enumerate()))
    findings = diagnosis.findings + tuple(f for each in diagnosis.gpus for f in each.findings)
    assert not diagnosis.healthy
    assert any("did not answer" in finding.detail for finding in findings)


def test_an_ordinary_user_is_told_what_needs_sudo(gpus):
    done = subprocess.run([*as_nobody(), *cli_argv("doctor", "--json")], capture_output=True)
    findings = by_check(json.loads(done.stdout))
    assert findings["privilege"]["severity"] == findings["state directory"]["severity"] == "warning"
    assert done.returncode == 0
