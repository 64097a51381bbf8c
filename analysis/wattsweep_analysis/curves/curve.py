"""How one workload's time and energy change with the setting, on one GPU model."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import compress
from statistics import fmean
from typing import NamedTuple

import numpy as np

from wattsweep_analysis.curves.cycle import Cycle
from wattsweep_analysis.curves.estimate import Estimate, pool
from wattsweep_analysis.curves.points import CurvePoint, PointArrays
from wattsweep_analysis.curves.ratios import TrialValue, ratios_to_default
from wattsweep_analysis.curves.trials import Trial, mean_of, trials_of
from wattsweep_analysis.grouping import grouped
from wattsweep_analysis.pareto import pareto_front
from wattsweep_core.errors import InputError
from wattsweep_core.flags import DISQUALIFYING
from wattsweep_core.gpu import Source
from wattsweep_core.point import Point, Status
from wattsweep_core.quantities import parse_clock_mhz, parse_power_w, quantity
from wattsweep_core.setting import DEFAULT, Knob, Setting
from wattsweep_core.text import shortened


class Noise(NamedTuple):
    """How far one row strays from the fitted curve: standard deviations, as fractions."""

    time: float
    power: float


@dataclass(frozen=True, kw_only=True)
class Curve:
    workload: str
    gpu_model: str | None
    source: Source
    gpus_per_job: int
    gpu_uuids: tuple[str, ...]
    nodes: tuple[str, ...]
    per: str | None  # what time and energy are for
    points: Sequence[CurvePoint] = ()  # by rising setting; empty if there is a problem
    problem: str | None = None
    notes: tuple[str, ...] = ()
    # With one, the points are of the whole job: a step, and its share of the pauses.
    cycle: Cycle | None = field(default=None, repr=False, compare=False)
    noise: Noise | None = None  # only if the points are those of a fit
    # The fit or the confirmation, if an answer's figures come from that and not from `points`.
    chosen_on: "Curve | None" = field(default=None, repr=False, compare=False)

    @property
    def default(self) -> CurvePoint | None:
        if isinstance(self.points, PointArrays):
            return self.points.default
        return next((point for point in self.points if point.is_default), None)

    @property
    def varied_knobs(self) -> tuple[Knob, ...]:
        """The knobs that were swept. A knob that is left alone has no value."""
        if len(self.points) < 2:
            return ()
        values = np.fmax(PointArrays.of(self.points).knobs, 0)
        values = values[values.any(axis=1)]
        differs = np.ptp(values, axis=0) > 0
        return tuple(compress(Knob, differs if differs.any() else values[0]))

    @property
    def as_answered(self) -> "Curve":
        """With the points that the answer rests on, so that a plot agrees with the answer."""
        if (chosen_on := self.chosen_on) is None or chosen_on.noise:
            return chosen_on or self
        again = {point.setting: point for point in chosen_on.points}
        return replace(self, points=tuple(again.get(point.setting, point) for point in self.points))

    def to_apply(self, setting: Setting) -> Setting:
        """A table names even the knobs that it never moved, and many GPUs refuse to set those."""
        default = self.default.setting if self.default else DEFAULT
        varied = self.varied_knobs
        unmoved = (k for k in Knob if k not in varied and setting.get(k) == default.get(k))
        return replace(setting, **dict.fromkeys(knob.value for knob in unmoved))

    @property
    def front(self) -> list[CurvePoint]:
        """The Pareto front, from the fastest point to the most frugal."""
        with_energy = [point for point in self.points if point.energy_j]
        return pareto_front(with_energy, lambda point: (point.time_s, point.energy_j or 0.0))


def build_curves(points: Iterable[Point], baseline: Setting | None = None) -> list[Curve]:
    """One curve for each workload and GPU model, sorted by name."""
    return [curve_of(trials, baseline) for trials in split_by_curve(trials_of(points))]


def split_by_curve(trials: Iterable[Trial]) -> list[list[Trial]]:
    """Trials of different sources, job sizes or units of work never share a curve."""
    by_workload = grouped(trials, lambda trial: (trial.rows[0].workload, trial.gpu_model))
    split: list[list[Trial]] = []
    for _, own in sorted(by_workload.items(), key=lambda item: natural_order(*item[0])):
        usable = [trial for trial in own if trial.usable]
        kinds = grouped(usable, lambda t: (t.rows[0].source, len(t.rows), t.rows[0].per))
        # A failed trial may not know its kind.
        unusable = [trial for trial in own if not trial.usable]
        split += [alike + unusable for alike in kinds.values()] or [unusable]
    return split


def natural_order(workload: str, gpu_model: str | None) -> tuple[str, str, str]:
    """Batch 8 comes before batch 32."""
    padded = re.sub(r"\d+", lambda digits: digits[0].zfill(20), workload.lower())
    return padded, workload, gpu_model or ""


def curve_of(
    trials: Sequence[Trial], baseline: Setting | None = None, points: PointArrays | None = None
) -> Curve:
    """The curve of trials that belong together, as `split_by_curve` gives them.

    With `points`, the trials need only be the default's and the unusable ones.
    """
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
        cycle=first.cycle,
    )
    if not usable:
        problem = f"No trial is usable ({_faults(trials)}).{_advice(trials)}{_failure(trials)}"
        return replace(curve, problem=problem)
    default = default_setting(trials, baseline)
    if default is None:
        return replace(curve, problem=f"The baseline ({baseline}) has no usable trial.")
    if all(trial.setting != default for trial in usable):
        faults = _faults([trial for trial in trials if trial.setting == default])
        problem = f"The default has no usable trial ({faults}); name another with --baseline."
        return replace(curve, problem=problem)
    notes = tuple(_notes(trials, default, named=baseline is not None))
    return replace(curve, points=points or tuple(_points(usable, default)), notes=notes)


def _faults(trials: Sequence[Trial]) -> str:
    counts = Counter(trial.fault for trial in trials if not trial.usable)
    return ", ".join(f"{count} {fault}" for fault, count in counts.most_common())


def _advice(trials: Sequence[Trial]) -> str:
    flags = sorted({flag for trial in trials for flag in trial.flags & DISQUALIFYING})
    return "".join(f" {flag.meaning} {flag.next_step}" for flag in flags)


def _failure(trials: Sequence[Trial]) -> str:
    """A job that failed has still taken time and energy."""
    for trial in trials:
        first = trial.rows[0]
        if first.status is Status.FAILED and first.time_s:
            energies_j = [row.energy_j or 0.0 for row in trial.rows]
            used = f" and {quantity(sum(energies_j), 'J')}" if all(energies_j) else ""
            why = f": {shortened(first.reason, 200)}" if first.reason else "."
            return f" It failed after {quantity(first.time_s, 's')}{used}{why}"
    return ""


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


def _values(trials: Sequence[Trial], read: Callable[[Trial], Estimate | None]) -> list[TrialValue]:
    return [TrialValue(t.setting, t.group, t.started_s, own) for t in trials if (own := read(t))]


def _at_default(values: Sequence[TrialValue], default: Setting) -> float:
    return pool([value.estimate for value in values if value.setting == default]).value


def _points(usable: Sequence[Trial], default: Setting) -> Iterator[CurvePoint]:
    times = _values(usable, lambda trial: trial.time_s)
    energies = _values(usable, lambda trial: trial.energy_j)
    time_ratios = ratios_to_default(times, default)
    energy_ratios = ratios_to_default(energies, default)
    default_time_s = _at_default(times, default)
    default_energy_j = _at_default(energies, default) if energy_ratios else 0.0
    hosts = _values(usable, lambda trial: trial.host_power_w)
    host_ratios = ratios_to_default(hosts, default)
    default_host_w = _at_default(hosts, default) if host_ratios else 0.0
    step_w = {
        setting: default_energy_j * ratio.value / (default_time_s * time_ratios[setting].value)
        for setting, ratio in energy_ratios.items()
    }
    if cycle := usable[0].cycle:
        default_host_w, host_ratios = cycle.whole_host(
            default_host_w, host_ratios, default_time_s, time_ratios
        )
        default_time_s, time_ratios = cycle.whole_time(default_time_s, time_ratios)
        default_energy_j, energy_ratios = cycle.whole_energy(default_energy_j, energy_ratios)
    by_setting = grouped(usable, lambda trial: trial.setting)
    for setting in sorted(by_setting, key=lambda setting: setting.height):
        own, energy_ratio = by_setting[setting], energy_ratios.get(setting)
        time_s = default_time_s * time_ratios[setting].value
        energy_j = default_energy_j * energy_ratio.value if energy_ratio else None
        power_w = energy_j / time_s if energy_j else None
        host_ratio = host_ratios.get(setting)
        yield CurvePoint(
            setting=setting,
            is_default=setting == default,
            time_ratio=time_ratios[setting],
            energy_ratio=energy_ratio,
            time_s=time_s,
            energy_j=energy_j,
            power_w=power_w,
            gpu_power_w=step_w[setting] * fmean(t.busiest_share for t in own) if power_w else None,
            achieved_core_mhz=mean_of(own, "achieved_core_mhz"),
            achieved_mem_mhz=mean_of(own, "achieved_mem_mhz"),
            enforced_power_limit_w=mean_of(own, "enforced_power_limit_w"),
            flags=tuple(sorted({flag for trial in own for flag in trial.flags})),
            trials=len(own),
            repeats=tuple(own),
            host_ratio=host_ratio,
            host_power_w=default_host_w * host_ratio.value if host_ratio else None,
        )


_EXAMPLES = "Write it like 1312, core=1800,mem=4500 or power=250."


def parse_baseline(text: str) -> Setting:
    """A bare number is a core clock, unless its unit is watts."""
    values: dict[str, str] = {}
    for part in text.split(","):
        name, _, value = (word.strip() for word in part.rpartition("="))
        name = name.lower() or ("power" if value.lower().endswith("w") else "core")
        if name not in ("core", "mem", "power") or name in values or not value[:1].isdigit():
            raise InputError(f"--baseline cannot be {text!r}.", _EXAMPLES)
        values[name] = value
    core_mhz, mem_mhz = (
        round(parse_clock_mhz(values[name], "--baseline")) if name in values else None
        for name in ("core", "mem")
    )
    power_w = parse_power_w(values["power"], "--baseline") if "power" in values else None
    return Setting(core_mhz, mem_mhz, power_w)


def default_setting(trials: Sequence[Trial], baseline: Setting | None) -> Setting | None:
    """The named baseline, else the marked default, else the highest setting with a usable trial.

    A baseline may leave knobs out; the highest setting that agrees with it is taken.
    """
    usable = {trial.setting for trial in trials if trial.usable}
    if baseline is None:
        # A marked default that failed is still the default: no other setting may pose as it.
        settings = {trial.setting for trial in trials if trial.is_default} or usable
    elif baseline == DEFAULT:
        settings = usable & {DEFAULT}
    else:
        settings = {s for s in usable if all(s.get(k) == baseline.get(k) for k in baseline.knobs)}
    return max(settings, key=lambda setting: setting.height, default=None)
