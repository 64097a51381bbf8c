"""What `study` returns: recommendations arranged by network, batch size and algorithm."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from statistics import fmean

from wattsweep_analysis.goal import Goal
from wattsweep_analysis.grouping import grouped
from wattsweep_analysis.recommendation import Recommendation, Recommendations, Verdict
from wattsweep_analysis.studies.configuration import Configuration, parse_label, recognise
from wattsweep_core.errors import InputError
from wattsweep_core.gpu import Source
from wattsweep_core.quantities import percent
from wattsweep_core.suggestions import suggest
from wattsweep_core.text import some_of

PAPER = "Tang, Wang, Wang and Chu (e-Energy 2019)"
# The least and the most energy that the paper saved, on the GPUs and libraries of its day.
PAPER_SAVINGS = {"train": (0.087, 0.231), "infer": (0.196, 0.264)}


@dataclass(frozen=True, kw_only=True)
class Figures:
    """At one setting. Power and energy are those of the job's GPUs."""

    items_per_s: float
    power_w: float
    energy_per_item_j: float


@dataclass(frozen=True, kw_only=True)
class StudyRow:
    """One workload on one GPU model. Its figures are None if it has no usable measurement."""

    configuration: Configuration
    item: str  # image or token; where their number is unknown, what was timed, such as an epoch
    default: Figures | None
    best: Figures | None
    recommendation: Recommendation  # the best setting, its saving and slowdown, and their intervals


@dataclass(frozen=True, kw_only=True)
class SavingRange:
    """Over some workloads, each at its own best setting. All are fractions of the default."""

    workloads: int
    least_saving: float
    mean_saving: float
    most_saving: float
    mean_slowdown: float


@dataclass(frozen=True, kw_only=True)
class StudySummary:
    """One phase on one GPU model, from one source."""

    phase: str | None
    gpu_model: str | None
    source: Source
    overall: SavingRange
    by_network: dict[str, SavingRange] = field(default_factory=dict)
    by_batch: dict[str, SavingRange] = field(default_factory=dict)
    by_algorithm: dict[str, SavingRange] = field(default_factory=dict)
    paper_least_saving: float | None = None  # for reference: other GPUs and libraries
    paper_most_saving: float | None = None


@dataclass(frozen=True, kw_only=True)
class Study:
    rows: tuple[StudyRow, ...]
    summaries: tuple[StudySummary, ...]
    goal: Goal
    sources: tuple[Source, ...]
    provenance: str  # the sources, in words
    paper: str = PAPER
    notes: tuple[str, ...] = ()


# A batch is the work of one of these, and not of an epoch or a whole execution.
_STEPS = (None, "iteration", "step")
_PHASE_ORDER = ("train", "infer", "prefill", "decode", None)
_PHASE_NOUNS = {"train": "training", "infer": "inference"}
_MOST_BATCHES = 8
_SUSPECT_SPEEDUP = 0.03


def build_study(answers: Recommendations, labels: Mapping[str, str]) -> Study:
    """`labels` describe workloads whose names do not, as `parse_label` reads them."""
    known = {answer.workload: recognise(answer.workload) for answer in answers.recommendations}
    for workload, label in labels.items():
        if workload not in known:
            raise InputError(f"The data has no workload {workload!r}.", suggest(workload, known))
        known[workload] = parse_label(label)
    rows = sorted(
        (
            _row(answer, known[answer.workload] or Configuration(network=answer.workload))
            for answer in answers.recommendations
        ),
        key=_order,
    )
    return Study(
        rows=tuple(rows),
        summaries=tuple(_summaries(rows)),
        goal=answers.goal,
        sources=answers.sources,
        provenance=answers.provenance,
        notes=(*_unknown_names(known), *_faster_when_slowed(rows), *answers.notes),
    )


def _row(answer: Recommendation, configuration: Configuration) -> StudyRow:
    item, items = configuration.item, configuration.items_per_step
    if item is None or items is None or answer.per not in _STEPS:
        item, items = answer.per or "iteration", 1

    def figures(time_s: float | None, energy_j: float | None) -> Figures | None:
        if not time_s or not energy_j:
            return None
        return Figures(
            items_per_s=items / time_s,
            power_w=energy_j / time_s,
            energy_per_item_j=energy_j / items,
        )

    return StudyRow(
        configuration=configuration,
        item=item,
        default=figures(answer.default_time_s, answer.default_energy_j),
        best=figures(answer.time_s, answer.energy_j),
        recommendation=answer,
    )


def _order(row: StudyRow) -> tuple[int, str, str, int]:
    of = row.configuration
    return _PHASE_ORDER.index(of.phase), of.network, of.variant or "", of.batch or 0


def _summaries(rows: Sequence[StudyRow]) -> Iterator[StudySummary]:
    """An inconclusive workload stays at its default, and counts as saving nothing."""
    groups = grouped(
        (row for row in rows if row.recommendation.verdict is not Verdict.NO_DATA),
        lambda r: (r.configuration.phase, r.recommendation.gpu_model, r.recommendation.source),
    )
    for (phase, gpu_model, source), own in groups.items():
        least, most = PAPER_SAVINGS.get(phase or "", (None, None))
        yield StudySummary(
            phase=phase,
            gpu_model=gpu_model,
            source=source,
            overall=_range(own),
            by_network=_by(own, "network"),
            by_batch=_by(own, "batch"),
            by_algorithm=_by(own, "algorithm"),
            paper_least_saving=least,
            paper_most_saving=most,
        )


def _by(rows: Sequence[StudyRow], trait: str) -> dict[str, SavingRange]:
    groups = grouped(rows, lambda row: getattr(row.configuration, trait))
    return {str(value): _range(groups[value]) for value in sorted(groups.keys() - {None})}


def _range(rows: Sequence[StudyRow]) -> SavingRange:
    savings = [row.recommendation.energy_saving or 0.0 for row in rows]
    return SavingRange(
        workloads=len(rows),
        least_saving=min(savings),
        mean_saving=fmean(savings),
        most_saving=max(savings),
        mean_slowdown=fmean(row.recommendation.slowdown or 0.0 for row in rows),
    )


def _faster_when_slowed(rows: Sequence[StudyRow]) -> Iterator[str]:
    names = [
        repr(answer.workload)
        for answer in (row.recommendation for row in rows)
        if (answer.slowdown or 0.0) < -_SUSPECT_SPEEDUP
        and answer.default is not None
        and all(a <= b for a, b in zip(answer.setting.height, answer.default.height, strict=True))
    ]
    if names:
        yield (
            f"{some_of(names, 1)} ran faster at a lower setting. That points to noise, or to "
            "a host that cannot keep the GPU busy, so doubt the saving."
        )


def _unknown_names(known: Mapping[str, Configuration | None]) -> Iterator[str]:
    if names := [repr(name) for name, configuration in known.items() if configuration is None]:
        yield (
            f"No network or batch size can be read from {some_of(names, 1)}. "
            "Give them with --label, like WORKLOAD=googlenet:phase=train,batch=128."
        )


def origin_of(phase: str | None, *details: str | None) -> str:
    """Such as "training, A100, measured"."""
    return ", ".join(filter(None, [_PHASE_NOUNS.get(phase or "", phase), *details]))


def summary_rows(summary: StudySummary, missing: str) -> list[list[str]]:
    """A name, the number of workloads, the least, mean and most saving, and the mean slowdown."""
    ranges: list[tuple[str, SavingRange]] = []
    groups = {"": summary.by_network, "batch ": summary.by_batch, "by ": summary.by_algorithm}
    for prefix, own in groups.items():
        # Each batch size has a row of its own elsewhere, and a long list would bury the rest.
        if len(own) > 1 and (own is not summary.by_batch or len(own) <= _MOST_BATCHES):
            ranges += [(prefix + name, savings) for name, savings in own.items()]
    rows = []
    for name, of in [*ranges, ("all", summary.overall)]:
        shares = of.least_saving, of.mean_saving, of.most_saving, of.mean_slowdown
        rows.append([name, str(of.workloads), *map(percent, shares)])
    if summary.paper_least_saving:
        least, most = percent(summary.paper_least_saving), percent(summary.paper_most_saving)
        rows.append(["the paper", missing, least, missing, most, missing])
    return rows
