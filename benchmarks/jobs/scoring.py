"""Holds an answer against the truth of its job."""

from statistics import fmean, median
from typing import NamedTuple

from benchmarks.jobs.shapes import best_savings
from tests.support.virtual_training import answer_and_cycle, used
from wattsweep_analysis.goal import Goal
from wattsweep_analysis.recommendation import Verdict
from wattsweep_analysis.recommendation.phases import phase_settings


class Score(NamedTuple):
    excess: float  # of the true slowdown over the limit, as `run --from` holds the job
    bare_excess: float  # with the setting in force throughout
    saving: float
    best_single: float
    best: float
    is_inconclusive: bool
    tuning_s: float


def score(board, case, points):
    answer, cycle = answer_and_cycle(points, Goal(max_slowdown=case.limit))
    default = held = bare = used(board, case.steady)
    if answer.verdict is Verdict.CHANGE:
        phases = phase_settings(answer, cycle)
        held = used(board, case.steady, answer.setting, phases, case.switch_s)
        bare = used(board, case.steady, answer.setting)
    return Score(
        held[0] / default[0] - 1 - case.limit,
        bare[0] / default[0] - 1 - case.limit,
        1 - held[1] / default[1],
        *best_savings(board, case),
        answer.verdict is Verdict.INCONCLUSIVE,
        sum(point.gpu_time_s or 0.0 for point in points),
    )


def print_scores(title, scores):
    def line(what, value, is_met=True, target=""):
        print(f"| {what} | {value:.1%}{'' if is_met else ' MISSED'} | {target} |")

    print(f"\n| {title} | Result | Target |\n|---|---|---|")
    within = fmean(score.excess <= 0.01 for score in scores)
    line("Within the limit plus 1 point, under `run --from`", within, within >= 0.95, "95%")
    line("The same, with the setting applied by hand", fmean(s.bare_excess <= 0.01 for s in scores))
    line("The worst excess over the limit", max(score.excess for score in scores))
    share = fmean(min(score.saving / score.best, 1) for score in scores)
    line("Share of the best saving, marked phases set apart", share, share >= 0.85, "85%")
    line(
        "Share of the best single setting's",
        fmean(min(s.saving / s.best_single, 1) for s in scores),
    )
    inconclusive = fmean(score.is_inconclusive for score in scores)
    line("Inconclusive", inconclusive, inconclusive <= 0.1, "10%")
    print(f"| Median time of tuning | {median(score.tuning_s for score in scores):.0f} s | |")
