"""The pieces of a recommendation that several terminal views show."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from wattsweep_analysis.recommendation import Recommendation, Verdict
from wattsweep_core.quantities import percent
from wattsweep_core.setting import Knob
from wattsweep_core.text import some_of

_MOST_REMARKS = 8
_WITHOUT_SETTING = {
    Verdict.CHANGE: "as found",
    Verdict.KEEP_DEFAULT: "default",
    Verdict.LIMITS_UNMET: "none fits",
    Verdict.NO_DATA: "no data",
}


def saving_text(answer: Recommendation) -> str:
    return percent(
        answer.energy_saving, answer.energy_saving_low, answer.energy_saving_high, missing="-"
    )


def knob_cell(answer: Recommendation, knob: Knob, *, first: bool) -> str:
    if value := answer.setting.get(knob):
        return f"{value:g}"
    return _WITHOUT_SETTING[answer.verdict] if first and not answer.setting.knobs else "-"


def remarks_on(answers: Sequence[Recommendation]) -> Iterator[str]:
    """Each remark once, with the workloads that it is about."""
    about: dict[str, list[str]] = defaultdict(list)
    for answer in answers:
        for caution in answer.flags:
            about[f"{caution.meaning} {caution.next_step}"].append(answer.workload)
    for answer in answers:
        unexplained = len(answers) > 1 and answer.verdict is not Verdict.CHANGE
        for remark in (*answer.notes, *[answer.reason] * unexplained):
            about[remark].append(answer.workload)
    for remark, names in list(about.items())[:_MOST_REMARKS]:
        yield remark if len(names) == len(answers) else f"{some_of(names)}: {remark}"
    if len(about) > _MOST_REMARKS:
        yield f"{len(about) - _MOST_REMARKS} more remarks are in --json."
