"""The command as a whole: what it runs, what it leaves alone, and how it ends."""

import json
import os
import subprocess
import sys
import threading
import time
from dataclasses import replace

import pytest

from tests.support.cli import run_cli
from tests.support.fake_cupy import fake_cupy_env
from tests.support.recording_driver import recording_driver_env
from wattsweep import CheckStatus, InputError
from wattsweep.selftests.checks import CHECKS, Needs
from wattsweep_agents.backends import hardware
from wattsweep_agents.guard import DetachedGuard
from wattsweep_workloads import registry

pytestmark = pytest.mark.slow
PASSED, FAILED, SKIPPED, UNSUPPORTED = CheckStatus

# Every kind of check. The families share their code, and compiling them all takes a minute.
BRIEF_SELFTEST = """
import sys, wattsweep, wattsweep.api.selftest as module
module.WINDOW_S = 0.6
module.CHECKS = {n: c for n, c in module.CHECKS.items() if ":" not in n or n.endswith(" stream")}
wattsweep.selftest(out=sys.argv[1])
"""


def statuses(result, gpu=0):
    return {name: check.status for name, check in result.gpus[gpu].checks.items()}


def test_on_real_cupy_it_sets_nothing_and_needs_no_ray_pytest_or_xgboost(stand_in, tmp_path):
    gpus = stand_in(capped_creep=2e-5)
    gpus.fail("nvmlDeviceGetPciInfo_v3", 3)  # the recording driver has no address to compare
    del os.environ["PYTHONPATH"]
    env = recording_driver_env(tmp_path / "cuda", gpus)
    for name in ("ray", "pytest", "_pytest", "xgboost"):
        (tmp_path / f"{name}.py").write_text(f"open({str(tmp_path / 'imported')!r}, 'a'); 1 / 0")
    env["PYTHONPATH"] += f":{tmp_path}"
    out = tmp_path / "out.json"
    subprocess.run([sys.executable, "-c", BRIEF_SELFTEST, out], env=os.environ | env, check=True)

    assert not gpus.setter_calls()
    assert not (tmp_path / "imported").exists()
    checks = json.loads(out.read_text())["gpus"][0]["checks"]
    # This driver computes nothing and knows no kernel's cost, and the checks must notice.
    unpassed = {name: check for name, check in checks.items() if check["status"] != PASSED}
    assert set(unpassed) == {"reference: stream", "graph capture", "fp32 target"}, unpassed
    assert "differs from its reference" in checks["reference: stream"]["detail"]
    loaded_w = gpus.truth(memory_share=0.9).power_w
    assert checks["loaded"]["figures"]["power_w"] == pytest.approx(loaded_w, rel=0.15)
    assert checks["sweep"]["figures"]["stream"]["power_w"] == pytest.approx(loaded_w, rel=0.15)
    for state in ("idle", "loaded"):
        growth = checks[state]["figures"]["throttle_s_per_s"]
        assert growth["power_capped_s"] == pytest.approx(2e-5, rel=0.2)
        assert growth["thermal_throttled_s"] == 0


def test_without_cupy_it_reads_the_sensors_and_names_the_rest(stand_in, selftest):
    stand_in(2)
    result = selftest(gpus="1")
    (gpu,) = result.gpus
    assert (gpu.index, result.exit_code) == (1, 3)
    assert {n for n, s in statuses(result).items() if s is PASSED} == {
        "inventory",
        "sensors",
        "idle",
    }
    for family in registry.built_in():
        for check in (gpu.checks[f"reference: {family}"], gpu.checks[f"default size: {family}"]):
            assert check.status is SKIPPED
            assert "CuPy is not installed" in check.detail
    assert not any(CHECKS[name].needs is Needs.SET for name in gpu.checks)


def test_a_cupy_that_cannot_compile_is_a_failure(stand_in, selftest):
    stand_in()
    os.environ["FAKE_CUPY_FAULT"] = "no-nvrtc"
    result = selftest("cuda", "loaded")
    assert (statuses(result), result.exit_code) == ({"cuda": FAILED, "loaded": SKIPPED}, 1)


def test_a_gpu_in_use_is_only_read_and_the_command_says_so(stand_in, tmp_path):
    gpus = stand_in()
    gpus.add_process(4321, loading=True)
    env = fake_cupy_env(log=tmp_path / "kernels")
    done = run_cli("selftest", "--set", env=env, cwd=tmp_path, expect=3)
    assert not gpus.setter_calls()
    assert not (tmp_path / "kernels").exists()
    assert "Another program is using this GPU" in done.stdout
    (file,) = tmp_path.glob("wattsweep-selftest-*.json")
    assert file.name in done.stdout
    checks = json.loads(file.read_text())["gpus"][0]["checks"]
    ran = {name for name, check in checks.items() if check["status"] != SKIPPED}
    assert ran == {"inventory", "sensors", "journal"}


def test_only_a_gpu_that_is_really_free_is_changed(stand_in, selftest):
    gpus = stand_in(5)
    gpus.add_process(4321, gpu=0)  # idle, as an MPS server is
    gpus.add_process(4322, gpu=1, loading=True)
    gpus.set(gpu=1, utilization_stuck=True)
    gpus.set(gpu=2, mig=True)
    holder = DetachedGuard(hardware.discover()[3], lease_s=120, owner="secret --project")
    try:
        result = selftest("power limit", set=True)
    finally:
        holder.close()
    found = [gpu.checks["power limit"].status for gpu in result.gpus]
    assert found == [PASSED, SKIPPED, SKIPPED, SKIPPED, PASSED]
    assert {call.gpu for call in gpus.setter_calls()} == {0, 4}
    assert "secret" not in result.path.read_text()


def test_it_gives_way_to_a_job_that_arrives(stand_in, selftest):
    gpus = stand_in()
    found = gpus.state(0)

    def arrive_during_the_first_lock():
        while not gpus.setter_calls():
            time.sleep(0.005)
        gpus.add_process(4321, loading=True)

    threading.Thread(target=arrive_during_the_first_lock, daemon=True).start()
    result = selftest("idle power", "power limit", set=True, window_s=1)
    assert statuses(result) == {"idle power": SKIPPED, "power limit": SKIPPED, "journal": PASSED}
    assert gpus.state(0) == found


def test_a_check_that_hangs_or_a_lost_gpu_loses_no_other(stand_in, selftest, monkeypatch):
    gpus = stand_in(2)
    gpus.hang("nvmlDeviceGetApplicationsClock", gpu=0)
    gpus.fail("nvmlDeviceGetTotalEnergyConsumption", 15, gpu=1)
    monkeypatch.setitem(CHECKS, "inventory", replace(CHECKS["inventory"], limit_s=4))
    result = selftest("inventory", "sensors", "idle")
    assert statuses(result, 0) == {"inventory": FAILED, "sensors": PASSED, "idle": PASSED}
    assert "hung" in result.gpus[0].checks["inventory"].detail
    assert statuses(result, 1) == {"inventory": PASSED, "sensors": FAILED, "idle": SKIPPED}


def test_a_check_that_crashes_loses_no_other(stand_in, selftest, tmp_path):
    stand_in()
    os.environ["FAKE_CUPY_FAULT"] = f"crash:{tmp_path}"
    result = selftest("reference: stream", "sensors", "reference: gemm")
    checks = result.gpus[0].checks
    assert "ended with code -9" in checks["reference: stream"].detail
    assert "differs from its reference" in checks["reference: gemm"].detail  # so it ran
    assert checks["sensors"].status is PASSED


def test_it_ends_at_its_time_limit_with_what_it_has(stand_in, selftest, monkeypatch):
    stand_in()
    monkeypatch.setattr("wattsweep.api.selftest.TIME_LIMIT_S", 5)
    result = selftest("inventory", "idle", "cuda", window_s=600)
    assert statuses(result) == {"inventory": PASSED, "idle": SKIPPED, "cuda": SKIPPED}
    assert "Time ran out" in result.gpus[0].checks["idle"].detail


@pytest.mark.parametrize(
    ("properties", "name", "status"),
    [
        ({"counter_gain": 0.001}, "idle", FAILED),
        ({"counter": False}, "idle", PASSED),
        ({"counter": False, "power_sensor": False}, "sensors", FAILED),
        ({"temperature_c": 130}, "inventory", FAILED),
        ({"clock_table": False, "power_limit": False}, "inventory", PASSED),
    ],
)
def test_boards_that_lack_or_misreport_something(stand_in, selftest, properties, name, status):
    stand_in(**properties)
    result = selftest(name)
    assert statuses(result) == {name: status}, result
    assert result.exit_code == (1 if status is FAILED else 0)


def test_without_a_driver_the_file_says_so(stand_in, tmp_path):
    stand_in().fail("nvmlInit", 9)
    out = tmp_path / "out.json"
    printed = json.loads(run_cli("selftest", "--json", "--out", out, expect=1).stdout)
    assert printed.pop("path") == str(out)
    assert printed == json.loads(out.read_text())
    assert (printed["format_version"], printed["driver"]["status"]) == (1, FAILED)


def test_wrong_input_is_refused_before_any_check(stand_in, tmp_path):
    gpus = stand_in()
    (tmp_path / "old.json").write_text("old")
    for arguments, words in [
        (["--out", "old.json"], "never overwritten"),
        (["--out", "old.json/new.json"], "cannot be created"),
        (["--gpus", "7"], "not here"),
    ]:
        assert words in run_cli("selftest", *arguments, cwd=tmp_path, expect=2).stderr
    assert [file.read_text() for file in tmp_path.glob("*.json")] == ["old"]
    assert not gpus.calls("nvmlDeviceGetTotalEnergyConsumption")


def test_under_sudo_it_changes_no_gpu_that_may_be_somebody_elses(stand_in, selftest, monkeypatch):
    gpus = stand_in(2)
    monkeypatch.setenv("SUDO_UID", "0")
    monkeypatch.setattr("wattsweep_agents.backends.visibility.sudo_calls", lambda: ())
    with pytest.raises(InputError, match="--gpus"):
        selftest("power limit", set=True)
    assert not gpus.setter_calls()
