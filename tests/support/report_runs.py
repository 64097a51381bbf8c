"""Runs to report on."""

import wattsweep
from tests.support.measured import measured
from wattsweep_core.schema import points_to_batch
from wattsweep_core.store.manifest import Manifest, RunState
from wattsweep_core.store.writer import RunWriter

HOSTILE = '</script></option><img src="x" onerror="alert(1)"> {{7*7}} $\\frac$ `a` &amp; [red]'


def valley(**fields):
    """The least energy is at 1000 MHz: 25% less than the default's, for 25% more time."""
    rows = [(None, 1.0, 300), (800, 1.6, 160), (1000, 1.25, 180), (1200, 1.1, 230)]
    return [measured(*row, within=0.01, **fields) for row in rows]


def stored(folder, points, manifest=None, state=RunState.COMPLETE):
    batch = points_to_batch(points)
    writer = RunWriter(folder, manifest or Manifest("sweep"), batch.schema)
    writer.append_points(batch)
    writer.finish(state, [])
    return folder


def simulated_survey(folder):
    """Has every kind of plot: two workloads on a core x memory grid, on each of three GPUs."""
    grid = {"core": "900:max:3", "mem": "all", "each_gpu": True, "preset": "quick", "seed": 7}
    return wattsweep.sweep(
        workloads="gemm,stream", simulate="h100x3", engine="inline", out=folder, **grid
    )


def served(**fields):
    """A server at 10 requests a second. At 900 MHz its ttft:p99 is 0.9 s, and it saves 35%."""
    rows = [
        (None, 400, 0.5, 0.02),
        (1200, 330, 0.6, 0.0208),
        (900, 260, 0.9, 0.03),
        (600, 200, 5, 1),
    ]
    fields = {"requests_per_s": 10, "per": "request"} | fields
    return [
        measured(clock, 0.1, power_w, latencies_s={"ttft_p99_s": ttft, "itl_mean_s": itl}, **fields)
        for clock, power_w, ttft, itl in rows
    ]
