"""Gives each phase of a job its setting, and the default to a phase that nobody has measured."""

from collections.abc import Callable

from wattsweep_agents.meter.measurement import MeterInput
from wattsweep_agents.meter.step_length import SHORTEST_PAUSE_S
from wattsweep_agents.meter.timeline import JobTimeline
from wattsweep_core.jobs import CommandJob, Execution, PhaseMark, ProgressEvent
from wattsweep_core.phases import PhaseSettings
from wattsweep_core.setting import Setting

_PAUSE_SLACK = 1.3  # a pause that was measured may take this much longer another time


class PhaseFollower:
    """The GPUs have the steps' setting when it is made. Call `update` after each `listen`."""

    def __init__(
        self, timeline: JobTimeline, settings: PhaseSettings, switch: Callable[[Setting], object]
    ) -> None:
        self._timeline, self._settings, self._switch = timeline, settings, switch
        self._in_force = settings.steps

    def update(self, now_s: float) -> None:
        if (due := self._due(now_s)) != self._in_force:
            self._switch(due)
            self._in_force = due

    def _due(self, now_s: float) -> Setting:
        timeline, settings = self._timeline, self._settings
        if now_s - timeline.resumed_s < settings.patience_s:
            return settings.steps
        if (phase := timeline.phase) is not None:
            if phase.name is not None and phase.name in settings.marked:
                return settings.marked[phase.name]
            return settings.default if now_s - phase.time_s >= SHORTEST_PAUSE_S else self._in_force
        overdue_s = now_s - timeline.resumed_s - _PAUSE_SLACK * settings.longest_pause_s
        if overdue_s < SHORTEST_PAUSE_S or (length := timeline.recent_length) is None:
            return settings.steps
        return settings.default if overdue_s > length.longest_s() else settings.steps


class FollowedJob:
    """A CommandJob that is measured as one execution, while its phases get their settings."""

    def __init__(self, job: CommandJob, settings: PhaseSettings, monitor: MeterInput) -> None:
        self._job, self._monitor = job, monitor
        self._timeline = JobTimeline(job)
        self._follower = PhaseFollower(self._timeline, settings, monitor.switch)

    def take_progress(self) -> list[ProgressEvent]:
        """Nothing: its steps only tell where it is."""
        self._timeline.listen()
        self._timeline.forget_intervals()
        self._follower.update(self._monitor.now_s())
        return []

    def take_marks(self) -> list[PhaseMark]:
        return []

    def launch(self) -> None:
        self._job.launch()

    def poll(self) -> Execution | None:
        return self._job.poll()

    def take_output(self) -> str:
        return self._job.take_output()

    def process_ids(self) -> frozenset[int]:
        return self._job.process_ids()

    def close(self) -> None:
        self._job.close()
