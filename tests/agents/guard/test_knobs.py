"""What both guards do to the knobs, seen from the driver's side."""

import pytest

from tests.support.standin import SETTERS
from wattsweep_agents.backends import hardware
from wattsweep_agents.guard import InProcessGuard
from wattsweep_agents.guard.knobs import Knobs
from wattsweep_core.errors import (
    GpuError,
    GpuLostError,
    LeaseExpiredError,
    NoPermissionError,
    NotSupportedError,
    RestoreError,
)
from wattsweep_core.setting import DEFAULT, Setting

ALL_THREE = Setting(900, 1593, 300)
LOCKS = "*LockedClocks"


@pytest.fixture
def control(gpus):
    return hardware.open_control(gpus.uuids[0])


@pytest.fixture
def guard(control):
    return InProcessGuard(control)


@pytest.fixture(params=["in process", "detached"])
def either_guard(request, control, open_guard):
    return InProcessGuard(control) if request.param == "in process" else open_guard()


def setters(gpus):
    return [call.function.removeprefix("nvmlDevice") for call in gpus.setter_calls()]


def test_sets_every_knob_and_restores_the_sites_cap(gpus, found, either_guard):
    either_guard.apply(ALL_THREE)
    either_guard.renew()
    either_guard.check()
    assert gpus.state(0) == ((900, 900), (1593, 1593), found.application_clocks, 300)
    either_guard.close()
    either_guard.close()
    assert gpus.state(0) == found
    assert found.power_limit_w == 500
    assert not gpus.setter_calls(gpu=1)
    with pytest.raises(LeaseExpiredError, match="closed"):
        either_guard.apply(ALL_THREE)


@pytest.mark.parametrize(
    ("code", "error"), [(2, GpuError), (3, NotSupportedError), (4, NoPermissionError)]
)
def test_a_refused_memory_lock_undoes_the_core_lock(gpus, found, either_guard, code, error):
    gpus.fail("nvmlDeviceSetMemoryLockedClocks", code)
    gpus.fail("*ApplicationsClock*", 26)
    with pytest.raises(error):
        either_guard.apply(ALL_THREE)
    assert setters(gpus)[0] == "SetGpuLockedClocks"
    assert gpus.state(0) == found
    either_guard.apply(Setting(1200))
    assert gpus.state(0).core_lock == (1200, 1200)


def test_knobs_are_put_back_in_the_reverse_of_the_order_in_which_they_were_set(gpus, either_guard):
    either_guard.apply(Setting(power_limit_w=300))
    either_guard.apply(ALL_THREE)
    assert setters(gpus) == [
        "SetPowerManagementLimit",
        "SetGpuLockedClocks",
        "SetMemoryLockedClocks",
    ]
    either_guard.close()
    undone = ["ResetMemoryLockedClocks", "ResetGpuLockedClocks", "SetPowerManagementLimit"]
    assert setters(gpus)[3:] == undone


def test_touches_only_knobs_that_differ(gpus, guard):
    for setting in (DEFAULT, Setting(900, None, 500), Setting(900, None, 300)):
        guard.apply(setting)
    guard.apply(Setting(None, None, 300))
    guard.close()
    limit = "SetPowerManagementLimit"
    assert setters(gpus) == ["SetGpuLockedClocks", limit, "ResetGpuLockedClocks", limit]


def test_somebody_elses_lock_outlives_a_power_sweep_and_a_refusal(gpus, guard):
    gpus.set(core_lock_low=600, core_lock_high=1200)
    guard.apply(Setting(power_limit_w=300))
    gpus.fail("nvmlDeviceSetGpuLockedClocks", 4)
    with pytest.raises(NoPermissionError, match=r"root.*SYS_ADMIN.*wattsweep measure"):
        guard.apply(Setting(900))
    guard.close()
    assert gpus.state(0).core_lock == (600, 1200)


@pytest.mark.parametrize("code", [3, 13, 26])
def test_locks_need_no_application_clocks(gpus, found, guard, code):
    gpus.fail("*ApplicationsClock*", code)
    guard.apply(ALL_THREE)
    guard.close()
    assert gpus.state(0) == found


@pytest.mark.parametrize("found_core_mhz", [1980, 1410])
def test_application_clocks_stand_in_for_missing_locks(gpus, guard, found_core_mhz):
    gpus.set(app_core=found_core_mhz)
    gpus.fail(LOCKS, 3)
    guard.apply(Setting(900))
    assert gpus.state(0).application_clocks == (900, 2619)
    guard.apply(Setting(mem_mhz=1593))
    assert gpus.state(0).application_clocks == (found_core_mhz, 1593)
    guard.close()
    assert gpus.state(0).application_clocks == (found_core_mhz, 2619)
    assert not {"ResetGpuLockedClocks", "ResetMemoryLockedClocks"} & set(setters(gpus))


def test_a_low_memory_clock_gets_a_core_clock_that_is_listed_for_it(gpus):
    gpus.set(core_max_at_low_mem_mhz=645)
    gpus.fail(LOCKS, 3)
    InProcessGuard(hardware.open_control(gpus.uuids[0])).apply(Setting(mem_mhz=1593))
    assert gpus.state(0).application_clocks == (645, 1593)


def test_a_limit_that_cannot_be_read_is_not_changed(gpus, guard):
    gpus.fail("nvmlDeviceGetPowerManagementLimit", 3)
    with pytest.raises(NotSupportedError, match="could not be put back"):
        guard.apply(Setting(power_limit_w=300))
    assert not gpus.setter_calls()


def test_a_limit_that_the_site_lowered_between_points_is_the_one_restored(gpus, guard):
    guard.apply(Setting(power_limit_w=300))
    guard.apply(DEFAULT)
    gpus.set(power_limit_w=450)
    guard.apply(Setting(power_limit_w=300))
    guard.close()
    assert gpus.state(0).power_limit_w == 450


def test_one_failed_undo_does_not_hold_up_the_others(gpus, found, guard):
    guard.apply(ALL_THREE)
    gpus.fail("nvmlDeviceResetMemoryLockedClocks", 999)
    with pytest.raises(RestoreError, match=rf"{gpus.uuids[0]}.*STILL CHANGED: memory clock 1593"):
        guard.close()
    assert gpus.state(0) == found._replace(mem_lock=(1593, 1593))


@pytest.mark.parametrize("fault", ["does nothing", "not supported"])
def test_a_restore_is_not_taken_on_trust(gpus, guard, fault):
    guard.apply(Setting(power_limit_w=300))
    gpus.skip(SETTERS) if fault == "does nothing" else gpus.fail(SETTERS, 3)
    with pytest.raises(RestoreError, match="power limit 300 W"):
        guard.close()


def test_a_lost_gpu_is_reported_as_lost(gpus, either_guard):
    either_guard.apply(Setting(900))
    gpus.set(lost=True)
    with pytest.raises(GpuLostError):
        either_guard.apply(Setting(1200))
    with pytest.raises(RestoreError):
        either_guard.close()


def test_a_gpu_in_mig_mode_is_refused(gpus, open_guard):
    gpus.set(mig=True)
    for open_one in (open_guard, lambda: InProcessGuard(hardware.open_control(gpus.uuids[0]))):
        with pytest.raises(NotSupportedError, match="MIG"):
            open_one()


@pytest.mark.parametrize("locks", ["present", "missing"])
def test_every_journal_covers_the_gpu_until_the_next_one(gpus, found, control, locks):
    """Whenever the process dies, the last journal written leads back to what was found."""
    if locks == "missing":
        gpus.fail(LOCKS, 3)
    journals, moments = [[]], []

    def record(changes):
        moments.extend([(journals[-1], gpus.state(0)), (changes, gpus.state(0))])
        journals.append(changes)

    knobs = Knobs(control, record=record)
    for setting in (ALL_THREE, Setting(1200), Setting(None, 2619, 400), DEFAULT):
        knobs.apply(setting)
    assert len({state for _, state in moments}) >= 5
    for journal, state in moments:
        names = ("core_lock_low", "core_lock_high", "mem_lock_low", "mem_lock_high")
        values = (*(state.core_lock or (0, 0)), *(state.mem_lock or (0, 0)))
        gpus.set(0, **dict(zip(names, values, strict=True)), power_limit_w=state.power_limit_w)
        gpus.set(0, app_core=state.application_clocks[0], app_mem=state.application_clocks[1])
        Knobs(control, left_over=journal).restore()
        assert gpus.state(0) == found


def test_a_full_disk_stops_a_change_but_not_a_restore(gpus, found, control):
    disk_is_full = False

    def record(changes):
        if disk_is_full:
            raise GpuError("No space left.")

    knobs = Knobs(control, record=record)
    knobs.apply(Setting(900, None, 300))
    disk_is_full = True
    with pytest.raises(GpuError, match="No space"):
        knobs.apply(ALL_THREE)
    assert "SetMemoryLockedClocks" not in setters(gpus)
    assert gpus.state(0) == found
