"""The time and energy of the pauses between a job's steps, as rows of their own."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from wattsweep_agents.meter.conditions import conditions_during
from wattsweep_agents.meter.energy import (
    counter_curve,
    counter_works,
    integrated_curve,
    power_series,
)
from wattsweep_agents.meter.measurement import Pause
from wattsweep_agents.sampling.probe import SensorProfile
from wattsweep_agents.sampling.trace import Floats, Trace
from wattsweep_core.flags import DISQUALIFYING, Flag
from wattsweep_core.phases import BUSY_PAUSE, IDLE_PAUSE, SWITCHED
from wattsweep_core.point import Point

_MOST_IDLE_UTILIZATION = 0.05
_UTILIZATION_LAG_S = 1.2
_IDLE_SHARE_OF_LOAD = 0.2  # of the power that stepping adds to an idle GPU's
_MOST_BUSY_SHARE_OF_IDLE = 0.2
_LEAST_SAMPLED_SHARE = 0.7
_SHARED_FLAGS = DISQUALIFYING | {Flag.IDLE_GPU}


WithHost = Callable[[Point, Sequence[tuple[float, float]]], Point]


class GpuTrace(NamedTuple):
    """One GPU in the trial during which the pauses ended."""

    steps: Point
    trace: Trace
    profile: SensorProfile
    idle_w: float | None  # the least that it has been seen to draw while it ran nothing


class PauseRows:
    """Lasts as long as the job, since a GPU's idle power may show only before its first step."""

    def __init__(self) -> None:
        self._idle_w: dict[str | None, float] = {}

    def of_trial(
        self,
        pauses: Iterable[Pause],
        steps: Sequence[Point],
        traces: Sequence[Trace],
        profiles: Sequence[SensorProfile],
        with_host: WithHost = lambda point, spans_s: point,
    ) -> list[Point]:
        gpus = []
        for point, trace, profile in zip(steps, traces, profiles, strict=True):
            unused = trace.column("utilization") <= _MOST_IDLE_UTILIZATION
            _, power_w = power_series(Trace(samples=trace.samples[unused]), profile)
            if len(power_w):
                self._idle_w[point.gpu_uuid] = float(
                    power_w.min(initial=self._idle_w.get(point.gpu_uuid, np.inf))
                )
            gpus.append(GpuTrace(point, trace, profile, self._idle_w.get(point.gpu_uuid)))
        return list(_pause_points(pauses, gpus, with_host))


def _pause_points(
    pauses: Iterable[Pause], gpus: Sequence[GpuTrace], with_host: WithHost
) -> Iterator[Point]:
    """Each pause is a trial of its own, with a row for each GPU."""
    meters = [_PauseMeter(gpu) for gpu in gpus]
    for number, pause in enumerate(pauses, 1):
        rows = [with_host(meter.point(pause), pause.spans_s) for meter in meters]
        busy = max(1.0 if row.utilization is None else row.utilization for row in rows)
        name = pause.name or (IDLE_PAUSE if busy <= _MOST_BUSY_SHARE_OF_IDLE else BUSY_PAUSE)
        for row in rows:
            yield replace(row, trial_id=f"{row.trial_id}-p{number}", job_phase=name, per=name)


class _PauseMeter:
    def __init__(self, gpu: GpuTrace) -> None:
        self._steps, self._trace = gpu.steps, gpu.trace
        trace, profile = gpu.trace, gpu.profile
        from_counter = counter_works(trace, profile)
        self._curve = counter_curve(trace) if from_counter else integrated_curve(trace, profile)
        self._sample_times_s, self._is_busy = _busy_samples(gpu)

    def point(self, pause: Pause) -> Point:
        steps, spans_s = self._steps, pause.spans_s
        setting = pause.setting or steps.setting
        spanned_s = sum(end_s - start_s for start_s, end_s in spans_s)
        time_s = spanned_s - pause.step_s
        power_w = self._mean_power_w(spans_s)
        energy_j = None
        if power_w is not None and steps.power_w is not None:
            energy_j = power_w * spanned_s - steps.power_w * pause.step_s
        inside = np.zeros(len(self._is_busy), dtype=bool)
        for start_s, end_s in spans_s:
            inside |= (self._sample_times_s > start_s) & (self._sample_times_s <= end_s)
        busy_share = None
        if inside.any():
            busy_s = float(self._is_busy[inside].mean()) * spanned_s - pause.step_s
            busy_share = min(max(busy_s / time_s, 0.0), 1.0)
        conditions = conditions_during(self._trace, spans_s)
        has_energy = energy_j is not None and energy_j > 0
        return Point(
            trial_id=steps.trial_id,
            workload=steps.workload,
            gpu_uuid=steps.gpu_uuid,
            gpu_model=steps.gpu_model,
            node=steps.node,
            source=steps.source,
            core_mhz=setting.core_mhz,
            mem_mhz=setting.mem_mhz,
            power_limit_w=setting.power_limit_w,
            achieved_core_mhz=conditions.core_mhz,
            achieved_mem_mhz=conditions.mem_mhz,
            time_s=time_s,
            time_s_low=max(time_s - pause.margin_s, 0.0),
            time_s_high=time_s + pause.margin_s,
            power_w=energy_j / time_s if energy_j and has_energy else None,
            energy_j=energy_j if has_energy else None,
            iterations=1.0,
            status=steps.status,
            phase=steps.phase,
            stop_reason=None if pause.setting else SWITCHED,
            power_scope=steps.power_scope,
            utilization=busy_share,
            started_at=steps.started_at,
            window_s=time_s,
            first_step=pause.first_step,
            search_round=steps.search_round,
            flags=tuple(flag for flag in steps.flags if flag in _SHARED_FLAGS),
        )

    def _mean_power_w(self, spans_s: Sequence[tuple[float, float]]) -> float | None:
        """A pause may have begun a little before this trial's first sample."""
        times_s, energy_j = self._curve
        if len(times_s) < 2:
            return None
        edges_s = np.array(spans_s)
        sampled_s = edges_s.clip(times_s[0], times_s[-1])
        if (length_s := np.diff(sampled_s).sum()) < _LEAST_SAMPLED_SHARE * np.diff(edges_s).sum():
            return None
        power_w = float(np.diff(np.interp(sampled_s, times_s, energy_j)).sum() / length_s)
        return power_w if power_w > 0 else None


def _busy_samples(gpu: GpuTrace) -> tuple[Floats, Floats]:
    """When the GPU worked. Utilisation lags by up to a second, so just after load power decides."""
    times_s, power_w = power_series(gpu.trace, gpu.profile)
    used_s, utilization = gpu.trace.series("utilization")
    if gpu.idle_w is None or gpu.steps.power_w is None or not len(used_s):
        return times_s, np.ones(len(times_s))
    is_loaded = power_w > gpu.idle_w + _IDLE_SHARE_OF_LOAD * (gpu.steps.power_w - gpu.idle_w)
    loaded_s = np.maximum.accumulate(np.where(is_loaded, times_s, -np.inf))
    is_used = np.interp(times_s, used_s, utilization) > _MOST_IDLE_UTILIZATION
    is_busy = is_loaded | (is_used & (times_s - loaded_s > _UTILIZATION_LAG_S))
    return times_s, is_busy.astype(np.float64)
