"""The parts of an answer that the terminal, the scripts and the report all say alike."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple

from wattsweep_analysis.goal import Goal
from wattsweep_analysis.grouping import each_remark_once, grouped
from wattsweep_analysis.recommendation.result import Recommendation, Verdict, default_name
from wattsweep_core.latency import split_latency_column
from wattsweep_core.quantities import percent, quantity

UNCONFIRMED = "Unconfirmed: no fresh trials have checked the setting since it was chosen."
COSTS_THE_NODE = (
    "The setting raises the node's total energy: the host runs for longer, and uses more than the "
    "GPUs save. Choose with --host-watts auto, or limit the slowdown."
)
_HOST_SCOPES = {
    "cpu": "CPUs only",
    "cpu+dram": "CPUs and memory",
    "node-gpus": "the node less its GPUs",
    "unknown": "as in the data",
}
_MOST_LATENCIES = 4


def against(answer: Recommendation) -> str:
    """What the figures are compared with, and how they came about."""
    if answer.fitted and answer.requests_per_s:
        return "the default, as forecast for the same requests from turns of live traffic"
    if answer.confirmed:
        return f"{default_name(answer.default)}, measured again in turns with it"
    return default_name(answer.default) + (", on the fitted curve" if answer.fitted else "")


def budget_advice(answer: Recommendation) -> str:
    """Empty if more time would not help, or if the reason names the flag itself."""
    if not answer.needed_budget_s or "--budget" in answer.reason:
        return ""
    minutes = max(-int(-answer.needed_budget_s // 60), 1)
    budget = f"{minutes}m" if minutes <= 180 else f"{-(-minutes // 60)}h"
    return f"Give --budget {budget} to `wattsweep tune`, or to `wattsweep resume` with its run."


def full_reason(answer: Recommendation) -> str:
    return f"{answer.reason} {budget_advice(answer)}".rstrip()


def coverage(answer: Recommendation) -> str:
    """`covers` as a sentence, if it is only a phrase."""
    covers = answer.covers or ""
    return (
        f"The answer covers {covers.rstrip('.')}." if covers and not covers[0].isupper() else covers
    )


def host_of(answer: Recommendation) -> str:
    """Such as "host 212 -> 208 W, CPUs and memory"."""
    before_w, after_w = answer.default_host_power_w, answer.host_power_w
    if before_w is None or after_w is None:
        return ""
    if answer.host_scope is None:
        return f"host {before_w:,.0f} W, as given"
    return f"host {before_w:,.0f} -> {after_w:,.0f} W, {scope_in_words(answer.host_scope)}"


def scope_in_words(host_scope: str) -> str:
    return _HOST_SCOPES.get(host_scope, host_scope)


def node_saving(answer: Recommendation) -> str:
    low, high = answer.node_energy_saving_low, answer.node_energy_saving_high
    return percent(answer.node_energy_saving, low, high)


class Latency(NamedTuple):
    column: str
    name: str  # as --slo writes it
    value_s: float | None
    default_s: float
    target_s: float | None

    def __str__(self) -> str:
        change = " -> ".join(
            quantity(own_s, "s") for own_s in dict.fromkeys([self.default_s, self.value_s]) if own_s
        )
        return change + (f", target {quantity(self.target_s, 's')}" if self.target_s else "")


def latencies_of(answer: Recommendation, goal: Goal) -> list[Latency]:
    """Those that have a target; without any, the longest of each signal."""
    defaults_s = answer.default_latencies_s
    targets_s = {
        limit.quantity: limit.ceiling(defaults_s[limit.quantity])
        for limit in goal.latency_limits
        if limit.quantity in defaults_s
    }
    return [
        Latency(
            column,
            latency_name(column),
            answer.latencies_s.get(column),
            defaults_s[column],
            targets_s.get(column),
        )
        for column in targets_s or _tails(defaults_s)
    ]


def latency_name(column: str) -> str:
    return ":".join(split_latency_column(column) or [column])


def _tails(latencies_s: Mapping[str, float]) -> list[str]:
    by_signal = grouped(latencies_s, lambda column: column.rsplit("_", 2)[0])
    return [max(own, key=latencies_s.__getitem__) for own in by_signal.values()][:_MOST_LATENCIES]


def latency_columns(answers: Sequence[Recommendation], goal: Goal) -> dict[str, list[str]]:
    """For a table with a row for each answer."""
    shown = {own.column: own.name for answer in answers for own in latencies_of(answer, goal)}
    return {
        name: [quantity(answer.latencies_s.get(column), "s") for answer in answers]
        for column, name in list(shown.items())[:_MOST_LATENCIES]
    }


def phase_columns(answer: Recommendation) -> dict[str, list[str]]:
    """A table with a row for each part of the job's cycle."""
    phases = answer.phases
    columns = {
        "Phase": [phase.name for phase in phases],
        "Of the time": [percent(phase.time_share) for phase in phases],
        "Of the energy": [percent(phase.energy_share) for phase in phases],
    }
    if answer.verdict is Verdict.CHANGE:
        columns["Energy saved"] = [percent(phase.energy_saving) for phase in phases]
        columns["Slowdown"] = [percent(phase.slowdown, missing="not seen") for phase in phases]
        columns["Own setting"] = [str(phase.own_setting or "") for phase in phases]
    return {header: cells for header, cells in columns.items() if any(cells)}


def caveats_of(answer: Recommendation) -> list[str]:
    """What must go with the answer wherever it is shown, besides its flags."""
    return [*filter(None, [coverage(answer)]), *answer.notes]


def remarks_on_all(
    answers: Sequence[Recommendation], remarks_of: Callable[[Recommendation], Iterable[str]]
) -> list[str]:
    """Each remark once, with the workloads that it is about. The most urgent come first."""
    pairs = [(answer.workload, remark) for answer in answers for remark in remarks_of(answer)]
    if len(answers) > 1 and (unconfirmed := [a for a in answers if a.is_unconfirmed]):
        named = unconfirmed if any(answer.confirmed for answer in answers) else answers
        pairs += [(answer.workload, UNCONFIRMED) for answer in named]
    pairs.sort(key=lambda pair: pair[1] not in (COSTS_THE_NODE, UNCONFIRMED))
    return each_remark_once(pairs, len(answers))
