"""`selftest --set`, on the stand-in alone."""

from dataclasses import replace

import pytest

from tests.support.standin import SETTERS
from wattsweep import CheckStatus
from wattsweep.selftests.checks import CHECKS, Needs

pytestmark = pytest.mark.slow
SET_CHECKS = [name for name, check in CHECKS.items() if check.needs is Needs.SET]


def test_it_stays_under_what_the_site_set_and_puts_that_back(
    stand_in, selftest, tmp_path, monkeypatch
):
    site_lock = {"core_lock_low": 345, "core_lock_high": 1410}
    gpus = stand_in(power_limit_w=500, switch_s=0.2, **site_lock)
    (tmp_path / "site.toml").write_text("[baseline.all]\ncore_lock_mhz = [345, 1410]\n")
    monkeypatch.setenv("WATTSWEEP_SITE_CONFIG", str(tmp_path / "site.toml"))
    found = gpus.state(0)
    result = selftest(*SET_CHECKS, set=True)
    assert result.exit_code == 0, result
    assert gpus.state(0) == found
    calls = gpus.setter_calls()
    assert max(c.arguments[-1] for c in calls if "LockedClocks" in c.function) == 1410
    assert max(c.arguments[0] for c in calls if "PowerManagement" in c.function) == 500_000
    checks = result.gpus[0].checks
    locks = checks["core lock"].figures
    assert all(int(mhz) == got for mhz, got in locks["achieved_core_mhz"].items())
    # None can be seen before the stand-in's clock has moved.
    assert min(locks["lock"]["latency_s"], locks["unlock"]["latency_s"]) > 0.2
    assert checks["sigkill"].figures["restore_s"] > 0.2


@pytest.mark.parametrize(
    ("ignored", "name", "words"),
    [
        ("nvmlDeviceSetGpuLockedClocks", "core lock", "did not follow"),
        ("nvmlDeviceResetGpuLockedClocks", "sigkill", "not seen to return"),
        ("nvmlDeviceSetPowerManagementLimit", "power limit", "reads back as 700"),
    ],
)
def test_a_setter_that_does_nothing_is_found_out(stand_in, selftest, ignored, name, words):
    stand_in().skip(ignored)
    check = selftest(name, set=True).gpus[0].checks[name]
    assert check.status is CheckStatus.FAILED
    assert words in check.detail


@pytest.mark.parametrize(
    ("code", "status", "exit_code"), [(4, CheckStatus.SKIPPED, 3), (3, CheckStatus.UNSUPPORTED, 0)]
)
def test_a_driver_that_refuses_is_no_failure(stand_in, selftest, code, status, exit_code):
    stand_in().fail(SETTERS, code)
    result = selftest("core lock", "sigkill", set=True)
    checks = result.gpus[0].checks
    assert (checks["core lock"].status, checks["sigkill"].status) == (status, status), checks
    assert result.exit_code == exit_code


def test_a_check_that_is_ended_while_it_holds_a_lock_leaves_none(stand_in, selftest, monkeypatch):
    gpus = stand_in(setter_s=0.3)
    found = gpus.state(0)
    # The first reads choose a clock. Later ones come while it is locked.
    gpus.hang("nvmlDeviceGetTotalEnergyConsumption", after=1)
    monkeypatch.setitem(CHECKS, "idle power", replace(CHECKS["idle power"], limit_s=5))
    checks = selftest("idle power", set=True, window_s=0.01).gpus[0].checks
    assert "hung" in checks["idle power"].detail
    assert gpus.setter_calls()
    assert (gpus.state(0), checks["journal"].status) == (found, CheckStatus.PASSED)
