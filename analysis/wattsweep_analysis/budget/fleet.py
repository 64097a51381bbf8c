"""How many GPUs run each workload."""

from collections.abc import Mapping, Sequence

from wattsweep_analysis.curves import Curve
from wattsweep_core.errors import InputError
from wattsweep_core.quantities import counted
from wattsweep_core.suggestions import suggest

_MOST_GPUS = 10**7


def full_name(curve: Curve) -> str:
    return f"{curve.workload}@{curve.gpu_model}" if curve.gpu_model else curve.workload


def shared_equally(curves: Sequence[Curve], gpu_count: int | None) -> list[tuple[Curve, int]]:
    """In whole jobs. Without a count there is one job of each."""
    counts = [curve.gpus_per_job for curve in curves]
    if gpu_count is None:
        return list(zip(curves, counts, strict=True))
    _check_count(gpu_count, "--gpu-count")
    if gpu_count < sum(counts):
        raise InputError(
            f"One job of each workload takes {counted(sum(counts), 'GPU')}, not {gpu_count:,}.",
            "Choose fewer with -w, or say what runs with --count WORKLOAD=GPUS.",
        )
    share = (gpu_count - sum(counts)) // len(curves)
    counts = [size + share - share % size for size in counts]
    left = gpu_count - sum(counts)
    while any(curve.gpus_per_job <= left for curve in curves):
        for position, curve in enumerate(curves):
            if curve.gpus_per_job <= left:
                counts[position] += curve.gpus_per_job
                left -= curve.gpus_per_job
    return list(zip(curves, counts, strict=True))


def as_named(curves: Sequence[Curve], counts: Mapping[str, int]) -> list[tuple[Curve, int]]:
    """A name is a workload's, with @MODEL after it if it ran on several."""
    by_name: dict[str, list[Curve]] = {}
    for curve in curves:
        for name in {curve.workload, full_name(curve)}:
            by_name.setdefault(name, []).append(curve)
    fleet = []
    for name, count in counts.items():
        _check_count(count, f"--count of {name}")
        if name not in by_name:
            raise InputError(f"The data has no workload {name!r}.", suggest(name, by_name))
        curve, *others = by_name[name]
        if others:
            names = " or ".join(dict.fromkeys(repr(full_name(own)) for own in by_name[name]))
            raise InputError(f"The data has {name!r} more than once.", f"Name one: {names}.")
        if count % curve.gpus_per_job:
            raise InputError(
                f"A job of {name!r} takes {curve.gpus_per_job} GPUs, so {count} cannot run it.",
                f"Give a multiple of {curve.gpus_per_job}.",
            )
        fleet.append((curve, count))
    return fleet


def _check_count(count: object, what: str) -> None:
    if isinstance(count, bool) or not isinstance(count, int) or not 1 <= count <= _MOST_GPUS:
        raise InputError(f"{what} cannot be {count!r}.", f"Give 1 to {_MOST_GPUS:,} GPUs.")
