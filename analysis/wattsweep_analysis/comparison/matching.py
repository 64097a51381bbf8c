"""Which trials of two runs belong together, and how the runs are unlike."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from statistics import fmean
from typing import NamedTuple

from wattsweep_analysis.curves import Trial, split_by_curve, trials_of
from wattsweep_analysis.curves.trials import mean_of
from wattsweep_analysis.grouping import grouped
from wattsweep_core.flags import Flag
from wattsweep_core.point import Point
from wattsweep_core.setting import Setting
from wattsweep_core.store.manifest import Manifest
from wattsweep_core.text import some_of


@dataclass(frozen=True)
class Side:
    points: Sequence[Point]
    manifest: Manifest | None = None
    notes: Sequence[str] = ()


class Pair(NamedTuple):
    """The usable trials of one workload in each run."""

    a: list[Trial]
    b: list[Trial]
    setting_a: Setting | None = None  # if A's one setting is not B's; its trials then name B's


class Difference(NamedTuple):
    text: str
    is_grave: bool  # a pass would prove nothing


def match_curves(a: Side, b: Side) -> tuple[list[Pair], list[list[Trial]], list[list[Trial]]]:
    """The pairs, and the curves that only A or only B has.

    Like is paired with like first, then a workload's lone curves, then two runs' lone workloads.
    """
    only_a, only_b = _usable_curves(a), _usable_curves(b)
    keys: list[Callable[[Trial], object]] = [
        lambda t: (t.rows[0].workload, t.gpu_model, len(t.rows), t.rows[0].source, t.rows[0].per),
        lambda t: (t.rows[0].workload, t.gpu_model),
        lambda t: t.rows[0].workload,
    ]
    if all(len({point.workload for point in side.points}) == 1 for side in (a, b)):
        keys.append(lambda t: None)
    pairs = []
    for key in keys:
        found: dict[object, tuple[list[list[Trial]], ...]] = defaultdict(lambda: ([], []))
        for position, curves in enumerate((only_a, only_b)):
            for trials in curves:
                found[key(trials[0])][position].append(trials)
        only_a, only_b = [], []
        for in_a, in_b in found.values():
            if len(in_a) == len(in_b) == 1:
                pairs.append(_pair(in_a[0], in_b[0]))
            else:
                only_a += in_a
                only_b += in_b
    return pairs, only_a, only_b


def _pair(a: list[Trial], b: list[Trial]) -> Pair:
    """A `measure` and a `run` have one setting each, and the change is that of the setting."""
    settings_a, settings_b = ({trial.setting for trial in trials} for trials in (a, b))
    if len(settings_a) > 1 or len(settings_b) > 1 or settings_a == settings_b:
        return Pair(a, b)
    knobs = asdict(b[0].setting)
    renamed = [replace(t, rows=tuple(replace(row, **knobs) for row in t.rows)) for t in a]
    return Pair(renamed, b, a[0].setting)


def _usable_curves(side: Side) -> list[list[Trial]]:
    return split_by_curve(trial for trial in trials_of(side.points) if trial.usable)


def differences(a: Side, b: Side, pairs: Sequence[Pair]) -> list[Difference]:
    """What either run does not record is no difference."""
    traits = [(_traits(pair.a, a.manifest), _traits(pair.b, b.manifest)) for pair in pairs]
    found = (
        Difference(f"{name}: {some_of(values)} in A, {some_of(in_b[name, grave])} in B.", grave)
        for in_a, in_b in traits
        for (name, grave), values in in_a.items()
        if values and in_b[name, grave] and values != in_b[name, grave]
    )
    return list(dict.fromkeys(found))


def _traits(
    trials: Sequence[Trial], manifest: Manifest | None
) -> dict[tuple[str, bool], list[str]]:
    rows = [row for trial in trials for row in trial.rows]
    uuids = {row.gpu_uuid for row in rows}
    gpus = [gpu for gpu in manifest.gpus if gpu.uuid in uuids] if manifest else []
    traits: dict[tuple[str, bool], Sequence[object]] = {
        ("Data", True): [rows[0].source],
        ("GPU model", True): [trials[0].gpu_model],
        ("GPUs per job", True): [len(trials[0].rows)],
        ("Figures are per", True): [rows[0].per],
        ("Power is read for", True): [row.power_scope for row in rows],
        ("Workload", False): [rows[0].workload],
        ("Driver", False): [gpu.driver_version for gpu in gpus],
        ("Site power limit", False): [
            f"{gpu.found_power_limit_w:g} W" for gpu in gpus if gpu.found_power_limit_w
        ],
        ("Preset", False): [manifest.plan.get("preset")] if manifest else [],
        ("Energy from", False): list(_sensors(rows)),
    }
    return {key: sorted({str(v) for v in set(values) if v}) for key, values in traits.items()}


def _sensors(rows: Sequence[Point]) -> Iterator[str]:
    if any(Flag.INTEGRATED in row.flags for row in rows):
        yield "integrated power"
    if any(row.counter_power_w for row in rows):
        yield "the energy counter"


# An assumption, at the top of the simulator's range. It excuses a change, and never corrects one.
MOST_ENERGY_PER_C = 0.0025


def warming_c(pair: Pair) -> dict[Setting | None, float]:
    """B's temperature less A's at each setting that has both; under None, the mean of those.

    A warm chip leaks more. A workload that runs first in one sweep and last in another differs at
    every setting, and no interval or repeat within either run shows it.
    """
    if pair.setting_a is not None:  # a GPU that a setting keeps cooler is part of its effect
        return {}
    a, b = map(_temperatures_c, (pair.a, pair.b))
    by_setting: dict[Setting | None, float] = {s: b[s] - a[s] for s in a if s in b}
    return by_setting | {None: fmean(by_setting.values())} if by_setting else {}


def _temperatures_c(trials: Iterable[Trial]) -> dict[Setting, float]:
    by_setting = grouped(trials, lambda trial: trial.setting)
    return {s: mean for s, own in by_setting.items() if (mean := mean_of(own, "temperature_c"))}
