"""Sorts trials into curves, and pools each curve's repeats."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from statistics import fmean

from wattsweep_analysis.curves.baseline import default_setting
from wattsweep_analysis.curves.curve import Curve, CurvePoint
from wattsweep_analysis.curves.estimate import Estimate, pool
from wattsweep_analysis.curves.ratios import Sample, ratios_to_default
from wattsweep_analysis.curves.trials import Trial, mean_of, trials_of
from wattsweep_core.flags import DISQUALIFYING
from wattsweep_core.point import Point
from wattsweep_core.setting import Setting


def build_curves(points: Iterable[Point], baseline: Setting | None = None) -> list[Curve]:
    """One curve for each workload and GPU model, sorted by name."""
    return [curve_of(trials, baseline) for trials in split_by_curve(trials_of(points))]


def split_by_curve(trials: Iterable[Trial]) -> list[list[Trial]]:
    """Trials of different sources, job sizes or units of work never share a curve."""
    by_workload: dict[tuple[str, str | None], list[Trial]] = defaultdict(list)
    for trial in trials:
        by_workload[trial.rows[0].workload, trial.gpu_model].append(trial)
    split: list[list[Trial]] = []
    for _, own in sorted(by_workload.items(), key=lambda item: _natural_order(*item[0])):
        kinds: dict[object, list[Trial]] = defaultdict(list)
        for trial in own:
            if trial.usable:
                kinds[trial.rows[0].source, len(trial.rows), trial.rows[0].per].append(trial)
        # A failed trial may not know its kind.
        unusable = [trial for trial in own if not trial.usable]
        split += [usable + unusable for usable in kinds.values()] or [unusable]
    return split


def _natural_order(workload: str, gpu_model: str | None) -> tuple[str, str]:
    """Batch 8 comes before batch 32."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), workload.lower()), gpu_model or ""


def curve_of(trials: Sequence[Trial], baseline: Setting | None = None) -> Curve:
    """The curve of trials that belong together, as `split_by_curve` gives them."""
    usable = [trial for trial in trials if trial.usable]
    first = (usable or trials)[0]
    rows = [row for trial in usable or trials for row in trial.rows]
    curve = Curve(
        workload=first.rows[0].workload,
        gpu_model=first.gpu_model,
        source=first.rows[0].source,
        gpus_per_job=len(first.rows),
        gpu_uuids=tuple(sorted({row.gpu_uuid for row in rows if row.gpu_uuid})),
        nodes=tuple(sorted({row.node for row in rows if row.node})),
        per=first.rows[0].per,
    )
    if not usable:
        return replace(curve, problem=f"No trial is usable ({_faults(trials)}).{_advice(trials)}")
    default = default_setting(trials, baseline)
    if default is None:
        return replace(curve, problem=f"The baseline ({baseline}) has no usable trial.")
    if all(trial.setting != default for trial in usable):
        faults = _faults([trial for trial in trials if trial.setting == default])
        problem = f"The default has no usable trial ({faults}); name another with --baseline."
        return replace(curve, problem=problem)
    notes = tuple(_notes(trials, default, named=baseline is not None))
    return replace(curve, points=tuple(_points(usable, default)), notes=notes)


def _faults(trials: Sequence[Trial]) -> str:
    counts = Counter(trial.fault for trial in trials if not trial.usable)
    return ", ".join(f"{count} {fault}" for fault, count in counts.most_common())


def _advice(trials: Sequence[Trial]) -> str:
    flags = sorted({flag for trial in trials for flag in trial.flags & DISQUALIFYING})
    return "".join(f" {flag.meaning} {flag.next_step}" for flag in flags)


def _notes(trials: Sequence[Trial], default: Setting, *, named: bool) -> Iterator[str]:
    if faults := _faults(trials):
        yield f"Trials left out: {faults}.{_advice(trials)}"
    if not named and default.knobs and not any(trial.is_default for trial in trials):
        yield "No row is marked as the default, so the highest setting stands in (--baseline)."
    usable = [trial for trial in trials if trial.usable]
    if {t.group for t in usable} - {t.group for t in usable if t.setting == default}:
        yield (
            "Some GPUs have no default of their own, so differences between boards "
            "may pass for effects of the setting."
        )


def _samples(trials: Sequence[Trial], read: Callable[[Trial], Estimate | None]) -> list[Sample]:
    return [Sample(t.setting, t.group, t.started_s, value) for t in trials if (value := read(t))]


def _at_default(samples: Sequence[Sample], default: Setting) -> float:
    return pool([sample.estimate for sample in samples if sample.setting == default]).value


def _points(usable: Sequence[Trial], default: Setting) -> Iterator[CurvePoint]:
    times = _samples(usable, lambda trial: trial.time_s)
    energies = _samples(usable, lambda trial: trial.energy_j)
    time_ratios = ratios_to_default(times, default)
    energy_ratios = ratios_to_default(energies, default)
    default_time_s = _at_default(times, default)
    default_energy_j = _at_default(energies, default) if energy_ratios else 0.0
    by_setting: dict[Setting, list[Trial]] = defaultdict(list)
    for trial in usable:
        by_setting[trial.setting].append(trial)
    for setting in sorted(by_setting, key=lambda setting: setting.height):
        own, energy_ratio = by_setting[setting], energy_ratios.get(setting)
        time_s = default_time_s * time_ratios[setting].value
        energy_j = default_energy_j * energy_ratio.value if energy_ratio else None
        power_w = energy_j / time_s if energy_j else None
        yield CurvePoint(
            setting=setting,
            is_default=setting == default,
            time_ratio=time_ratios[setting],
            energy_ratio=energy_ratio,
            time_s=time_s,
            energy_j=energy_j,
            power_w=power_w,
            gpu_power_w=power_w * fmean(t.busiest_share for t in own) if power_w else None,
            achieved_core_mhz=mean_of(own, "achieved_core_mhz"),
            achieved_mem_mhz=mean_of(own, "achieved_mem_mhz"),
            enforced_power_limit_w=mean_of(own, "enforced_power_limit_w"),
            flags=tuple(sorted({flag for trial in own for flag in trial.flags})),
            trials=len(own),
            repeats=tuple(own),
        )
