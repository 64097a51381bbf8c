"""The real coordinator, schedule and store for 10,000 GPUs, over agents that answer at once."""

import argparse
import heapq
import multiprocessing
import random
import resource
import sys
import tempfile
import time
from collections import deque
from dataclasses import replace
from pathlib import Path

import pyarrow.parquet as pq

from benchmarks.cluster.flood import sample_batch
from wattsweep.api.sweep import run_sweep
from wattsweep.coordination.recorder import Recorder
from wattsweep.plans.fleet import form_groups
from wattsweep.plans.grid import gpu_grid
from wattsweep.plans.plan import make_plan
from wattsweep.plans.resolve import Pool, ResolvedPlan
from wattsweep.updates import ignore_update
from wattsweep_agents.backends.simulated.gpu import simulated_gpus
from wattsweep_agents.messages import Finished, RunTrial, Samples, to_ipc
from wattsweep_core.reading import Reading
from wattsweep_core.schema import points_to_batch
from wattsweep_core.specs import KernelSpec

GPUS = 10_000
SETTINGS = 500


class InstantEngine:
    """Its GPUs differ in speed by up to twice, so that some take work from others."""

    def __init__(self, rows: int) -> None:
        self.measured = 0
        self._samples = sample_batch(rows) if rows else None
        self._row = None
        self._now, self._due, self._events = 0.0, [], deque()

    def start(self, gpu_specs):
        rng = random.Random(0)
        self._pace = {gpu_spec.info.uuid: rng.uniform(1, 2) for gpu_spec in gpu_specs}
        self._gpu = gpu_specs[0].info

    def submit(self, gpu_uuids, request):
        if not isinstance(request, RunTrial):
            self._events.append(Finished(gpu_uuids[0]))
            return
        self.measured += not request.is_default
        if self._row is None:
            figures = {"time_s": 1.0, "power_w": 300.0, "energy_j": 300.0, "gpu_time_s": 5.0}
            row = replace(request.blank_point(replace(self._gpu, uuid=gpu_uuids[0])), **figures)
            self._row = to_ipc(points_to_batch([row]))
        heapq.heappush(self._due, (self._now + self._pace[gpu_uuids[0]], gpu_uuids[0]))

    def next_event(self, timeout_s):
        if not self._events and self._due:
            self._now, uuid = heapq.heappop(self._due)
            if self._samples:
                self._events.append(Samples(uuid, bytes(bytearray(self._samples)), Reading(), None))
            self._events.append(Finished(uuid, self._row))
        return self._events.popleft() if self._events else None

    def renew(self, patience): ...
    def cancel(self): ...
    def close(self): ...


def _resolved(points: int) -> ResolvedPlan:
    plan = make_plan({"core": "600:max:50", "power": "min:max:10"})
    first = simulated_gpus("a100", seed=0, realtime=True)[0]
    infos = [replace(first.info, uuid=f"SIM-{n}", node=f"node{n // 8}") for n in range(GPUS)]
    workloads = [KernelSpec(f"workload{n}") for n in range(points // SETTINGS)]
    grids = dict.fromkeys((spec.name for spec in workloads), gpu_grid(plan, first.info))
    pools = [Pool(form_groups(infos, 1, ignore_update), grids)]
    return ResolvedPlan(plan, 0, [replace(first, info=info) for info in infos], workloads, pools)


def drive(points: int, rows: int) -> tuple[int, float, float]:
    """The trials, which include defaults; the CPU seconds; and the peak memory in MB."""
    began_s, engine = time.process_time(), InstantEngine(rows)
    with tempfile.TemporaryDirectory() as folder:
        recorder = Recorder("sweep", Path(folder, "run"), ignore_update)
        run = run_sweep(_resolved(points), engine, recorder)
        trials = pq.read_metadata(run.path / "points.parquet").num_rows
        assert engine.measured == points <= trials
        assert pq.read_metadata(run.path / "samples.parquet").num_rows == trials * rows
    peak_mb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1000
    return trials, time.process_time() - began_s, peak_mb


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--points", type=int, default=1_000_000)
    most = parser.parse_args().points
    print("| Points | Trials | Samples | CPU s | µs a point | Peak MB |\n|---|---|---|---|---|---|")
    results = []
    for points, rows in ((most // 20, 20), (most // 20, 200), (most // 10, 0), (most, 0)):
        with multiprocessing.get_context("spawn").Pool(1) as pool:  # a peak of its own
            trials, cpu_s, peak_mb = pool.apply(drive, (points, rows))
        results.append((cpu_s, peak_mb))
        print(
            f"| {points:,} | {trials:,} | {trials * rows:,} | {cpu_s:.1f} "
            f"| {1e6 * cpu_s / points:.0f} | {peak_mb:.0f} |",
            flush=True,
        )
    (_, few_mb), (_, many_mb), (tenth_s, _), (whole_s, whole_mb) = results
    print(
        f"\nWith {GPUS:,} GPUs, ten times the points take {whole_s / tenth_s:.1f}x the time "
        f"(target: linear, 10x) and {whole_mb:.0f} MB (target: under 1,000).\n"
        f"Ten times the samples take {many_mb / few_mb:.2f}x the memory (target: flat)."
    )
    return 0


if __name__ == "__main__":
    sys.exit(main())
