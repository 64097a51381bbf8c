"""A later default is held against the clocks of the first."""

import pytest

from wattsweep_agents.meter.points import DefaultClocks
from wattsweep_core.gpu import Source
from wattsweep_core.point import Point


def default(core_mhz, time_s):
    figures = {"achieved_core_mhz": core_mhz, "time_s": time_s, "per": "execution"}
    return Point(trial_id="t", workload="w", source=Source.NVML, is_default=True, **figures)


@pytest.mark.parametrize(
    ("core_mhz", "time_s", "is_usable"), [(345, 0.1, True), (1200, 0.1, False), (345, 5, False)]
)
def test_the_idle_clock_beside_a_short_command_is_no_lock(core_mhz, time_s, is_usable):
    defaults = DefaultClocks()
    defaults.judged(default(1980, time_s))
    assert defaults.judged(default(core_mhz, time_s)).usable == is_usable
