"""What is kept and stored of a job's samples stays small for weeks, and loses no energy."""

import numpy as np
import pytest

from wattsweep_agents.sampling.outbox import SampleOutbox
from wattsweep_agents.sampling.trace import SAMPLE_COLUMNS, Trace

WEEK_S = 7 * 86_400


def bursts(start_s, end_s, spacing_s):
    """A load that is on for 48 s of every 64, in step with the widest thinning."""
    samples = np.ones((round((end_s - start_s) / spacing_s), len(SAMPLE_COLUMNS)))
    samples[:, 0] = times_s = start_s + spacing_s * np.arange(len(samples))
    samples[:, SAMPLE_COLUMNS.index("power_w")] = np.where(times_s % 64 < 48, 500, 100)
    return Trace(np.column_stack([times_s, times_s, 0 * times_s]), samples)


def mean_power_w(trace):
    times_s, power_w = trace.series("power_w")
    return np.sum((power_w[1:] + power_w[:-1]) / 2 * np.diff(times_s)) / np.ptp(times_s)


@pytest.mark.slow
def test_a_week_is_stored_in_few_rows_that_keep_its_mean_power():
    outbox, stored = SampleOutbox(0.0), []
    for now_s in range(100, WEEK_S, 100):
        outbox.add(bursts(now_s - 100, now_s, 0.1))
        stored.append(outbox.take(now_s, now_s, last=False)[1])
    week = Trace.join(stored)
    assert len(week.samples) < 25_000  # of 6 million
    assert np.all(np.diff(week.column("time_s")) > 0)
    assert mean_power_w(week) == pytest.approx(400, rel=0.005)


def test_a_young_job_has_every_sample_stored_at_once():
    outbox = SampleOutbox(0.0)
    outbox.add(bursts(0, 10, 0.1))
    assert len(outbox.take(10, 0.0, last=False)[1].samples) == 100


def test_an_outline_that_is_redrawn_for_a_week_stays_as_small_and_keeps_the_mean_power():
    kept = Trace()
    for now_s in range(3600, WEEK_S, 3600):
        kept = Trace.join([kept, bursts(now_s - 3600, now_s, 1.0)]).outlined(0, now_s)
        assert max(len(kept.samples), len(kept.ticks)) < 1100
    assert mean_power_w(kept) == pytest.approx(400, rel=0.005)
