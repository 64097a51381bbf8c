import time
from dataclasses import replace

import pytest

from tests.support.scraping import Scrape, free_address, promtool
from tests.support.standin import StandIn
from wattsweep.api.sweep import sweep
from wattsweep.metrics import run_exporter, streamed
from wattsweep.updates import (
    GpuReleased,
    LiveReading,
    Progress,
    RunStarted,
    TrialFinished,
    TrialStarted,
)
from wattsweep_core.errors import InputError
from wattsweep_core.flags import Flag
from wattsweep_core.gpu import GpuInfo, Source
from wattsweep_core.point import Point, Status
from wattsweep_core.reading import Reading
from wattsweep_core.setting import Setting

GPUS = [GpuInfo(f"SIM-{n}", n, "Simulated", "n1", Source.SIMULATED) for n in range(2)]
POINT = Point(trial_id="t1", workload="secret --token", source=Source.SIMULATED)


@pytest.fixture
def look():
    """Passes updates on, and then scrapes."""
    address = free_address()
    with run_exporter(address) as on_update:

        def after(*updates):
            for update in updates:
                on_update(update)
            return Scrape(f"http://{address}/metrics")

        yield after


def measuring(gpu, core_mhz):
    return (
        TrialStarted([gpu], POINT.workload, Setting(core_mhz)),
        LiveReading(gpu.uuid, Reading(power_w=200, core_mhz=1275), 5000),
    )


def test_progress(look):
    assert look().names() == {"exporter_info"}
    page = look(RunStarted(GPUS, exports_gpus=True), Progress(0, 10, None))
    assert page.value("run_points_planned", source="simulated") == 10
    assert page.values("run_time_left_seconds") == []
    assert page.values("run_last_point_timestamp_seconds") == []
    before_s = time.time()
    page = look(
        TrialFinished([replace(POINT, status=Status.FAILED)] * 2),
        TrialFinished([replace(POINT, flags=(Flag.THERMAL,))] * 2),
        TrialFinished([replace(POINT, status=Status.SKIPPED)]),
        Progress(3, 11, 40.0),
    )
    assert page.value("run_points_done_total") == 3
    assert page.value("run_points_failed_total") == 1
    assert page.value("run_points_flagged_total", flag="thermal") == 1
    assert page.value("run_time_left_seconds") == 40
    assert before_s <= page.value("run_last_point_timestamp_seconds") <= time.time()


def test_a_reading_goes_with_the_request_of_its_own_trial(look):
    page = look(
        RunStarted(GPUS, exports_gpus=True),
        *measuring(GPUS[0], 1410),
        TrialStarted(GPUS[:1], POINT.workload, Setting(600)),
    )
    assert page.value("gpu_requested_core_clock_hertz") == 1410e6
    assert page.value("gpu_core_clock_hertz") == 1275e6
    assert page.value("gpu_changed") == 1
    assert "secret" not in page.text
    page = look(*measuring(GPUS[0], None))
    assert page.value("gpu_requested_core_clock_hertz") is None
    assert page.value("gpu_changed") == 0


def test_a_released_gpu_vanishes_even_if_a_late_reading_comes(look):
    look(RunStarted(GPUS, exports_gpus=True), *measuring(GPUS[0], 900), *measuring(GPUS[1], 900))
    page = look(GpuReleased("SIM-0"), LiveReading("SIM-0", Reading(power_w=1), None))
    assert page.names(uuid="SIM-0") == set()
    assert page.value("gpu_power_watts", uuid="SIM-1") == 200


def test_an_old_reading_is_not_shown_as_live(look, monkeypatch):
    look(RunStarted(GPUS, exports_gpus=True), *measuring(GPUS[0], 900))
    monkeypatch.setattr(streamed, "STALE_AFTER_S", 0)
    names = look().names(uuid="SIM-0")
    assert names == {"gpu_changed", "gpu_left_changed", "gpu_requested_core_clock_hertz"}


def test_gpus_that_their_nodes_export_are_left_out(look):
    page = look(
        RunStarted(GPUS, exports_gpus=False), *measuring(GPUS[0], 900), Progress(0, 1, None)
    )
    assert page.names(uuid="SIM-0") == set()
    assert page.value("run_points_planned") == 1


def test_a_port_in_use_is_wrong_input():
    address = free_address()
    with run_exporter(address), pytest.raises(InputError, match="in use"), run_exporter(address):
        pass


@pytest.mark.slow
def test_a_sweep_of_real_gpus_takes_requests_from_their_journals(look, tmp_path):
    pages = []

    def on_update(update):
        pages.append(look(update))

    with StandIn(tmp_path / "nvml", deliver_at_most_mhz=1275).activate() as gpus:
        options = {"core": "1410", "preset": "quick", "max_time": "1s", "engine": "inline"}
        command = gpus.job(work=0.3)
        sweep(command=command, out=tmp_path / "run", on_update=on_update, **options)
    clocks = {
        (page.value("gpu_requested_core_clock_hertz"), page.value("gpu_core_clock_hertz"))
        for page in pages
        if page.value("gpu_changed", source="nvml")
    }
    assert (1410e6, 1275e6) in clocks
    assert not any(page.value("gpu_left_changed") for page in pages)
    fullest = max(pages, key=lambda page: len(page.samples))
    assert promtool("check", "metrics", stdin=fullest.text) == ""
    assert "job.py" not in fullest.text
