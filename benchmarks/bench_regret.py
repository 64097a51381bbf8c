"""How much energy `tune` leaves unsaved, on every public table that has power.

Tables named on the command line are scored instead of the public ones.
"""

import math
import sys
from itertools import product
from pathlib import Path

import numpy as np

from benchmarks.regret import scoring
from benchmarks.regret.cases import cases_of
from benchmarks.regret.live import BALANCES, LiveGpu, tune_live
from benchmarks.regret.ours import replayed_choices, search_order
from benchmarks.regret.rivals import even_grid
from benchmarks.regret.scoring import BUDGETS, FEW_POINTS, GOALS, TARGETS, Target
from benchmarks.regret.synthetic import SHAPES, synthetic_cases
from tests.support.shared_data import DATA_DIR
from wattsweep_agents.backends.simulated.chips import CHIPS

GOAL_NAMES = ("no limit", "5% slowdown")
PUBLIC_TABLES = ("sweeps/*.csv", "counters/*.csv", "static/*.csv", "tool-output/*.json")
MOST_REPLAYED = 20  # workloads of one table
SYNTHETIC_WORKLOADS, SYNTHETIC_POINTS = 40, 6
LIVE_NOISES = (0.002, 0.01)


def row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def header(title, *cells):
    print(f"\n{title}\n")
    row(*cells)
    row(*["---"] * len(cells))


def percent(fraction):
    return f"{100 * fraction:.2f}"


def against(figure, target):
    if target is None:
        return "none"
    return f"{100 * target:g}" + ("" if figure <= target else " MISSED")


def show_targets(tables, for_all=None):
    per_goal = [cell for name in GOAL_NAMES for cell in (name, "worst seed", "target")]
    header("Mean regret, %", "Table", "Workloads", "Settings", "Budget", *per_goal)
    overshoot = 0.0
    for path, cases in tables.items():
        name = path.stem
        target, cells = for_all or TARGETS.get(name, Target()), []
        for goal, most in zip(GOALS, target.regrets, strict=True):
            got = scoring.tuned(cases, goal, target.max_points, scoring.seeds_for(cases))
            cells += [
                percent(got.regret),
                percent(got.worst_seed_regret),
                against(got.regret, most),
            ]
            overshoot = max(overshoot, got.overshoot)
        row(name, len(cases), max(len(case.rows) for case in cases), target.max_points, *cells)
    target_text = against(overshoot, scoring.MOST_OVERSHOOT)
    print(
        f"\nFurthest past the slowdown limit: {percent(overshoot)} points (target {target_text})."
    )


def show_replayed(tables):
    per_goal = [cell for name in GOAL_NAMES for cell in (name, "target")]
    title = "Mean regret through `tune --replay`, %"
    header(title, "Table", "Workloads", *per_goal, "Past the limit, points")
    for path, cases in tables.items():
        target, cells = TARGETS.get(path.stem, Target()), []
        sample = cases[:: math.ceil(len(cases) / MOST_REPLAYED)]
        for goal, most in zip(GOALS, target.regrets, strict=True):
            chosen = replayed_choices(path, sample, goal, target.max_points)
            regrets, overshoots = np.transpose(
                [case.score_choice(chosen[case.workload], goal) for case in sample]
            )
            cells += [percent(regrets.mean()), against(regrets.mean(), most)]
        row(path.stem, len(sample), *cells, percent(overshoots.max()))


def show_curves(tables):
    for goal, goal_name in zip(GOALS, GOAL_NAMES, strict=True):
        curves = {
            path.stem: scoring.regret_curves(cases, goal, scoring.seeds_for(cases))
            for path, cases in tables.items()
        }
        strategies = list(next(iter(curves.values())))
        header(f"Mean regret over budgets 3-{BUDGETS[-1]}, %, {goal_name}", "Table", *strategies)
        for name, own in curves.items():
            row(name, *(percent(own[strategy].mean()) for strategy in strategies))
        sound = [own for name, own in curves.items() if scoring.is_sound(name)]
        title = f"Regret by budget, %, {goal_name}: the mean of the large, sound tables"
        header(title, "Settings", *BUDGETS, "mean (target: lowest)")
        for strategy in strategies:
            curve = np.mean([own[strategy] for own in sound or curves.values()], axis=0)
            row(strategy, *map(percent, curve), percent(curve.mean()))
    if "Optuna" not in strategies:
        print("\nOptuna is not installed, so it was left out.")


def show_synthetic():
    per_goal = [cell for name in GOAL_NAMES for cell in (name, "even grid")]
    header(f"Mean regret at {SYNTHETIC_POINTS} settings on SYNTHETIC tables, %", "Table", *per_goal)
    for seed, (name, shape) in enumerate(SHAPES.items()):
        cases, cells = synthetic_cases(shape, SYNTHETIC_WORKLOADS, seed), []
        for goal in GOALS:
            ours = [search_order(case, goal, SYNTHETIC_POINTS) for case in cases]
            for orders in (ours, [even_grid(case, SYNTHETIC_POINTS) for case in cases]):
                scores = [c.score_settings(o, goal) for c, o in zip(cases, orders, strict=True)]
                cells.append(percent(np.mean([score.regret for score in scores])))
        row(name, *cells)


def show_live():
    gpus = [LiveGpu(chip, balance) for chip in CHIPS.values() for balance in BALANCES]
    columns = ("Mean regret, %", "Worst, %", "Past the limit, points", "Most settings")
    header(f"{len(gpus)} SIMULATED workloads, no --max-points", "Knobs", "Goal", "Noise", *columns)
    goals = zip(GOALS, GOAL_NAMES, strict=True)
    for all_knobs, (goal, goal_name), noise in product((False, True), goals, LIVE_NOISES):
        outcomes = [
            tune_live(gpu, gpu.candidates(all_knobs), goal, noise, seed)
            for seed, gpu in enumerate(gpus)
        ]
        regrets, overshoots, settings = np.array(outcomes).T
        figures = map(percent, (regrets.mean(), regrets.max(), overshoots.max()))
        knobs = "all three" if all_knobs else "core"
        row(knobs, goal_name, f"{noise:.1%}", *figures, int(settings.max()))


def main():
    named = [Path(argument) for argument in sys.argv[1:]]
    public = [path for pattern in PUBLIC_TABLES for path in DATA_DIR.glob(pattern)]
    tables = {path: cases for path in named or sorted(public) if (cases := cases_of(path))}
    if tables:
        large = {path: cases for path, cases in tables.items() if scoring.is_large(cases)}
        show_targets({p: c for p, c in large.items() if scoring.is_sound(p.stem)}, FEW_POINTS)
        show_targets(tables)
        show_replayed(tables)
        show_curves(large or tables)
    else:
        print(f"No table with power in {', '.join(map(str, named or [DATA_DIR]))}.")
    if not named:
        show_synthetic()
        show_live()


if __name__ == "__main__":
    main()
