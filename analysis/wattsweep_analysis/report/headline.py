"""The answer that the page opens with."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from wattsweep_analysis.curves import Curve, Trial, work_of
from wattsweep_analysis.curves.estimate import pool, unexplained_margin
from wattsweep_analysis.goal import Goal
from wattsweep_analysis.recommendation import Recommendation, Recommendations, Verdict, wording
from wattsweep_analysis.recommendation.result import default_name
from wattsweep_analysis.report.chart import Listing
from wattsweep_analysis.report.wording import name_of, percent_range
from wattsweep_core.quantities import counted, number, percent, quantity

_NO_INTERVAL = "the data has no interval"
_TITLES = {Verdict.KEEP_DEFAULT: "Keep the default", Verdict.INCONCLUSIVE: "Inconclusive"}


@dataclass(frozen=True)
class Tile:
    label: str
    value: str
    detail: str
    is_gain: bool = False


@dataclass(frozen=True)
class Headline:
    subject: str
    title: str
    explanation: str
    tiles: Sequence[Tile] = ()
    phases: Listing | None = None


def overall_headline(result: Recommendations) -> Headline:
    """For a run with none or several workloads."""
    answers = result.recommendations
    subject = counted(len({answer.workload for answer in answers}), "workload")
    if not any(curve.points for curve in result.curves):
        why = "The reasons and next steps are below." if answers else "The run has no points."
        return Headline(subject, "Nothing usable was measured", why)
    if all(len(curve.points) < 2 for curve in result.curves):
        return Headline(subject, "Measured at one setting", "A sweep would show what others save.")
    verdicts = Counter(answer.verdict for answer in answers)
    if not verdicts[Verdict.CHANGE]:
        keep = verdicts[Verdict.KEEP_DEFAULT] == len(answers)
        other = (
            "Inconclusive" if verdicts[Verdict.INCONCLUSIVE] else "No setting can be recommended"
        )
        title = "Keep the default" if keep else other
        return Headline(subject, title, f"Goal: {result.goal}. Each workload's reason is below.")
    savings = [answer.energy_saving for answer in answers if answer.energy_saving is not None]
    slowdowns = [answer.slowdown for answer in answers if answer.slowdown is not None]
    others = {
        "best at the default": verdicts[Verdict.KEEP_DEFAULT],
        "without an answer": verdicts[Verdict.NO_DATA] + verdicts[Verdict.LIMITS_UNMET],
        "inconclusive": verdicts[Verdict.INCONCLUSIVE],
    }
    saving, slowdown = result.mean_energy_saving or 0.0, result.mean_slowdown
    if not slowdown and any(answer.latencies_s for answer in answers):
        slowdown = None
    tiles = [Tile("Mean energy saved", percent(saving), _span(savings), saving > 0)]
    if (node := result.mean_node_energy_saving) is not None:
        gpus = f"the GPUs save {percent(result.mean_gpu_energy_saving)}"
        tiles.append(Tile("Mean saved by the node", percent(node), gpus, node > 0))
    if slowdown is not None:
        tiles.append(Tile("Mean slowdown", percent(slowdown), _span(slowdowns)))
    rest = ", ".join(f"{count:,} {what}" for what, count in others.items() if count)
    tiles.append(Tile("Worth changing", f"{verdicts[Verdict.CHANGE]:,} of {len(answers):,}", rest))
    return Headline(
        subject,
        f"{_trade(saving, slowdown)}, on average",
        f"Each workload at its own best setting, against the default. Goal: {result.goal}.",
        tiles,
    )


def _span(fractions: Sequence[float]) -> str:
    return f"workloads range from {percent_range(min(fractions), max(fractions))}"


def _trade(saving: float, slowdown: float | None) -> str:
    energy = f"{percent(abs(saving))} {'less' if saving >= 0 else 'more'} energy"
    if slowdown is None:
        return energy
    return f"{energy} for {percent(abs(slowdown))} {'more' if slowdown >= 0 else 'less'} time"


def callout_of(answer: Recommendation) -> str:
    if answer.verdict is not Verdict.CHANGE:
        return ""
    setting = f"{answer.setting}{', unconfirmed' if answer.is_unconfirmed else ''}"
    return f"{setting}\n{_trade(answer.energy_saving or 0.0, _slowdown(answer))}"


def _slowdown(answer: Recommendation) -> float | None:
    """None for a server whose clients set its pace."""
    return answer.slowdown if answer.slowdown or not answer.latencies_s else None


def workload_headline(
    answer: Recommendation, curve: Curve, trials: Sequence[Trial], goal: Goal
) -> Headline:
    subject, reason = name_of(curve), wording.full_reason(answer)
    title = _TITLES.get(answer.verdict, "No recommendation")
    if not curve.points:
        return Headline(subject, title, reason)
    phases = Listing(wording.phase_columns(answer)) if answer.phases else None
    last = [*_latency_tiles(answer, goal), *_efficiency(answer, trials)]
    if answer.verdict is Verdict.CHANGE:
        title = f"Use {answer.setting if answer.setting.knobs else 'no lock or limit'}"
        explanation = f"{reason} The figures are against {wording.against(answer)}."
        if answer.is_unconfirmed:
            explanation += f" {wording.UNCONFIRMED}"
        return Headline(subject, title, explanation, [*_change_tiles(answer, goal), *last], phases)
    tiles, against = [*_default_tiles(answer, curve, trials), *last], default_name(answer.default)
    is_plain = answer.verdict in (Verdict.KEEP_DEFAULT, Verdict.NO_DATA)
    if len(curve.points) == 1 and is_plain and tiles:
        title = f"{tiles[0].value} per {curve.per}" if curve.per else tiles[0].value
        return Headline(subject, title, f"Measured only at {against}.", tiles, phases)
    explanation = f"{reason} The figures are for {against}." if tiles else reason
    return Headline(subject, title, explanation, tiles, phases)


def _change_tiles(answer: Recommendation, goal: Goal) -> Iterator[Tile]:
    yield Tile(
        "Energy saved with the host" if goal.counts_host else "Energy saved",
        percent(answer.energy_saving),
        _interval(percent_range(answer.energy_saving_low, answer.energy_saving_high)),
        (answer.energy_saving or 0.0) > 0,
    )
    node, host = answer.node_energy_saving, wording.host_of(answer)
    if goal.counts_host and node is not None:
        detail = f"without the {host}" if node == answer.energy_saving else ""
        yield Tile("Saved by the GPU alone", percent(answer.gpu_energy_saving), detail)
    if node is not None and not (goal.counts_host and node == answer.energy_saving):
        yield Tile("Saved by the node", percent(node), host, node > 0)
    if _slowdown(answer) is not None:
        slowdowns = percent_range(answer.slowdown_low, answer.slowdown_high)
        yield Tile("Slowdown", percent(answer.slowdown), _interval(slowdowns))
    ran_at = f"; ran at {answer.achieved_core_mhz:.0f} MHz" if answer.achieved_core_mhz else ""
    before = f"from {quantity(answer.default_power_w, 'W')}{ran_at}"
    yield Tile("Power", quantity(answer.power_w, "W"), before)


def _latency_tiles(answer: Recommendation, goal: Goal) -> Iterator[Tile]:
    for own in wording.latencies_of(answer, goal):
        details = [
            f"from {quantity(own.default_s, 's')}" if answer.verdict is Verdict.CHANGE else "",
            f"target {quantity(own.target_s, 's')}" if own.target_s else "",
        ]
        value = quantity(own.value_s, "s", missing="unknown")
        yield Tile(own.name, value, "; ".join(filter(None, details)))


def _interval(bounds: str) -> str:
    return f"95% interval: {bounds}" if bounds else _NO_INTERVAL


def _default_tiles(answer: Recommendation, curve: Curve, trials: Sequence[Trial]) -> Iterator[Tile]:
    default = curve.default
    own = [t for t in trials if default and t.usable and t.setting == default.setting]
    per = f" per {curve.per}" if curve.per else ""
    for label, unit, value, estimates in (
        ("Energy", "J", answer.default_energy_j, [t.energy_j for t in own if t.energy_j]),
        ("Time", "s", answer.default_time_s, [t.time_s for t in own if t.time_s]),
    ):
        if estimates and value:
            scatter = unexplained_margin([estimates])
            level = pool([estimate.widened(scatter) for estimate in estimates])
            bounds = "" if level.margin is None else f"±{percent(max(level.margin, 0.001))}"
            yield Tile(label + per, quantity(value, unit), _interval(bounds))
    if default and answer.default_power_w:
        ran_at = f"ran at {default.achieved_core_mhz:.0f} MHz" if default.achieved_core_mhz else ""
        yield Tile("Power", quantity(answer.default_power_w, "W"), ran_at)
    if default and default.host_power_w:
        scope = wording.scope_in_words(answer.host_scope or "")
        yield Tile("Host power", quantity(default.host_power_w, "W"), scope)


def _efficiency(answer: Recommendation, trials: Sequence[Trial]) -> Iterator[Tile]:
    if (work := work_of(trials)) and answer.energy_j and answer.default_energy_j:
        amount, unit = work
        before = f"from {number(amount / answer.default_energy_j)}"
        detail = before if answer.verdict is Verdict.CHANGE else ""
        yield Tile(f"{unit} per joule", number(amount / answer.energy_j), detail)
