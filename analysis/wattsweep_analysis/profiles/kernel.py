"""What a profiler says about one kernel."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Literal

from wattsweep_analysis.grouping import grouped

THREADS_PER_WARP = 32


@dataclass(frozen=True, kw_only=True)
class KernelProfile:
    """Every figure is the mean of one invocation. What the export lacks is None or absent."""

    kernel: str
    profiler: Literal["ncu", "nvprof"]
    device: str | None = None  # the GPU's model, where the export names it
    invocations: int = 1
    time_s: float | None = None
    warps: float | None = None  # launched
    # Under the profiler's names, in seconds, bytes, hertz and counts. Percentages stay 0 to 100.
    metrics: dict[str, float] = field(default_factory=dict)


def warps_launched(blocks: float | None, threads_per_block: float | None) -> float | None:
    if not blocks or not threads_per_block:
        return None
    return blocks * -(-threads_per_block // THREADS_PER_WARP)


def merge_launches(launches: Iterable[KernelProfile]) -> list[KernelProfile]:
    """One profile for each kernel and GPU model, in order of first launch."""
    groups = grouped(launches, lambda launch: (launch.kernel, launch.device))
    return [group[0] if len(group) == 1 else _merged(group) for group in groups.values()]


def _merged(group: list[KernelProfile]) -> KernelProfile:
    def mean(values: Iterable[float | None]) -> float | None:
        known = [(v, p.invocations) for v, p in zip(values, group, strict=True) if v is not None]
        return sum(v * n for v, n in known) / sum(n for _, n in known) if known else None

    names = dict.fromkeys(name for launch in group for name in launch.metrics)
    means = {name: mean(launch.metrics.get(name) for launch in group) for name in names}
    return KernelProfile(
        kernel=group[0].kernel,
        profiler=group[0].profiler,
        device=group[0].device,
        invocations=sum(launch.invocations for launch in group),
        time_s=mean(launch.time_s for launch in group),
        warps=mean(launch.warps for launch in group),
        metrics={name: value for name, value in means.items() if value is not None},
    )
