"""The host's energy in the rows of `wattsweep measure`, on a stand-in /sys and NVML library.

The CPUs' power follows the GPU's load, and each RAPL counter wraps every few seconds. The truth is
what the stand-in integrates over the command's life. The baseline reads the files at both ends.
"""

import argparse
import os
import random
import threading
from contextlib import contextmanager

from benchmarks.bench_meter import head, row, sizes, stand_in
from benchmarks.meter.short_command import ShortCommand
from tests.support.cli import run_json
from tests.support.sysfs import StandInSysfs

COMMAND_S = 10
REST_W = 150  # fans, network and supplies, which only a node's meter sees


@contextmanager
def following_the_load(host, gpus, loaded_w):
    """Yields the sums of the package and memory counters when the load began and ended."""
    stop, counts_j = threading.Event(), []
    zones = [
        file
        for file in host.counters
        if "mmio" not in str(file) and (file.parent / "name").read_text()[:4] in ("pack", "dram")
    ]

    def follow():
        was_loaded = False
        while not stop.wait(0.005):
            if (is_loaded := bool(gpus.get("loading"))) != was_loaded:
                host.set_power(loaded_w if is_loaded else 120)
                counts_j.append(sum(int(file.read_text()) for file in zones) / 1e6)
                was_loaded = is_loaded

    thread = threading.Thread(target=follow)
    thread.start()
    try:
        with host.running():
            yield counts_j
    finally:
        stop.set()
        thread.join()


def one_trial(sensor, loaded_w):
    """Our error, and the baseline's if it applies."""
    with stand_in(gpus=2) as gpus:

        def rest_j(start_s, end_s):
            return REST_W * (end_s - start_s) + sum(
                gpus.energy_j(start_s, end_s, n) for n in (0, 1)
            )

        host = StandInSysfs(gpus.folder.parent / "sys", power_w=120)
        {
            "RAPL": lambda: host.with_rapl(wrap_j=300),
            "Grace": host.with_grace,
            "node meter": lambda: host.with_node_meter(rest_j, averaging_s=1.0),
        }[sensor]()
        command = ShortCommand(gpus, COMMAND_S)
        with following_the_load(host, gpus, loaded_w) as counts_j:
            points = run_json("measure", "--repeat", 1, "--", *command.argv, env=host.env)["points"]
        start_s, end_s = map(float, (gpus.folder / "life").read_text().split())
    true_j = host.energy_j(start_s, end_s) + (sensor == "node meter") * REST_W * (end_s - start_s)
    baseline = (counts_j[-1] - counts_j[0]) / true_j - 1 if sensor == "RAPL" else None
    return sum(point["host_energy_j"] for point in points) / true_j - 1, baseline


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=5)
    trials, rng = parser.parse_args().trials, random.Random(0)
    print(f"Sum of two GPUs' rows for a {COMMAND_S} s command; {trials} trials a row.\n")
    head("Sensor", "Tool", "Mean error", "Worst", "Bias", "Target")
    for sensor in ("RAPL", "Grace", "node meter"):
        found = [one_trial(sensor, rng.uniform(250, 450)) for _ in range(trials)]
        ours, baseline = zip(*found, strict=True)
        row(sensor, "wattsweep", *sizes(ours), "within 1%")
        if sensor == "RAPL":
            row(sensor, "a read at each end", *sizes(baseline), "")
    print(f"\nLoad average {os.getloadavg()[0]:.1f} on {os.cpu_count()} cores.")


if __name__ == "__main__":
    main()
