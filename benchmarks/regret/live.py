"""The search on the simulated GPUs' full clock tables, with noise that differs from trial to trial.

The simulator's physics is not the search's, but both are models: this shows how the search copes
with thousands of settings, power caps and noise, and the tables show how it copes with real GPUs.
"""

from itertools import product
from typing import NamedTuple

import numpy as np

from wattsweep_agents.backends.simulated.board import Conditions
from wattsweep_agents.backends.simulated.physics import Kernel
from wattsweep_analysis.curves.estimate import Z_95
from wattsweep_analysis.recommendation import recommend
from wattsweep_analysis.search import Tuning
from wattsweep_core.gpu import Source
from wattsweep_core.point import Point
from wattsweep_core.setting import DEFAULT, Setting
from wattsweep_core.work import Level, Pipe, Work

# Compute time over memory time at the top clocks.
BALANCES = (0.05, 0.4, 0.8, 1.2, 20.0)


class Outcome(NamedTuple):
    regret: float
    overshoot: float
    settings: int


class LiveGpu:
    def __init__(self, chip, balance, pipe=Pipe.FP32):
        self.chip = chip
        operations_per_s = chip.per_sm_cycle[pipe] * chip.sheet.sm_count * chip.top_core_mhz * 1e6
        work = Work(
            operations={pipe: balance * operations_per_s},
            traffic_bytes={Level.DRAM: chip.sheet.dram_gb_per_s * 1e9},
        )
        self._kernel = Kernel(chip, work)

    def candidates(self, all_knobs):
        chip = self.chip
        if not all_knobs:
            return [Setting(core_mhz) for core_mhz in chip.core_mhz_by_mem[chip.top_mem_mhz]]
        limits_w = np.linspace(*chip.power_limit_range_w, 11).tolist()
        return [
            Setting(core_mhz, mem_mhz, limit_w)
            for mem_mhz, cores_mhz in chip.core_mhz_by_mem.items()
            for core_mhz, limit_w in product(cores_mhz, limits_w)
        ]

    def truth(self, setting):
        """Seconds, watts and the achieved core clock."""
        limit_w = setting.power_limit_w or self.chip.power_limit_range_w[1]
        conditions = Conditions(setting.core_mhz, setting.mem_mhz, limit_w, 45.0, 60.0)
        core_mhz, _, power_w, time_s, *_ = self._kernel(conditions)
        return time_s, power_w, core_mhz

    def measure(self, request, noise, rng):
        time_s, power_w, core_mhz = self.truth(request.setting)
        time_s, power_w = np.array([time_s, power_w]) * np.exp(noise * rng.standard_normal(2))
        spread = Z_95 * noise
        return Point(
            trial_id=str(request.number),
            workload="live",
            source=Source.SIMULATED,
            core_mhz=request.setting.core_mhz,
            mem_mhz=request.setting.mem_mhz,
            power_limit_w=request.setting.power_limit_w,
            achieved_core_mhz=core_mhz,
            enforced_power_limit_w=self.chip.power_limit_range_w[1],
            time_s=time_s,
            time_s_low=time_s * (1 - spread),
            time_s_high=time_s * (1 + spread),
            power_w=power_w,
            power_w_low=power_w * (1 - spread),
            power_w_high=power_w * (1 + spread),
            is_default=request.is_default,
            phase=request.phase,
        )


def tune_live(gpu, candidates, goal, noise, seed, max_points=None) -> Outcome:
    """By default the search decides for itself when to stop."""
    rng = np.random.default_rng(seed)
    tuning = Tuning(candidates, DEFAULT, goal, max_points=max_points, seed=seed)
    points = []
    while request := tuning.ask():
        points.append(gpu.measure(request, noise, rng))
        tuning.tell(request, points[-1:])
    time_s, power_w, _ = gpu.truth(recommend(points, goal).recommendations[0].setting)
    default_s = gpu.truth(DEFAULT)[0]
    truths = map(gpu.truth, [DEFAULT, *candidates])
    best_j = min(
        t * p for t, p, _ in truths if all(limit.allows(t, default_s) for limit in goal.all_limits)
    )
    limit = np.inf if goal.max_slowdown is None else goal.max_slowdown
    return Outcome(
        regret=time_s * power_w / best_j - 1,
        overshoot=max(time_s / default_s - 1 - limit, 0.0),
        settings=len({point.setting for point in points}),
    )
