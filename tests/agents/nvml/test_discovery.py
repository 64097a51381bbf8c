import os
import subprocess
import sys

import pytest

from tests.support.standin import SETTERS
from wattsweep_agents.backends import hardware
from wattsweep_core.errors import DriverError, GpuError, GpuLostError, InputError
from wattsweep_core.gpu import Source
from wattsweep_core.interpreter import package_roots


def test_the_inventory_is_complete_and_in_our_units(stand_in):
    gpus = stand_in(2, power_limit_w=500, core_max_at_low_mem_mhz=645)
    first, second = hardware.discover()
    assert [first.uuid, second.uuid] == gpus.uuids
    assert (second.index, second.model, second.source) == (1, "Stand-in H100", Source.NVML)
    assert second.core_mhz_by_mem == {
        1593: tuple(range(345, 646, 15)),
        2619: tuple(range(345, 1981, 15)),
    }
    assert second.power_limit_range_w == (200, 700)
    assert (second.found_power_limit_w, second.factory_power_limit_w) == (500, 700)
    assert (second.memory_bytes, second.compute_capability) == (80 << 30, (9, 0))
    assert (second.driver_version, second.pci_bus_id) == ("580.00.00", "00000000:11:00.0")
    assert (second.mig_enabled, second.virtualization, second.power_scope) == (False, None, "gpu")
    assert hardware.open_reader(second.uuid).info == second
    assert gpus.calls(SETTERS) == 0


def test_mig_and_virtualization_are_seen(stand_in):
    stand_in(mig=True, virtualization=2)
    (gpu,) = hardware.discover()
    assert (gpu.mig_enabled, gpu.virtualization) == (True, "vgpu")


def test_a_gpu_that_tells_almost_nothing_is_still_listed(stand_in):
    gpus = stand_in()
    for pattern in ("*Supported*", "*Power*", "*Mode", "*Info*", "*Capability", "*FieldValues"):
        gpus.fail(pattern, 3)
    (gpu,) = hardware.discover()
    assert gpu.core_clocks_mhz() == ()
    assert gpu.power_limit_range_w is gpu.found_power_limit_w is gpu.memory_bytes is None


def test_a_stray_failure_does_not_cost_part_of_the_inventory(stand_in):
    gpus = stand_in(mig=True)
    whole = hardware.discover()
    for pattern in ("*SupportedMemoryClocks", "*SupportedGraphicsClocks", "*MigMode", "*GetUUID"):
        gpus.fail(pattern, 3, times=1)
    gpus.skip("nvmlDeviceGetPowerManagementLimit", times=1)
    assert hardware.discover() == whole


def test_each_way_in_which_the_driver_fails_has_its_own_cause_and_fix(stand_in):
    errors = []
    for code, word in [(9, "modprobe"), (12, "demo"), (18, "Reboot"), (4, "video"), (999, "smi")]:
        stand_in().fail("nvmlInit", code)
        with pytest.raises(DriverError, match=f"NVML error {code}") as caught:
            hardware.discover()
        assert word in caught.value.fix
        errors.append(caught.value)
    stand_in(0)
    with pytest.raises(DriverError, match="shows no GPU") as caught:
        hardware.discover()
    errors.append(caught.value)
    assert len({e.cause.split("(")[0] for e in errors}) == len({e.fix for e in errors}) == 6


def test_gpus_that_cannot_be_opened_are_left_out_and_explained(stand_in):
    gpus = stand_in(3)
    gpus.fail("open", 4, gpu=0)
    gpus.set(gpu=2, lost=True)
    assert [gpu.index for gpu in hardware.discover()] == [1]
    denied, lost = hardware.survey().unopened
    assert "GPU 0 cannot be opened" in denied.cause
    assert isinstance(lost, GpuLostError)
    gpus.fail("open", 4)
    with pytest.raises(DriverError, match="No GPU can be used"):
        hardware.discover()


@pytest.mark.parametrize("opener", [hardware.open_reader, hardware.open_control])
def test_only_a_whole_gpu_that_exists_can_be_opened(stand_in, opener):
    gpus = stand_in(mig=True)
    with pytest.raises(GpuError, match="GPU-none cannot be opened"):
        opener("GPU-none")
    with pytest.raises(InputError, match="MIG slice"):
        opener("MIG-0c757cd7-e942-5726-a0b8-0e8fb7067135")
    assert gpus.setter_calls() == []


def test_a_fresh_process_finds_the_library_and_imports_nothing_heavy(stand_in):
    gpus = stand_in()
    program = (
        "import sys; from wattsweep_agents.backends import hardware; "
        "print(hardware.discover()[0].uuid, *{'numpy', 'pyarrow', 'pydantic'} & set(sys.modules))"
    )
    env = {**os.environ, "PYTHONPATH": os.pathsep.join(package_roots())}
    printed = subprocess.check_output([sys.executable, "-c", program], env=env, text=True)
    assert printed.split() == gpus.uuids
