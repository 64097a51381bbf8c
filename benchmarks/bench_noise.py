"""Picks from noisy tables without intervals, on the fitted curve and with --raw.

Target: with 3% noise, at most 5% of picks pass the slowdown limit by over 1.5 points.
"""

import sys
from collections.abc import Iterator, Sequence
from statistics import fmean

import numpy as np

from tests.support.noisy_tables import SHAPES, Truth, truth_of
from tests.support.shared_data import DATA_DIR
from wattsweep_analysis.curves import build_curves
from wattsweep_analysis.goal import Goal
from wattsweep_analysis.recommendation import Verdict, recommend
from wattsweep_analysis.tables import load_points

TABLES, NOISE, LIMIT, TOLERANCE = 300, 0.03, 0.05, 0.015
A100 = DATA_DIR / "sweeps/a100-spec-accel.csv"
_NOISY_APPLICATIONS = ("bfs", "histo")  # too noisy to stand for a truth


def scores(truths: Sequence[Truth], seed: int, *, raw: bool, heavy_tails: bool) -> list[str]:
    rng, goal = np.random.default_rng(seed), Goal(max_slowdown=LIMIT)
    over, savings, held, inconclusive = [], [], [], []
    for truth in truths:
        points = truth.points(rng, NOISE, heavy_tails=heavy_tails)
        (answer,) = recommend(points, goal, raw=raw).recommendations
        saving, slowdown = truth.at(answer.core_mhz)
        over.append(slowdown > LIMIT + TOLERANCE)
        savings.append(0.0 if over[-1] else saving)
        inconclusive.append(answer.verdict is Verdict.INCONCLUSIVE)
        if answer.energy_saving_low is not None:
            held.append(answer.energy_saving_low <= saving <= answer.energy_saving_high)
    figures = [fmean(over), fmean(savings) / fmean(truth.best_saving(LIMIT) for truth in truths)]
    if not raw:
        figures += [fmean(held), fmean(inconclusive)]
    return [f"{figure:.1%}" for figure in figures]


def cases(seed: int) -> Iterator[tuple[str, list[Truth], bool]]:
    rng = np.random.default_rng(seed)

    def truths(shapes: Sequence[str], clocks: int) -> list[Truth]:
        return [truth_of(shapes[n % len(shapes)], clocks, rng) for n in range(TABLES)]

    for shape in SHAPES:
        yield f"{shape}, 61 clocks", truths([shape], 61), False
    for clocks in (8, 12, 25, 187):
        yield f"all four, {clocks} clocks", truths(SHAPES, clocks), False
    yield "all four, 61 clocks, heavy tails", truths(SHAPES, 61), True
    if A100.exists():
        real = [
            Truth(*map(np.array, zip(*rows, strict=True)))
            for curve in build_curves(load_points(A100).points)
            if curve.workload not in _NOISY_APPLICATIONS
            if (rows := [(p.setting.core_mhz, p.time_s, p.power_w) for p in curve.points])
        ]
        yield f"{len(real)} real A100 curves", [real[n % len(real)] for n in range(TABLES)], False


def headline() -> None:
    points = load_points(A100).points
    print("\n| a100-spec-accel.csv | Changed | Saving | Slowdown | --raw: saving | slowdown |")
    print("|---|---|---|---|---|---|")
    for name, goal in (("no limit", Goal()), ("--max-slowdown 5%", Goal(max_slowdown=LIMIT))):
        fit, raw = (recommend(points, goal, raw=raw) for raw in (False, True))
        answered = sum(answer.verdict is Verdict.CHANGE for answer in fit.recommendations)
        means = (mean for r in (fit, raw) for mean in (r.mean_energy_saving, r.mean_slowdown))
        print(f"| {name} | {answered} | {' | '.join(f'{mean:.1%}' for mean in means)} |")


def main() -> None:
    seed = int(sys.argv[1]) if len(sys.argv) > 1 else 2
    print(
        f"| {TABLES} tables each | Over the limit | Of the best saving | Interval holds "
        "| Inconclusive | --raw: over the limit | of the best saving |"
    )
    print("|---|---|---|---|---|---|---|")
    for number, (name, truths, heavy_tails) in enumerate(cases(seed)):
        cells = [
            cell
            for raw in (False, True)
            for cell in scores(truths, 100 * seed + number, raw=raw, heavy_tails=heavy_tails)
        ]
        print(f"| {name} | {' | '.join(cells)} |", flush=True)
    print("\nA pick that is over the limit by more than 1.5 points counts as saving nothing.")
    if A100.exists():
        headline()


if __name__ == "__main__":
    main()
