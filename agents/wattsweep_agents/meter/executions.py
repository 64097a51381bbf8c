"""Measures a command by running it, from start to end, as often as it takes."""

import math
import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from wattsweep_agents.meter.energy import (
    IDLE_SPAN_S,
    TICKS_AFTER,
    TICKS_BEFORE,
    counter_energy_j,
    counter_works,
    idle_ticks,
    integrated_energy_j,
)
from wattsweep_agents.meter.intervals import Z_95, EdgeNoise, Estimate, estimate_ratio
from wattsweep_agents.meter.measurement import (
    Blocks,
    Measurement,
    MeterInput,
    StopReason,
    TrialMeasurement,
    sensor_period_s,
)
from wattsweep_agents.meter.presets import MeterConfig
from wattsweep_agents.meter.settling import temperature_is_steady
from wattsweep_agents.sampling.probe import SensorProfile
from wattsweep_agents.sampling.trace import Trace
from wattsweep_core.errors import WorkloadFailedError, WorkloadSkippedError
from wattsweep_core.jobs import CommandJob, Execution

_POLL_S = 0.02
_HUNG_AFTER_S = 60.0
_HUNG_FACTOR = 30
_LONGEST_STALL_S = 10.0
_SPAN_IN_ERRORS = 20
OUTLINE_EVERY_S = 60.0


class StepsAppearedError(Exception):
    """The running command reports its steps, so it can be measured without waiting for its end."""


@dataclass(frozen=True)
class _Run:
    execution: Execution
    counter_j: Sequence[Estimate | None]  # for each GPU
    integrated_j: Sequence[float | None]


class ExecutionMeter:
    """One point."""

    def __init__(
        self,
        monitor: MeterInput,
        job: CommandJob,
        config: MeterConfig,
        rng: random.Random,
        on_no_steps: Callable[[], None] = lambda: None,
    ) -> None:
        self._monitor = monitor
        self._job = job
        self._config = config
        self._rng = rng
        self._on_no_steps = on_no_steps
        self._period_s = sensor_period_s(monitor)
        self._idle_since_s = monitor.now_s()
        self._lag_s = max(profile.power_lag_s for profile in monitor.profiles)

    def measure(self, *, first_ever: bool, usual_s: float | None = None) -> TrialMeasurement:
        """`first_ever`: caches are cold, and the command may yet turn out to report steps.

        An execution that takes far longer than `usual_s`, more than any clock explains, has hung.
        Where the number of executions is fixed, one that fails is measured too, and is the last.
        """
        try:
            return self._measure(first_ever, usual_s)
        except WorkloadFailedError as error:
            if not (self._config.repeats and error.ran_s):
                raise
            return replace(self._measure_one(Execution(*error.ran_s)), failure=error)

    def measure_ended(self, execution: Execution) -> TrialMeasurement:
        """One execution that has just ended, and that the monitor's traces reach back to."""
        self._idle_since_s = execution.start_s - _LONGEST_STALL_S
        return self._measure_one(execution)

    def _measure_one(self, execution: Execution) -> TrialMeasurement:
        runs = [self._account_for(execution)]
        measurements = [_measurement(runs, gpu) for gpu in range(len(self._monitor.profiles))]
        return TrialMeasurement(measurements, StopReason.REPEATS, "execution")

    def _measure(self, first_ever: bool, usual_s: float | None) -> TrialMeasurement:
        self._hung_after_s = math.inf if usual_s is None else _HUNG_AFTER_S + _HUNG_FACTOR * usual_s
        monitor, config = self._monitor, self._config
        monitor.wait_for_clocks(config.settle_timeout_s)
        self._idle_since_s = monitor.now_s()
        self._read_on(TICKS_BEFORE)
        began_s = monitor.now_s()
        runs = [self._run(watch_steps=first_ever)]
        if first_ever:
            self._on_no_steps()
        # An execution too long to repeat within the limit is worth more than a warm cache.
        if first_ever and not config.repeats and monitor.now_s() - began_s < config.max_time_s / 2:
            runs.clear()
        drifting = False
        while config.temperature_timeout_s and not config.repeats:
            drifting = not temperature_is_steady(monitor, began_s)
            if not drifting or monitor.now_s() - began_s > config.temperature_timeout_s:
                break
            runs = [self._run()]
        runs = runs or [self._run()]
        while True:
            measurements = [_measurement(runs, gpu) for gpu in range(len(monitor.profiles))]
            if reason := self._stop_reason(runs, measurements):
                drifting |= any(m.drift > config.precision for m in measurements)
                return TrialMeasurement(measurements, reason, "execution", drifting)
            try:
                runs.append(self._run())
            except WorkloadSkippedError:  # it may not be launched again
                return TrialMeasurement(measurements, StopReason.JOB_ENDED, "execution")

    def _stop_reason(
        self, runs: Sequence[_Run], measurements: Sequence[Measurement]
    ) -> StopReason | None:
        config = self._config
        if config.repeats:
            return StopReason.REPEATS if len(runs) >= config.repeats else None
        if len(runs) >= config.min_executions and all(
            m.window_s >= config.min_load_s and m.imprecision <= config.precision
            for m in measurements
        ):
            return StopReason.PRECISE
        elapsed_s = self._monitor.now_s() - runs[0].execution.start_s
        return StopReason.TIME_LIMIT if elapsed_s >= config.max_time_s else None

    def _run(self, *, watch_steps: bool = False) -> _Run:
        monitor, job = self._monitor, self._job
        monitor.wait(self._rng.random() * self._period_s)
        job.launch()
        launched_s = outlined_s = now_s = monitor.now_s()
        while (execution := job.poll()) is None:
            if now_s - outlined_s > OUTLINE_EVERY_S:
                monitor.outline(launched_s, outlined_s := now_s)
            if job.take_progress() and watch_steps:
                raise StepsAppearedError
            if monitor.now_s() - launched_s > self._hung_after_s:
                raise WorkloadFailedError(
                    f"The command was ended after {self._hung_after_s:.0f} s, over "
                    f"{_HUNG_FACTOR} times as long as it took before.",
                    "If it was not hung, set a limit of your own with --timeout.",
                )
            monitor.wait(_POLL_S)
            now_s = monitor.now_s()
        return self._account_for(execution)

    def _account_for(self, execution: Execution) -> _Run:
        monitor = self._monitor
        idle_before_s, self._idle_since_s = self._idle_since_s, execution.end_s
        self._read_on(TICKS_AFTER)
        if execution.end_s - execution.start_s > OUTLINE_EVERY_S:
            monitor.outline(*execution)  # or its last minute would weigh more in the means
        traces = monitor.traces()
        return _Run(
            execution,
            [counter_energy_j(trace, execution, self._period_s, idle_before_s) for trace in traces],
            [
                integrated_energy_j(trace, profile, execution)
                if not counter_works(trace, profile) or _is_sampled_well(trace, execution)
                else None
                for trace, profile in zip(traces, monitor.profiles, strict=True)
            ],
        )

    def _read_on(self, ticks: int) -> None:
        """Wait, with the GPU idle, until the sensors have shown what it draws so."""
        monitor = self._monitor
        monitor.wait(self._idle_since_s + self._lag_s + IDLE_SPAN_S - monitor.now_s())
        deadline_s = monitor.now_s() + max(_LONGEST_STALL_S, 5 * ticks * self._period_s)
        while monitor.now_s() < deadline_s and not all(
            self._has_caught_up(trace, profile, ticks)
            for trace, profile in zip(monitor.traces(), monitor.profiles, strict=True)
        ):
            monitor.wait(_POLL_S)

    def _has_caught_up(self, trace: Trace, profile: SensorProfile, ticks: int) -> bool:
        if not counter_works(trace, profile):
            settled_s = self._idle_since_s + profile.power_lag_s
            return bool(trace.column("time_s").max(initial=-math.inf) >= settled_s)
        times_s, _, errors_s = idle_ticks(trace, self._idle_since_s, math.inf, self._period_s).T
        if len(times_s) < 2:
            return False
        # Ticks that are timed badly must lie further apart to give the idle power.
        least_s = max((ticks - 1.5) * self._period_s, _SPAN_IN_ERRORS * np.median(errors_s))
        return bool(times_s[-1] - times_s[0] > least_s)


def _is_sampled_well(trace: Trace, execution: Execution) -> bool:
    """Whether there are enough power readings to check the counter with."""
    gaps_s = np.diff(trace.column("time_s"))
    longest_gap_s = max(IDLE_SPAN_S, (execution.end_s - execution.start_s) / 20)
    return bool(len(gaps_s) and np.median(gaps_s) <= longest_gap_s)


def _measurement(runs: Sequence[_Run], gpu: int) -> Measurement:
    duration_s = np.array([run.execution.end_s - run.execution.start_s for run in runs])
    counted = [run.counter_j[gpu] for run in runs]
    counter_j = np.array([estimate and estimate.value for estimate in counted], dtype=np.float64)
    integrated_j = np.array([run.integrated_j[gpu] for run in runs], dtype=np.float64)
    energy_j = np.where(np.isnan(counter_j), integrated_j, counter_j)
    gap_variance = sum(((e.half_width or 0.0) / Z_95) ** 2 for e in counted if e)
    return Measurement(
        batches=Blocks(duration_s, energy_j, np.ones(len(runs))).merged(),
        spans_s=[run.execution for run in runs],
        from_counter=all(counted),
        integrated_power=estimate_ratio(integrated_j, duration_s),
        edge_noise=EdgeNoise(gap_variance, gap_variance),
    )
