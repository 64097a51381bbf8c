"""Every test here first points pynvml at the stand-in, so no setter can reach a real GPU."""

import pytest

from tests.support.standin import SETTERS
from wattsweep_agents.backends import hardware
from wattsweep_core.errors import (
    GpuBusyError,
    GpuError,
    GpuLostError,
    NoPermissionError,
    NotSupportedError,
)

EVERY_SETTER = {
    "lock_core_clock": (900, 900),
    "unlock_core_clock": (),
    "lock_mem_clock": (1593, 1593),
    "unlock_mem_clock": (),
    "set_application_clocks": (900, 1593),
    "reset_application_clocks": (),
    "set_power_limit": (300,),
}


def test_each_knob_is_set_and_undone_on_the_gpu_named_alone(stand_in):
    gpus = stand_in(2)
    found = gpus.state(1)
    control = hardware.open_control(gpus.uuids[1])
    control.lock_core_clock(900, 1200)
    control.lock_mem_clock(1593, 1593)
    control.set_application_clocks(1500, 1593)
    control.set_power_limit(287.3)
    assert gpus.state(1) == ((900, 1200), (1593, 1593), (1500, 1593), 287.3)
    assert (control.application_clocks_mhz(), control.power_limit_w()) == ((1500, 1593), 287.3)
    control.unlock_core_clock()
    control.unlock_mem_clock()
    control.reset_application_clocks()
    control.set_power_limit(control.info.found_power_limit_w)
    assert gpus.state(1) == found
    assert gpus.setter_calls(gpu=0) == []


@pytest.mark.parametrize(
    ("code", "kind"),
    [
        (3, NotSupportedError),
        (13, NotSupportedError),
        (26, NotSupportedError),
        (4, NoPermissionError),
        (15, GpuLostError),
        (16, GpuLostError),
        (19, GpuBusyError),
        (2, GpuError),
        (27, GpuError),
        (999, GpuError),
    ],
)
def test_a_refusal_is_our_error_with_the_gpu_and_a_fix(stand_in, code, kind):
    gpus = stand_in()
    found = gpus.state()
    control = hardware.open_control(gpus.uuids[0])
    gpus.fail(SETTERS, code)
    for name, arguments in EVERY_SETTER.items():
        with pytest.raises(GpuError, match=gpus.uuids[0]) as caught:
            getattr(control, name)(*arguments)
        assert type(caught.value) is kind
        assert caught.value.fix
    assert gpus.state() == found


def test_missing_privilege_names_what_is_needed_and_what_works_without(stand_in):
    gpus = stand_in()
    gpus.fail(SETTERS, 4)
    with pytest.raises(NoPermissionError, match=r"900 MHz.*root.*SYS_ADMIN.*measure"):
        hardware.open_control(gpus.uuids[0]).lock_core_clock(900, 900)


@pytest.mark.parametrize("code", [3, 13, 26])
def test_without_application_clocks_the_other_knobs_work(stand_in, code):
    gpus = stand_in()
    gpus.fail("*ApplicationsClock*", code)
    control = hardware.open_control(gpus.uuids[0])
    assert control.application_clocks_mhz() is None
    control.lock_core_clock(900, 900)
    assert gpus.state().core_lock == (900, 900)


def test_a_setter_that_the_driver_lacks_is_not_supported(stand_in):
    gpus = stand_in(missing=["nvmlDeviceSetMemoryLockedClocks"])
    with pytest.raises(NotSupportedError, match="memory clock"):
        hardware.open_control(gpus.uuids[0]).lock_mem_clock(1593, 1593)


def test_a_setter_is_retried_while_the_gpu_is_not_ready(stand_in):
    gpus = stand_in()
    gpus.fail(SETTERS, 27, times=2)
    hardware.open_control(gpus.uuids[0]).set_power_limit(300)
    assert [call.code for call in gpus.setter_calls()] == [27, 27, 0]
    assert gpus.state().power_limit_w == 300
