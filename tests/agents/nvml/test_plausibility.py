"""Readings that a board cannot produce."""

from dataclasses import replace

import pytest

from tests.support.simulated import INFO
from tests.support.standin import StandIn
from tests.support.waiting import wait_until
from wattsweep_agents.backends.hardware import open_reader
from wattsweep_agents.backends.nvml.plausibility import Plausibility
from wattsweep_agents.exporter.node import NodeCollector
from wattsweep_core.reading import Reading

BOARD = replace(INFO, power_limit_range_w=(100, 500))


def follow(errors_j, poll_s, gpu=BOARD):
    """A counter at 300 W that ticks every 0.1 s, read 60 times, with errors by read number."""
    plausibility, seen = Plausibility(gpu), []
    for number in range(60):
        now_s = 0.013 + number * poll_s
        true_j = 1e6 + 30 * int(now_s / 0.1)
        value_j = plausibility.energy_j(true_j + errors_j(number), now_s, now_s)
        seen.append(None if value_j is None else value_j - true_j)
    return seen, plausibility.dropped


@pytest.mark.parametrize("poll_s", [0.02, 0.1, 15])
@pytest.mark.parametrize("error_j", [20_000, -20_000, 1.8e16])
def test_one_wild_value_is_dropped_and_counted(error_j, poll_s):
    seen, dropped = follow(lambda number: error_j * (number == 30), poll_s)
    assert (seen, dropped) == ([0] * 30 + [None] + [0] * 29, 1)


@pytest.mark.parametrize("poll_s", [0.02, 0.1, 15])
@pytest.mark.parametrize("error_j", [20_000, -900_000])
def test_a_counter_that_stays_where_it_jumped_is_followed_on(error_j, poll_s):
    seen, dropped = follow(lambda number: error_j * (number >= 30), poll_s)
    assert (seen[30], dropped) == (None, 1)
    assert max(map(abs, seen[31:])) < 31


def test_a_first_value_near_the_end_of_the_range_is_never_served():
    seen, _ = follow(lambda number: 1.8e16 * (number == 0), 15)
    assert seen == [None] + [0] * 59


def test_a_board_that_tells_no_limit_has_one_all_the_same():
    seen, _ = follow(lambda n: 20_000 * (n == 30), 0.1, replace(INFO, power_limit_range_w=None))
    assert seen[30] is None


def test_each_impossible_sensor_is_dropped_and_a_burst_over_the_limit_is_kept():
    plausibility = Plausibility(BOARD)
    wild = Reading(286e3, 620, 2**32 - 1, 1215, temperature_c=65_535, power_capped_s=1.8e10)
    assert plausibility.reading(wild) == Reading(average_power_w=620, mem_mhz=1215)
    assert plausibility.dropped == 4


def test_the_exporter_serves_none_of_it(tmp_path):
    with StandIn(tmp_path / "nvml").activate() as gpus:
        reader = open_reader(gpus.uuids[0])
        collector = NodeCollector([reader])

        def scrape():
            samples = (sample for family in collector.collect() for sample in family.samples)
            return {sample.name.removeprefix("wattsweep_gpu_"): sample.value for sample in samples}

        assert scrape()["dropped_readings_total"] == 0
        gpus.set(counter_offset_j=1.8e16, power_offset_w=286e3)
        wait_until(lambda: "energy_joules_total" not in scrape())
        page = scrape()
    assert "power_watts" not in page
    assert page["dropped_readings_total"] >= 3
