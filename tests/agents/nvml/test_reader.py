import dataclasses
import statistics

import pynvml
import pytest

from wattsweep_agents.backends import hardware
from wattsweep_agents.backends.nvml.driver import open_handle
from wattsweep_agents.backends.nvml.reader import NvmlReader
from wattsweep_core.device import GpuControl, GpuReader
from wattsweep_core.errors import GpuLostError
from wattsweep_core.reading import Reading, Throttle

COUNTER = "nvmlDeviceGetTotalEnergyConsumption"


def reader_of(gpus):
    return hardware.open_reader(gpus.uuids[0])


def absent(reading):
    return {name for name, value in reading._asdict().items() if value is None}


def test_every_sensor_is_read_in_our_units(stand_in):
    reader = reader_of(stand_in(out_of_band_limit_w=450, power_limit_w=500))
    idle = Reading(70, 70, 345, 2619, 450, 45, 50, 0, 0, Throttle.IDLE.value, 0, 0, 0)
    assert reader.read() == pytest.approx(idle, abs=0.01)
    assert reader.power_limit_w() == 500
    assert reader.application_clocks_mhz() == (1980, 2619)
    assert reader.energy_j() == pytest.approx(1e6, rel=0.01)


def test_a_capped_load_shows_in_clock_reasons_and_totals(stand_in):
    gpus = stand_in(power_limit_w=300)
    gpus.add_process(4242, loading=True)
    reader = reader_of(gpus)
    reading = reader.read()
    assert reading.core_mhz == gpus.truth().core_mhz < 1980
    assert (reading.throttle_reasons, reading.utilization) == (Throttle.POWER_CAP, 1)
    assert 0 < reading.power_capped_s <= gpus.get("capped_s")
    assert reader.process_ids() == {4242}


def test_a_reader_has_no_setters(stand_in):
    reader = reader_of(stand_in())
    public = {name for name in dir(reader) if not name.startswith("_")}
    assert public == {name for name in dir(GpuReader) if not name.startswith("_")}
    assert "set_power_limit" in set(dir(GpuControl)) - public


def test_zeros_and_stray_refusals_are_nulls_and_the_sensor_stays_in_use(stand_in):
    gpus = stand_in(read_latency_s=0, thermal_s=7016)
    reader = reader_of(gpus)
    for pattern in ("field:*", "nvmlDeviceGet*"):
        gpus.skip(pattern, share=0.025)
        gpus.fail(pattern, 3, share=0.025)
    readings = [reader.read() for _ in range(500)]
    columns = {
        70: [reading.power_w for reading in readings],
        345: [reading.core_mhz for reading in readings],
        7016: [reading.thermal_throttled_s for reading in readings],
        1e6: [reader.energy_j() for _ in readings],
    }
    for truth, column in columns.items():
        values = [value for value in column if value is not None]
        assert 375 < len(values) < 500
        assert statistics.mean(values) == pytest.approx(truth, rel=0.01)
    gpus.heal()
    assert not absent(reader.read())


def test_not_ready_is_retried_a_bounded_number_of_times(stand_in):
    gpus = stand_in()
    reader = reader_of(gpus)
    gpus.fail(COUNTER, 27, times=2)
    assert reader.energy_j() > 0
    gpus.fail(COUNTER, 27)
    assert reader.energy_j() is None
    assert gpus.calls(COUNTER) == 6
    assert reader.read().power_w == pytest.approx(70, abs=0.01)


def test_without_sensors_readings_are_null_and_never_zero(stand_in):
    reader = reader_of(stand_in(counter=False, power_sensor=False))
    assert reader.energy_j() is None
    assert absent(reader.read()) == {"power_w", "average_power_w"}


@pytest.mark.parametrize(
    ("missing", "lost"),
    [
        (["TemperatureV"], set()),
        (["Temperature"], set()),
        (["Temperature", "TemperatureV"], {"temperature_c"}),
        (["CurrentClocksEventReasons"], set()),
        (["UtilizationRates"], {"utilization", "mem_utilization"}),
        (["ComputeRunningProcesses_v3", "MigMode", "VirtualizationMode"], set()),
        (["FieldValues"], {"power_w", "mem_temperature_c", *Reading._fields[-3:]}),
    ],
)
def test_an_older_driver_loses_only_what_it_lacks(stand_in, missing, lost):
    reader = reader_of(stand_in(missing=[f"nvmlDeviceGet{name}" for name in missing]))
    assert absent(reader.read()) == lost
    assert reader.process_ids() == frozenset()
    assert reader.energy_j() > 0


def test_an_older_binding_loses_nothing_that_has_a_forerunner(stand_in, monkeypatch):
    gpus = stand_in()
    monkeypatch.delattr(pynvml, "nvmlDeviceGetTemperatureV")
    for name in [name for name in dir(pynvml) if "FI_DEV_CLOCKS_EVENT_REASON" in name]:
        monkeypatch.delattr(pynvml, name)
    assert absent(reader_of(gpus).read()) == {"power_braked_s"}


def test_a_call_that_is_gone_is_not_made_again(stand_in):
    gpus = stand_in()
    gpus.fail("nvmlDeviceGetTemperatureV", 13)
    reader = reader_of(gpus)
    batches = gpus.calls("*FieldValues")
    assert [reader.read().temperature_c for _ in range(5)] == [45] * 5
    assert gpus.calls("nvmlDeviceGetTemperatureV") == 1
    assert gpus.calls("*FieldValues") - batches == 5


@pytest.mark.parametrize("newer_fields", [True, False])
def test_a_thermal_event_between_reads_shows_in_the_total(stand_in, newer_fields):
    gpus = stand_in()
    if not newer_fields:
        gpus.fail("field:2[67]?", 3)
    reader = reader_of(gpus)
    before_s = reader.read().thermal_throttled_s
    gpus.thermal_event(0.03)
    assert reader.read().thermal_throttled_s - before_s == pytest.approx(0.03)


@pytest.mark.parametrize(
    ("capability", "lacks"), [((8, 0), "average_power_w"), ((8, 6), "power_w"), (None, "power_w")]
)
def test_the_plain_power_call_is_instant_only_up_to_the_a100(stand_in, capability, lacks):
    gpus = stand_in()
    gpus.fail("field:18[56]", 3)
    handle, info = open_handle(gpus.uuids[0])
    reader = NvmlReader(handle, dataclasses.replace(info, compute_capability=capability))
    assert absent(reader.read()) == {lacks}


def test_module_power_is_used_only_where_the_gpus_own_is_missing_and_is_labelled(stand_in):
    reader = reader_of(stand_in(module_power_w=300))
    assert reader.info.power_scope == "module"
    assert reader.read().power_w == pytest.approx(370, abs=0.01)
    assert reader.energy_j() > 1e6


@pytest.mark.parametrize("code", [1, 2, 3, 4, 6, 7, 10, 13, 17, 21, 25, 26, 27, 555, 999])
def test_no_other_error_leaves_a_read(stand_in, code):
    gpus = stand_in()
    reader = reader_of(gpus)
    gpus.fail("nvmlDeviceGet*", code)
    assert reader.read() == Reading()
    assert reader.energy_j() is reader.power_limit_w() is reader.process_ids() is None
    assert reader.application_clocks_mhz() is None


@pytest.mark.parametrize("code", [15, 16])
def test_a_lost_gpu_is_named_and_its_neighbour_reads_on(stand_in, code):
    gpus = stand_in(2)
    lost, healthy = map(hardware.open_reader, gpus.uuids)
    gpus.fail("*", code, gpu=0)
    for read in (lost.read, lost.energy_j, lost.power_limit_w, lost.process_ids):
        with pytest.raises(GpuLostError, match=gpus.uuids[0]):
            read()
    assert not absent(healthy.read())
