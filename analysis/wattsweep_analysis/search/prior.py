"""The search's prior: a roofline and a voltage-frequency model, with random parameters.

The ranges are wide on purpose, and the same for every GPU: measurements do the narrowing.
"""

import numpy as np

from wattsweep_analysis.search.space import Floats, SearchSpace

_LOWEST_CORE = 0.08
_BISECTIONS = 11


class PriorSamples:
    """One row for each sampled pair of GPU and workload. Clocks are fractions of the highest."""

    def __init__(self, count: int, rng: np.random.Generator) -> None:
        def between(low: float, high: float) -> Floats:
            return rng.uniform(low, high, (count, 1)).astype(np.float32)

        def sometimes(chance: float, then: Floats, otherwise: Floats | float) -> Floats:
            return np.where(between(0, 1) < chance, then, otherwise).astype(np.float32)

        # Time: compute and memory overlap more or less well, and the host may hide or add to both.
        self.compute = sometimes(0.5, between(0.15, 1.0), 1.0)
        self.memory = np.where(self.compute < 1, 1.0, between(0.0, 1.0)).astype(np.float32)
        self.overlap = np.exp(between(0.0, 3.0))
        self.host_serial = sometimes(0.3, between(0.0, 1.0) ** 2, 0.0)
        self.host_hidden = sometimes(0.1, between(0.8, 3.0), 0.0)
        # Voltage is flat up to a knee, and rises to the highest clock from there.
        self.knee = sometimes(0.12, between(0.2, 0.5), between(0.5, 0.95))
        rise = sometimes(0.15, between(0.0, 0.1), between(0.1, 0.55))
        self.voltage_rise = np.where(self.knee < 0.5, between(0.3, 1.4), rise)
        self.voltage_bend = sometimes(0.5, between(1.0, 3.0), 1.0)
        # Power: shares at the highest clocks. The rest is switching in the cores.
        self.fixed_share = between(0.1, 0.55)
        self.memory_share = between(0.0, 0.3)
        self.leaking = between(0.0, 0.5)
        self.core_idling = between(0.2, 1.0)
        self.memory_idling = between(0.3, 1.0)
        # A limit acts on bursts, which stand above the mean.
        self.burst = sometimes(0.4, between(1.0, 1.4), between(0.98, 1.03))
        # Every clock may be held below the highest, whether or not the GPU says so.
        self.hidden_ceiling = sometimes(0.15, between(0.8, 1.0), 1.0)
        # A default that achieved less was capped, or merely starts lower than a lock can go,
        # or has pauses that pull its mean clock down.
        cause = between(0, 1)
        self.capped, self.starts_lower = cause < 0.6, cause > 0.85

    def time(self, core: Floats, mem: Floats) -> Floats:
        compute, memory = self.compute / core, self.memory / mem
        longer = np.maximum(compute, memory)
        shorter = np.maximum(np.minimum(compute, memory) / longer, 0.02)
        on_gpu = longer * (1 + shorter**self.overlap) ** (1 / self.overlap)
        time: Floats = np.maximum(on_gpu, self.host_hidden) + self.host_serial
        return time

    def power(self, core: Floats, mem: Floats, time: Floats) -> Floats:
        top = np.ones((1, 1), np.float32)
        pace = self.time(top, top) / time
        past_knee = np.maximum(core - self.knee, 1e-6) / (1 - self.knee)
        voltage = (1 + self.voltage_rise * past_knee**self.voltage_bend) / (1 + self.voltage_rise)
        fixed = 1 + self.leaking * (voltage - 1)
        memory = self.memory_idling * mem + (1 - self.memory_idling) * pace
        cores = voltage**2 * (self.core_idling * core + (1 - self.core_idling) * pace)
        core_share = 1 - self.fixed_share - self.memory_share
        power: Floats = self.fixed_share * fixed + self.memory_share * memory + core_share * cores
        return power

    def core_at(self, power: Floats, mem: Floats) -> Floats:
        """The highest core clock that draws no more than `power`."""
        low, step = np.full(power.shape, _LOWEST_CORE, np.float32), 1 - _LOWEST_CORE
        for _ in range(_BISECTIONS):
            step /= 2
            tried = low + np.float32(step)
            low = np.where(self.power(tried, mem, self.time(tried, mem)) <= power, tried, low)
        return low


def sample_prior(space: SearchSpace, count: int, rng: np.random.Generator) -> Floats:
    """Logs of time and power over the default's: sampled pairs x 2 x settings."""
    pairs = PriorSamples(count, rng)
    asked, mem = space.core[None].astype(np.float32), space.mem[None].astype(np.float32)
    unlocked = np.array([setting.core_mhz is None for setting in space.settings])
    unlocked[0] = True
    held = pairs.capped & (space.default_core < asked[0, 0]) | pairs.starts_lower & unlocked
    ceiling = np.where(held, np.float32(space.default_core), np.float32(1))
    core = np.minimum(asked, np.minimum(ceiling, pairs.hidden_ceiling))
    if np.isfinite(space.limit).all():
        core = np.minimum(core, _limited_core(pairs, space, core[:, :1]))
    time = pairs.time(core, mem)
    logs = np.log(np.stack([time, pairs.power(core, mem, time)], axis=1))
    relative: Floats = logs - logs[:, :, :1]
    return relative


def _limited_core(pairs: PriorSamples, space: SearchSpace, default_core: Floats) -> Floats:
    default_mem = space.mem[None, :1].astype(np.float32)
    default_power = pairs.power(default_core, default_mem, pairs.time(default_core, default_mem))
    distinct, column = np.unique([space.limit, space.mem], axis=1, return_inverse=True)
    limit, mem = distinct[:, None, :].astype(np.float32)
    # Whatever its bursts, the default ran under its own limit.
    allowed = default_power * limit / np.minimum(pairs.burst, np.float32(space.limit[0]))
    limited: Floats = pairs.core_at(allowed, mem)[:, column.ravel()]
    return limited
