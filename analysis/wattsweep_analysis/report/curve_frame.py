"""The figures of one workload's settings, which its plots and its table share."""

import math
from collections.abc import Sequence
from dataclasses import replace

from wattsweep_analysis.curves import Curve, Estimate, Trial, trials_of, work_of
from wattsweep_analysis.curves.points import CurvePoint
from wattsweep_analysis.goal import Goal
from wattsweep_analysis.recommendation import Recommendation, Verdict
from wattsweep_analysis.recommendation.choice import ranked_options
from wattsweep_analysis.recommendation.wording import Latency, latencies_of
from wattsweep_analysis.report.chart import (
    Column,
    Frame,
)
from wattsweep_core.quantities import fitting_unit


def with_forecast_answer(curve: Curve, answer: Recommendation) -> Curve:
    """A server's answer may lie between the settings that were tried."""
    default, tried = curve.default, {point.setting for point in curve.points}
    if answer.verdict is not Verdict.CHANGE or answer.setting in tried or default is None:
        return curve
    if not (answer.energy_j and answer.default_energy_j and answer.power_w and default.repeats):
        return curve
    savings = answer.energy_saving, answer.energy_saving_high, answer.energy_saving_low
    margin = Estimate.between(*(1 - (saving or 0.0) for saving in savings)).margin
    time_ratio = 1 + (answer.slowdown or 0.0)
    row = replace(default.repeats[0].rows[0], latencies_s=answer.latencies_s)
    forecast = replace(
        default,
        setting=answer.setting,
        is_default=False,
        time_ratio=Estimate(time_ratio),
        energy_ratio=Estimate(answer.energy_j / answer.default_energy_j, margin),
        time_s=default.time_s * time_ratio,
        energy_j=answer.energy_j,
        power_w=answer.power_w,
        achieved_core_mhz=None,
        flags=(),
        trials=0,
        repeats=tuple(trials_of([row])),
    )
    points = sorted([*curve.points, forecast], key=lambda point: point.setting.height)
    return replace(curve, points=tuple(points))


def curve_frame(
    measured: Curve, answer: Recommendation, trials: Sequence[Trial], goal: Goal
) -> Frame:
    """Intervals are those of each setting's ratio to the default, so the default has none."""
    curve = measured.as_answered
    points = list(curve.points)
    default = next(row for row, point in enumerate(points) if point.is_default)
    base = points[default]
    per = f" per {curve.per}" if curve.per else ""
    times = [point.time_ratio for point in points]
    energies = [point.energy_ratio for point in points]
    powers = [e and _power(e, t, curve) for e, t in zip(energies, times, strict=True)]
    with_host = {o.point.setting: o.energy_ratio for o in ranked_options(curve, goal)}
    saved = "Energy saved with the host" if goal.counts_host else "Energy saved"
    columns = {
        **{
            knob.value: Column.of(
                f"Requested {knob.noun}", knob.unit, (p.setting.get(knob) for p in points)
            )
            for knob in curve.varied_knobs
        },
        "saving": Column.of_estimates(
            saved, "%", [with_host.get(point.setting) for point in points]
        ).rescaled(-100, 100),
        "slowdown": Column.of_estimates("Slowdown", "%", times).rescaled(100, -100),
        "energy": _absolute(f"Energy{per}", "J", energies, base.energy_j),
        "time": _absolute(f"Time{per}", "s", times, base.time_s),
        "power": _absolute("Power", "W", powers, base.power_w),
        **(_as_measured(list(measured.points), base) if curve.noise else {}),
        "host": Column.of("Host power", "W", (point.host_power_w for point in points)),
        **_latencies(points, latencies_of(answer, goal)),
        "achieved": Column.of("Achieved core clock", "MHz", (p.achieved_core_mhz for p in points)),
        "trials": Column.of("Trials", "", (point.trials for point in points)),
    }
    if (work := work_of(trials)) and base.energy_j:
        amount, unit = work
        inverses = [e and Estimate(1 / e.value, e.margin) for e in energies]
        efficiency = Column.of_estimates("Work per joule", f"{unit}/J", inverses)
        columns["efficiency"] = efficiency.rescaled(amount / base.energy_j)
    settings = [point.setting for point in points]
    is_change = answer.verdict is Verdict.CHANGE and answer.setting in settings
    return Frame(
        columns={key: column for key, column in columns.items() if not column.is_empty},
        names=[str(setting) for setting in settings],
        warnings={row: ", ".join(point.flags) for row, point in enumerate(points) if point.flags},
        best=settings.index(answer.setting) if is_change else None,
        default=default,
    )


def _power(energy: Estimate, time: Estimate, curve: Curve) -> Estimate:
    """A fit's energy is made of its time and power, so the time's doubt comes out again."""
    if not (curve.noise and energy.margin and time.margin):
        return energy.over(time)
    least = time.margin * curve.noise.power / curve.noise.time
    margin = math.sqrt(max(energy.margin**2 - time.margin**2, min(least, energy.margin) ** 2))
    return Estimate(energy.value / time.value, margin)


def _as_measured(points: Sequence[CurvePoint], fitted_default: CurvePoint) -> dict[str, Column]:
    """The rows that a curve was fitted through, in the units of its own columns."""
    columns = {}
    for key, field, unit in (
        ("energy", "energy_j", "J"),
        ("time", "time_s", "s"),
        ("power", "power_w", "W"),
    ):
        size, name = fitting_unit(getattr(fitted_default, field), unit)
        values = Column.of(f"{key.title()} as measured", name, (getattr(p, field) for p in points))
        columns[f"measured-{key}"] = values.rescaled(1 / size)
    return columns


def _latencies(points: Sequence[CurvePoint], latencies: Sequence[Latency]) -> dict[str, Column]:
    columns = {}
    for latency in latencies:
        size, unit = fitting_unit(latency.default_s, "s")
        values = Column.of(latency.name, unit, (point.value(latency.column) for point in points))
        columns[latency.column] = values.rescaled(1 / size)
    return columns


def is_forecast(answer: Recommendation) -> bool:
    """A tuned server's figures come from a model of its traffic."""
    return answer.fitted and answer.requests_per_s is not None


def explanation_of(curve: Curve, answer: Recommendation, frame: Frame | None) -> str:
    """What the plots' values rest on."""
    if frame is None:
        return ""
    if curve.chosen_on and (noise := curve.chosen_on.noise):
        return (
            f"The lines are fitted through rows that scatter by {noise.time:.1%} in time and "
            f"{noise.power:.1%} in power. Bands are 95% intervals."
        )
    has_bands = frame.columns["time"].low is not None
    text = "Bands are 95% intervals." if has_bands else "The data has no intervals."
    if curve.chosen_on:
        text += (
            " A setting that was measured again is shown by those trials alone, as in the answer; "
            "the others by the search's."
        )
    if answer.phases:
        text += " Figures are for a step with its share of the pauses; traces show only steps."
    if is_forecast(answer):
        text += (
            " A setting that is inside the targets may be passed over, since the answer leaves "
            "room for the forecast's error and for more load."
        )
    return text


def _absolute(
    label: str, unit: str, ratios: Sequence[Estimate | None], at_default: float | None
) -> Column:
    size, name = fitting_unit(at_default or 1.0, unit)
    return Column.of_estimates(label, name, ratios).rescaled((at_default or 1.0) / size)
