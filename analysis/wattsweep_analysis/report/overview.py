"""All workloads side by side."""

from collections.abc import Iterator, Sequence

import numpy as np

from wattsweep_analysis.curves import Curve, Trial, work_of
from wattsweep_analysis.goal import Goal
from wattsweep_analysis.recommendation import Recommendation, Recommendations, Verdict, wording
from wattsweep_analysis.report.chart import Chart, Column, Frame, Listing, Series, Style
from wattsweep_analysis.report.wording import hardware_of, mark_of, percent_range
from wattsweep_core.gpu import Source
from wattsweep_core.quantities import number, percent, quantity

_FEWEST_FOR_A_PLOT = 5
_MOST_REMARKS = 8
_WITHOUT_SETTING = {
    Verdict.KEEP_DEFAULT: "keep the default",
    Verdict.LIMITS_UNMET: "none keeps the limits",
    Verdict.NO_DATA: "no answer",
    Verdict.INCONCLUSIVE: "inconclusive",
}


def setting_cell(answer: Recommendation) -> str:
    return _WITHOUT_SETTING.get(answer.verdict) or str(answer.setting)


def overview_listing(
    answers: Sequence[Recommendation],
    curves: Sequence[Curve],
    split: Sequence[Sequence[Trial]],
    goal: Goal,
    left_out: int,
) -> Listing:
    labels = {"Workload": [answer.workload for answer in answers]}
    for header, cells in (
        ("GPU", [hardware_of(curve) for curve in curves]),
        ("Data", [curve.source.value for curve in curves]),
    ):
        if len(set(cells)) > 1:
            labels[header] = cells
    if all(len(curve.points) < 2 for curve in curves):
        labels["Per"] = [answer.per or "" for answer in answers]
        figures = {
            "Energy": [quantity(answer.energy_j, "J") for answer in answers],
            "Time": [quantity(answer.time_s, "s") for answer in answers],
            "Power": [quantity(answer.power_w, "W") for answer in answers],
        }
    else:
        labels["Setting"] = [setting_cell(answer) for answer in answers]
        figures = {
            "Energy saved": [percent(answer.energy_saving) for answer in answers],
            "95% interval": [
                percent_range(a.energy_saving_low, a.energy_saving_high) for a in answers
            ],
            "GPU alone": [percent(a.gpu_energy_saving) for a in answers if goal.counts_host],
            "Node saved": [percent(answer.node_energy_saving) for answer in answers],
            "Slowdown": [percent(answer.slowdown) for answer in answers],
            **wording.latency_columns(answers, goal),
        }
        if figures["Node saved"] == figures["Energy saved"] and goal.counts_host:
            del figures["Node saved"]
        if not any(a.slowdown or not a.latencies_s for a in answers):
            del figures["Slowdown"]
    figures["Ran at"] = [
        (a.achieved_core_mhz and f"{a.achieved_core_mhz:.0f} MHz") or "" for a in answers
    ]
    figures["Work per joule"] = [
        f"{number(work[0] / a.energy_j)} {work[1]}" if (work := work_of(t)) and a.energy_j else ""
        for a, t in zip(answers, split, strict=True)
    ]
    listing = Listing.without_blanks(labels, figures, left_out)
    return listing.with_leading("Energy", "Energy saved", "95% interval")


def answers_frame(answers: Sequence[Recommendation], **more: Column) -> Frame:
    savings, lows, highs = np.array(
        [(a.energy_saving, a.energy_saving_low, a.energy_saving_high) for a in answers], np.float64
    ).T
    return Frame(
        names=[f"{answer.workload}: {setting_cell(answer)}" for answer in answers],
        columns={
            **more,
            "saving": Column("Energy saved", "%", savings, lows, highs).rescaled(100),
            "slowdown": Column.of("Slowdown", "%", (a.slowdown for a in answers)).rescaled(100),
        },
    )


def overview_charts(answers: Sequence[Recommendation]) -> list[Chart]:
    changes = [answer for answer in answers if answer.verdict is Verdict.CHANGE]
    if sum(bool(a.slowdown) or not a.latencies_s for a in changes) < _FEWEST_FOR_A_PLOT:
        return []
    return [
        Chart(
            name="workloads",
            title="Each workload at its best setting",
            frame=answers_frame(answers),
            x="slowdown",
            y="saving",
            series=[Series("", range(len(answers)), Style.DOTS)],
            mark=mark_of(answer.source for answer in answers),
        )
    ]


def remarks_of(answer: Recommendation) -> list[str]:
    """Its headline says the rest."""
    return [*map(str, answer.flags), *wording.caveats_of(answer)]


def overall_remarks(result: Recommendations) -> Iterator[str]:
    """Each remark once, with the workloads that it is about."""
    answers = result.recommendations

    def with_doubts(answer: Recommendation) -> list[str]:
        is_unsaid = len(answers) > 1 and answer.verdict is Verdict.INCONCLUSIVE
        return [*([wording.full_reason(answer)] if is_unsaid else []), *remarks_of(answer)]

    remarks = wording.remarks_on_all(answers, with_doubts)
    yield from remarks[:_MOST_REMARKS]
    if len(remarks) > _MOST_REMARKS:
        yield f"{len(remarks) - _MOST_REMARKS:,} more remarks stand with their workloads."
    if Source.REPLAYED in result.sources:
        yield "A replay's intervals show the meter's error, not the noise of the original data."
    yield from result.notes
