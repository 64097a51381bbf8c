"""Energy by job under a real Slurm, and by pod with a stand-in kubelet, against the boards' truth.

Beside it is the usual recipe: each 15 s scrape's power, put down to whoever has the GPU just then.
"""

import os
import re
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from contextlib import ExitStack
from itertools import permutations
from pathlib import Path
from statistics import mean

import psutil

from tests.support.cli import cli_argv
from tests.support.network import obstacle
from tests.support.pod_resources import PodResources
from tests.support.scraping import Scrape
from tests.support.slurm import gpu_job, slurm_cluster
from tests.support.standin import StandIn
from tests.support.standin.controls import HARSH
from tests.support.waiting import wait_until

SCRAPE_S = 15.0
AWKWARD = {"power_noise": 0.03, "fall_s": 0.05} | {
    name: HARSH[name] for name in ("locked_read_min_s", "locked_read_max_s")
}
GET = (
    "import urllib.request as u; print(u.urlopen('http://127.0.0.1:9410/metrics').read().decode())"
)


def owner_of(labels: dict[str, str]) -> str:
    return labels["slurm_job"] or labels["pod_name"] or labels["kind"]


def charged_j(pages: list[Scrape], **wanted: str) -> Counter[str]:
    totals: Counter[str] = Counter()
    for sample in (sample for page in pages for sample in page.samples):
        is_energy = sample.name == "wattsweep_gpu_owner_energy_joules_total"
        if is_energy and wanted.items() <= sample.labels.items():
            totals[owner_of(sample.labels)] += sample.value
    return totals


class Watch:
    """From an idle moment to another, it scrapes the nodes as Prometheus would."""

    def __init__(self, scrapers, stand_ins):
        self._scrapers, self._stand_ins = scrapers, stand_ins
        self.recipe_j: Counter[str] = Counter()
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._follow)

    def _scrape(self):
        return [(scrape(), time.monotonic()) for scrape in self._scrapers]

    def _follow(self):
        next_s = time.monotonic()
        while not self._stop.wait((next_s := next_s + SCRAPE_S) - time.monotonic()):
            for sample in (sample for page, _ in self._scrape() for sample in page.samples):
                if sample.name == "wattsweep_gpu_owner_power_watts":
                    self.recipe_j[owner_of(sample.labels)] += sample.value * SCRAPE_S

    def __enter__(self):
        self._first = self._scrape()
        self._thread.start()
        return self

    def __exit__(self, *_):
        time.sleep(4)
        self._stop.set()
        self._thread.join()
        last = self._scrape()
        self.pages = [page for page, _ in last]
        self.ours_j = charged_j(self.pages) - charged_j([page for page, _ in self._first])
        self.boards_j = sum(
            gpus.energy_j(start_s, end_s, gpu)
            for gpus, (_, start_s), (_, end_s) in zip(
                self._stand_ins, self._first, last, strict=True
            )
            for gpu in range(len(gpus.uuids))
        )


def report(name: str, watch: Watch, true_j: dict[str, float], idle: str) -> None:
    """`true_j` has the owners that had their boards to themselves."""
    for method, charged in (("wattsweep", watch.ours_j), ("15 s samples", watch.recipe_j)):
        errors = [abs(charged[owner] / energy_j - 1) for owner, energy_j in true_j.items()]
        print(
            f"| {name} | {method} | {charged.total() / watch.boards_j - 1:+.2%} "
            f"| {charged['unknown'] / watch.boards_j:.2%} | {len(errors)} "
            f"| {mean(errors):.1%} | {max(errors):.1%} |",
            end="",
        )
        as_idle = charged_j(watch.pages, activity="idle")[idle] / watch.ours_j[idle]
        print(f" {as_idle:.1%} |" if method == "wattsweep" else " |", flush=True)


def under_slurm() -> None:
    with slurm_cluster(gpus=4, shards=2, minor_shift=1, **AWKWARD) as slurm:
        for node in slurm.nodes:
            monitor = slurm.start(node, "wattsweep monitor --owners auto", stdout=subprocess.PIPE)
            assert "Serving" in monitor.stdout.readline()
        get = f'{sys.executable} -IS -c "{GET}"'
        scrapers = [lambda node=node: Scrape(text=node.run(get)) for node in slurm.nodes]

        def job(*flags, user="alice", launcher="", **load):
            script = f"{launcher} sh -c 'echo pid $SLURM_JOB_ID $$; exec {gpu_job(**load)}'"
            return slurm.submit(script, *flags, user=user)

        with Watch(scrapers, [node.gpus for node in slurm.nodes]) as watch:
            idle = slurm.submit("sleep 50", "--gres=gpu:1", "--nodelist=n1", user="bob")
            job("--gres=gpu:1", "--nodes=2", launcher="srun", seconds=55, intensity=0.8)
            for seconds in (25, 45):
                job("--gres=shard:1", "--nodelist=n2", seconds=seconds)
            job("--gres=gpu:2", user="bob", seconds=35, idle_before=6, intensity=0.5)
            job("--gres=gpu:1", "--array=1-4", seconds=22, intensity=0.7)
            job("--gres=gpu:1", user="bob", seconds=3, steps=6, gap=2)
            wait_until(lambda: not slurm.login.run("sleep 2; squeue --noheader"), 600)

        output = "".join(file.read_text() for file in slurm.home.glob("*.out"))
        jobs = {int(pid): job for job, pid in re.findall(r"pid (\d+) (\d+)", output)}
        true_j: Counter[str] = Counter()
        shared = set()  # Slurm 22.05 may also give away a GPU of which a shard is still held
        for records in (node.gpus.jobs() for node in slurm.nodes):
            for record in records:
                true_j[jobs[record.pid]] += record.energy_j
            for a, b in permutations(records, 2):
                if a.gpu == b.gpu and a.start_s < b.end_s and b.start_s < a.end_s:
                    shared.add(jobs[a.pid])
        for job_id in shared:
            del true_j[job_id]
        report("Slurm, 2 nodes of 4 GPUs", watch, true_j, idle)


def under_a_kubelet() -> None:
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="b")))
        gpus = StandIn(folder / "nvml", 8, pid_offset=HARSH["pid_offset"], **AWKWARD)
        gpus.set(gpu=7, mig=True)
        kubelet = stack.enter_context(PodResources(folder / "kubelet.sock"))
        env = {**os.environ, **gpus.env, "WATTSWEEP_STATE_DIR": str(folder / "state")}
        env.pop("CUDA_VISIBLE_DEVICES", None)
        argv = cli_argv("monitor", "--listen=0", "--kubelet-socket", kubelet.socket)
        monitor = stack.enter_context(subprocess.Popen(argv, env=env, stdout=subprocess.PIPE))
        stack.callback(monitor.terminate)
        url = re.search(r"http\S+", monitor.stdout.readline().decode())[0]
        true_j, lock = {}, threading.Lock()

        def pods(names, indices, device_ids=None, resource="nvidia.com/gpu", **load):
            """One after another, on the same devices."""
            visible = {"CUDA_VISIBLE_DEVICES": ",".join(map(str, indices))}
            for name in names.split():
                ids = device_ids or [gpus.uuids[index] for index in indices]
                with lock:
                    kubelet.add(f"team/{name}", *ids, resource=resource)
                start_s = time.monotonic()
                subprocess.run(gpus.job(**load), env=env | visible, check=True)
                with lock:
                    kubelet.remove(f"team/{name}")
                if not device_ids:
                    true_j[name] = sum(gpus.energy_j(start_s, time.monotonic(), i) for i in indices)

        shared, mig = gpus.uuids[6], "nvidia.com/mig-2g.20gb"
        plans = [
            lambda: pods("train", [0, 1], seconds=55, idle_before=5),
            lambda: pods("batch-1 batch-2 batch-3", [2], seconds=19, intensity=0.7),
            lambda: pods("etl", [3], seconds=3, steps=11, gap=2),
            lambda: pods("notebook", [4], seconds=0.001, idle_after=50),
            lambda: pods("replica-1", [6], [f"{shared}::0"], seconds=25),
            lambda: pods("replica-2", [6], [f"{shared}::1"], seconds=45),
            lambda: pods("slice-1", [7], [gpus.slice_uuid(7, 2)], mig, seconds=30),
            lambda: pods("slice-2", [7], [gpus.slice_uuid(7, 4)], mig, seconds=50),
        ]
        process = psutil.Process(monitor.pid)
        start_s, start_cpu_s = time.monotonic(), sum(process.cpu_times()[:2])
        with Watch([lambda: Scrape(url)], [gpus]) as watch:
            threads = [threading.Thread(target=plan) for plan in plans]
            for thread in threads:
                thread.start()
            for thread in threads:
                thread.join()
        cores = (sum(process.cpu_times()[:2]) - start_cpu_s) / (time.monotonic() - start_s)
        report("kubelet, 8 GPUs", watch, true_j, "notebook")
        memory_mb = process.memory_info().rss / 1e6
    print(f"\nThat monitor took {cores:.1%} of a core and {memory_mb:.0f} MB.")


def main() -> None:
    print("Target: the owners' sum is within 1% of the boards' total.\n")
    print(
        "| Case | Method | Sum against the boards | Owner unknown | Sole owners | Their mean error "
        "| Worst | Of an idle owner's energy, shown as idle |\n|---|---|---|---|---|---|---|---|"
    )
    if reason := obstacle():
        print(f"| Slurm | not run: {reason} | | | | | | |")
    else:
        under_slurm()
    under_a_kubelet()


if __name__ == "__main__":
    main()
