"""What one engine step costs at each clock, from the measured step and idle tables."""

import csv
import functools
from dataclasses import dataclass

import numpy as np

from tests.support.llm_server.engine import CHUNK_TOKENS
from tests.support.shared_data import data_file

CLOCKS_MHZ = tuple(range(510, 1411, 15))
_SHORT_CONTEXT, _LONG_CONTEXT = 2048, 40000


@dataclass(frozen=True)
class StepTable:
    """The overhead is not in the step tables. It was fitted to the mean gap between tokens in
    the load table's rows at its highest clock, so only the other clocks are a check."""

    name: str
    gpus_per_stage: int
    stages: int
    overhead_s: float  # of a step, outside the GPUs

    @property
    def gpus(self):
        return self.gpus_per_stage * self.stages

    @property
    def load_file(self):
        return data_file(f"serving/load-{self.name}.csv")

    def costs(self, core_mhz):
        """By the tokens in a step: one stage's seconds, seconds a token of context, and watts."""
        steps = f"serving/steps-{self.name}-tp{self.gpus_per_stage}-pp{self.stages}.csv"
        return _costs(steps, core_mhz)


TABLES = {
    "a100pcie-14b": StepTable("a100pcie-qwen2.5-14b", 1, 1, 0.0075),
    "a100sxm-32b": StepTable("a100sxm-qwen2.5-32b", 2, 2, 0.013),
    "a100sxm-70b": StepTable("a100sxm-llama3.3-70b", 4, 2, 0.017),
}


def read_rows(path):
    with path.open() as file:
        return list(csv.DictReader(file))


@functools.cache
def idle_power_w(lock_mhz=None):
    """One idle A100, unlocked or under a lock."""
    rows = [
        r for r in read_rows(data_file("serving/idle-power-by-clock.csv")) if r["gpu"] == "A100"
    ]

    def mean(column, state):
        return float(np.mean([float(row[column]) for row in rows if row["state"] == state]))

    if lock_mhz is None:
        return mean("idle_power_w", "DEFAULT")
    states = ("LOW", "MID", "DEFAULT", "HIGH")
    clocks, powers = ([mean(c, state) for state in states] for c in ("core_mhz", "idle_power_w"))
    return float(np.interp(lock_mhz, clocks, powers))


@functools.cache
def _curves(steps):
    """For each shape: its clocks, their times, and a cubic through their noisy powers."""
    shapes = {}
    for row in read_rows(data_file(steps)):
        shape = int(row["batch_size"]), int(row["total_ctx_len"])
        numbers = [float(row[name]) for name in ("clock", "time_taken", "energy_consumption")]
        shapes.setdefault(shape, []).append(numbers)
    curves = {}
    for shape, rows in shapes.items():
        clocks, times_s, energies_mj = np.array(sorted(rows)).T
        power = np.polynomial.Polynomial.fit(clocks, energies_mj / times_s / 1000, 3)
        curves[shape] = clocks, times_s, power
    return curves


@functools.cache
def _costs(steps, core_mhz):
    if not CLOCKS_MHZ[0] <= core_mhz <= CLOCKS_MHZ[-1]:
        raise ValueError(f"{core_mhz} MHz was not measured")
    curves = _curves(steps)
    tokens = np.arange(CHUNK_TOKENS + 1)

    def by_tokens(context):
        sizes = sorted(size for size, length in curves if length == context)
        chosen = [curves[size, context] for size in sizes]
        times_s = [np.interp(core_mhz, clocks, times) for clocks, times, _ in chosen]
        powers_w = [power(core_mhz) for _, _, power in chosen]
        return sizes[-1], np.interp(tokens, sizes, times_s), np.interp(tokens, sizes, powers_w)

    largest, short_s, short_w = by_tokens(_SHORT_CONTEXT)
    _, long_s, long_w = by_tokens(_LONG_CONTEXT)
    # Large steps were measured with the long context alone.
    slope = (long_s - short_s)[np.minimum(tokens, largest)] / (_LONG_CONTEXT - _SHORT_CONTEXT)
    power_w = np.where(tokens <= largest, (short_w + long_w) / 2, long_w)
    return np.column_stack([long_s - slope * _LONG_CONTEXT, slope, power_w])
