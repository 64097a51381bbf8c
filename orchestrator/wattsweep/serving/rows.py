"""Adds up the reads under each setting, into one row for each GPU."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any

import numpy as np

from wattsweep.serving.loop import Step
from wattsweep_agents.meter.intervals import MOST_BATCHES, estimate_ratio
from wattsweep_agents.sampling.trace import Floats
from wattsweep_core.gpu import GpuInfo
from wattsweep_core.latency import LatencyTarget
from wattsweep_core.point import Point
from wattsweep_core.setting import DEFAULT, Setting
from wattsweep_core.traffic import Histogram, Traffic

_STATS = ("mean", "p50", "p90", "p99")
_FIRST_BATCH_S = 2.0
_DURATION, _WORK, _REQUESTS, _FIRST_GPU = range(4)


def latency_columns(signals: Sequence[str], targets: Sequence[LatencyTarget]) -> list[str]:
    return [own.column for own in _figures(signals, targets)]


def _figures(signals: Sequence[str], targets: Sequence[LatencyTarget]) -> list[LatencyTarget]:
    wanted = [(signal, stat) for signal in signals for stat in _STATS]
    wanted += [(target.signal, target.stat) for target in targets]
    return [LatencyTarget(signal, stat, 0.0) for signal, stat in dict.fromkeys(wanted)]


class Tally:
    """Memory stays flat: as batches fill up, neighbours are joined."""

    def __init__(self, gpus: Sequence[GpuInfo]) -> None:
        self._gpus, self._started_at = gpus, datetime.now(UTC)
        self._batches = [np.zeros(_FIRST_GPU + len(gpus))]
        self._batch_s = _FIRST_BATCH_S
        self._histograms: dict[str, Histogram] = {}
        self._core_mhz = [[0.0, 0.0] for _ in gpus]  # their sum and count, while at work

    def add(self, step: Step, traffic: Traffic) -> None:
        if self._batches[-1][_DURATION] >= self._batch_s:
            if len(self._batches) == MOST_BATCHES:
                pairs = zip(self._batches[::2], self._batches[1::2], strict=True)
                self._batches, self._batch_s = [a + b for a, b in pairs], 2 * self._batch_s
            self._batches.append(np.zeros_like(self._batches[0]))
        self._batches[-1] += (step.duration_s, traffic.work, traffic.requests, *step.use.energies_j)
        for signal, histogram in traffic.latencies.items():
            earlier = self._histograms.get(signal)
            self._histograms[signal] = earlier.joined(histogram) if earlier else histogram
        for total, reading in zip(self._core_mhz, step.use.readings, strict=True):
            if reading.core_mhz and reading.utilization != 0 and not traffic.is_idle:
                total[0] += reading.core_mhz
                total[1] += 1

    def points(
        self, blank: Point, setting: Setting, targets: Sequence[LatencyTarget]
    ) -> list[Point]:
        """`blank` has what all rows share. Time and energy are for one unit of the work."""
        batches = np.array(self._batches).T
        durations_s, work = batches[_DURATION], batches[_WORK]
        values_s = {
            own.column: self._histograms[own.signal].value_s(own.quantile)
            for own in _figures(list(self._histograms), targets)
            if own.signal in self._histograms
        }
        points = []
        for gpu, energies_j, (sum_mhz, count) in zip(
            self._gpus, batches[_FIRST_GPU:], self._core_mhz, strict=True
        ):
            figures = {
                **_ratio("time_s", durations_s, work),
                **_ratio("power_w", energies_j, durations_s),
                **_ratio("energy_j", energies_j, work),
            }
            point = replace(
                blank,
                gpu_uuid=gpu.uuid,
                gpu_model=gpu.model,
                node=gpu.node,
                power_scope=gpu.power_scope,
                core_mhz=setting.core_mhz,
                mem_mhz=setting.mem_mhz,
                power_limit_w=setting.power_limit_w,
                is_default=setting == DEFAULT,
                achieved_core_mhz=sum_mhz / count if count else None,
                iterations=float(work.sum()),
                started_at=self._started_at,
                window_s=float(durations_s.sum()),
                gpu_time_s=float(durations_s.sum()),
                requests_per_s=float(batches[_REQUESTS].sum() / durations_s.sum()) or None,
                latencies_s={name: value for name, value in values_s.items() if value is not None},
                **figures,
            )
            points.append(point)
        return points


def _ratio(name: str, numerators: Floats, denominators: Floats) -> dict[str, Any]:
    if (estimate := estimate_ratio(numerators, denominators)) is None:
        return {}
    return {name: estimate.value, f"{name}_low": estimate.low, f"{name}_high": estimate.high}
