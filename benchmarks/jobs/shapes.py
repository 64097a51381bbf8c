"""Seeded training jobs of mixed shapes, and the best that any setting could do for each."""

import math
import random
from itertools import product
from typing import NamedTuple

from wattsweep_core.setting import DEFAULT


class Case(NamedTuple):
    shape: dict
    limit: float
    switch_s: float  # until a clock arrives
    cycle_steps: int

    @property
    def steady(self):
        """Some whole cycles of the job, without what is over after its start."""
        steps = self.cycle_steps * math.ceil(400 / self.cycle_steps)
        over = {"warmup_steps": 0, "load_s": 0, "compile_s": 0, "drift": 0}
        return self.shape | over | {"steps": steps}


def case(seed):
    rng = random.Random(seed)

    def spread(low, high):
        return math.exp(rng.uniform(math.log(low), math.log(high)))

    work = spread(0.02, 20)
    every = max(rng.randint(20, 50), round(spread(6, 300) / work))
    marked, pauses, cycle_steps = rng.random() < 0.5, [], 1
    if rng.random() < 0.7:
        evaluation = {"name": "eval", "every": every, "marked": marked}
        evaluation |= {"work": rng.uniform(0.05, 0.35) * every * work}
        evaluation |= {"memory_share": rng.uniform(0, 0.8), "intensity": rng.uniform(0.7, 1)}
        pauses, cycle_steps = [evaluation], every
    if rng.random() < 0.6:
        cycle_steps = every * rng.choice((1, 1, 2, 3))
        idle_s = rng.uniform(0.03, 0.35) * every * work
        pauses.append({"name": "save", "every": cycle_steps, "marked": marked, "idle_s": idle_s})
    shape = {
        "seed": seed,
        "work": work,
        "memory_share": rng.uniform(0.05, 0.8),
        "gap_s": work * rng.choice((0, 0, 0.03, 0.15)),
        "jitter": rng.choice((0.002, 0.01, 0.02, 0.05, 0.1)),
        # Up to 5% in 100 s, or in 200 steps if those take longer.
        "drift": rng.choice((0, 0, 0.02, 0.05)) * 1000 / max(100 / work, 200),
        "load_s": rng.uniform(1, 5),
        "compile_s": rng.choice((0, 5, 20)),
        "warmup_steps": rng.choice((0, 5, 20)),
        "warmup_factor": rng.uniform(1.2, 3),
        "stall_chance": rng.choice((0, 0, 0.02)) * min(work / 0.2, 1),
        "stall_s": max(work, 0.5) * rng.uniform(0.5, 2),
        "pauses": pauses,
    }
    limit, switch_s = rng.choice((0.03, 0.05, 0.05, 0.1)), rng.choice((0.01, 0.01, 0.2, 1.0))
    return Case(shape, limit, switch_s, cycle_steps)


def best_savings(board, case):
    """Within the limit: by one setting, and with a second one for a marked evaluation."""
    shape, settings = case.shape, (DEFAULT, *board.settings)
    idle_s = shape["gap_s"] + shape["stall_chance"] * shape["stall_s"]
    idle_s += sum(pause.get("idle_s", 0) / pause["every"] for pause in shape["pauses"])
    evaluation = next((pause for pause in shape["pauses"] if "work" in pause), None)

    def costs(load, every):
        if load is None:
            return [(0.0, 0.0)] * len(settings)
        units = (board.truth(s, load["memory_share"], load.get("intensity", 1.0)) for s in settings)
        return [(load["work"] / every * u.time_s, load["work"] / every * u.energy_j) for u in units]

    def best(pairs):
        totals = [(a[0] + b[0] + idle_s, a[1] + b[1] + idle_s * board.idle_w) for a, b in pairs]
        most_s = totals[0][0] * (1 + case.limit)
        return 1 - min(energy_j for time_s, energy_j in totals if time_s <= most_s) / totals[0][1]

    parts = costs(shape, 1), costs(evaluation, evaluation and evaluation["every"])
    single = best(zip(*parts, strict=True))
    return single, best(product(*parts)) if evaluation and evaluation["marked"] else single
