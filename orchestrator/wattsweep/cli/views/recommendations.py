"""Recommendations, for the terminal."""

from collections.abc import Iterator, Sequence

from rich.console import RenderableType
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from wattsweep.cli.output import console, new_table
from wattsweep.cli.views.plot import recommendation_plot
from wattsweep_analysis.goal import Goal
from wattsweep_analysis.recommendation import Recommendation, Recommendations, Verdict, wording
from wattsweep_analysis.recommendation.result import default_name
from wattsweep_core.gpu import Source
from wattsweep_core.quantities import number, percent
from wattsweep_core.setting import Knob

_LONGEST_INLINE_NAME = 40
_MOST_ROWS = 1_000
_TITLES = {Verdict.KEEP_DEFAULT: "keep the default", Verdict.INCONCLUSIVE: "inconclusive"}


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
    if len(answers) > _MOST_ROWS:
        out.print(f"{len(answers) - _MOST_ROWS:,} more workloads are in --json, and in the mean.")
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
    answers = result.recommendations[:_MOST_ROWS]
    varied = {knob for curve in result.curves[:_MOST_ROWS] for knob in curve.varied_knobs}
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
    if any(a.node_energy_saving is not None for a in answers):
        if result.goal.counts_host:
            columns["GPU alone"] = [percent(a.gpu_energy_saving, missing="-") for a in answers]
        if any(a.node_energy_saving not in (None, a.energy_saving) for a in answers):
            columns["node saved"] = [percent(a.node_energy_saving, missing="-") for a in answers]
    latencies = wording.latency_columns(answers, result.goal)
    if not latencies or any(a.slowdown for a in answers):
        columns["slowdown"] = [_slowdown(a) for a in answers]
    columns |= latencies
    table = new_table(*columns, numeric_from=numeric_from)
    # Only names may fold, and a header of two words takes two lines before they do.
    for column, (header, cells) in list(zip(table.columns, columns.items(), strict=True))[1:]:
        column.width = max(map(len, [*cells, *header.rsplit(" ", 1)]))
    for row in zip(*columns.values(), strict=True):
        table.add_row(*row)
    return table


def _one_answer(answer: Recommendation, goal: Goal) -> Iterator[RenderableType]:
    gpus = f"{answer.gpus_per_job} x " if answer.gpus_per_job > 1 else ""
    name = answer.workload + (f" on {gpus}{answer.gpu_model}" if answer.gpu_model else "")
    if answer.verdict is Verdict.CHANGE:
        gap = " " if len(name) <= _LONGEST_INLINE_NAME else "\n"
        title = Text(f"{name}:{gap}", "bold").append(f"use {answer.setting}", "green")
        yield title.append(" (unconfirmed)", "yellow") if answer.is_unconfirmed else title
        figures = [*_savings(answer, goal), *_costs(answer, goal)]
        yield from (f"  {label:<13} {text}" for label, text in figures)
        interval = "; ± is a 95% interval" if answer.energy_saving_low is not None else ""
        yield _indented(f"Against {wording.against(answer)}{interval}.")
    else:
        yield Text(f"{name}: {_TITLES.get(answer.verdict, 'no recommendation')}", "bold")
        yield _indented(wording.full_reason(answer))
        yield from (f"  {own.name:<13} {own}" for own in wording.latencies_of(answer, goal))
    if answer.covers:
        yield _indented(wording.coverage(answer))
    if answer.phases:
        columns = wording.phase_columns(answer)
        table = new_table(*(header.lower() for header in columns))
        for row in zip(*columns.values(), strict=True):
            table.add_row(*row)
        yield Padding(table, (1, 0, 1, 2), expand=False)


def _indented(text: str) -> Padding:
    return Padding(Text(text), (0, 0, 0, 2), expand=False)


def _savings(answer: Recommendation, goal: Goal) -> Iterator[tuple[str, str]]:
    """The saving that the goal counts, and then the GPUs' or the node's, where that differs."""
    per = f" per {answer.per}" if answer.per else ""
    energies = f"{number(answer.default_energy_j)} -> {number(answer.energy_j)} J{per}"
    node = f"{wording.node_saving(answer):<11}  {wording.host_of(answer)}"
    is_known = answer.node_energy_saving is not None
    counts_node = goal.counts_host and answer.node_energy_saving == answer.energy_saving
    if counts_node:
        yield "energy saved", node
    elif goal.host_watts:
        yield "energy saved", f"{saving_text(answer):<11}  host {goal.host_watts:g} W, as given"
    else:
        yield "energy saved", f"{saving_text(answer):<11}  {energies}"
    if counts_node or goal.host_watts:
        yield "GPU alone", f"{percent(answer.gpu_energy_saving):<11}  {energies}"
    if is_known and not counts_node:
        yield "node saved", node
    if not is_known and answer.break_even_host_w:
        yield "node saved", f"only if the host draws under {answer.break_even_host_w:,.0f} W"


def _costs(answer: Recommendation, goal: Goal) -> Iterator[tuple[str, str]]:
    latencies = wording.latencies_of(answer, goal)
    if answer.slowdown is not None and (answer.slowdown or not latencies):
        per = f" per {answer.per}" if answer.per else ""
        times = f"{number(answer.default_time_s)} -> {number(answer.time_s)} s{per}"
        yield "slowdown", f"{_slowdown(answer):<11}  {times}"
    yield from ((latency.name, str(latency)) for latency in latencies)
    if answer.requests_per_s:
        yield "load", f"{number(answer.requests_per_s, coarse=True)} requests/s"
    ran_at = f", ran at {answer.achieved_core_mhz:.0f} MHz" if answer.achieved_core_mhz else ""
    yield "power", f"{answer.default_power_w:,.0f} -> {answer.power_w:,.0f} W{ran_at}"


def _mean(result: Recommendations) -> Iterator[RenderableType]:
    if result.mean_energy_saving is None:
        yield Text("Nothing can be recommended.", "bold")
        return
    counted = [a for a in result.recommendations if a.verdict is not Verdict.NO_DATA]
    defaults = {answer.default for answer in counted}
    default = defaults.pop() if len(defaults) == 1 else None
    is_served = not result.mean_slowdown and any(answer.latencies_s for answer in counted)
    cost = "" if is_served else f" for {percent(result.mean_slowdown)} slowdown"
    yield Text(
        f"Mean of {len(counted):,}: {result.mean_energy_saving:.1%} of energy saved{cost}, "
        f"against {default_name(default)}.",
        "bold",
    )
    if result.mean_node_energy_saving is not None:
        yield (
            f"The GPUs save {percent(result.mean_gpu_energy_saving)}, "
            f"and the node {percent(result.mean_node_energy_saving)}."
        )
    if any(answer.energy_saving_low is not None for answer in counted):
        yield Text("± is a 95% interval, in percentage points.", "dim")


_MOST_REMARKS = 8
_WITHOUT_SETTING = {
    Verdict.CHANGE: "not set",
    Verdict.KEEP_DEFAULT: "default",
    Verdict.LIMITS_UNMET: "none fits",
    Verdict.NO_DATA: "no data",
    Verdict.INCONCLUSIVE: "inconclusive",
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

    def remarks_of(answer: Recommendation) -> list[str]:
        if len(answers) == 1:  # the answer itself has said the rest
            return [*map(str, answer.flags), *answer.notes]
        reasons = [] if answer.verdict is Verdict.CHANGE else [wording.full_reason(answer)]
        return [*map(str, answer.flags), *wording.caveats_of(answer), *reasons]

    remarks = wording.remarks_on_all(answers, remarks_of)
    yield from remarks[:_MOST_REMARKS]
    if len(remarks) > _MOST_REMARKS:
        yield f"{len(remarks) - _MOST_REMARKS} more remarks are in --json."


def show_provenance(sources: Sequence[Source], provenance: str) -> None:
    measured = {source.is_measured for source in sources} == {True}
    console().print(f"Data: {provenance}.", style=None if measured else "bold yellow")
