"""Drives wattsweep's search over a case."""

import tempfile
from pathlib import Path

import wattsweep
from wattsweep_analysis.search import Tuning
from wattsweep_core.point import Phase


def tuned_points(case, goal, max_points, seed=0):
    """All that `tune` would measure, confirmation included."""
    tuning = Tuning(list(case.rows), case.default, goal, max_points=max_points, seed=seed)
    points = []
    while request := tuning.ask():
        points.append(case.measure(request.setting, request.number, request.phase))
        tuning.tell(request, points[-1:])
    return points


def replayed_choices(path, cases, goal, max_points):
    """As `wattsweep tune --replay` does it: through the agent, the sensors and the meter."""
    with tempfile.TemporaryDirectory() as folder:
        result = wattsweep.tune(
            replay=path,
            workloads=[case.workload for case in cases],
            max_points=max_points,
            max_slowdown=goal.max_slowdown,
            out=Path(folder, "run"),
        )
    return {answer.workload: answer.setting for answer in result.answer.recommendations}


def search_order(case, goal, max_points, seed=0):
    """A smaller budget stops this same sequence sooner, so one search serves every budget."""
    points = tuned_points(case, goal, max_points, seed)
    return list(dict.fromkeys(point.setting for point in points if point.phase is Phase.SEARCH))
