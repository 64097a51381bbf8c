"""Arranges recommendations by network, batch size and algorithm."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from statistics import fmean
from typing import TypeVar

from wattsweep_analysis.recommendation import Recommendation, Recommendations
from wattsweep_analysis.studies.configuration import Configuration, parse_label, recognise
from wattsweep_analysis.studies.result import (
    PAPER_SAVINGS,
    Figures,
    SavingRange,
    Study,
    StudyRow,
    StudySummary,
)
from wattsweep_core.errors import InputError
from wattsweep_core.suggestions import suggest
from wattsweep_core.text import some_of

Key = TypeVar("Key")

# A batch is the work of one of these, and not of an epoch or a whole execution.
_STEPS = (None, "iteration", "step")
_PHASE_ORDER = ("train", "infer", "prefill", "decode", None)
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


def grouped(rows: Iterable[StudyRow], key: Callable[[StudyRow], Key]) -> dict[Key, list[StudyRow]]:
    groups: dict[Key, list[StudyRow]] = defaultdict(list)
    for row in rows:
        groups[key(row)].append(row)
    return groups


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
    groups = grouped(
        (row for row in rows if row.recommendation.energy_saving is not None),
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
