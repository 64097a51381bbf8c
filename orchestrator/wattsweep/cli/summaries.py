"""How a command that measures ends: its summary or JSON document, and its exit code."""

from collections import Counter
from collections.abc import Sequence
from typing import TYPE_CHECKING

from wattsweep.cli.output import console, print_json
from wattsweep_core.errors import ExitCode
from wattsweep_core.point import Point, Status

if TYPE_CHECKING:
    from wattsweep import Measured, Recommendations, Run


def sum_up_run(run: "Run", answer: "Recommendations", as_json: bool, **extra: object) -> ExitCode:
    from wattsweep.cli.views.points import show_issues, show_points, show_survey
    from wattsweep.cli.views.recommendations import show_recommendations
    from wattsweep_analysis.survey import survey_fleet

    points = run.points
    show_issues(console(stderr=True), points)
    survey = survey_fleet(points) if run.manifest.plan.get("each_gpu") else None
    if as_json:
        statuses = Counter(point.status for point in points)
        summary = {"run": run.path, "state": run.manifest.state, "seed": run.manifest.seed, **extra}
        counts = {status: statuses[status] for status in Status}
        print_json({**summary, "point_counts": counts, "survey": survey, **answer.to_document()})
    else:
        has_changed = any(p.status is Status.OK and not p.is_default for p in points)
        if has_changed or run.manifest.plan.get("attach"):
            show_recommendations(answer)
        else:
            show_points(console(), points)
        if survey:
            show_survey(survey)
        console().print(f"\nThe run is in {run.path}", soft_wrap=True)
    code = exit_code(points, whole=run.manifest.is_complete)
    return code if code is ExitCode.FAILED else _for_lack_of_answers(points, answer) or code


def sum_up_measured(result: "Measured", as_json: bool, *, on_stderr: bool) -> int:
    from wattsweep.cli.views.points import show_issues, show_points

    points = result.points
    if as_json:
        path = result.run.path if result.run else None
        print_json({"points": points, "exit_code": result.exit_code, "run": path})
    else:
        show_points(console(stderr=on_stderr), points)
    show_issues(console(stderr=True), points)
    whole = all(point.status is not Status.FAILED for point in points)
    return result.exit_code or exit_code(points, whole=whole)


def sum_up_server(result: "Measured", as_json: bool) -> ExitCode:
    from wattsweep.cli.views.serving import server_totals, show_server

    points, path = result.points, result.run.path if result.run else None
    if as_json:
        print_json(
            {"points": points, "server": server_totals(points), "exit_code": None, "run": path}
        )
    else:
        show_server(points)
    return ExitCode.DONE if points[0].energy_j else ExitCode.PARTIAL


def _for_lack_of_answers(points: Sequence[Point], answer: "Recommendations") -> ExitCode | None:
    """Points answer nothing if they were left out, as under another tenant, or have no energy."""
    measured = {(p.workload, p.is_default) for p in points if p.status is Status.OK}
    usable = {(p.workload, p.is_default) for p in points if p.usable}
    unanswered = {workload for workload, _ in measured - usable}
    swept = {workload for workload, is_default in measured if not is_default}
    unanswered |= swept & {r.workload for r in answer.recommendations if r.verdict == "no_data"}
    if not unanswered:
        is_open = any(r.verdict == "inconclusive" for r in answer.recommendations)
        return ExitCode.PARTIAL if is_open else None
    has_some = any(workload not in unanswered for workload, _ in usable)
    return ExitCode.PARTIAL if has_some else ExitCode.FAILED


def exit_code(points: Sequence[Point], *, whole: bool) -> ExitCode:
    if not any(point.status is Status.OK for point in points):
        return ExitCode.FAILED
    return ExitCode.DONE if whole else ExitCode.PARTIAL
