"""Training tables and inputs, from the files that users name."""

import os
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from wattsweep_analysis.curves import Curve
from wattsweep_analysis.models.observation import Observation, features_by_row, observe
from wattsweep_analysis.models.signals import PROFILED_TIME
from wattsweep_analysis.models.static.source import SOURCE_SUFFIXES, observe_source
from wattsweep_analysis.models.sweeps import Sweeps
from wattsweep_analysis.tables import LoadedTable, load_points
from wattsweep_core.errors import InputError
from wattsweep_core.gpu import Source
from wattsweep_core.point import Point
from wattsweep_core.setting import Setting
from wattsweep_core.suggestions import suggest

PathLike = str | os.PathLike[str]

_PROFILERS = ("ncu", "nvprof")
_SECTORS_PER_GIB = 2**30 / 32


class LoadedSweeps(NamedTuple):
    sweeps: Sweeps
    points: list[Point]
    notes: list[str]


def load_sweeps(
    path: PathLike,
    *,
    baseline: Setting | None = None,
    preferred: Setting | None = None,
    gpu_model: str | None = None,
) -> LoadedSweeps:
    """The curves of a run or table. `gpu_model` picks one of several by a part of its name.

    The reference is `baseline`, else `preferred` if the table holds it, else the default.
    """
    loaded = load_points(path)
    observed, notes = _usable(loaded, path, baseline or _if_held(loaded, preferred))
    if baseline is not None and not any(_agrees(seen.setting, baseline) for seen, _ in observed):
        raise InputError(
            f"{path} has no usable row at {baseline}.", "Name a setting that it holds."
        )
    sweeps = Sweeps.of(_of_one_gpu(observed, path, gpu_model))
    if others := sum(seen.setting != sweeps.reference for seen in sweeps.observations):
        notes.append(
            f"{others} of {len(sweeps.observations)} workloads have no row at the reference "
            f"({sweeps.reference}); their highest setting stands in."
        )
    points = [p for p in loaded.points if p.gpu_model in (None, sweeps.gpu_model)]
    return LoadedSweeps(sweeps, points, notes)


def load_inputs(
    path: PathLike,
    reference: Setting,
    defines: Mapping[str, str] | None = None,
    folders: Sequence[str] = (),
) -> tuple[list[Observation], list[str]]:
    """What is known of each workload in a run, table, profiler export or source file.

    Of a sweep, only the rows at `reference` count, or else those of the default.
    """
    if (defines or folders) and Path(path).suffix.lower() not in (".cu", ".cuh"):
        raise InputError(f"{path} is no CUDA source, which -D and -I are for.", "Leave them out.")
    if Path(path).suffix.lower() in SOURCE_SUFFIXES:
        notes: list[str] = []
        return observe_source(Path(path), defines, folders, notes), notes
    loaded = load_points(path)
    if loaded.layout in _PROFILERS:
        note = f"A profile names no clocks, so it is taken to be at the reference ({reference})."
        return _profiled(loaded), [note]
    observed, notes = _usable(loaded, path, _if_held(loaded, reference))
    return [seen for seen, _ in observed], notes


def _if_held(loaded: LoadedTable, reference: Setting | None) -> Setting | None:
    """The table's way to write that setting: it may name knobs that the model's table did not."""
    settings = {point.setting for point in loaded.points}
    if reference is None or reference in settings:
        return reference
    alike = [setting for setting in settings if reference.knobs and _agrees(setting, reference)]
    return max(alike, key=lambda setting: setting.height, default=None)


def _agrees(setting: Setting, baseline: Setting) -> bool:
    return all(setting.get(knob) == baseline.get(knob) for knob in baseline.knobs)


def _usable(
    loaded: LoadedTable, path: PathLike, baseline: Setting | None
) -> tuple[list[tuple[Observation, Curve]], list[str]]:
    observed = observe(loaded.points, loaded.table, baseline)
    faults = [
        f"{curve.workload} is left out. {curve.problem}" for seen, curve in observed if not seen
    ]
    usable = [(seen, curve) for seen, curve in observed if seen]
    if not usable:
        raise InputError(
            " ".join([f"{path} has no usable measurement.", *faults[:1]]),
            "`wattsweep export` shows what it holds.",
        )
    return usable, [*loaded.notes, *faults]


def _of_one_gpu(
    observed: list[tuple[Observation, Curve]], path: PathLike, wanted: str | None
) -> list[tuple[Observation, Curve]]:
    names = list(Counter(seen.gpu_model or "unnamed" for seen, _ in observed))
    if wanted is not None and names == ["unnamed"]:
        return [(seen.model_copy(update={"gpu_model": wanted}), curve) for seen, curve in observed]
    matches = [name for name in names if (wanted or "").lower() in name.lower()]
    matches = [name for name in matches if name.lower() == (wanted or "").lower()] or matches
    if not matches:
        raise InputError(f"{path} has no GPU model {wanted!r}.", suggest(str(wanted), names))
    if len(matches) > 1:
        raise InputError(
            f"A model is of one kind of GPU, and {path} holds {' and '.join(matches)}.",
            "Pick one with --gpu-model.",
        )
    return [
        (seen, curve) for seen, curve in observed if (seen.gpu_model or "unnamed") == matches[0]
    ]


def _profiled(loaded: LoadedTable) -> list[Observation]:
    """Kernels without a time count too: their counters still give ratios."""
    observations = []
    for point, features in zip(loaded.points, features_by_row(loaded.table), strict=True):
        # nvprof lists metrics without times, but a count and its throughput imply one.
        if not point.time_s and (throughput := features.get("l2_read_throughput")):
            features[PROFILED_TIME] = (
                features.get("l2_read_transactions", 0) / _SECTORS_PER_GIB / throughput
            )
        observations.append(
            Observation(
                workload=point.workload,
                gpu_model=point.gpu_model,
                source=Source.IMPORTED,
                time_s=point.time_s,
                per=point.per,
                features=features,
            )
        )
    return observations
