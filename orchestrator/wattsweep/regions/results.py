"""The figures of a region or of all regions of one name, and those as a run."""

import math
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

from wattsweep_agents.regions.follower import Follower
from wattsweep_agents.regions.recorder import Share, Total
from wattsweep_core.errors import InputError
from wattsweep_core.flags import Flag
from wattsweep_core.gpu import GpuInfo
from wattsweep_core.point import Point
from wattsweep_core.quantities import quantity
from wattsweep_core.version import VERSION

_IMPRECISE_SHARE = 0.1


@dataclass(frozen=True)
class RegionEnergy:
    """The sum over `count` passes and over the GPUs. What is not known is None."""

    name: str
    count: int
    time_s: float
    energy_j: float | None = None
    energy_j_low: float | None = None
    energy_j_high: float | None = None
    power_w: float | None = None
    power_w_low: float | None = None
    power_w_high: float | None = None
    flags: tuple[Flag, ...] = ()
    by_gpu: Mapping[str, "RegionEnergy"] = field(default_factory=dict, repr=False)  # by UUID

    def __str__(self) -> str:
        passes = f" in {self.count:,} passes" if self.count > 1 else ""
        energy = "energy unknown"
        if self.energy_j is not None:
            low, high = quantity(self.energy_j_low, "J"), quantity(self.energy_j_high, "J")
            energy = f"{quantity(self.energy_j, 'J')} ({low} to {high})"
            energy += f", {quantity(self.power_w, 'W', missing='power unknown')}"
        flags = f" [{', '.join(self.flags)}]" if self.flags else ""
        return f"{self.name}: {quantity(self.time_s, 's')}{passes}, {energy}{flags}"


class Tally(NamedTuple):
    """One name's total on one set of GPUs."""

    name: str
    total: Total
    followers: Sequence[Follower]


def region_energy(tallies: Sequence[Tally]) -> RegionEnergy:
    """Of tallies with one name."""
    on_gpus: dict[str, list[tuple[Total, Share, Follower]]] = {}
    for _, total, followers in tallies:
        for share, follower in zip(total.shares, followers, strict=True):
            on_gpus.setdefault(follower.info.uuid, []).append((total, share, follower))
    name = tallies[0].name
    by_gpu = {uuid: _summed(name, [p[0] for p in on], on, {}) for uuid, on in on_gpus.items()}
    parts = [part for on in on_gpus.values() for part in on]
    return _summed(name, [tally.total for tally in tallies], parts, by_gpu)


def _summed(
    name: str,
    totals: Sequence[Total],
    parts: Sequence[tuple[Total, Share, Follower]],
    by_gpu: Mapping[str, RegionEnergy],
) -> RegionEnergy:
    count, time_s = sum(total.count for total in totals), sum(total.time_s for total in totals)
    energy_j, half_width_j = (sum(share[n] for _, share, _ in parts) for n in (0, 1))
    if not parts or math.isnan(energy_j):
        has_sensors = parts and all(follower.has_sensor for *_, follower in parts)
        flag = Flag.SENSOR_GAP if has_sensors else Flag.NO_POWER_SENSOR
        return RegionEnergy(name, count, time_s, flags=(flag,), by_gpu=by_gpu)
    flags = []
    if half_width_j > _IMPRECISE_SHARE * energy_j:
        flags.append(Flag.IMPRECISE)
    if any(follower.lag_s for *_, follower in parts):
        flags.append(Flag.INTEGRATED)
    low_j, high_j = max(energy_j - half_width_j, 0.0), energy_j + half_width_j
    power_w, low_w, high_w = (j / time_s if time_s else None for j in (energy_j, low_j, high_j))
    return RegionEnergy(
        name, count, time_s, energy_j, low_j, high_j, power_w, low_w, high_w, tuple(flags), by_gpu
    )


class RegionTotals(Mapping[str, RegionEnergy]):
    """The sum of each name's regions, in the order in which they first began."""

    def __init__(self, tallies: Sequence[Tally]) -> None:
        by_name: dict[str, list[Tally]] = {}
        for tally in sorted(tallies, key=lambda tally: tally.total.first_start_s):
            by_name.setdefault(tally.name, []).append(tally)
        self._sums = {name: region_energy(named) for name, named in by_name.items()}
        self._gpus = {f.info.uuid: f.info for tally in tallies for f in tally.followers}
        origin = datetime.now(UTC) - timedelta(seconds=time.monotonic())
        self._started_at = {
            name: origin + timedelta(seconds=named[0].total.first_start_s)
            for name, named in by_name.items()
        }

    def __getitem__(self, name: str) -> RegionEnergy:
        return self._sums[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._sums)

    def __len__(self) -> int:
        return len(self._sums)

    def __repr__(self) -> str:
        return "\n".join(map(str, self.values())) or "No region has ended."

    def save(self, out: str | PathLike[str]) -> Path:
        """Write the new run folder `out`, with a row for each name and GPU."""
        # Arrow would cost a program that saves nothing a third of a second, and its memory.
        from wattsweep_core.schema import points_to_batch
        from wattsweep_core.store.manifest import Manifest, RunState
        from wattsweep_core.store.writer import RunWriter

        points = [
            self._point(f"region-{number}", figures, self._gpus[uuid])
            for number, total in enumerate(self.values())
            for uuid, figures in total.by_gpu.items()
        ]
        if not points:
            raise InputError(
                "There is nothing to save: no region has ended on a GPU that can be read.",
                "Save after the `with` block, and run `wattsweep doctor` if energy is unknown.",
            )
        gpus = tuple(self._gpus.values())
        writer = RunWriter(
            Path(out), Manifest("regions", gpus=gpus, versions={"wattsweep": VERSION})
        )
        writer.append_points(points_to_batch(points))
        writer.finish(RunState.COMPLETE)
        return Path(out)

    def _point(self, trial_id: str, total: RegionEnergy, gpu: GpuInfo) -> Point:
        figures: dict[str, Any] = {}
        for end in ("", "_low", "_high"):
            energy_j = getattr(total, f"energy_j{end}")
            figures[f"energy_j{end}"] = energy_j and energy_j / total.count
            figures[f"power_w{end}"] = getattr(total, f"power_w{end}")
        return Point(
            trial_id=trial_id,
            workload=total.name,
            gpu_uuid=gpu.uuid,
            gpu_model=gpu.model,
            node=gpu.node,
            source=gpu.source,
            time_s=total.time_s / total.count,
            iterations=float(total.count),
            flags=total.flags,
            is_default=True,
            per="region",
            power_scope=gpu.power_scope,
            started_at=self._started_at[total.name],
            window_s=total.time_s,
            **figures,
        )
