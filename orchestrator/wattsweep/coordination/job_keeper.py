"""Owns the user's job, so that it runs once and to its own end whatever happens to the run."""

import math
import signal
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime, timedelta

from wattsweep.coordination.recorder import Recorder
from wattsweep.engines.inline import InlineEngine
from wattsweep.plans.fleet import GpuGroup
from wattsweep.plans.resolve import ResolvedPlan
from wattsweep.signals import ENDING
from wattsweep.updates import GpuReleased, JobEnded, Printed
from wattsweep_agents.kept_job import KeptJob
from wattsweep_agents.local_gpu import HeldGpu
from wattsweep_agents.messages import RunTrial
from wattsweep_agents.meter.points import flagged, without_clock_flags
from wattsweep_agents.meter.presets import MeterConfig
from wattsweep_agents.meter.whole_job import WholeJobMeter
from wattsweep_core.errors import (
    AgentLostError,
    ExitCode,
    RestoreError,
    WattsweepError,
    WorkloadFailedError,
    WorkloadSkippedError,
)
from wattsweep_core.flags import Flag
from wattsweep_core.point import Point
from wattsweep_core.quantities import counted, quantity
from wattsweep_core.schema import points_to_batch
from wattsweep_core.setting import DEFAULT
from wattsweep_core.specs import CommandSpec
from wattsweep_core.threads import in_daemon_thread

_POLL_S = 0.1
_RESTORE_EVERY_S = 10.0
_LONGEST_TRIAL_AFTER_END_S = 20.0  # the meter itself waits up to 10 s for silent sensors
_LONGEST_WAIT_FOR_LAUNCH_S = 60.0
_RESTORE_AFTER_SIGTERM_S = 0.5  # most jobs have ended by then, with their setting throughout
_LATE_SIGNAL_S = 5.0  # a batch system's signal may end the job before it reaches us
_LONGEST_ROUND_S = 1.0  # a longer one is a stall of ours, and no agent's fault


class JobIsEndingError(WattsweepError):
    """SIGKILL follows SIGTERM, and may take the guards too, so the GPUs go back before it."""


class JobKeeper:
    """There is a job for each group, which usually means one."""

    def __init__(
        self,
        resolved: ResolvedPlan,
        spec: CommandSpec,
        config: MeterConfig,
        recorder: Recorder,
        engine: InlineEngine,
    ) -> None:
        self._resolved, self._spec, self._config, self._recorder = resolved, spec, config, recorder
        self._commands = {g: engine.open_command(spec, g.uuids) for g in resolved.groups}
        self.jobs = {g: KeptJob(c, config.repeats or 1) for g, c in self._commands.items()}
        self.ends: list[JobEnded] = []
        self._gpus: Mapping[str, HeldGpu] = {}
        self._released: set[str] = set()
        self._meters: dict[GpuGroup, WholeJobMeter] = {}
        self._is_seeing_out = False
        self._kill_at_s = self._sigterm_s = math.inf
        self._tended_s, self._jobless_s = time.monotonic(), 0.0

    @property
    def exit_code(self) -> int | None:
        """That of the first job to fail, or else 0. None if none has ended."""
        codes = [_exit_code(job) for job in self.jobs.values() if job.ended]
        return next(filter(None, codes), 0) if codes else None

    def watch(self, gpus: Mapping[str, HeldGpu]) -> None:
        self._gpus = gpus
        for group, job in self.jobs.items():
            self._meters[group] = WholeJobMeter(job, [gpus[uuid] for uuid in group.uuids])

    def send_signal(self, number: int, *, to_group: bool) -> bool:
        """Called in a signal handler. After SIGTERM only `--grace` limits the job's time."""
        jobs, now_s = self.jobs.values(), time.monotonic()
        if not [job for job in jobs if job.send_signal(number, to_group=to_group)]:
            return False
        for job in jobs if number in ENDING else ():
            job.launch_no_more()
        if number == signal.SIGTERM:
            self._sigterm_s = min(self._sigterm_s, now_s)
            if (grace_s := self._resolved.plan.grace) is not None:
                self._kill_at_s = self._sigterm_s + grace_s
        return not all(job.ended and now_s - job.ended.end_s > _LATE_SIGNAL_S for job in jobs)

    def tend(self) -> None:
        """Call it at least once a second."""
        for group, command in self._commands.items():
            if text := command.take_output():
                self._recorder(Printed(text))
            for text in command.take_notes():
                self._recorder.note(text)
            self._meters[group].bound_memory()
        if time.monotonic() >= self._kill_at_s:
            self._kill_at_s = math.inf
            self.send_signal(signal.SIGKILL, to_group=True)

    def require_progress(self) -> None:
        """An agent may hang for as long as the job runs, but not for long before or after it."""
        jobs, since_s, self._tended_s = self.jobs.values(), self._tended_s, time.monotonic()
        self._jobless_s += min(self._tended_s - since_s, _LONGEST_ROUND_S)
        if any(job.is_running for job in jobs):
            self._jobless_s = 0.0
        is_over = all(job.is_over for job in jobs)
        if self._jobless_s > (
            _LONGEST_TRIAL_AFTER_END_S if is_over else _LONGEST_WAIT_FOR_LAUNCH_S
        ):
            raise AgentLostError("The agent is stuck in a call to the driver.")

    def require_no_sigterm(self) -> None:
        is_due = time.monotonic() - self._sigterm_s >= _RESTORE_AFTER_SIGTERM_S
        if is_due and any(job.is_running for job in self.jobs.values()):
            raise JobIsEndingError("SIGTERM has been passed on to the job.")

    def wait(self, duration_s: float) -> None:
        """While no trial is under way. It returns early if no job runs."""
        end_s = time.monotonic() + duration_s
        while time.monotonic() < end_s and any(job.is_running for job in self.jobs.values()):
            for group, job in self.jobs.items():
                with suppress(WorkloadFailedError):
                    if self._is_seeing_out:  # or the next trial takes them
                        job.take_progress()
                        job.take_marks()
                self._meters[group].take_samples()
            self.tend()
            time.sleep(_POLL_S)

    def see_out(self, trials: Mapping[GpuGroup, RunTrial]) -> None:
        """Once the trials are over or called off: put the GPUs back, and wait for the job's end.

        `trials` are the last that each group was given.
        """
        self._is_seeing_out = True
        self._release_gpus()
        for job in self.jobs.values():
            if job.launched_s is None:
                with suppress(WorkloadSkippedError):
                    job.launch()
            job.launch_no_more()
        while any(job.is_running for job in self.jobs.values()):
            try:
                self.wait(_RESTORE_EVERY_S)
            except Exception:  # nothing that is left to fail is worth the job
                time.sleep(_POLL_S)
            self._release_gpus()
        with suppress(Exception):
            self.tend()
        for group, job in self.jobs.items():
            if job.ended is not None:
                points: Sequence[Point] = ()
                try:
                    points = self._whole_job(group, trials.get(group))
                except Exception as error:  # its exit code is still passed on
                    self._recorder.note(f"The job's time and energy are unknown: {error!r}.")
                self.ends.append(JobEnded(_exit_code(job), points))
                self._recorder(self.ends[-1])

    def close(self) -> None:
        """Ends a job that still runs, which only the caller's own interruption leads to."""
        for group, command in self._commands.items():
            self.jobs[group].launch_no_more()
            command.close()

    def _release_gpus(self) -> None:
        """Not through the agents, which may hang. A failure is reported at the run's end."""
        held = {uuid: gpu for uuid, gpu in self._gpus.items() if uuid not in self._released}
        releases = {uuid: in_daemon_thread(gpu.release) for uuid, gpu in held.items()}
        for uuid, release in releases.items():
            if (error := release.exception()) is None:
                self._released.add(uuid)
                self._recorder(GpuReleased(uuid))
            elif isinstance(error, RestoreError) and error.cause not in self._recorder.notes:
                self._recorder.note(error.cause)

    def _whole_job(self, group: GpuGroup, trial: RunTrial | None) -> Sequence[Point]:
        """Under `measure` and `run` it is the trial's result, or else is stored in its place."""
        is_one_trial = bool(self._config.repeats)
        if is_one_trial and (
            own := [p for p in self._recorder.points if p.gpu_uuid in group.uuids]
        ):
            return own
        if trial is None or not is_one_trial:
            age_s = time.monotonic() - (self.jobs[group].launched_s or 0.0)
            trial = RunTrial(
                f"c{group.number}-job",
                self._spec,
                dict.fromkeys(group.uuids, DEFAULT),
                self._config,
                seed=0,
                started_at=datetime.now(UTC) - timedelta(seconds=age_s),
            )
        points = self._meters[group].points([trial.blank_point(gpu) for gpu in group.gpus])
        points = [
            point
            if point.setting == DEFAULT
            else flagged(without_clock_flags(point), Flag.SETTING_LAPSED)
            for point in points
        ]
        if is_one_trial:
            self._recorder.add_trials([points_to_batch(points, self._recorder.latency_columns)])
            return points
        failure = self.jobs[group].failure
        how = f"{failure.cause.splitlines()[0]} " if failure else ""
        self._recorder.note(how + _in_words(points))
        return [replace(point, phase=None) for point in points]


def _in_words(points: Sequence[Point]) -> str:
    text = f"The whole job took {quantity(points[0].time_s, 's')}"
    energies_j = [point.energy_j for point in points if point.energy_j is not None]
    if len(energies_j) < len(points):
        return f"{text}. Its energy is unknown, since a GPU's sensors gave none."
    return f"{text} and {quantity(sum(energies_j), 'J')} on {counted(len(points), 'GPU')}."


def _exit_code(job: KeptJob) -> int:
    return (job.failure.child_exit_code or ExitCode.FAILED) if job.failure else 0
