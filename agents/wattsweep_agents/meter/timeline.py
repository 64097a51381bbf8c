"""A job's time between its steps, and which of that time is pauses."""

import math
from collections import defaultdict, deque
from collections.abc import Sequence

from wattsweep_agents.meter.step_length import (
    SHORTEST_PAUSE_S,
    Interval,
    MarkedSpan,
    PauseBounds,
    StepLength,
)
from wattsweep_core.jobs import CommandJob, PhaseMark, ProgressEvent
from wattsweep_core.setting import Setting

_SHORTEST_INTERVAL_S = 0.015  # quicker steps are joined, which bounds the memory
_RECENT_INTERVALS = 64
_LEAST_SHARE_AT_ONE_SETTING = 0.9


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
        self._bounds = PauseBounds()
        self._marked: list[MarkedSpan] = []
        self._begun: ProgressEvent | None = None  # the start of the next interval
        self._reported = self._done = 0.0
        self._steps_outside_phases = False
        self._stepping_phases: set[str] = set()
        self._settings: list[tuple[float, Setting | None]] = [(-math.inf, None)]

    @property
    def recent_length(self) -> StepLength | None:
        if self._recent_length is None and len(self._recent) >= 3:
            self._recent_length = self.length_of(self._recent)
        return self._recent_length

    def length_of(self, intervals: Sequence[Interval]) -> StepLength:
        return StepLength.of(intervals, self._bounds)

    def fit_bounds(self, intervals: Sequence[Interval]) -> None:
        """To intervals that ran at the default."""
        self._bounds, self._recent_length = self._bounds.after(intervals), None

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
