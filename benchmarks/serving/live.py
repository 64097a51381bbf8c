"""The real commands in real time: HTTP, the guard and the stand-in NVML library."""

import json
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from benchmarks.serving.cases import HOUR_S, Load, Outcome
from benchmarks.serving.rivals import best_saving, one_clock
from benchmarks.serving.scores import reactions_s, verdict
from tests.support.llm_server import A100, LiveServer, Server, Traffic, at_clock
from tests.support.standin import StandIn

LOAD = Load("a100pcie-14b", "conv", 0)
TARGETS = LOAD.targets("+25%")
_DURATION_S = 420
_STEADY_S, _SURGE_S = (150, 380), (380, 410)


@contextmanager
def _running(server, *arguments):
    with tempfile.TemporaryDirectory() as name:
        gpus = StandIn(Path(name, "nvml"), **A100)
        env = {**os.environ, **gpus.env, "WATTSWEEP_STATE_DIR": f"{name}/state"}
        with LiveServer(server, gpus) as live:
            flags = ["--metric-url", live.url, "--gpus", "0", "--out", f"{name}/run", "--json"]
            command = [sys.executable, "-m", "wattsweep", *arguments, *flags]
            command += ["--slo", ",".join(TARGETS), "--seed", "0"]
            with subprocess.Popen(command, env=env, stdout=subprocess.PIPE) as process:
                yield live, process, env["WATTSWEEP_STATE_DIR"]


def _cpu_s(state_dir):
    """Of the command and its guard, which is nobody's child."""
    total_s = 0.0
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if "wattsweep" in " ".join(process.cmdline()) and (
                process.environ().get("WATTSWEEP_STATE_DIR") == state_dir
            ):
                total_s += sum(process.cpu_times()[:2])
    return total_s


def _tune():
    arguments = "tune", "--attach", "--budget", f"{_DURATION_S}s"
    with _running(Server(LOAD.table, LOAD.traffic, full=True), *arguments) as (_, process, _):
        (found,) = json.load(process.stdout)["recommendations"]
    default, rest = (one_clock(LOAD, mhz, _DURATION_S) for mhz in (None, found["core_mhz"]))
    best = best_saving(one_clock, LOAD, TARGETS, _DURATION_S)
    return (
        f"`tune` chose {found['core_mhz']} MHz in {_DURATION_S} s and forecast a saving of "
        f"{found['energy_saving']:.1%}. Until {HOUR_S} s that saves {rest.saving(default):.1%}, "
        f"against {best:.1%} for the best clock, and keeps the targets"
        f"{verdict(rest.meets(TARGETS, default))}."
    )


def _govern():
    traffic = Traffic(LOAD.trace, LOAD.traffic.share, LOAD.seed, changes=((*_SURGE_S, 3),))
    arguments, reads, cpu_s = ("govern", "--duration", f"{_DURATION_S}s"), [], []
    with _running(Server(LOAD.table, traffic, full=True), *arguments) as (live, process, state):
        for at_s in _STEADY_S:
            time.sleep(at_s - (time.monotonic() - live.started_s))
            cpu_s.append(_cpu_s(state))
        while not reads or reads[-1][0] < _SURGE_S[1]:
            with live.now() as server:
                # A live server at work holds the clock that it gets, locked or not.
                lock_mhz = None if server.lock_mhz == A100["core_max_mhz"] else server.lock_mhz
                reads.append((server.now_s, server.waiting, lock_mhz))
            time.sleep(0.05)
        told = json.load(process.stdout)
        start_s, end_s = live.reads_s[1], live.reads_s[-1]
        with live.now() as server:
            ours = Outcome.of(server.truth(start_s, end_s))
    default = Outcome.of(at_clock(LOAD.table, traffic, None, end_s, start_s))
    share = (cpu_s[1] - cpu_s[0]) / (_STEADY_S[1] - _STEADY_S[0])
    slowest_s = max(reactions_s(reads))
    interval = "no interval yet"
    if told["energy_saving"] is not None:
        interval = f"{told['energy_saving_low']:.1%} to {told['energy_saving_high']:.1%}"
    return (
        f"`govern` saved {ours.saving(default):.1%} in {_DURATION_S} s, reported {interval}, and "
        f"kept the targets{verdict(ours.meets(TARGETS, default))}. Under three times the load the "
        f"default came within {slowest_s:.2f} s{verdict(slowest_s <= 1)}. With its guard it took "
        f"{share:.2%} of a core (target 2%){verdict(share < 0.02)}."
    )


def report_live():
    with ThreadPoolExecutor() as pool:
        for text in pool.map(lambda case: case(), (_govern, _tune)):
            print(text, flush=True)
