"""The kernels to advise on, from profiler exports, tables of counters and run folders."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from wattsweep_analysis.profiles import KernelProfile, nvprof_counters, parse_profile, read_profile
from wattsweep_analysis.profiles.ncu import by_metric_name
from wattsweep_analysis.profiles.stored import stored_profiles
from wattsweep_analysis.tables import load_points
from wattsweep_analysis.tables.file import TableFile
from wattsweep_core.errors import InputError
from wattsweep_core.schema import FEATURE_PREFIX

# Not nvprof's: what Nsight Compute says of the launch.
REGISTERS = "launch__registers_per_thread"
WAVES = "launch__waves_per_multiprocessor"
ALLOWED_OCCUPANCY_PERCENT = "sm__maximum_warps_per_active_cycle_pct"
_HOW_TO_PROFILE = "Name a CSV from ncu or nvprof, or profile now: wattsweep advise -- CMD"


@dataclass(frozen=True)
class KernelCounters:
    name: str
    gpu_model: str | None
    invocations: int
    time_s: float | None
    counters: Mapping[str, float]  # of one invocation, under nvprof's names


def read_kernels(paths: Sequence[Path]) -> list[KernelCounters]:
    """Files complete each other, because nvprof exports a kernel's counters and its time apart."""
    kernels: list[KernelCounters] = []
    for path in paths:
        earlier = {kernel.name: position for position, kernel in enumerate(kernels)}
        for kernel in _read(path):
            position = earlier.get(kernel.name)
            if position is not None and (both := _joined(kernels[position], kernel)):
                kernels[position] = both
            else:
                kernels.append(kernel)
    return kernels


def from_profiles(profiles: Iterable[KernelProfile]) -> list[KernelCounters]:
    return [
        KernelCounters(
            each.kernel,
            each.device,
            each.invocations,
            _plausible(each.time_s),
            _possible(nvprof_counters(each) | _launch_figures(each)),
        )
        for each in profiles
    ]


def _read(path: Path) -> list[KernelCounters]:
    if path.is_dir() and (stored := list(stored_profiles(path))):
        return [
            replace(each, name=f"{workload}: {each.name}", gpu_model=gpu_model)
            for workload, gpu_model, profiles in stored
            for each in from_profiles(profiles)
        ]
    if not path.is_dir() and path.suffix.lower() != ".parquet":
        text = TableFile(path).text
        if profiles := parse_profile(text, path):
            return from_profiles(profiles)
        if "_transactions" not in text:  # not a table of counters either
            return from_profiles(read_profile(path))
    return _from_table(path)


def _from_table(path: Path) -> list[KernelCounters]:
    """Each workload at its default setting, or else at its highest."""
    loaded = load_points(path)
    columns = [name for name in loaded.table.column_names if name.startswith(FEATURE_PREFIX)]
    if not columns:
        raise InputError(f"{path} holds no profiler counters.", _HOW_TO_PROFILE)
    rows = zip(loaded.points, loaded.table.select(columns).to_pylist(), strict=True)
    kernels = {
        (point.workload, point.gpu_model): KernelCounters(
            point.workload,
            point.gpu_model,
            round(point.iterations or 1) if point.per == "launch" else 1,
            _plausible(point.time_s),
            _possible({name.removeprefix(FEATURE_PREFIX): v for name, v in features.items()}),
        )
        for point, features in sorted(rows, key=lambda r: (r[0].is_default, r[0].setting.height))
    }
    return list(kernels.values())


def _possible(counters: Mapping[str, float | None]) -> dict[str, float]:
    return {name: v for name, v in counters.items() if v is not None and (v == 0 or _plausible(v))}


def _plausible(value: float | None) -> float | None:
    return value if value and 1e-12 < value < 1e24 else None


def _launch_figures(profile: KernelProfile) -> dict[str, float]:
    metrics = by_metric_name(profile.metrics)
    wanted = (REGISTERS, WAVES, ALLOWED_OCCUPANCY_PERCENT)
    return {name: metrics[name] for name in wanted if name in metrics}


def _joined(first: KernelCounters, second: KernelCounters) -> KernelCounters | None:
    """None if they are two runs of the kernel, and not two halves of one."""
    shared = first.counters.keys() & second.counters.keys() - {"warps"}
    models = {first.gpu_model, second.gpu_model} - {None}
    if len(models) > 1 or any(first.counters[name] != second.counters[name] for name in shared):
        return None
    return replace(
        first,
        gpu_model=first.gpu_model or second.gpu_model,
        time_s=first.time_s or second.time_s,
        counters={**second.counters, **first.counters},
    )
