"""Flagged, failed and skipped points, each kind with its reason and its next step."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from wattsweep_analysis.curves import Trial
from wattsweep_analysis.curves.trials import MIXED
from wattsweep_analysis.report.chart import Listing
from wattsweep_core.flags import DISQUALIFYING, Flag
from wattsweep_core.point import Point, Status
from wattsweep_core.quantities import number

_MOST_ROWS = 200
_LONGEST_REASON = 400
_UNUSABLE = {
    "failed": (
        "The workload or the GPU failed, so there is no figure.",
        "Mend the cause; for a sweep, `wattsweep resume` then measures these again.",
    ),
    "skipped": (
        "These were not measured.",
        "Change the plan, or use a GPU that they fit.",
    ),
    "without a time": (
        "These rows have no time, so they cannot be compared.",
        "Fill the time in, or name its column with `wattsweep import --column`.",
    ),
    MIXED: (
        "The job's GPUs had different settings, so it is a point of none of their curves.",
        "`wattsweep export` gives each GPU's figures.",
    ),
    "spoiled job": (
        "Another GPU of the same job has no usable figure, so the job's energy is unknown.",
        "Fix that GPU's issue, and measure again.",
    ),
}


@dataclass(frozen=True)
class Issue:
    name: str
    is_excluded: bool  # from the plots and the answer
    count: int
    meaning: str
    next_step: str
    points: Listing


def issues_of(trials: Sequence[Trial]) -> list[Issue]:
    """Those that exclude points come first."""
    found: dict[str, list[Point]] = defaultdict(list)
    for trial in trials:
        for row in trial.rows:
            for kind in row.flags if trial.usable else _kinds_when_unusable(trial, row):
                found[kind].append(row)
    issues = [_issue(kind, points) for kind, points in found.items()]
    return sorted(issues, key=lambda issue: (not issue.is_excluded, -issue.count))


def _kinds_when_unusable(trial: Trial, row: Point) -> Iterator[str]:
    if trial.time_s:
        yield MIXED
    elif row.status is not Status.OK:
        yield row.status.value
    elif not row.usable:
        yield from DISQUALIFYING.intersection(row.flags)
    else:
        yield "spoiled job" if (row.time_s or 0) > 0 else "without a time"


def _issue(kind: str, points: Sequence[Point]) -> Issue:
    meaning, next_step = (
        (kind.meaning, kind.next_step) if isinstance(kind, Flag) else _UNUSABLE[kind]
    )
    # Every distinct reason is shown before any is repeated.
    firsts = {id(point) for point in {p.reason: p for p in reversed(points)}.values()}
    shown = sorted(points, key=lambda point: id(point) not in firsts)[:_MOST_ROWS]
    labels = {
        "Workload": [point.workload for point in shown],
        "Requested": [str(point.setting) for point in shown],
        "Reason": [_shortened(point.reason or "") for point in shown],
        "GPU": [" on ".join(filter(None, [point.gpu_uuid, point.node])) for point in shown],
    }
    figures = {"Ran at MHz": [number(point.achieved_core_mhz) for point in shown]}
    if kind is Flag.SENSORS_DISAGREE:
        figures |= {
            "Energy counter W": [number(point.counter_power_w) for point in shown],
            "Integrated power W": [number(point.integrated_power_w) for point in shown],
            "Used": [energy_source(point) or "not recorded" for point in shown],
        }
    else:
        figures["Power W"] = [number(point.power_w) for point in shown]
        figures["°C"] = [f"{p.temperature_c:.0f}" if p.temperature_c else "" for p in shown]
    listing = Listing.without_blanks(labels, figures, len(points) - len(shown))
    is_excluded = kind in _UNUSABLE or kind in DISQUALIFYING
    return Issue(str(kind), is_excluded, len(points), meaning, next_step, listing)


def _shortened(reason: str) -> str:
    """A crash says what happened at its start and at its end."""
    half = _LONGEST_REASON // 2
    return reason if len(reason) <= _LONGEST_REASON else f"{reason[:half]} … {reason[-half:]}"


def energy_source(point: Point) -> str | None:
    """Which sensor the point's power and energy rest on, if it says."""
    if point.power_w is None:
        return None
    if Flag.INTEGRATED in point.flags:
        return "integrated power"
    readings = {
        "energy counter": point.counter_power_w,
        "integrated power": point.integrated_power_w,
    }
    gaps_w = {name: abs(power_w - point.power_w) for name, power_w in readings.items() if power_w}
    return min(gaps_w, key=gaps_w.__getitem__, default=None)
