"""Drives a cluster whose address is the first argument, and prints the figures."""

import sys
import tempfile
import time
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import pyarrow.parquet as pq

from benchmarks.cluster.flood import Flooding, sample_batch
from wattsweep.api.sweep import prepared_sweep, run_sweep
from wattsweep.cluster.address import head_address, reach_head
from wattsweep.cluster.token import find_token
from wattsweep.coordination.recorder import Recorder
from wattsweep.engines.ray.child import RayChild
from wattsweep.engines.ray.internals import RayNodeConfig
from wattsweep.plans.plan import make_plan
from wattsweep.updates import GpuReleased, RunStarted, TrialFinished
from wattsweep_core.point import Point, Status

AGENTS, SENDERS, SAMPLE_HZ, POINT_S = 32, 8, 20, 5
GRID = {"workloads": "gemm,stream,fft,stencil,spmv,nbody,scan,kmeans", "core": "300:max:64"}
# Rows in a batch, and batches from each sender. A point of five seconds has 100 rows.
FLOODS = ((1000, 250), (100, 1500))
SETTLE_S = 6  # the actors of the measurement before keep two cores busy for 5 s as they end


class Timed(NamedTuple):
    whole_start_s: float  # from nothing: joining the cluster too
    start_s: float  # the actors alone
    work_s: float


def bare(address: str, actors: int, payload: bytes = b"", count: int = 0) -> Timed:
    time.sleep(SETTLE_S)
    began_s = time.monotonic()
    with closing(RayChild("benchmarks.cluster.bare", find_token(None)[0], {})) as child:
        config = RayNodeConfig(*reach_head(head_address(address, "")), is_head=False)
        child.send((config, actors, payload, count))
        start_s = child.receive()
        return Timed(time.monotonic() - began_s, start_s, child.receive())


def ours(address: str, options: dict, gpu_spec_of=lambda r: r) -> tuple[Timed, list[Point], int]:
    """`wattsweep.sweep`, with the time of each stage, its points and its number of samples."""
    last_s = {}

    def on_update(update):
        last_s[type(update)] = time.monotonic()

    time.sleep(SETTLE_S)
    began_s = time.monotonic()
    plan = make_plan({"address": address, "realtime": True, "seed": 0, **options})
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        recorder = Recorder("sweep", Path(folder, "run"), on_update)
        resolved, engine = stack.enter_context(prepared_sweep(plan, recorder))
        joined_s = time.monotonic()
        run = run_sweep(
            replace(resolved, gpu_specs=list(map(gpu_spec_of, resolved.gpu_specs))),
            engine,
            recorder,
        )
        assert GpuReleased not in last_s, run.manifest.notes
        ready_s = last_s[RunStarted]
        timed = Timed(ready_s - began_s, ready_s - joined_s, last_s[TrialFinished] - ready_s)
        return timed, run.points, pq.read_metadata(run.path / "samples.parquet").num_rows


def fleet(address: str, **more_axes: str) -> None:
    theirs = bare(address, AGENTS)
    timed, points, _ = ours(address, {"simulate": f"a100x{AGENTS}", **GRID, **more_axes})
    busy_s = sum(point.gpu_time_s for point in points if point.status is Status.OK)
    print(
        f"| GPUs busy measuring, {AGENTS} agents | {busy_s / AGENTS / timed.work_s:.1%} of "
        f"{timed.work_s:.0f} s, {len(points)} points | >= 95% |"
    )
    began = min(point.started_at for point in points)
    ends_s = {p.gpu_uuid: (p.started_at - began).total_seconds() + p.gpu_time_s for p in points}
    print(f"| The same until each GPU's last point | {busy_s / sum(ends_s.values()):.1%} | |")
    for name, figure in (("with joining the cluster", 0), ("of the agents alone", 1)):
        print(
            f"| Start-up {name} | {timed[figure] / theirs[figure]:.2f}x: {timed[figure]:.1f} s, "
            f"bare actors {theirs[figure]:.1f} s | <= 1.5x |"
        )


def flooding(rows: int, batches: int, gpu_spec):
    return Flooding(**vars(gpu_spec), rows=rows, batches=batches)


def trials(address: str) -> None:
    """All that a point costs above its agent: the request, the samples, the row and its sync."""
    rows = POINT_S * SAMPLE_HZ
    options = {"simulate": f"a100x{AGENTS}", **GRID, "power": "min:max:12"}
    timed, points, stored = ours(address, options, partial(flooding, rows, 1))
    assert stored == rows * len(points)
    rate = len(points) / timed.work_s
    print(
        f"| Whole trials of {rows} samples, from {AGENTS} agents | {rate:,.0f} a second; "
        f"{rate * POINT_S:,.0f} GPUs with points of {POINT_S} s | |"
    )


def samples(address: str) -> None:
    for rows, batches in FLOODS:
        theirs = bare(address, SENDERS, sample_batch(rows), batches)

        options = {"simulate": f"a100x{SENDERS}", "workloads": "gemm", "observe": True}
        timed, _, stored = ours(address, options, partial(flooding, rows, batches))
        assert stored == SENDERS * batches * rows
        rate = stored / timed.work_s
        print(
            f"| Samples into the store, {rows} a batch | {rate:,.0f} a second, "
            f"{theirs.work_s / timed.work_s:.0%} of bare Ray's {stored / theirs.work_s:,.0f}; "
            f"{rate / SAMPLE_HZ:,.0f} GPUs at {SAMPLE_HZ} Hz "
            "| >= 70%; goal 10,000 GPUs |"
        )


if __name__ == "__main__":
    print("| | Measured | Target |\n|---|---|---|")
    for part in sys.argv[2:]:
        parts = {"fleet": fleet, "samples": samples, "trials": trials}
        (parts | {"long": partial(fleet, power="300,400")})[part](sys.argv[1])
