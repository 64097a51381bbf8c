"""A job's time between its steps, and which of that time is pauses."""

import math
from collections import defaultdict, deque
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from wattsweep_agents.sampling.trace import Floats
from wattsweep_core.jobs import CommandJob, PhaseMark, ProgressEvent
from wattsweep_core.setting import Setting

# Anything shorter is too short for the sensors, and counts as a part of its step.
SHORTEST_PAUSE_S = 0.3
_LEAST_PAUSE_IN_STEPS = 0.5
_LEAST_PAUSE_IN_DEVIATIONS = 12  # median absolute ones, so 8 standard deviations
_SHORTEST_INTERVAL_S = 0.015  # quicker steps are joined, which bounds the memory
_RECENT_INTERVALS = 64
_LEAST_SHARE_AT_ONE_SETTING = 0.9


class MarkedSpan(NamedTuple):
    name: str
    start_s: float
    end_s: float


class Interval(NamedTuple):
    """From the end of one step to the end of the next, with all that the job did between."""

    start_s: float
    end_s: float
    first_step: float
    work: float
    marked: tuple[MarkedSpan, ...] = ()

    @property
    def unmarked_s(self) -> float:
        return self.end_s - self.start_s - sum(span.end_s - span.start_s for span in self.marked)


class StepLength(NamedTuple):
    """What an ordinary step takes. Medians, so that pauses do not move it."""

    usual_s: float
    s_per_work: float
    deviation_s: float

    @classmethod
    def of(cls, intervals: Sequence[Interval]) -> "StepLength":
        lengths_s = np.array([interval.unmarked_s for interval in intervals])
        work = np.array([interval.work for interval in intervals])
        usual_s, s_per_work = _low_median(lengths_s), _low_median(lengths_s / work)
        # Where the work varies, the time may follow it, or be padded to one length.
        deviation_s = min(_low_median(abs(lengths_s - own)) for own in (usual_s, s_per_work * work))
        return cls(usual_s, s_per_work, deviation_s)

    def expected_s(self, work: float) -> float:
        return max(self.usual_s, self.s_per_work * work)

    def longest_s(self, work: float = 0.0) -> float:
        """An interval that is longer than this holds a pause."""
        expected_s = self.expected_s(work)
        return expected_s + max(
            SHORTEST_PAUSE_S,
            _LEAST_PAUSE_IN_STEPS * expected_s,
            _LEAST_PAUSE_IN_DEVIATIONS * self.deviation_s,
        )

    def is_plain(self, interval: Interval) -> bool:
        return not interval.marked and interval.unmarked_s <= self.longest_s(interval.work)


def _low_median(values: Floats) -> float:
    return float(np.sort(values)[(len(values) - 1) // 2])


class JobTimeline:
    """Follows one launch of a job. `intervals` grows until they are forgotten."""

    def __init__(self, job: CommandJob) -> None:
        self.intervals: list[Interval] = []
        self.count = 0  # of all the intervals so far
        self.phase: PhaseMark | None = None  # the marked phase that the job is in now
        self.resumed_s = -math.inf  # the last step, or the end of a phase after it
        self._job = job
        self._recent: deque[Interval] = deque(maxlen=_RECENT_INTERVALS)
        self._recent_length: StepLength | None = None
        self._marked: list[MarkedSpan] = []
        self._begun: ProgressEvent | None = None  # the start of the next interval
        self._reported = self._done = 0.0
        self._steps_outside_phases = False
        self._stepping_phases: set[str] = set()
        self._settings: list[tuple[float, Setting | None]] = [(-math.inf, None)]

    @property
    def recent_length(self) -> StepLength | None:
        if self._recent_length is None and len(self._recent) >= 3:
            self._recent_length = StepLength.of(self._recent)
        return self._recent_length

    @property
    def setting(self) -> Setting | None:
        return self._settings[-1][1]

    def note_setting(self, since_s: float, setting: Setting | None) -> None:
        """What the job's GPUs have had since then; None if that is not known."""
        self._settings = [*(own for own in self._settings if own[0] < since_s), (since_s, setting)]

    def setting_during(self, spans_s: Sequence[tuple[float, float]]) -> Setting | None:
        """None unless one setting was in force for nearly all the time."""
        held_s: dict[Setting | None, float] = defaultdict(float)
        ends_s = [*(since_s for since_s, _ in self._settings[1:]), math.inf]
        for (since_s, setting), until_s in zip(self._settings, ends_s, strict=True):
            for start_s, end_s in spans_s:
                held_s[setting] += max(min(end_s, until_s) - max(start_s, since_s), 0.0)
        least_s = _LEAST_SHARE_AT_ONE_SETTING * sum(held_s.values())
        return next((setting for setting, own_s in held_s.items() if own_s >= least_s), None)

    def forget_intervals(self) -> None:
        self.intervals = []
        since_s = self._begun.time_s if self._begun else -math.inf
        first = sum(own[0] <= since_s for own in self._settings) - 1
        del self._settings[: max(first, 0)]

    def listen(self) -> bool:
        """Whether the job has reported anything. Raises if it has failed."""
        news: list[ProgressEvent | PhaseMark] = [*self._job.take_progress()]
        news += self._job.take_marks()
        for item in sorted(news, key=lambda item: item.time_s):
            if isinstance(item, PhaseMark):
                self._on_mark(item)
            else:
                self._on_step(item)
        return bool(news)

    def _on_mark(self, mark: PhaseMark) -> None:
        left = self.phase
        if left and left.name and mark.time_s - left.time_s >= SHORTEST_PAUSE_S:
            self._marked.append(MarkedSpan(left.name, left.time_s, mark.time_s))
            self.resumed_s = mark.time_s
        is_pause = mark.name is not None and mark.name not in self._stepping_phases
        self.phase = mark if is_pause else None

    def _on_step(self, event: ProgressEvent) -> None:
        work, self._reported = event.done - self._reported, event.done
        if self.phase is None:
            self._steps_outside_phases |= not self._stepping_phases
        elif self._steps_outside_phases:
            return  # such as the batches of an evaluation, which are not like the others
        else:
            # A job that has never stepped outside a phase has marked its training too.
            self._stepping_phases.add(self.phase.name or "")
            self.phase = None
        self._done += work
        self.resumed_s = event.time_s
        if (begun := self._begun) is not None:
            if event.time_s - begun.time_s < _SHORTEST_INTERVAL_S or self._done <= begun.done:
                return
            work = self._done - begun.done
            interval = Interval(begun.time_s, event.time_s, begun.done, work, tuple(self._marked))
            self.intervals.append(interval)
            self._recent.append(interval)
            self._recent_length = None
            self.count += 1
        self._begun, self._marked = ProgressEvent(event.time_s, self._done), []
