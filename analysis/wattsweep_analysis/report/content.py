"""Everything that a report says, before it is a page or a set of figures."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

import pyarrow as pa

from wattsweep_analysis.curves import Trial, split_by_curve, trials_of
from wattsweep_analysis.recommendation import Recommendations, Verdict
from wattsweep_analysis.recommendation.emit import nvidia_smi_script
from wattsweep_analysis.report import overview
from wattsweep_analysis.report.chart import Chart, Floats, Frame, Listing
from wattsweep_analysis.report.curve_charts import curve_charts
from wattsweep_analysis.report.curve_frame import curve_frame, explanation_of, with_forecast_answer
from wattsweep_analysis.report.headline import (
    Headline,
    overall_headline,
    workload_headline,
)
from wattsweep_analysis.report.issues import Issue, issues_of
from wattsweep_analysis.report.method import method_of
from wattsweep_analysis.report.networks import Networks, networks_of
from wattsweep_analysis.report.spread import Spread, spread_of
from wattsweep_analysis.report.traces import (
    Key,
    PowerTrace,
    read_readings,
    traces_of,
    trials_to_trace,
)
from wattsweep_analysis.report.wording import mark_of
from wattsweep_core.point import Point
from wattsweep_core.store.manifest import Manifest

MOST_WORKLOADS = 1_000


@dataclass(frozen=True, kw_only=True)
class Subject:
    """What a report is about."""

    name: str
    points: Sequence[Point]
    result: Recommendations  # of those points
    manifest: Manifest | None = None
    samples: Iterable[pa.RecordBatch] = ()
    credit: str = ""


@dataclass(frozen=True, kw_only=True)
class WorkloadSection:
    name: str
    headline: Headline
    remarks: Sequence[str]
    script: str  # applies the setting
    frame: Frame | None
    explanation: str  # of the plots
    charts: Sequence[Chart]
    traces: Sequence[PowerTrace]
    untraced: int  # trials whose trace the page has no room for


@dataclass(frozen=True, kw_only=True)
class Content:
    name: str
    mark: str
    credit: str
    headline: Headline
    remarks: Sequence[str]
    overview: Listing
    overview_charts: Sequence[Chart]
    workloads: Sequence[WorkloadSection]
    networks: Networks | None
    spread: Spread | None
    issues: Sequence[Issue]
    method: dict[str, str]

    @property
    def first_plotted(self) -> int | None:
        """The position of the workload that the page opens with."""
        return next((i for i, own in enumerate(self.workloads) if own.frame or own.traces), None)


def build_content(subject: Subject) -> Content:
    result, trials = subject.result, trials_of(subject.points)
    split = split_by_curve(trials)[:MOST_WORKLOADS]  # in the order of the result's curves
    answers, curves = result.recommendations[: len(split)], result.curves[: len(split)]
    left_out = len(result.curves) - len(split)
    remarks = list(overview.overall_remarks(result))
    if left_out:
        remarks.append(
            f"The page has room for {MOST_WORKLOADS:,} workloads, though its means cover all "
            f"{len(result.curves):,}. Choose others with -w."
        )
    traced = trials_to_trace([(t, a.setting) for t, a in zip(split, answers, strict=True)])
    try:
        readings = read_readings(subject.samples, (trial for own in traced for trial in own))
    except (OSError, KeyError, pa.ArrowException) as error:
        readings = {}
        remarks.append(f"There are no power traces: the samples cannot be read ({error}).")
    workloads = [
        _workload(
            replace(result, recommendations=(answer,), curves=(curve,)), own, chosen, readings
        )
        for answer, curve, own, chosen in zip(answers, curves, split, traced, strict=True)
    ]
    return Content(
        name=subject.name,
        mark=mark_of(result.sources),
        credit=subject.credit,
        headline=workloads[0].headline if len(workloads) == 1 else overall_headline(result),
        remarks=remarks,
        overview=overview.overview_listing(answers, curves, split, result.goal, left_out),
        overview_charts=overview.overview_charts(answers),
        workloads=workloads,
        networks=networks_of(result),
        spread=spread_of(subject.points),
        issues=issues_of(trials),
        method=method_of(subject.manifest, subject.points, result),
    )


def _workload(
    alone: Recommendations,
    trials: Sequence[Trial],
    traced: Sequence[Trial],
    readings: Mapping[Key, Floats],
) -> WorkloadSection:
    (answer,), (curve,), goal = alone.recommendations, alone.curves, alone.goal
    curve = with_forecast_answer(curve, answer)
    frame = curve_frame(curve, answer, trials, goal) if curve.points else None
    return WorkloadSection(
        name=answer.workload,
        headline=workload_headline(answer, curve, trials, goal),
        remarks=overview.remarks_of(answer),
        script=nvidia_smi_script(replace(alone, yearly=None))
        if answer.verdict is Verdict.CHANGE
        else "",
        frame=frame,
        explanation=explanation_of(curve, answer, frame),
        charts=curve_charts(curve, answer, frame, goal) if frame else [],
        traces=list(traces_of(traced, readings)),
        untraced=len(trials) - len(traced) if readings else 0,
    )
