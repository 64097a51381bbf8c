"""Measures a load that keeps going: a kernel in a loop, or a server's work."""

import random
from dataclasses import replace

import numpy as np

from wattsweep_agents.meter.conditions import conditions_during
from wattsweep_agents.meter.flagging import LASTING_SLOWDOWNS
from wattsweep_agents.meter.measurement import (
    MeterInput,
    StopReason,
    TrialMeasurement,
    sensor_period_s,
)
from wattsweep_agents.meter.presets import MeterConfig
from wattsweep_agents.meter.settling import temperature_is_steady
from wattsweep_agents.meter.windows import FEWEST_BATCHES, WINDOW_SLACK, Segment, Windower, decide
from wattsweep_core.errors import GpuError, WorkloadFailedError
from wattsweep_core.jobs import LoopingJob, ProgressEvent, ReportingJob

# Iterations of this length, in sensor periods, can keep step with the sensor and hide from it.
_ALIASING_PERIODS = (0.05, 5.0)
# Each phase is this far round from the last, which spreads any number of them evenly.
_GOLDEN_TURN = 0.6180339887
_RESTART_S = 0.03
# The work in flight when the setting changes, and the next one.
_EVENTS_DROPPED = 2
_LONGEST_ITERATION_S = 300.0
_LONGEST_SILENCE_OF_SENSORS_S = 10.0


class SteadyMeter:
    """One point. `per` names the unit of the job's events."""

    def __init__(
        self,
        monitor: MeterInput,
        job: ReportingJob,
        config: MeterConfig,
        rng: random.Random,
        per: str,
    ) -> None:
        self._monitor = monitor
        self._job = job
        self._loop = job if isinstance(job, LoopingJob) else None
        self._config = config
        self._per = per
        self._period_s = sensor_period_s(monitor)
        self._phase = rng.random()
        self._events: list[ProgressEvent] = []
        self._heard_s = monitor.now_s()
        self._segments: list[Segment] = []
        self._covered_s = 0.0  # by the whole blocks of the last segment
        self._temperature_unsteady = False

    def measure(self) -> TrialMeasurement:
        """The setting has been applied. A looping job is started here, and left stopped."""
        outcome = self._measure()
        if self._loop is not None:
            self._loop.stop()
        return replace(outcome, drifting=outcome.drifting or self._temperature_unsteady)

    def _measure(self) -> TrialMeasurement:
        monitor, config = self._monitor, self._config
        loaded_s = self._warm_up()
        shifts_phase = self._can_alias()
        if shifts_phase:
            # A pause can lift a cap, so first give it time to bite, and never pause under one.
            self._wait(loaded_s + config.min_load_s - monitor.now_s())
            shifts_phase = not self._was_held_down(loaded_s)
        length_s = config.min_window_s / (config.min_phases if shifts_phase else 1)
        first_s = start_s = max(monitor.now_s() - self._period_s / 50, loaded_s)
        while True:
            self._record(Segment(loaded_s, start_s, start_s), length_s)
            if not shifts_phase or len(self._segments) >= config.min_phases:
                out_of_time = monitor.now_s() - first_s >= config.max_time_s
                if outcome := self._decide(StopReason.TIME_LIMIT if out_of_time else None):
                    return outcome
            if shifts_phase:
                loaded_s = self._start_at_next_phase()
                start_s = loaded_s + _RESTART_S
            else:
                # Looking ever less often keeps a lucky run of blocks from ending the point.
                grown_s = min(1.25 * max(length_s, self._covered_s), config.max_time_s)
                length_s = max(grown_s, length_s + self._period_s)

    def _warm_up(self) -> float:
        """Returns the time since which the load and the clocks have been as they are."""
        monitor, config = self._monitor, self._config
        if self._loop is not None:
            self._start_at_next_phase()
        monitor.wait_for_clocks(config.settle_timeout_s)
        loaded_s = monitor.now_s()
        if self._loop is None:
            self._job.take_progress()
            self._events.clear()
        self._await_events(_EVENTS_DROPPED)
        self._wait(loaded_s + config.warm_up_s - monitor.now_s())
        if config.temperature_timeout_s:
            while not temperature_is_steady(monitor, loaded_s):
                if monitor.now_s() - loaded_s > config.temperature_timeout_s:
                    self._temperature_unsteady = True
                    break
                self._wait(1.0)
        return loaded_s

    def _can_alias(self) -> bool:
        """Only our own loops can be restarted, and a slow power sensor would blur the pauses."""
        first, last = self._events[0], self._events[-1]
        if self._loop is None or last.done <= first.done:
            return False
        if any(p.period_s is None and not p.has_instant_power for p in self._monitor.profiles):
            return False
        periods = (last.time_s - first.time_s) / (last.done - first.done) / self._period_s
        return _ALIASING_PERIODS[0] < periods < _ALIASING_PERIODS[1]

    def _was_held_down(self, since_s: float) -> bool:
        spans_s = [(since_s, self._monitor.now_s())]
        return any(
            (conditions_during(trace, spans_s).throttle_reasons or 0) & LASTING_SLOWDOWNS
            for trace in self._monitor.traces()
        )

    def _start_at_next_phase(self) -> float:
        assert self._loop is not None
        if self._events:
            self._loop.stop()
            self._listen()
        else:
            self._job.take_progress()  # left over from the last point
        self._phase += _GOLDEN_TURN
        self._monitor.wait((self._phase * self._period_s - self._monitor.now_s()) % self._period_s)
        count = len(self._events)
        self._loop.start()
        self._await_events(count + 1)
        return self._events[count].time_s

    def _record(self, segment: Segment, length_s: float) -> None:
        """Wait until the segment holds `length_s` of whole blocks on every GPU."""
        monitor = self._monitor
        if self._segments and self._segments[-1].start_s == segment.start_s:
            self._segments.pop()
        self._segments.append(segment)
        try:
            self._wait(segment.start_s + length_s - monitor.now_s())
            while not self._holds(replace(segment, end_s=monitor.now_s()), length_s):
                self._wait(max(self._period_s / 8, (monitor.now_s() - segment.start_s) / 50))
        finally:
            self._segments[-1] = replace(segment, end_s=monitor.now_s())

    def _holds(self, segment: Segment, length_s: float) -> bool:
        cuts_s = [windower.boundaries_s(segment) for windower in self._windowers()]
        if all(
            len(times_s) > FEWEST_BATCHES and times_s[-1] - times_s[0] >= WINDOW_SLACK * length_s
            for times_s in cuts_s
        ):
            self._covered_s = min(times_s[-1] - times_s[0] for times_s in cuts_s)
            return True
        # With events to spare, it is the sensors that are missing.
        due_s = segment.start_s + length_s + _LONGEST_SILENCE_OF_SENSORS_S
        if (
            len(self._events) > 2 * FEWEST_BATCHES
            and self._events[-2 * FEWEST_BATCHES].time_s > due_s
        ):
            raise GpuError("The GPU's sensors stopped answering.", "Run `wattsweep doctor`.")
        return False

    def _decide(self, forced: StopReason | None) -> TrialMeasurement | None:
        return decide(self._windowers(), self._segments, self._config, self._per, forced)

    def _windowers(self) -> list[Windower]:
        events = np.array(self._events, dtype=np.float64).reshape(-1, 2)
        pairs = zip(self._monitor.traces(), self._monitor.profiles, strict=True)
        return [Windower(trace, profile, events) for trace, profile in pairs]

    def _await_events(self, count: int) -> None:
        since_s = self._monitor.now_s()
        self._listen()
        while len(self._events) < count:
            self._wait(min(max(0.005, (self._monitor.now_s() - since_s) / 20), self._period_s))

    def _wait(self, duration_s: float) -> None:
        end_s = self._monitor.now_s() + duration_s
        while (left_s := end_s - self._monitor.now_s()) > 1e-9:
            self._monitor.wait(min(left_s, 0.5))
            self._listen()

    def _listen(self) -> None:
        now_s = self._monitor.now_s()
        if events := self._job.take_progress():
            self._events += events
            self._heard_s = now_s
        if now_s - self._heard_s > _LONGEST_ITERATION_S:
            raise WorkloadFailedError(
                f"The workload reported no progress for {_LONGEST_ITERATION_S:.0f} s.",
                "Check that it is not hung, and that a server is being sent work.",
            )
