"""How the data came about: enough to judge it, and to measure it again."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from wattsweep_analysis.recommendation import Recommendations
from wattsweep_analysis.report.curve_frame import is_forecast
from wattsweep_analysis.report.issues import energy_source
from wattsweep_core.flags import Flag
from wattsweep_core.point import Point
from wattsweep_core.quantities import counted
from wattsweep_core.store.manifest import Manifest
from wattsweep_core.text import some_of

# Reports get passed around, so the plan's addresses, paths and environment stay out.
_PLAN_KEYS = ("core", "mem", "power", "gpus_per_job", "each_gpu", "simulate", "preset", "precision")
_ORDERS = {
    "sweep": "The default first and again at intervals; the settings shuffled by the seed, so "
    "that heating does not pass for an effect of the setting.",
    "tune": "Each setting chosen from the results before it; then any winner and the default "
    "measured again in turns.",
}
_INTERVALS = (
    "95%, of each setting's ratio to the default on the same GPU. "
    "Repeats that scatter by more than their own intervals widen them."
)
_FIT = (
    "Smoothing splines of log time and log power, with knees, steps and odd rows where the data "
    "shows them, averaged by their marginal likelihood. The intervals come from the rows' scatter."
)
_OF_A_SERVER = {
    "Intervals": "95%, of the power that a model of the server forecasts for all the traffic.",
    "Order": "The settings and the default took turns under live traffic.",
}
_MOST_NOTES = 20


def method_of(
    manifest: Manifest | None, points: Sequence[Point], result: Recommendations
) -> dict[str, str]:
    statuses = Counter(point.status.value for point in points)
    has_intervals = any(p.time_ratio.margin is not None for c in result.curves for p in c.points)
    method = {
        "Data": f"{result.provenance[0].upper()}{result.provenance[1:]}.",
        "Points": ", ".join(f"{count:,} {status}" for status, count in statuses.most_common()),
        "Hardware": "\n".join(_hardware(manifest, points)) or "The data does not say.",
        "Energy from": _energy_sources(points),
        "Goal": str(result.goal),
        "Intervals": _INTERVALS if has_intervals else "",
        "Fit": _FIT if any(curve.as_answered.noise for curve in result.curves) else "",
    }
    if manifest:
        started = f"{manifest.created_at:%Y-%m-%d %H:%M %Z}"
        resumed = f", resumed {counted(manifest.resumes, 'time')}" if manifest.resumes else ""
        gpu_time_s = sum(point.gpu_time_s or 0.0 for point in points)
        notes = list(manifest.notes)
        if len(notes) > _MOST_NOTES:
            notes[_MOST_NOTES:] = ["The manifest has more."]
        method |= {
            "Run": f"wattsweep {manifest.kind}, {started}, {manifest.state}{resumed}",
            "Plan": _plan(manifest.plan),
            "Seed": "" if manifest.seed is None else str(manifest.seed),
            "Order": _ORDERS.get(manifest.kind, ""),
            "GPU time": f"{gpu_time_s / 60:,.1f} min" if gpu_time_s else "",
            "Software": ", ".join(f"{name} {v}" for name, v in manifest.versions.items()),
            "Notes": "\n".join(notes),
        }
    if any(map(is_forecast, result.recommendations)):
        method |= _OF_A_SERVER
    return {term: text for term, text in method.items() if text}


def _hardware(manifest: Manifest | None, points: Sequence[Point]) -> Iterator[str]:
    inventory = {gpu.uuid: gpu for gpu in manifest.gpus} if manifest else {}
    kinds: dict[str, list[tuple[str | None, str | None]]] = {}
    for uuid, model, node in dict.fromkeys((p.gpu_uuid, p.gpu_model, p.node) for p in points):
        parts = [model or ("GPU" if uuid else "")]
        if gpu := inventory.get(uuid or ""):
            parts += [
                f"driver {gpu.driver_version}" if gpu.driver_version else "",
                f"power limit {gpu.found_power_limit_w:g} W" if gpu.found_power_limit_w else "",
                "power of the whole module" if gpu.power_scope == "module" else "",
            ]
        if kind := ", ".join(filter(None, parts)):
            kinds.setdefault(kind, []).append((uuid, node))
    for kind, gpus in kinds.items():
        count = f"{len(gpus):,} x " if gpus[0][0] else ""
        nodes = some_of(sorted({node for _, node in gpus if node}))
        yield f"{count}{kind}, on {nodes}" if nodes else count + kind


def _energy_sources(points: Sequence[Point]) -> str:
    sources = Counter(filter(None, map(energy_source, points)))
    text = "; ".join(f"{name}: {counted(count, 'point')}" for name, count in sources.most_common())
    disputed = Counter(energy_source(p) for p in points if Flag.SENSORS_DISAGREE in p.flags)
    return text + "".join(
        f". The sensors disagree at {counted(count, 'point')}, where the {name} was used"
        for name, count in disputed.items()
        if name
    )


def _plan(plan: Mapping[str, Any]) -> str:
    def flag(key: str, value: Any) -> str:
        text = ",".join(map(str, value)) if isinstance(value, list) else value
        return f"--{key.replace('_', '-')}" + ("" if value is True else f" {text}")

    return " ".join(flag(key, plan[key]) for key in _PLAN_KEYS if plan.get(key))
