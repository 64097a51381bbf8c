"""Settings that outlast the command: holders, kills, reboots and other writers."""

import json
import signal

import pytest

from tests.support.guards import leave_changed, owner_processes, send, state_dir
from tests.support.waiting import wait_until
from wattsweep_agents.backends import hardware
from wattsweep_agents.guard import ClaimState, Outcome, list_claims, other_writers, recover_all
from wattsweep_agents.guard.holds import apply_lasting, revert_lasting
from wattsweep_agents.guard.lasting import list_lasting
from wattsweep_core.errors import RestoreError
from wattsweep_core.setting import DEFAULT, Setting
from wattsweep_core.threads import in_daemon_thread

ECO = Setting(1200, None, 400)


@pytest.fixture
def hold(gpus):
    def apply(setting=ECO, holder="apply", **options):
        info = hardware.open_reader(gpus.uuids[0]).info
        (result,) = apply_lasting([(info, setting)], holder, **options)
        return result

    return apply


@pytest.fixture
def record(gpus):
    return state_dir() / f"{gpus.uuids[0]}.lasting"


@pytest.fixture
def reboot(gpus, record):
    def reset(limit_w=500):
        record.write_text(json.dumps(json.loads(record.read_text()) | {"boot_id": "earlier"}))
        gpus.set(core_lock_low=0, core_lock_high=0, power_limit_w=limit_w)

    return reset


def knobs(gpus):
    state = gpus.state(0)
    return state.core_lock and state.core_lock[1], state.power_limit_w


def test_it_stays_through_restores_runs_and_kills_until_it_is_reverted(
    gpus, found, hold, record, open_guard
):
    assert (hold().error, knobs(gpus)) == (None, (1200, 400))
    assert recover_all() == list_claims() == []
    guard = open_guard()
    guard.apply(Setting(900, 1593, 300))
    assert "is held by" in hold(Setting(600)).error
    assert "is held by" in revert_lasting("apply")[0].error
    guard.close()
    assert knobs(gpus) == (1200, 400)
    leave_changed(gpus)
    recover_all()
    assert knobs(gpus) == (1200, 400)

    leave_changed(gpus)
    (result,) = revert_lasting("apply")
    assert (result.before, result.after, gpus.state(0)) == (ECO, DEFAULT, found)
    assert not record.exists()
    assert revert_lasting("apply") == gpus.setter_calls(1) == []


@pytest.mark.parametrize(("first", "left"), [("apply", (1500, 300)), ("job 7", (1200, 400))])
def test_the_lowest_value_of_all_holders_is_set_in_any_order(gpus, found, hold, first, left):
    hold()
    assert hold(Setting(1500, None, 300), "job 7").after == Setting(1200, None, 300)
    assert knobs(gpus) == (1200, 300)
    assert revert_lasting("job 8") == []
    revert_lasting(first)
    assert knobs(gpus) == left
    revert_lasting("job 7" if first == "apply" else "apply")
    assert gpus.state(0) == found


def test_a_holders_new_setting_replaces_its_old_one_over_the_sites_lock(
    gpus, hold, tmp_path, monkeypatch
):
    (config := tmp_path / "site.toml").write_text("[baseline.all]\ncore_lock_mhz = [600, 1410]")
    monkeypatch.setenv("WATTSWEEP_SITE_CONFIG", str(config))
    hold()
    assert hold(Setting(power_limit_w=450), dry_run=True).error is None
    assert knobs(gpus) == (1200, 400)
    hold(Setting(power_limit_w=450))
    assert (gpus.state(0).core_lock, gpus.state(0).power_limit_w) == ((600, 1410), 450)


@pytest.mark.parametrize("dry_run", [False, True])
def test_it_never_raises_the_power_limit_that_was_found(gpus, hold, dry_run):
    hold()
    assert "600 W is above the 500 W" in hold(Setting(900, None, 600), dry_run=dry_run).error
    assert knobs(gpus) == (1200, 400)


def test_a_refused_setting_leaves_the_earlier_one(gpus, hold):
    hold()
    gpus.fail("nvmlDeviceSetMemoryLockedClocks", 999)
    result = hold(Setting(900, 1593), "job 7")
    assert "memory clock" in result.error
    assert (result.after, knobs(gpus), list_claims()) == (ECO, (1200, 400), [])
    assert [each.holder for each in list_lasting()[0].holds] == ["apply"]


def test_a_gpu_without_locks_gets_application_clocks(gpus, found, hold):
    gpus.fail("*LockedClocks", 3)
    hold(Setting(1200))
    hold(Setting(900), "job 7")
    assert gpus.state(0).application_clocks == (900, 2619)
    revert_lasting("job 7")
    assert gpus.state(0).application_clocks == (1200, 2619)
    revert_lasting("apply")
    assert gpus.state(0) == found


@pytest.mark.parametrize("action", ["apply", "revert"])
def test_a_kill_between_two_setters_undoes_an_apply_and_finishes_a_revert(gpus, hold, action):
    hold()
    if action == "revert":
        hold(Setting(900, None, 300), "job 7")
    calls = gpus.calls("nvmlDeviceSetPowerManagementLimit")
    gpus.hang("nvmlDeviceSetPowerManagementLimit")
    changes = {
        "apply": lambda: hold(Setting(900, None, 300), "job 7"),
        "revert": lambda: revert_lasting("job 7")[0],
    }
    result = in_daemon_thread(changes[action])
    wait_until(lambda: gpus.calls("nvmlDeviceSetPowerManagementLimit") > calls)
    send(owner_processes(gpus.uuids[0])[1], signal.SIGKILL)
    assert "hung or died" in result.result(60).error
    gpus.heal()
    assert knobs(gpus) == {"apply": (900, 400), "revert": (1200, 300)}[action]
    assert [claim.state for claim in list_claims()] == [ClaimState.NOT_APPLIED]
    assert [recovery.outcome for recovery in recover_all()] == [Outcome.RESTORED]
    assert (knobs(gpus), list_claims()) == ((1200, 400), [])


def test_a_revert_that_the_driver_refuses_can_be_repeated(gpus, found, hold):
    hold()
    gpus.fail("nvmlDeviceResetGpuLockedClocks", 999)
    assert "could not be brought" in revert_lasting("apply")[0].error
    assert list_claims()[0].needs_restore
    gpus.heal()
    assert revert_lasting("apply")[0].error is None
    assert gpus.state(0) == found


def test_a_reboot_ends_it_without_a_call_to_the_driver(gpus, hold, record, reboot):
    hold()
    reboot()
    calls = gpus.setter_calls()
    assert not list_claims()[0].needs_restore
    assert [recovery.outcome for recovery in recover_all()] == [Outcome.REBOOTED]
    assert (gpus.setter_calls(), record.exists()) == (calls, False)


@pytest.mark.parametrize(("at_boot_w", "held_w"), [(700, 400), (350, 350)])
def test_only_persistent_holds_return_and_the_default_is_read_anew(
    gpus, hold, reboot, at_boot_w, held_w
):
    hold(persist=True)
    hold(Setting(900), "job 7")
    reboot(at_boot_w)
    assert "has rebooted" in list_claims()[0].message
    recover_all()
    assert knobs(gpus) == (1200, held_w)
    revert_lasting("apply")
    assert knobs(gpus) == (None, at_boot_w)


def test_a_persistent_setting_that_fails_after_a_reboot_can_be_reverted(gpus, hold, reboot):
    hold(persist=True)
    reboot()
    gpus.fail("nvmlDeviceSetGpuLockedClocks", 2)
    assert recover_all()[0].failed
    assert revert_lasting("apply")[0].error is None
    assert (knobs(gpus), list_claims()) == ((None, 500), [])


def test_another_writers_power_limit_is_noticed_and_not_overwritten(gpus, hold, monkeypatch):
    monkeypatch.setattr(other_writers, "_CLOCK_SWITCH_S", 0)
    hold()
    gpus.set(gpu=0, power_limit_w=350)
    signs = other_writers.other_writers(list_lasting()[0], hardware.open_reader)
    assert "The power limit is 350 W, not 400 W." in signs.values()
    assert "Something else had set the power limit" in hold(Setting(900), "job 7").notes[0]
    assert knobs(gpus) == (900, 350)
    revert_lasting("job 7")
    revert_lasting("apply")
    assert knobs(gpus) == (None, 350)


def test_a_lock_that_is_gone_shows_under_load_but_throttling_and_runs_do_not(
    gpus, hold, open_guard, monkeypatch
):
    def signs():
        return list(other_writers.other_writers(list_lasting()[0], hardware.open_reader).values())

    monkeypatch.setattr(other_writers, "_CLOCK_SWITCH_S", 0.3)
    hold(Setting(1200))
    gpus.add_process(4_000_000, loading=True)
    assert signs() == []
    gpus.set(thermal_throttle=True)
    assert signs() == []
    gpus.set(thermal_throttle=False)
    (guard := open_guard()).apply(Setting(1500))
    assert signs() == []
    guard.close()
    for mhz in (1500, 600):
        gpus.set(gpu=0, core_lock_low=mhz, core_lock_high=mhz)
        wait_until(lambda mhz=mhz: signs() == [f"The core clock is {mhz} MHz, not 1200 MHz."])
    hold(Setting(1200))
    assert gpus.state(0).core_lock == (1200, 1200)


@pytest.mark.parametrize(
    "damage",
    [
        lambda text: text[:50],
        lambda text: text.replace('"format": 1', '"format": 2'),
        lambda text: text.replace('"core_mhz": 1200', '"core_mhz": "1200"'),
        lambda text: text.replace('"persist": false', '"persist": "no"'),
    ],
    ids=["cut", "newer", "text", "switch"],
)
@pytest.mark.slow
def test_a_damaged_record_is_never_acted_on_until_it_is_discarded(
    gpus, hold, record, open_guard, damage
):
    hold(Setting(1200))
    record.write_text(damage(record.read_text()))
    with pytest.raises(RestoreError, match="restore --discard"):
        open_guard()
    assert record.name in revert_lasting("apply")[0].error
    assert knobs(gpus) == (1200, 500)
    assert [recovery.outcome for recovery in recover_all(discard=True)] == [Outcome.DISCARDED]
    assert (knobs(gpus), list_claims()) == ((None, 500), [])
