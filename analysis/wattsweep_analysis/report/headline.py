"""The answer that the page opens with."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from wattsweep_analysis.curves import Curve, Trial, work_of
from wattsweep_analysis.curves.estimate import pool, unexplained_margin
from wattsweep_analysis.recommendation import Recommendation, Recommendations, Verdict
from wattsweep_analysis.recommendation.result import default_name
from wattsweep_analysis.report.wording import name_of, percent_range
from wattsweep_core.quantities import counted, number, percent, quantity

_NO_INTERVAL = "the data has no interval"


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
        title = "Keep the default" if keep else "No setting can be recommended"
        return Headline(subject, title, f"Goal: {result.goal}. Each workload's reason is below.")
    savings = [answer.energy_saving for answer in answers if answer.energy_saving is not None]
    slowdowns = [answer.slowdown for answer in answers if answer.slowdown is not None]
    others = {
        "best at the default": verdicts[Verdict.KEEP_DEFAULT],
        "without an answer": verdicts[Verdict.NO_DATA] + verdicts[Verdict.LIMITS_UNMET],
    }
    mean_saving, mean_slowdown = result.mean_energy_saving or 0.0, result.mean_slowdown or 0.0
    return Headline(
        subject,
        f"{_trade(mean_saving, mean_slowdown)}, on average",
        f"Each workload at its own best setting, against the default. Goal: {result.goal}.",
        [
            Tile("Mean energy saved", percent(mean_saving), _span(savings), mean_saving > 0),
            Tile("Mean slowdown", percent(mean_slowdown), _span(slowdowns)),
            Tile(
                "Worth changing",
                f"{verdicts[Verdict.CHANGE]:,} of {len(answers):,}",
                ", ".join(f"{count:,} {what}" for what, count in others.items() if count),
            ),
        ],
    )


def _span(fractions: Sequence[float]) -> str:
    return f"workloads range from {percent_range(min(fractions), max(fractions))}"


def _trade(saving: float, slowdown: float) -> str:
    energy = f"{percent(abs(saving))} {'less' if saving >= 0 else 'more'} energy"
    return f"{energy} for {percent(abs(slowdown))} {'more' if slowdown >= 0 else 'less'} time"


def callout_of(answer: Recommendation) -> str:
    if answer.verdict is not Verdict.CHANGE:
        return ""
    return f"{answer.setting}\n{_trade(answer.energy_saving or 0.0, answer.slowdown or 0.0)}"


def workload_headline(
    answer: Recommendation, curve: Curve, trials: Sequence[Trial], *, with_host: bool
) -> Headline:
    subject = name_of(curve)
    if not curve.points:
        return Headline(subject, "No recommendation", answer.reason)
    against = default_name(answer.default)
    if answer.verdict is Verdict.CHANGE:
        again = ", measured again in turns with it" if answer.confirmed else ""
        tiles = [*_change_tiles(answer, with_host), *_efficiency(answer, trials)]
        title = f"Use {answer.setting if answer.setting.knobs else 'no lock or limit'}"
        explanation = f"{answer.reason} The figures are against {against}{again}."
        return Headline(subject, title, explanation, tiles)
    tiles = [*_default_tiles(curve, trials), *_efficiency(answer, trials)]
    if len(curve.points) == 1:
        title = f"{tiles[0].value} per {curve.per}" if curve.per else tiles[0].value
        return Headline(subject, title, f"Measured only at {against}.", tiles)
    title = "Keep the default" if answer.verdict is Verdict.KEEP_DEFAULT else "No recommendation"
    return Headline(subject, title, f"{answer.reason} The figures are for {against}.", tiles)


def _change_tiles(answer: Recommendation, with_host: bool) -> Iterator[Tile]:
    yield Tile(
        "Energy saved with the host" if with_host else "Energy saved",
        percent(answer.energy_saving),
        _interval(percent_range(answer.energy_saving_low, answer.energy_saving_high)),
        (answer.energy_saving or 0.0) > 0,
    )
    slowdowns = percent_range(answer.slowdown_low, answer.slowdown_high)
    yield Tile("Slowdown", percent(answer.slowdown), _interval(slowdowns))
    ran_at = f"; ran at {answer.achieved_core_mhz:.0f} MHz" if answer.achieved_core_mhz else ""
    before = f"from {quantity(answer.default_power_w, 'W')}{ran_at}"
    yield Tile("Power", quantity(answer.power_w, "W"), before)


def _interval(bounds: str) -> str:
    return f"95% interval: {bounds}" if bounds else _NO_INTERVAL


def _default_tiles(curve: Curve, trials: Sequence[Trial]) -> Iterator[Tile]:
    default = curve.default
    own = [t for t in trials if default and t.usable and t.setting == default.setting]
    per = f" per {curve.per}" if curve.per else ""
    for label, unit, estimates in (
        ("Energy", "J", [trial.energy_j for trial in own if trial.energy_j]),
        ("Time", "s", [trial.time_s for trial in own if trial.time_s]),
    ):
        if estimates:
            scatter = unexplained_margin([estimates])
            level = pool([estimate.widened(scatter) for estimate in estimates])
            bounds = "" if level.margin is None else f"±{percent(max(level.margin, 0.001))}"
            yield Tile(label + per, quantity(level.value, unit), _interval(bounds))
    if default and default.power_w:
        ran_at = f"ran at {default.achieved_core_mhz:.0f} MHz" if default.achieved_core_mhz else ""
        yield Tile("Power", quantity(default.power_w, "W"), ran_at)


def _efficiency(answer: Recommendation, trials: Sequence[Trial]) -> Iterator[Tile]:
    if (work := work_of(trials)) and answer.energy_j and answer.default_energy_j:
        amount, unit = work
        before = f"from {number(amount / answer.default_energy_j)}"
        detail = before if answer.verdict is Verdict.CHANGE else ""
        yield Tile(f"{unit} per joule", number(amount / answer.energy_j), detail)
