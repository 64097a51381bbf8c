"""How the measuring commands end: the summary, the JSON document and the exit code."""

from collections import Counter
from collections.abc import Sequence
from typing import NoReturn

import typer

from wattsweep.api.recommend import recommend
from wattsweep.cli.output import console, print_json
from wattsweep.cli.views.points import show_points, show_troubles
from wattsweep.cli.views.recommendations import show_recommendations
from wattsweep.cli.views.survey import show_survey
from wattsweep.coordination.single import Measured
from wattsweep_analysis.recommendation import Recommendations
from wattsweep_analysis.survey import survey_fleet
from wattsweep_core.errors import ExitCode
from wattsweep_core.point import Point, Status
from wattsweep_core.store.manifest import RunState
from wattsweep_core.store.reader import Run


def end_with_run(run: Run, *, as_json: bool, answer: Recommendations | None = None) -> NoReturn:
    points = run.points
    answer = answer or recommend(run)
    has_choice = any(point.status is Status.OK and not point.is_default for point in points)
    show_troubles(console(stderr=True), points)
    survey = survey_fleet(points) if run.manifest.plan.get("each_gpu") else None
    if as_json:
        statuses = Counter(point.status for point in points)
        summary = {"run": run.path, "state": run.manifest.state, "seed": run.manifest.seed}
        counts = {status: statuses[status] for status in Status}
        print_json({**summary, "point_counts": counts, "survey": survey, **answer.to_document()})
    else:
        if has_choice:
            show_recommendations(answer)
        else:
            show_points(console(), points)
        if survey:
            show_survey(survey)
        console().print(f"\nThe run is in {run.path}", soft_wrap=True)
    code = exit_code(points, whole=run.manifest.state is RunState.COMPLETE)
    raise typer.Exit(code if code is ExitCode.FAILED else _for_lack_of_answers(points) or code)


def end_with_measured(result: Measured, *, as_json: bool, beside_job: bool = False) -> NoReturn:
    """`beside_job` leaves standard output to the job."""
    points = result.points
    if as_json:
        path = result.run.path if result.run else None
        print_json({"points": points, "exit_code": result.exit_code, "run": path})
    else:
        show_points(console(stderr=beside_job), points)
    show_troubles(console(stderr=True), points)
    whole = all(point.status is not Status.FAILED for point in points)
    raise typer.Exit(result.exit_code or exit_code(points, whole=whole))


def _for_lack_of_answers(points: Sequence[Point]) -> ExitCode | None:
    """Points that were measured and then left out, as under another tenant, answer nothing."""
    measured = {(p.workload, p.is_default) for p in points if p.status is Status.OK}
    usable = {(p.workload, p.is_default) for p in points if p.usable}
    unanswered = {workload for workload, _ in measured - usable}
    if not unanswered:
        return None
    return (
        ExitCode.PARTIAL if {workload for workload, _ in usable} - unanswered else ExitCode.FAILED
    )


def exit_code(points: Sequence[Point], *, whole: bool) -> ExitCode:
    if not any(point.status is Status.OK for point in points):
        return ExitCode.FAILED
    return ExitCode.DONE if whole else ExitCode.PARTIAL
