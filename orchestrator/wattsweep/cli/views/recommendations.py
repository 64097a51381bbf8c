"""Recommendations, for the terminal."""

from collections.abc import Iterator, Sequence

from rich.table import Table
from rich.text import Text

from wattsweep.cli.output import console, new_table
from wattsweep.cli.views.plot import recommendation_plot
from wattsweep_analysis.goal import Goal
from wattsweep_analysis.grouping import each_remark_once
from wattsweep_analysis.recommendation import Recommendation, Recommendations, Verdict
from wattsweep_analysis.recommendation.result import default_name
from wattsweep_core.gpu import Source
from wattsweep_core.quantities import number, percent
from wattsweep_core.setting import Knob

_LONGEST_INLINE_NAME = 40


def show_recommendations(result: Recommendations) -> None:
    """The conclusion comes last, where it stays on the screen after a long table."""
    out = console()
    answers = result.recommendations
    if not answers:
        out.print("There are no points, so there is nothing to recommend.")
        return
    if plot := recommendation_plot(result, out.width):
        out.print(plot, "")
    if len(answers) > 1:
        out.print(_table(result), "")
    for line in _one_answer(answers[0], result.goal) if len(answers) == 1 else _mean(result):
        out.print(line)
    out.print(f"Goal: {result.goal}.")
    if result.yearly and result.yearly.energy_kwh:
        out.print(f"{result.yearly}.")
        out.print(f"Assumed: {result.yearly.assumptions}.", style="dim")
    for remark in [*remarks_on(answers), *result.notes]:
        out.print(f"Note: {remark}", style="yellow")
    show_provenance(result.sources, result.provenance)


def _slowdown(answer: Recommendation) -> str:
    return percent(answer.slowdown, answer.slowdown_low, answer.slowdown_high, missing="-")


def _table(result: Recommendations) -> Table:
    answers = result.recommendations
    varied = {knob for curve in result.curves for knob in curve.varied_knobs}
    knobs = [knob for knob in Knob if knob in varied] or [Knob.CORE]
    labels = {
        "GPU": [(a.gpu_model or "-").removeprefix("NVIDIA ") for a in answers],
        "GPUs": [str(a.gpus_per_job) for a in answers],
        "source": [a.source.value for a in answers],
    }
    columns = {"workload": [a.workload for a in answers]}
    columns |= {header: cells for header, cells in labels.items() if len(set(cells)) > 1}
    numeric_from = len(columns)
    for knob in knobs:
        header = f"{knob.name.lower()} {knob.unit}"
        columns[header] = [knob_cell(a, knob, first=knob is knobs[0]) for a in answers]
    if any(a.achieved_core_mhz for a in answers):
        columns["ran at MHz"] = [clock_text(a) for a in answers]
    columns["energy saved"] = [saving_text(a) for a in answers]
    columns["slowdown"] = [_slowdown(a) for a in answers]
    table = new_table(*columns, numeric_from=numeric_from)
    # Only names may fold, and a header of two words takes two lines before they do.
    for column, (header, cells) in list(zip(table.columns, columns.items(), strict=True))[1:]:
        column.width = max(map(len, [*cells, *header.rsplit(" ", 1)]))
    for row in zip(*columns.values(), strict=True):
        table.add_row(*row)
    return table


def _one_answer(answer: Recommendation, goal: Goal) -> Iterator[Text | str]:
    gpus = f"{answer.gpus_per_job} x " if answer.gpus_per_job > 1 else ""
    name = answer.workload + (f" on {gpus}{answer.gpu_model}" if answer.gpu_model else "")
    if answer.verdict is not Verdict.CHANGE:
        keep = answer.verdict is Verdict.KEEP_DEFAULT
        yield Text(f"{name}: {'keep the default' if keep else 'no recommendation'}", "bold")
        yield f"  {answer.reason}"
        return
    gap = " " if len(name) <= _LONGEST_INLINE_NAME else "\n"
    yield Text(f"{name}:{gap}", "bold").append(f"use {answer.setting}", "green")
    per = f" per {answer.per}" if answer.per else ""
    energies = f"{number(answer.default_energy_j)} -> {number(answer.energy_j)} J{per}"
    alone = " on the GPU alone" if goal.host_watts else ""
    yield f"  energy saved  {saving_text(answer):<11}  {energies}{alone}"
    times = f"{number(answer.default_time_s)} -> {number(answer.time_s)} s{per}"
    yield f"  slowdown      {_slowdown(answer):<11}  {times}"
    ran_at = f", ran at {answer.achieved_core_mhz:.0f} MHz" if answer.achieved_core_mhz else ""
    yield f"  power         {answer.default_power_w:,.0f} -> {answer.power_w:,.0f} W{ran_at}"
    again = ", measured again in turns with it" if answer.confirmed else ""
    interval = "; ± is a 95% interval" if answer.energy_saving_low is not None else ""
    yield f"  Against {default_name(answer.default)}{again}{interval}."


def _mean(result: Recommendations) -> Iterator[Text | str]:
    counted = [a for a in result.recommendations if a.energy_saving is not None]
    if not counted:
        yield Text("Nothing can be recommended.", "bold")
        return
    defaults = {answer.default for answer in counted}
    default = defaults.pop() if len(defaults) == 1 else None
    yield Text(
        f"Mean of {len(counted)}: {result.mean_energy_saving:.1%} of energy saved for "
        f"{result.mean_slowdown:.1%} slowdown, against "
        f"{default_name(default)}.",
        "bold",
    )
    if any(answer.energy_saving_low is not None for answer in counted):
        yield Text("± is a 95% interval, in percentage points.", "dim")


_MOST_REMARKS = 8
_WITHOUT_SETTING = {
    Verdict.CHANGE: "not set",
    Verdict.KEEP_DEFAULT: "default",
    Verdict.LIMITS_UNMET: "none fits",
    Verdict.NO_DATA: "no data",
}


def saving_text(answer: Recommendation) -> str:
    return percent(
        answer.energy_saving, answer.energy_saving_low, answer.energy_saving_high, missing="-"
    )


def clock_text(answer: Recommendation) -> str:
    return f"{answer.achieved_core_mhz:.0f}" if answer.achieved_core_mhz else "-"


def knob_cell(answer: Recommendation, knob: Knob, *, first: bool) -> str:
    if value := answer.setting.get(knob):
        return f"{value:g}"
    return _WITHOUT_SETTING[answer.verdict] if first and not answer.setting.knobs else "-"


def remarks_on(answers: Sequence[Recommendation]) -> Iterator[str]:
    """Each remark once, with the workloads that it is about."""
    pairs = [(a.workload, str(caution)) for a in answers for caution in a.flags]
    for answer in answers:
        pairs += [(answer.workload, note) for note in answer.notes]
        if len(answers) > 1 and answer.verdict is not Verdict.CHANGE:
            pairs.append((answer.workload, answer.reason))
    remarks = each_remark_once(pairs, len(answers))
    yield from remarks[:_MOST_REMARKS]
    if len(remarks) > _MOST_REMARKS:
        yield f"{len(remarks) - _MOST_REMARKS} more remarks are in --json."


def show_provenance(sources: Sequence[Source], provenance: str) -> None:
    measured = {source.is_measured for source in sources} == {True}
    console().print(f"Data: {provenance}.", style=None if measured else "bold yellow")
