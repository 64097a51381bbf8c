"""Measures a job by its steps. Pauses are cut out of them, and measured apart."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from wattsweep_agents.meter.intervals import Z_95
from wattsweep_agents.meter.measurement import (
    MeterInput,
    Pause,
    StopReason,
    TrialMeasurement,
    sensor_period_s,
)
from wattsweep_agents.meter.presets import MeterConfig
from wattsweep_agents.meter.settling import temperature_is_steady
from wattsweep_agents.meter.step_length import Interval
from wattsweep_agents.meter.timeline import JobTimeline
from wattsweep_agents.meter.windows import FEWEST_BATCHES, Segment, Windower, decide
from wattsweep_agents.phase_follower import PhaseFollower
from wattsweep_core.errors import GpuError, WorkloadFailedError
from wattsweep_core.jobs import CommandJob
from wattsweep_core.phases import Watch
from wattsweep_core.setting import DEFAULT, Setting

_START_UP_STEPS = 3  # after the first; compilation and autotuning fall into these
_LONGEST_SILENCE_S = 3600.0
_LONGEST_SILENCE_OF_SENSORS_S = 10.0
_AFTER_SWITCH_S = 1.5  # a clock can take a second to arrive
_LONGEST_POLL_S = 0.1
_LONG_STEP_S = 1.0  # a job does not queue so much work that it reports such a step early
# A job has changed once this many steps, and this much time of them, are unlike the earlier ones.
_STEPS_TO_TELL, _TIME_TO_TELL_S = 8, 6.0
_SIGMAS_TO_TELL = 3
_DEVIATIONS_PER_SIGMA = 1.48


class JobEndedError(Exception):
    """The command finished, without fault, before a point could be measured."""


class StepMeter:
    """One trial of a job that is running, and whose GPUs have just been given `setting`.

    That is None if each GPU has its own.
    """

    def __init__(
        self,
        monitor: MeterInput,
        job: CommandJob,
        timeline: JobTimeline,
        config: MeterConfig,
        setting: Setting | None,
        watch: Watch | None = None,
    ) -> None:
        self._monitor, self._job, self._timeline = monitor, job, timeline
        self._config, self._setting, self._watch = config, setting, watch
        self._period_s = sensor_period_s(monitor)
        self._began_s = self._heard_s = monitor.now_s()
        self._earlier_length = timeline.recent_length
        self._loaded_s = self._start_s = math.inf  # the clocks arrived; the warm-up ended
        self._switched_s: list[float] = []
        self._follower = None
        if watch and watch.phases:
            self._follower = PhaseFollower(timeline, watch.phases, self._switch)
        self._temperature_unsteady = False

    def measure(self) -> TrialMeasurement:
        has_changed = False
        try:
            is_first = self._timeline.count < _START_UP_STEPS
            self._warm_up()
            outcome = self._measure_steps()
            if is_first and _may_be_warming_up(outcome, self._config):
                self._start_s = self._timeline.intervals[-1].end_s
                outcome = self._measure_steps()
            if self._watch is not None and self._watch.duration_s:
                has_changed = self._keep_watching(self._watch)
                outcome = self._await_decision(StopReason.TIME_LIMIT) or outcome
        except JobEndedError:
            if (last := self._decide(StopReason.JOB_ENDED)) is None:
                raise
            outcome = replace(last, stop_reason=StopReason.JOB_ENDED)
        except BaseException:
            self._timeline.note_setting(self._began_s, None)
            raise
        # Steps that have just become longer would pass for pauses.
        reports_pauses = self._watch is None or (self._watch.reports_pauses and not has_changed)
        outcome = replace(
            outcome,
            drifting=outcome.drifting or self._temperature_unsteady,
            first_step=self._step_at(outcome.measurements[0].spans_s[0][0]),
            pauses=tuple(self._pauses()) if reports_pauses else (),
        )
        self._timeline.forget_intervals()
        return outcome

    def _warm_up(self) -> None:
        monitor, config, timeline = self._monitor, self._config, self._timeline
        is_change = self._setting is None or timeline.setting != self._setting
        if is_change:
            timeline.note_setting(self._began_s, None)
        if timeline.count < _START_UP_STEPS:
            while timeline.count < _START_UP_STEPS:
                self._wait_a_little()
            del timeline.intervals[:_START_UP_STEPS]
        monitor.wait_for_clocks(config.settle_timeout_s)
        self._loaded_s = monitor.now_s()
        timeline.note_setting(self._loaded_s, self._setting)
        while config.temperature_timeout_s and not temperature_is_steady(monitor, self._loaded_s):
            if monitor.now_s() - self._loaded_s > config.temperature_timeout_s:
                self._temperature_unsteady = True
                break
            self._wait_until(monitor.now_s() + 1.0)
        self._start_s = max(monitor.now_s(), self._loaded_s + config.warm_up_s * is_change)

    def _measure_steps(self) -> TrialMeasurement:
        """Only time spent stepping counts towards the limits, so a pause just delays the point."""
        config, wanted_s = self._config, self._config.min_window_s
        while True:
            count = self._timeline.count
            plain = self._plain()
            covered_s = sum(interval.end_s - interval.start_s for interval in plain)
            if covered_s >= wanted_s and len(plain) >= FEWEST_BATCHES:
                is_over = covered_s >= config.max_time_s and len(plain) >= config.steps_if_noisy
                if outcome := self._await_decision(StopReason.TIME_LIMIT if is_over else None):
                    return outcome
                if is_over and covered_s > config.max_time_s + _LONGEST_SILENCE_OF_SENSORS_S:
                    raise GpuError(
                        "The GPU's sensors stopped answering.", "Run `wattsweep doctor`."
                    )
                # Looking ever less often keeps a lucky run of steps from ending the point.
                wanted_s = max(min(1.25 * covered_s, config.max_time_s), 1.1 * covered_s)
            self._wait_until(self._monitor.now_s() + (wanted_s - covered_s) / 2)
            while self._timeline.count == count:
                self._wait_a_little()

    def _keep_watching(self, watch: Watch) -> bool:
        """Whether the job has changed. If so, only its latest steps are left to be measured.

        It ends just after a step, when the GPUs have the steps' setting again.
        """
        timeline = self._timeline
        seen, checked_s = 0, self._began_s
        length = timeline.length_of(self._measurable())
        while True:
            news, seen = timeline.intervals[seen:], len(timeline.intervals)
            now_s = self._monitor.now_s()
            if news and now_s - self._began_s >= watch.duration_s:
                return False
            if watch.until_pause_s is not None and any(
                interval.start_s >= self._began_s - _AFTER_SWITCH_S
                and not length.is_plain(interval)
                and interval.end_s - interval.start_s - length.usual_s >= watch.until_pause_s
                for interval in news
            ):
                return False
            if news and watch.expected_step_s and now_s - checked_s >= _TIME_TO_TELL_S / 2:
                checked_s = now_s
                if since_s := self._changed_since_s(watch.expected_step_s, watch.tolerance):
                    self._start_s = since_s
                    return True
            self._wait_a_little()

    def _changed_since_s(self, expected_s: float, tolerance: float) -> float | None:
        recent: list[Interval] = []
        for interval in reversed(self._timeline.intervals):
            if interval.start_s < self._start_s:
                return None
            recent.append(interval)
            if len(recent) >= _STEPS_TO_TELL and recent[0].end_s - interval.end_s > _TIME_TO_TELL_S:
                break
        length = self._timeline.length_of(recent)
        plain = [interval for interval in recent if length.is_plain(interval)]
        if len(plain) < _STEPS_TO_TELL / 2:
            return None
        step_s = sum(i.end_s - i.start_s for i in plain) / sum(i.work for i in plain)
        noise = _SIGMAS_TO_TELL * _DEVIATIONS_PER_SIGMA * length.deviation_s / length.usual_s
        has_changed = abs(math.log(step_s / expected_s)) > tolerance + noise / len(plain) ** 0.5
        return recent[-1].start_s if has_changed else None

    def _step_at(self, time_s: float) -> float:
        return next(own.first_step for own in self._measurable() if own.end_s > time_s)

    def _measurable(self) -> list[Interval]:
        """The intervals that ran wholly under this trial's setting, after the warm-up."""
        intervals = [own for own in self._timeline.intervals if own.start_s >= self._loaded_s]
        if intervals and intervals[0].unmarked_s < _LONG_STEP_S:
            del intervals[0]
        return [interval for interval in intervals if interval.start_s >= self._start_s]

    def _plain(self) -> list[Interval]:
        if not (intervals := self._measurable()):
            return []
        if self._setting == DEFAULT:
            self._timeline.fit_bounds(intervals)
        length = self._timeline.length_of(intervals)
        plain = [interval for interval in intervals if length.is_plain(interval)]
        if not self._switched_s:
            return plain
        switched_s = np.array([-math.inf, *self._switched_s])
        last_s = switched_s[switched_s.searchsorted([own.end_s for own in plain]) - 1]
        # A step long enough is hardly touched by a clock that arrives late.
        return [
            own
            for own, own_last_s in zip(plain, last_s, strict=True)
            if own.start_s - own_last_s >= _AFTER_SWITCH_S - 0.1 * length.usual_s
        ]

    def _await_decision(self, forced: StopReason | None) -> TrialMeasurement | None:
        """The last step counts once the sensors have ticked after it."""
        length = self._timeline.recent_length
        if length and length.usual_s > _LONG_STEP_S:
            self._wait_until(self._timeline.resumed_s + 1.5 * self._period_s)
        return self._decide(forced)

    def _decide(self, forced: StopReason | None) -> TrialMeasurement | None:
        if not (plain := self._plain()):
            return None
        segments: list[Segment] = []
        for interval in plain:
            if segments and segments[-1].end_s == interval.start_s:
                segments[-1] = replace(segments[-1], end_s=interval.end_s)
            else:
                segments.append(Segment(interval.start_s, interval.start_s, interval.end_s))
        done = {own.start_s: own.first_step for own in plain}
        done |= {own.end_s: own.first_step + own.work for own in plain}
        events = np.array(sorted(done.items()))
        # Steps that are long or much interrupted would lose too much if they were cut at ticks.
        segment_s = sum(segment.end_s - segment.start_s for segment in segments) / len(segments)
        at_events = self._timeline.length_of(plain).usual_s > 2 * self._period_s or (
            len(segments) > 1 and segment_s < 10 * self._period_s
        )
        windowers = [
            Windower(trace, profile, events, cuts_at_events=at_events)
            for trace, profile in zip(self._monitor.traces(), self._monitor.profiles, strict=True)
        ]
        return decide(windowers, segments, self._config, "step", forced)

    def _pauses(self) -> Iterator[Pause]:
        """All that have ended since the last trial, also while no trial was under way."""
        timeline, own_length = self._timeline, self._timeline.length_of(self._measurable())
        lengths = (own_length, self._earlier_length or own_length)
        longer = max(lengths, key=lambda length: length.usual_s)
        for interval in timeline.intervals:
            for name, start_s, end_s in interval.marked:
                spans_s = ((start_s, end_s),)
                setting = timeline.setting_during(spans_s)
                yield Pause(name, spans_s, 0.0, 0.0, interval.first_step, setting)
            length = own_length if interval.start_s >= self._loaded_s else longer
            if interval.unmarked_s > length.longest_s(interval.work):
                around_s = _around_marks(interval)
                # The step that shares the interval ran at the setting of its end.
                step = own_length if interval.end_s > self._loaded_s else lengths[1]
                margin_s = Z_95 * _DEVIATIONS_PER_SIGMA * step.deviation_s
                setting = timeline.setting_during(around_s)
                step_s = step.expected_s(interval.work)
                yield Pause(None, around_s, step_s, margin_s, interval.first_step, setting)

    def _switch(self, setting: Setting) -> None:
        self._monitor.switch(setting)
        self._switched_s.append(now_s := self._monitor.now_s())
        self._timeline.note_setting(now_s, None if self._setting is None else setting)

    def _wait_until(self, end_s: float) -> None:
        while (left_s := end_s - self._monitor.now_s()) > 1e-9:
            self._wait(min(left_s, _LONGEST_POLL_S))

    def _wait_a_little(self) -> None:
        silent_s = self._monitor.now_s() - self._began_s
        self._wait(min(max(0.01, silent_s / 50), _LONGEST_POLL_S))

    def _wait(self, duration_s: float) -> None:
        self._monitor.wait(duration_s)
        now_s = self._monitor.now_s()
        if self._timeline.listen():
            self._heard_s = now_s
        if self._job.poll() is not None:
            raise JobEndedError
        if self._follower is not None:
            self._follower.update(now_s)
        elif now_s - self._heard_s > _LONGEST_SILENCE_S and self._timeline.phase is None:
            raise WorkloadFailedError(
                f"The job reported no step for {_LONGEST_SILENCE_S:.0f} s.",
                "Check that it is not hung, and mark long pauses with wattsweep.phase().",
            )


def _may_be_warming_up(outcome: TrialMeasurement, config: MeterConfig) -> bool:
    """Caches, allocators and data loaders make a job's early steps slow or uneven."""
    return bool(config.steps_if_noisy) and (
        outcome.drifting or outcome.stop_reason is not StopReason.PRECISE
    )


def _around_marks(interval: Interval) -> Sequence[tuple[float, float]]:
    starts_s = [interval.start_s, *(span.end_s for span in interval.marked)]
    ends_s = [*(span.start_s for span in interval.marked), interval.end_s]
    return tuple(zip(starts_s, ends_s, strict=True))
