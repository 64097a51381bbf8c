import json
import os
import re
import socket
import threading
from pathlib import Path

import pytest

from tests.support.guards import changing_agent, journal_path, leave_changed, state_dir
from tests.support.scraping import Scrape, promtool
from tests.support.standin import StandIn
from tests.support.waiting import wait_until
from wattsweep.api.monitor import monitor
from wattsweep_agents.exporter import node
from wattsweep_agents.guard import recover_all
from wattsweep_agents.guard.journal import Journal, boot_id, write_journal
from wattsweep_agents.guard.knobs import Change, Control
from wattsweep_agents.guard.state_dir import GpuFiles

ANY_PORT = "127.0.0.1:0"
DOCS = Path(__file__).parents[3] / "docs" / "metrics.md"


@pytest.fixture
def gpus(tmp_path):
    with StandIn(tmp_path / "nvml", gpus=2, power_limit_w=500).activate() as stand_in:
        yield stand_in


@pytest.fixture
def url(gpus):
    with monitor(listen=ANY_PORT) as page:
        yield page.url


def journal(uuid, *changes, boot=None):
    entry = Journal(uuid, uuid, boot or boot_id(), "a test", changes)
    write_journal(GpuFiles(state_dir(), uuid), entry)


def test_sensors_come_in_base_units(gpus, url):
    page, gpu = Scrape(url), {"uuid": gpus.uuids[1], "index": "1", "source": "nvml"}
    assert page.value("gpu_power_watts", **gpu) == pytest.approx(70)
    assert page.value("gpu_power_limit_watts", **gpu) == 500
    assert page.value("gpu_core_clock_hertz", **gpu) == gpus.get("core_mhz", 1) * 1e6
    assert page.value("gpu_memory_clock_hertz", **gpu) == 2619e6
    assert page.value("gpu_temperature_celsius", **gpu) == 45
    assert page.value("gpu_changed", **gpu) == page.value("gpu_left_changed", **gpu) == 0
    assert page.value("gpu_requested_core_clock_hertz", **gpu) is None
    first_j = page.value("gpu_energy_joules_total", **gpu)
    wait_until(lambda: Scrape(url).value("gpu_energy_joules_total", **gpu) > first_j)


def test_load_and_throttling_show(gpus, url):
    gpus.add_process(4242, loading=True)
    gpus.set(gpu=0, thermal_throttle=True)
    wait_until(lambda: 0.9 < Scrape(url).value("gpu_utilization_ratio", index="0") <= 1)
    page = Scrape(url)
    assert page.values("gpu_throttle_active", reason="sw_thermal") == [1, 0]
    assert page.values("gpu_throttle_active", reason="idle") == [0, 1]
    assert page.value("gpu_throttled_seconds_total", index="0", reason="thermal") > 0


def test_an_absent_sensor_is_absent_and_not_zero(gpus):
    gpus.set(gpu=0, counter=False, power_sensor=False)
    with monitor(listen=ANY_PORT) as served:
        page = Scrape(served.url)
    missing = page.names(index="1") - page.names(index="0")
    assert missing == {"gpu_power_watts", "gpu_energy_joules_total"}


def test_four_mig_slices_do_not_multiply_the_power_of_their_board(tmp_path):
    with StandIn(tmp_path / "nvml", mig=True, idle_w=52).activate():
        os.environ["CUDA_VISIBLE_DEVICES"] = ",".join(f"MIG-{n}" for n in range(4))
        with monitor(listen=ANY_PORT) as served:
            page = Scrape(served.url)
    assert page.values("gpu_power_watts") == [pytest.approx(52)]
    assert page.value("gpu_info", mig="true") == 1


def test_a_lost_gpu_vanishes_and_comes_back(gpus, url):
    gpus.set(gpu=0, lost=True)
    page = Scrape(url)
    assert page.names(uuid=gpus.uuids[0]) == set()
    assert page.value("gpu_power_watts") == pytest.approx(70)
    assert page.value("node_gpus", state="lost") == page.value("node_gpus", state="ok") == 1
    gpus.set(gpu=0, lost=False)
    assert len(Scrape(url).values("gpu_power_watts")) == 2


def test_a_hung_call_costs_one_gpu_and_one_thread(gpus, url, monkeypatch):
    monkeypatch.setattr(node, "ANSWER_LIMIT_S", 0.3)
    gpus.hang("nvmlDeviceGetTotalEnergyConsumption", gpu=0)
    try:
        threads = threading.active_count()
        for _ in range(10):
            assert Scrape(url).names(uuid=gpus.uuids[0]) == set()
        wait_until(lambda: Scrape(url).values("node_gpus") == [1, 0, 1])
        wait_until(lambda: threading.active_count() <= threads + 1)
    finally:
        gpus.heal()
    wait_until(lambda: Scrape(url).value("node_gpus", state="ok") == 2)


def test_a_gpu_whose_every_call_fails_is_silent(gpus, url):
    gpus.fail("nvmlDeviceGet*", 999, gpu=0)
    page = Scrape(url)
    assert page.value("node_gpus", state="silent") == 1
    assert page.names(uuid=gpus.uuids[0]) == set()


@pytest.mark.slow
def test_changed_then_left_changed_then_restored(gpus, url):
    def flags():
        page = Scrape(url)
        return page.values("gpu_changed"), page.values("gpu_left_changed")

    with changing_agent(gpus):
        assert flags() == ([1, 0], [0, 0])
        page = Scrape(url)
    assert page.value("gpu_requested_core_clock_hertz") == 900e6
    assert page.value("gpu_requested_memory_clock_hertz") == 1593e6
    assert page.value("gpu_requested_power_limit_watts") == 300
    assert "train.sh" not in page.text
    wait_until(lambda: flags() == ([1, 0], [1, 0]))
    recover_all()
    assert flags() == ([0, 0], [0, 0])


@pytest.mark.slow
def test_the_page_passes_promtool_and_is_all_in_the_reference(gpus, url):
    leave_changed(gpus)
    page = Scrape(url)
    assert promtool("check", "metrics", stdin=page.text) == ""
    assert page.names() <= set(re.findall(r"`wattsweep_(\w+)", DOCS.read_text()))


@pytest.mark.parametrize("before_the_start", [False, True])
def test_a_lost_gpu_is_still_shown_as_left_changed(gpus, before_the_start):
    journal(gpus.uuids[0], Change(Control.APPLICATION_CLOCKS, (1980, 2619), (900, 1593), True))
    gpus.set(gpu=0, lost=before_the_start)
    with monitor(listen=ANY_PORT) as served:
        gpus.set(gpu=0, lost=True)
        page = Scrape(served.url)
    assert page.value("gpu_left_changed", uuid=gpus.uuids[0]) == 1
    assert page.value("gpu_requested_core_clock_hertz") == 900e6
    assert page.value("gpu_core_clock_hertz", uuid=gpus.uuids[0]) is None
    assert page.value("node_gpus", state="lost") == 1


def test_a_damaged_journal_counts_as_left_changed_and_one_from_an_earlier_boot_does_not(gpus, url):
    journal_path(gpus.uuids[0]).write_text(json.dumps({"format": 1}))
    journal(gpus.uuids[1], Change(Control.CORE_LOCK, None, (900, 900), True), boot="earlier")
    page = Scrape(url)
    assert page.values("gpu_left_changed") == page.values("gpu_changed") == [1, 0]
    assert page.values("gpu_requested_core_clock_hertz") == []


def test_journals_that_cannot_be_read_do_not_pass_for_unchanged(url, tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("WATTSWEEP_STATE_DIR", str(tmp_path / "file"))
    page = Scrape(url)
    assert page.value("node_journals_readable") == 0
    assert page.values("gpu_changed") == page.values("gpu_left_changed") == []
    assert len(page.values("gpu_power_watts")) == 2


@pytest.mark.parametrize("by_variable", [False, True])
def test_only_the_chosen_gpus_are_shown(gpus, by_variable):
    journal(gpus.uuids[0], Change(Control.CORE_LOCK, None, (900, 900), True))
    if by_variable:
        os.environ["CUDA_VISIBLE_DEVICES"] = gpus.uuids[1]
    with monitor(listen=ANY_PORT, gpus=None if by_variable else "1") as served:
        text = Scrape(served.url).text
    assert gpus.uuids[1] in text
    assert gpus.uuids[0] not in text


@pytest.mark.slow
def test_any_host_name_stays_text(monkeypatch):
    monkeypatch.setattr(socket, "gethostname", lambda: 'a"} 1\nfake{b="\\ü\udcff')
    with monitor(listen=ANY_PORT, simulate="t4") as served:
        page = Scrape(served.url)
    assert {sample.labels["node"] for sample in page.samples} == {'a"} 1\nfake{b="\\ü?'}
    assert promtool("check", "metrics", stdin=page.text) == ""


def test_a_given_name_replaces_the_host_name_in_every_series(gpus):
    with monitor(listen=ANY_PORT, name="gpu-7") as served:
        page = Scrape(served.url)
    assert {sample.labels["node"] for sample in page.samples} == {"gpu-7"}
    assert len(page.values("gpu_power_watts")) == 2
