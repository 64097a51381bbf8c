"""The deep-learning study, for the terminal."""

from collections.abc import Iterator, Sequence

from rich.table import Table
from rich.text import Text

from wattsweep.cli.output import console, new_table
from wattsweep.cli.views.recommendations import (
    clock_text,
    knob_cell,
    remarks_on,
    saving_text,
    show_provenance,
)
from wattsweep_analysis.grouping import grouped
from wattsweep_analysis.studies import Figures, Study, StudyRow, StudySummary
from wattsweep_analysis.studies.study import origin_of, summary_rows
from wattsweep_core.gpu import Source
from wattsweep_core.quantities import number, percent
from wattsweep_core.setting import Knob

_WIDE = 110  # from here on, the default's figures fit beside the best
_COUNTED_ITEMS = ("image", "token")


def show_study(study: Study) -> None:
    """The summaries come last, where they stay on the screen after the long tables."""
    out = console()
    with_default = out.width >= _WIDE
    for (title, _), rows in grouped(study.rows, lambda row: (_title(row), row.item)).items():
        out.print(Text(title, "bold"), _table(rows, with_default), _most_frugal(rows))
    for summary in study.summaries:
        for part in _summary(summary):
            out.print(part)
        out.print()
    shown = "default -> best setting" if with_default else "at the best setting"
    out.print(f"Goal: {study.goal}. Figures are {shown}.")
    if any(row.recommendation.energy_saving_low is not None for row in study.rows):
        out.print("± is a 95% interval, in percentage points.", style="dim")
    if any(summary.paper_least_saving for summary in study.summaries):
        out.print(f"The paper: {study.paper}, clocks of other GPUs.", style="dim")
    for remark in [*remarks_on([row.recommendation for row in study.rows]), *study.notes]:
        out.print(f"Note: {remark}", style="yellow")
    show_provenance(study.sources, study.provenance)


def _setting_of(phase: str | None, gpu_model: str | None, source: Source) -> str:
    return origin_of(phase, gpu_model, "measured" if source.is_measured else source.value)


def _title(row: StudyRow) -> str:
    of, answer = row.configuration, row.recommendation
    variant = f" ({of.variant})" if of.variant else ""
    gpus = f", {answer.gpus_per_job} GPUs" if answer.gpus_per_job > 1 else ""
    return f"{of.network}{variant}: {_setting_of(of.phase, answer.gpu_model, answer.source)}{gpus}"


def _table(rows: Sequence[StudyRow], with_default: bool) -> Table:
    answers, item = [row.recommendation for row in rows], rows[0].item
    knobs = [k for k in Knob if any(answer.setting.get(k) for answer in answers)] or [Knob.CORE]
    columns = {
        "batch": [str(row.configuration.batch or "-") for row in rows],
        "algorithm": [row.configuration.algorithm or "-" for row in rows],
    }
    for knob in knobs:
        header = f"{'limit' if knob is Knob.POWER else knob.name.lower()}\n{knob.unit}"
        columns[header] = [knob_cell(a, knob, first=knob is knobs[0]) for a in answers]
    columns["ran at\nMHz"] = [clock_text(answer) for answer in answers]
    speed = f"{item}s\nper s" if item in _COUNTED_ITEMS else f"s per\n{item}"
    for position, header in enumerate([speed, "W", f"J per\n{item}"]):
        columns[header] = [_cell(row, position, with_default) for row in rows]
    columns["saved"] = [saving_text(answer) for answer in answers]
    columns["slower"] = [percent(answer.slowdown, missing="-") for answer in answers]
    columns = {header: cells for header, cells in columns.items() if set(cells) != {"-"}}
    table = new_table(*columns, numeric_from=0)
    table.padding = (0, 0, 0, 1)
    for cells in zip(*columns.values(), strict=True):
        table.add_row(*cells)
    return table


def _cell(row: StudyRow, position: int, with_default: bool) -> str:
    def text(at: Figures) -> str:
        speed = at.items_per_s if row.item in _COUNTED_ITEMS else 1 / at.items_per_s
        texts = number(speed), f"{at.power_w:,.0f}", number(at.energy_per_item_j)
        return texts[position]

    if row.default is None or row.best is None:
        return "-"
    return f"{text(row.default)} -> {text(row.best)}" if with_default else text(row.best)


def _most_frugal(rows: Sequence[StudyRow]) -> Text:
    """Only where the rows do the same work: an iteration grows with its batch."""
    measured = [(row.best.energy_per_item_j, row) for row in rows if row.best]
    is_alike = rows[0].item in (*_COUNTED_ITEMS, "epoch")
    if len(measured) < 2 or not (is_alike or len({row.configuration.batch for row in rows}) == 1):
        return Text()
    energy_j, row = min(measured, key=lambda pair: pair[0])
    of = row.configuration
    parts = [of.batch and f"batch {of.batch}", of.algorithm, row.recommendation.setting]
    choice = ", ".join(str(part) for part in parts if part)
    return Text(f"Least energy: {number(energy_j)} J per {row.item} at {choice}.\n")


def _summary(summary: StudySummary) -> Iterator[Text | Table]:
    title = _setting_of(summary.phase, summary.gpu_model, summary.source)
    table = new_table("", "workloads", "least", "mean", "most", "mean slowdown")
    for row in summary_rows(summary, missing="-"):
        table.add_row(*row, style={"all": "bold", "the paper": "dim"}.get(row[0]))
    yield Text(f"Energy saved: {title}", "bold")
    yield table
