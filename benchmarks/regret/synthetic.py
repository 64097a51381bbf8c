"""Seeded tables with noise and faulty rows, from a formula that is not the search's own."""

from itertools import product
from typing import NamedTuple

import numpy as np

from benchmarks.regret.cases import cases_in
from wattsweep_core.gpu import Source
from wattsweep_core.point import Point


class Shape(NamedTuple):
    core_clocks: int
    memory_clocks: int
    noise: float  # of time and of power, in each row
    faulty_share: float = 0.0
    faulty_default: bool = False


SHAPES = {
    "60 clocks, 1% noise": Shape(60, 1, 0.01),
    "120 clocks, 3% noise": Shape(120, 1, 0.03),
    "6 x 4 clocks, 0.5% noise": Shape(6, 4, 0.005),
    "60 clocks, a tenth faulty": Shape(60, 1, 0.01, faulty_share=0.1),
    "60 clocks, faulty default": Shape(60, 1, 0.01, faulty_default=True),
}


def synthetic_cases(shape, workloads, seed=0):
    """Each workload has a GPU of its own."""
    rng = np.random.default_rng(seed)
    return cases_in([row for n in range(workloads) for row in _rows(f"w{n}", shape, rng)])


def _rows(workload, shape, rng):
    cores_mhz = np.linspace(1800, 1800 * rng.uniform(0.2, 0.5), shape.core_clocks).round()
    mems_mhz = np.linspace(5000, 2500, shape.memory_clocks).round()
    core_mhz, mem_mhz = np.transpose(list(product(cores_mhz, mems_mhz)))
    logs = np.log(_time_and_power(core_mhz / 1800, mem_mhz / 5000, rng))
    logs += shape.noise * rng.standard_normal(logs.shape)
    is_faulty = rng.random(len(core_mhz)) < shape.faulty_share
    is_faulty[0] = shape.faulty_default
    for row in np.flatnonzero(is_faulty):
        # A run that was disturbed, one that stalled at idle, or a power reading that is off.
        kinds = ((1, 0), (1, -0.7), (0, 1), (0, -0.5))
        logs[:, row] += rng.uniform(0.08, 0.3) * np.array(kinds[rng.integers(len(kinds))])
    for core, mem, (time_s, power_w) in zip(core_mhz, mem_mhz, np.exp(logs.T), strict=True):
        yield Point(
            trial_id=f"{workload} {core} {mem}",
            workload=workload,
            source=Source.SIMULATED,
            core_mhz=int(core),
            mem_mhz=int(mem),
            time_s=time_s,
            power_w=power_w,
            energy_j=time_s * power_w,
        )


def _time_and_power(core, mem, rng):
    """A few kernels, each bound by the cores or by memory; voltage is exponential above a floor."""
    shares = rng.dirichlet(np.full(3, 0.4))[:, None]
    balances = np.exp(rng.normal(0.2, 1.1, (3, 1)))
    kernels = np.maximum(balances / core, 1 / mem) / np.maximum(balances, 1)
    on_host = rng.choice([0, 0, rng.uniform(0, 0.5)])
    time_s = (1 - on_host) * (shares * kernels).sum(axis=0) + on_host
    floor_until, lowest_voltage = rng.uniform(0.5, 0.88), rng.uniform(0.65, 0.9)
    voltage = lowest_voltage ** np.minimum((1 - core) / (1 - floor_until), 1)
    static_w, memory_w, cores_w = rng.uniform((30, 10, 60), (90, 70, 250))
    power_w = static_w * voltage + memory_w * (mem + 1 / time_s) / 2
    return time_s, power_w + cores_w * voltage**2 * np.sqrt(core / time_s)
