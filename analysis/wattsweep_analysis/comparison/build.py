"""Puts the changes, the conclusion and its caveats together."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence

from wattsweep_analysis.comparison.matching import (
    MOST_ENERGY_PER_C,
    Pair,
    Side,
    differences,
    match_curves,
    warming_c,
)
from wattsweep_analysis.comparison.ratios import (
    BETWEEN_BOARDS,
    Compared,
    compare_settings,
    judge,
    overall,
)
from wattsweep_analysis.comparison.result import (
    FIGURES,
    Comparison,
    Conclusion,
    Criteria,
    Direction,
    RelativeChange,
    SettingChange,
    WorkloadChange,
)
from wattsweep_analysis.curves import Estimate, Trial, curve_of
from wattsweep_analysis.goal import Goal
from wattsweep_analysis.recommendation import Verdict
from wattsweep_analysis.recommendation.choice import choose
from wattsweep_analysis.recommendation.result import provenance_of
from wattsweep_core.errors import InputError
from wattsweep_core.flags import Flag
from wattsweep_core.point import Phase
from wattsweep_core.setting import Setting
from wattsweep_core.text import some_of

Key = tuple[int, str, Setting | None]  # pair, figure, and setting or None for the mean of them
Figures = dict[str, dict[Setting, Compared]]

_NOTABLE_WARMING_C = 5


def compare_runs(a: Side, b: Side, criteria: Criteria) -> Comparison:
    """B against A, workload by workload and setting by setting."""
    pairs, only_a, only_b = match_curves(a, b)
    figures = [
        {figure: compare_settings(pair, figure, criteria.noise) for figure in FIGURES}
        for pair in pairs
    ]
    ratios = dict(_ratios(figures))
    if not ratios:
        raise _nothing_in_common(a, b, pairs)
    warmings_c = [warming_c(pair) for pair in pairs]
    excuses = [
        MOST_ENERGY_PER_C * warmings_c[position].get(setting, 0.0) if figure == "energy" else 0.0
        for position, figure, setting in ratios
    ]
    judged = judge(list(ratios.values()), excuses, criteria.threshold)
    changes = dict(zip(ratios, judged, strict=True))
    unlike = differences(a, b, pairs)
    missing = [*map(_name, only_a), *_lacking(pairs, b)]
    warnings = []
    if any(difference.is_grave for difference in unlike):
        warnings.append("the runs are unlike")
    if missing:
        warnings.append("B lacks some of what A measured")
    conclusion, reason = _conclude(changes, criteria, warnings)
    is_trade = conclusion is Conclusion.WORSE and any(p.setting_a is not None for p in pairs)
    energies = {change.outcome for key, change in changes.items() if key[1] == "energy"}
    if is_trade and energies == {Direction.BETTER}:
        reason += " It takes less energy, which alone counts with --fail-on energy."
    return Comparison(
        conclusion=conclusion,
        reason=reason,
        workloads=tuple(
            _workload(position, pair, figures[position], changes)
            for position, pair in enumerate(pairs)
            if figures[position]["time"]
        ),
        comparisons=len(changes),
        criteria=criteria,
        provenance=(
            provenance_of(p.source for p in a.points),
            provenance_of(p.source for p in b.points),
        ),
        unlike=tuple(difference.text for difference in unlike),
        missing=tuple(missing),
        added=tuple(map(_name, only_b)),
        notes=(
            *(f"A: {n}" for n in a.notes),
            *(f"B: {n}" for n in b.notes),
            *_notes(pairs, figures, warmings_c),
        ),
    )


def _ratios(figures: Sequence[Figures]) -> Iterator[tuple[Key, Estimate]]:
    for position, own in enumerate(figures):
        for figure, by_setting in own.items():
            for setting, compared in by_setting.items():
                yield (position, figure, setting), compared.ratio.estimate
            if len(by_setting) > 1:
                yield (position, figure, None), overall([c.ratio for c in by_setting.values()])


def _nothing_in_common(a: Side, b: Side, pairs: Sequence[Pair]) -> InputError:
    def example(side: Side) -> str:
        point = next((point for point in side.points if point.usable), None)
        return f"{point.workload!r} ({point.setting})" if point else "no usable point"

    return InputError(
        f"The runs have no {'setting' if pairs else 'workload'} in common: "
        f"A has {example(a)}, and B has {example(b)}.",
        "Measure the same workloads at the same settings; `wattsweep export` shows what a run has.",
    )


def _name(trials: Sequence[Trial]) -> str:
    return " on ".join(filter(None, [trials[0].rows[0].workload, trials[0].gpu_model]))


def _lacking(pairs: Sequence[Pair], b: Side) -> Iterator[str]:
    """A search picks its own settings, so one that it never tried is not lost."""
    tried = {(point.workload, point.setting) for point in b.points}
    for pair in pairs:
        name, phases = pair.b[0].rows[0].workload, {t.rows[0].phase for t in (*pair.a, *pair.b)}
        lost = {t.setting for t in pair.a} - {t.setting for t in pair.b}
        if Phase.SEARCH in phases:
            lost = {setting for setting in lost if (name, setting) in tried}
        if lost:
            yield f"{name} at {some_of(sorted(lost, key=lambda setting: setting.height), 1)}"
        if any(t.energy_j for t in pair.a) and not any(t.energy_j for t in pair.b):
            yield f"the energy of {name}"


def _conclude(
    changes: Mapping[Key, RelativeChange], criteria: Criteria, warnings: Sequence[str]
) -> tuple[Conclusion, str]:
    judged = {key: change for key, change in changes.items() if key[1] in criteria.fail_on}
    outcomes = Counter((key[1], change.outcome) for key, change in judged.items())

    def where(outcome: Direction) -> str:
        return " and ".join(figure for figure in FIGURES if outcomes[figure, outcome])

    if worse := where(Direction.WORSE):
        return Conclusion.WORSE, f"B is worse: it takes more {worse}, by more than the noise."
    if any(c.outcome is Direction.UNKNOWN and c.change > 0 for c in judged.values()):
        warnings = [
            *warnings,
            "a figure rose, and there are no intervals to judge it by (see --noise)",
        ]
    if not judged:
        warnings = [*warnings, "there is no energy to compare"]
    if warnings:
        return Conclusion.INCONCLUSIVE, f"Inconclusive: {'; '.join(warnings)}."
    if better := where(Direction.BETTER):
        return Conclusion.NOT_WORSE, f"B is better: it takes less {better}, by more than the noise."
    figures = " or ".join(figure for figure in FIGURES if figure in criteria.fail_on)
    # A pass on noisy runs proves little, and must say so.
    rise = max((c.high or 0.0 for key, c in judged.items() if _is_whole(key, judged)), default=0.0)
    hidden = f" The noise could hide {rise:.1%} more." if rise > criteria.threshold else ""
    return Conclusion.NOT_WORSE, f"B is not worse: no rise in {figures} stands out.{hidden}"


def _is_whole(key: Key, changes: Mapping[Key, RelativeChange]) -> bool:
    """Whether it is a workload's mean, or its only setting."""
    position, figure, setting = key
    return setting is None or (position, figure, None) not in changes


def _workload(
    position: int, pair: Pair, figures: Figures, changes: Mapping[Key, RelativeChange]
) -> WorkloadChange:
    flags: dict[Setting, set[Flag]] = defaultdict(set)
    for trial in (*pair.a, *pair.b):
        flags[trial.setting] |= trial.flags
    times, energies = figures["time"], figures["energy"]
    settings = tuple(
        SettingChange(
            setting=setting,
            energy=changes.get((position, "energy", setting)),
            time=changes[position, "time", setting],
            energy_j=(own.a, own.b) if (own := energies.get(setting)) else (None, None),
            time_s=(time.a, time.b),
            flags=tuple(sorted(flags[setting])),
        )
        for setting, time in times.items()
    )
    return WorkloadChange(
        workload=pair.b[0].rows[0].workload,
        gpu_model=pair.b[0].gpu_model,
        energy=changes.get((position, "energy", None))
        or next((own.energy for own in settings if own.energy), None),
        time=changes.get((position, "time", None), settings[0].time),
        least_energy=(_least_energy(pair.a), _least_energy(pair.b)),
        settings=settings,
        setting_a=pair.setting_a,
    )


def _least_energy(trials: Sequence[Trial]) -> Setting | None:
    curve = curve_of(trials)
    choice = choose(curve, Goal())
    if len(curve.points) < 2 or curve.default is None or choice.verdict is Verdict.NO_DATA:
        return None
    return (choice.option.point if choice.option else curve.default).setting


def _notes(
    pairs: Sequence[Pair],
    figures: Sequence[Figures],
    warmings_c: Sequence[Mapping[Setting | None, float]],
) -> Iterator[str]:
    if any(
        pair.setting_a is not None and compared.ratio.estimate.margin is None
        for pair, own in zip(pairs, figures, strict=True)
        for compared in own["time"].values()
    ):
        yield (
            "One execution does not show how much a job varies, so the change has no interval. "
            "Give --noise, such as 2%, for a verdict."
        )
    most_c = max((own for pair in warmings_c for own in pair.values()), key=abs, default=0.0)
    if abs(most_c) >= _NOTABLE_WARMING_C:
        yield (
            f"The GPU was up to {abs(most_c):.0f} °C {'warmer' if most_c > 0 else 'cooler'} in B. "
            f"Up to {MOST_ENERGY_PER_C:.2%} of energy for each degree is put down to that. "
            "With the same --seed, two sweeps go in the same order."
        )
    if any(compared.ratio.crosses_boards for own in figures for compared in own["time"].values()):
        yield (
            "Some points ran on other boards in B than in A, so the noise includes how boards "
            f"differ: {BETWEEN_BOARDS['energy']:.0%} in energy and {BETWEEN_BOARDS['time']:.0%} in "
            "time. Use one GPU (--gpus), or the same --seed, to see smaller changes."
        )
