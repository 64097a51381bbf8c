"""What a driver that computes nothing cannot show: that right answers pass."""

from dataclasses import replace
from unittest import mock

import pytest

from tests.support.cuda_shim import HostDevice
from wattsweep import GpuInfo, Source
from wattsweep.selftests.kernels import check_cuda
from wattsweep_core.errors import NotSupportedError
from wattsweep_workloads.hardware import TYPICAL, nominal_hardware
from wattsweep_workloads.selftest import check_reference, peak_fp32_per_s


@pytest.mark.parametrize(
    ("model", "boost_mhz", "data_sheet_tflops"),
    [("V100", 1530, 15.7), ("T4", 1590, 8.1), ("A100", 1410, 19.5), ("H100", 1980, 67)],
)
def test_peak_fp32_is_that_of_nvidias_data_sheets(model, boost_mhz, data_sheet_tflops):
    hardware = nominal_hardware(GpuInfo("GPU-0", 0, model, "node", Source.NVML))
    assert peak_fp32_per_s(hardware, boost_mhz) / 1e12 == pytest.approx(data_sheet_tflops, rel=0.01)


def test_a_reference_passes_a_right_kernel_and_not_an_idle_one():
    class Idle(HostDevice):
        def bind(self, *_, **__):
            return lambda: None

    check_reference("stream:n=2004", HostDevice(), TYPICAL)
    with pytest.raises(AssertionError):
        check_reference("stream:n=2004", Idle(), TYPICAL)


def test_a_workload_that_the_gpu_cannot_run_is_unsupported():
    with pytest.raises(NotSupportedError, match="tensor"):
        check_reference("tensor", HostDevice(), replace(TYPICAL, compute_capability=(6, 0)))


@pytest.mark.parametrize(
    ("by_cuda", "status"), [("0000:3b:00.0", "passed"), ("0000:5E:00.0", "failed")]
)
def test_cuda_and_nvml_must_give_one_pci_address(by_cuda, status):
    gpu = mock.Mock()
    gpu.info.pci_bus_id = "00000000:3B:00.0"
    device = gpu.device()
    device.hardware.return_value, device.xp.__version__ = TYPICAL, "14.2.0"
    device.xp.cuda.Device().pci_bus_id = by_cuda
    device.xp.cuda.runtime.getDeviceCount.return_value = 1
    assert check_cuda(gpu).status == status
