"""Tables with a known truth, from formulas that the fit knows nothing of."""

from typing import NamedTuple

import numpy as np

from tests.support.measured import measured
from wattsweep_core.gpu import Source

SHAPES = ("mixed", "roofline", "cliff", "staircase")


class Truth(NamedTuple):
    clocks_mhz: np.ndarray  # rising; the last is the default
    times_s: np.ndarray
    powers_w: np.ndarray

    def at(self, core_mhz):
        """The true saving and slowdown."""
        row = -1 if core_mhz is None else list(self.clocks_mhz).index(core_mhz)
        energies_j = self.times_s * self.powers_w
        return 1 - energies_j[row] / energies_j[-1], self.times_s[row] / self.times_s[-1] - 1

    def best_saving(self, max_slowdown):
        figures = map(self.at, self.clocks_mhz)
        return max(saving for saving, slowdown in figures if slowdown <= max_slowdown)

    def points(self, rng, noise, *, heavy_tails=False, **fields):
        shape = (2, len(self.clocks_mhz))
        draws = rng.standard_t(4, shape) / 2**0.5 if heavy_tails else rng.standard_normal(shape)
        times_s, powers_w = np.exp(noise * draws) * [self.times_s, self.powers_w]
        return [
            measured(int(clock), float(time_s), float(power_w), source=Source.IMPORTED, **fields)
            for clock, time_s, power_w in zip(self.clocks_mhz, times_s, powers_w, strict=True)
        ]


def truth_of(shape, clocks, rng):
    clocks_mhz = np.linspace(510, 1410, clocks).round().astype(int)
    speed = clocks_mhz / 1410
    if shape == "staircase":  # several requests give one real clock
        speed = np.ceil(speed * 12) / 12
    if shape == "roofline":
        sharpness, knee = rng.choice([4, 10, 100]), rng.uniform(0.45, 1.1)
        times_s = (1 + (knee / speed) ** sharpness) ** (1 / sharpness)
    else:
        bound = rng.uniform(0, 0.3 if shape == "cliff" else 1)
        times_s = bound / speed + 1 - bound
    if shape == "cliff":
        times_s = times_s * np.where(speed < rng.uniform(0.5, 0.9), rng.uniform(1.15, 1.6), 1)
    knee = rng.uniform(0.6, 0.8)
    voltage = 0.7 + 0.3 * np.maximum(speed - knee, 0) / (1 - knee)
    busy = rng.uniform(80, 300) * voltage**2 * (speed + times_s[-1] / times_s) / 2
    return Truth(clocks_mhz, times_s, rng.uniform(50, 90) + busy)
