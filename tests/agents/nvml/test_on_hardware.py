"""The sensors of a real GPU, by the checks of `wattsweep selftest`. `-s` shows the figures.

All are read-only. tests/orchestrator/selftests runs the same checks on the stand-in.
"""

import os
import subprocess
import sys

import pytest

from tests.support.cli import run_json
from tests.support.selftests import first_gpu, passed, read_only_checks
from wattsweep_agents.backends import hardware
from wattsweep_agents.backends.visibility import visible_gpus

pytestmark = pytest.mark.slow


@pytest.fixture(params=[pytest.param("real", marks=pytest.mark.gpu), "stand-in"])
def figures_of(request, stand_in):
    if request.param == "real":
        return lambda name: passed(read_only_checks(name)[name])
    stand_in()
    return lambda name: passed(read_only_checks(name, window_s=0.3)[name])


def test_inventory_fields_and_application_clocks(figures_of):
    figures = figures_of("inventory")
    assert figures["fields"]["POWER_INSTANT"] or first_gpu().power_scope == "module"
    assert (figures["application_clocks_mhz"] is None) == bool(figures["application_clocks_code"])


def test_counter_period_and_read_cost(figures_of):
    figures = figures_of("sensors")
    assert figures["period_s"] > 0
    assert figures["has_instant_power"] or figures["has_average_power"]


@pytest.mark.gpu
@pytest.mark.parametrize("state", ["idle", "loaded"])
def test_counter_against_power_at_each_poll_rate(state):
    for powers in passed(read_only_checks(state)[state])["by_poll_s"].values():
        assert 1 / 3 < powers["counter_power_w"] / powers["power_w"] < 3


@pytest.mark.gpu
def test_cuda_and_nvml_read_cuda_visible_devices_alike():
    def pci_address(**variables):
        program = "import cupy; print(cupy.cuda.Device(0).pci_bus_id)"
        argv = [sys.executable, "-c", program]
        return subprocess.check_output(argv, env=os.environ | variables, text=True).strip()

    gpus = hardware.discover()
    if not all(gpu.pci_bus_id for gpu in gpus):
        pytest.skip("NVML gives no PCI address here")
    for name in (first_gpu().uuid, first_gpu().uuid[:12], "0"):
        variables = {"CUDA_VISIBLE_DEVICES": name, "CUDA_DEVICE_ORDER": "PCI_BUS_ID"}
        (gpu,) = visible_gpus(gpus, variables)
        # NVML pads the domain with more zeros.
        assert gpu.pci_bus_id.lower().endswith(pci_address(**variables).lower())


@pytest.mark.gpu
def test_doctor_finds_no_problem():
    diagnosis = run_json("doctor")
    for finding in diagnosis["findings"] + diagnosis["gpus"][0]["findings"]:
        print("{severity}: {check}: {detail}".format(**finding))
    assert diagnosis["healthy"]
