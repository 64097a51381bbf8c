"""The deep-learning study, for the workloads that are networks."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

from wattsweep_analysis.grouping import grouped
from wattsweep_analysis.recommendation import Recommendations
from wattsweep_analysis.report.chart import SERIES_COLOURS, Chart, Column, Listing, Series
from wattsweep_analysis.report.overview import answers_frame, setting_cell
from wattsweep_analysis.report.wording import mark_of
from wattsweep_analysis.studies import Figures, StudyRow, build_study
from wattsweep_analysis.studies.configuration import recognise
from wattsweep_analysis.studies.study import origin_of, summary_rows
from wattsweep_core.quantities import number, percent, quantity

_HEADERS = ("Group", "Workloads", "Least", "Mean", "Most", "Mean slowdown")
_MOST_ROWS = 500


@dataclass(frozen=True)
class Networks:
    summaries: dict[str, Listing]
    charts: Sequence[Chart]
    rows: Listing
    notes: Sequence[str]


def networks_of(result: Recommendations) -> Networks | None:
    answers = tuple(
        answer
        for answer, curve in zip(result.recommendations, result.curves, strict=True)
        if len(curve.points) > 1 and recognise(answer.workload)
    )
    study = build_study(replace(result, recommendations=answers, notes=()), {})
    if not study.summaries:
        return None
    notes = list(study.notes)
    if any(summary.paper_least_saving for summary in study.summaries):
        notes.append(f"The paper is {study.paper}, which swept the clocks of other GPUs.")
    summaries = {}
    for each in study.summaries:
        title = f"Energy saved, {origin_of(each.phase, each.gpu_model, each.source.value)}"
        rows = summary_rows(each, missing="")
        summaries[title] = Listing({name: [r[i] for r in rows] for i, name in enumerate(_HEADERS)})
    return Networks(summaries, list(_charts(study.rows)), _rows(study.rows), notes)


def _family(row: StudyRow) -> str:
    """Rows that differ in nothing but their batch."""
    of = row.configuration
    details = ", ".join(filter(None, [of.variant, of.algorithm]))
    return f"{of.network} ({details})" if details else of.network


def _charts(rows: Sequence[StudyRow]) -> Iterator[Chart]:
    batched = [row for row in rows if row.configuration.batch and row.best]
    panels = grouped(batched, lambda r: (r.configuration.phase, r.recommendation.gpu_model))
    for (phase, gpu_model), own in panels.items():
        lines = grouped(own, _family)
        longest = sorted(lines, key=lambda name: -len(lines[name]))[: len(SERIES_COLOURS)]
        if len(lines[longest[0]]) < 2:
            continue
        answers = [row.recommendation for row in own]
        batches = Column.of("Batch size", "", (row.configuration.batch for row in own))
        drawn = f"{len(longest)} of {len(lines)} lines are drawn."
        yield Chart(
            name="batches",
            title=", ".join(filter(None, ["Saving by batch size", origin_of(phase, gpu_model)])),
            frame=answers_frame(answers, batch=batches),
            x="batch",
            y="saving",
            log_x=True,
            series=[
                Series(name, [i for i, row in enumerate(own) if _family(row) == name])
                for name in sorted(longest)
            ],
            mark=mark_of(answer.source for answer in answers),
            caption=drawn if len(lines) > len(longest) else "",
        )


def _rows(rows: Sequence[StudyRow]) -> Listing:
    shown = rows[:_MOST_ROWS]

    def change(text: Callable[[Figures], str]) -> list[str]:
        return [
            f"{text(r.default)} → {text(r.best)}" if r.default and r.best else "" for r in shown
        ]

    models = [row.recommendation.gpu_model or "" for row in shown]
    return Listing.without_blanks(
        {
            "Network": [_family(row) for row in shown],
            "Phase": [row.configuration.phase or "" for row in shown],
            "GPU": models if len(set(models)) > 1 else [],
            "Setting": [setting_cell(row.recommendation) for row in shown],
            "Item": [row.item for row in shown],
        },
        {
            "Batch": [str(row.configuration.batch or "") for row in shown],
            "Items per s": change(lambda at: number(at.items_per_s)),
            "Energy per item": change(lambda at: quantity(at.energy_per_item_j, "J")),
            "Energy saved": [percent(row.recommendation.energy_saving) for row in shown],
        },
        len(rows) - len(shown),
    )
