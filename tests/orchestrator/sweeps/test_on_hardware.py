"""A whole sweep on a real GPU, as `wattsweep selftest` makes it: it only observes."""

import pytest

from tests.support.selftests import passed, read_only_checks

pytestmark = [pytest.mark.gpu, pytest.mark.slow]


def test_an_observing_sweep_measures_gemm_and_stream():
    points = passed(read_only_checks("sweep")["sweep"])
    assert set(points) == {"gemm", "stream"}
    for point in points.values():
        assert point["power_w"] > 20
        assert point["utilization"] > 0.6  # a slow kernel is paused between phases of the sensor
