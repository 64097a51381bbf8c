"""A job that stays on its GPUs from one trial to the next, and the way it is measured."""

import random
from collections.abc import Sequence, Set

from wattsweep_agents.backends.backend import JobHost
from wattsweep_agents.idle_gpus import IdleGpus
from wattsweep_agents.kept_job import KeptJob
from wattsweep_agents.local_gpu import GpuHandle
from wattsweep_agents.messages import RunTrial
from wattsweep_agents.meter.executions import ExecutionMeter, StepsAppearedError
from wattsweep_agents.meter.measurement import MeterInput, StopReason, TrialMeasurement
from wattsweep_agents.meter.pauses import PauseRows
from wattsweep_agents.meter.steady import SteadyMeter
from wattsweep_agents.meter.steps import JobEndedError, StepMeter
from wattsweep_agents.meter.timeline import JobTimeline
from wattsweep_agents.phase_follower import FollowedJob
from wattsweep_agents.tenant_watch import Occupants, TenantWatch
from wattsweep_agents.tenants import Processes
from wattsweep_core.clock import Clock
from wattsweep_core.errors import WorkloadFailedError
from wattsweep_core.jobs import CommandJob, LoopingJob, UserCommand
from wattsweep_core.specs import CommandSpec, ServerSpec, WorkloadSpec
from wattsweep_core.work import Work


class RunningWorkload:
    def __init__(
        self,
        gpu: JobHost,
        spec: WorkloadSpec,
        handles: Sequence[GpuHandle],
        ours: Set[int],
        kept: KeptJob | None = None,
    ) -> None:
        """`ours` worked for the last workload, and may go on to work for this one."""
        self.spec, self.opened_s = spec, gpu.clock.now_s()
        described = [handle.describe() for handle in handles]
        before = [handle.poll(True, await_sampler=False).processes for handle in handles]
        occupants = [
            Occupants(own.idle, own.active | (listing.at_work(own.idle) - ours))
            for own, listing in zip(described, before, strict=True)
        ]
        positions_by_node: dict[str, list[int]] = {}
        for position, own in enumerate(described):
            positions_by_node.setdefault(own.info.node, []).append(position)
        self._kept = kept
        self._job = kept or gpu.open_job(spec, [own.info.uuid for own in described])
        self.idle_gpus = IdleGpus([own.idle for own in described])
        self._notes: list[str] = []
        self._watches = []
        for positions in positions_by_node.values():
            if isinstance(spec, ServerSpec):
                watch = TenantWatch.of_server([before[position] for position in positions])
            else:
                children = None if described[0].is_remote else self._job.process_ids
                watch = TenantWatch([occupants[position] for position in positions], children)
            self._watches.append((positions, watch))
        self._command = self._job if isinstance(self._job, CommandJob) else None
        self._in_steps: bool | None = None  # unknown until the command has first run
        self._running = self._has_stepped = False
        self._timeline: JobTimeline | None = None  # of the present launch
        self.pause_rows = PauseRows()
        self._usual_s: float | None = None  # the longest that an execution has taken

    @property
    def work(self) -> Work | None:
        return self._job.work if isinstance(self._job, LoopingJob) else None

    @property
    def makes_steps(self) -> bool:
        return self._has_stepped

    @property
    def can_be_measured_again(self) -> bool:
        return self._running or not (self._kept or getattr(self.spec, "runs_once", False))

    def measure(self, monitor: MeterInput, trial: RunTrial, rng: random.Random) -> TrialMeasurement:
        command, config = self._command, trial.config
        if command is None:
            per = self.spec.metric if isinstance(self.spec, ServerSpec) else "iteration"
            return SteadyMeter(monitor, self._job, config, rng, per).measure()
        if self._in_steps:
            return self._measure_steps(command, monitor, trial)
        if config.repeats and trial.watch and trial.watch.phases:
            command = FollowedJob(command, trial.watch.phases, monitor)
        first_ever, self._in_steps = self._in_steps is None, False
        try:
            meter = ExecutionMeter(monitor, command, config, rng, self._note_no_steps)
            outcome = meter.measure(first_ever=first_ever, usual_s=self._usual_s)
            if not getattr(self.spec, "timeout_s", None) and (time := outcome.measurements[0].time):
                self._usual_s = max(self._usual_s or 0.0, time.value)
        except StepsAppearedError:
            self._running = self._has_stepped = True
            self._timeline = None
            try:
                outcome = self._steps_of_this_launch(command, monitor, trial)
                self._in_steps = True
            except JobEndedError:
                # Too short for even one point, so whole executions serve better.
                self._has_stepped = False
                self._note_restart("before one setting had been measured")
                outcome = ExecutionMeter(monitor, command, config, rng).measure(first_ever=False)
        return outcome

    def outlives_fault(self) -> bool:
        """After a fault that is not the job's own: whether it runs on, for the next trial."""
        try:
            is_running = self._command is not None and self._command.poll() is None
        except WorkloadFailedError:
            is_running = False
        if self._kept is not None:
            is_running = self._kept.is_running
            self._has_stepped |= is_running  # it cannot be measured from its start any more
            self._in_steps = self._in_steps or None
        self._running = is_running and bool(self._in_steps or self._has_stepped)
        self._in_steps = self._running or self._in_steps
        return self._running or self._kept is not None

    def observe(self, listings: Sequence[Processes], now_s: float) -> None:
        self.idle_gpus.observe(listings, now_s)
        if isinstance(self._job, KeptJob | UserCommand):
            self._job.note_gpu_use(is_idle=not any(own.is_loaded or own.busy for own in listings))

    def take_notes(self) -> list[str]:
        if self._kept is None and isinstance(self._job, UserCommand):  # or its owner takes them
            self._notes += self._job.take_notes()
        notes, self._notes = self._notes, []
        return notes

    def take_output(self) -> str:
        return self._command.take_output() if self._command else ""

    def tenants(self, listings: Sequence[Processes], clock: Clock) -> list[Set[int]]:
        """For each GPU, the processes on it that are somebody else's."""
        found: dict[int, Set[int]] = {}
        for positions, watch in self._watches:
            own = watch.tenants([listings[position] for position in positions], clock)
            found.update(zip(positions, own, strict=True))
        return [found[position] for position in range(len(listings))]

    @property
    def adopted(self) -> set[int]:
        return {pid for _, watch in self._watches for pid in watch.adopted}

    @property
    def is_unsure_of_tenants(self) -> bool:
        return any(watch.is_unsure for _, watch in self._watches)

    @property
    def works_between_trials(self) -> bool:
        return self._running or isinstance(self.spec, ServerSpec)

    @property
    def warning_of_end(self) -> str | None:
        """For the user, if `close` is about to end a job that is making steps."""
        if self._kept or not (self._has_stepped and self._job.process_ids()):
            return None
        assert isinstance(self.spec, CommandSpec)
        return (
            f"The job is sent SIGTERM, and has {self.spec.grace_s:g} s to save its work (--grace). "
            "With --keep-running it would run to its own end."
        )

    def close(self) -> None:
        self._job.close()

    def _note_no_steps(self) -> None:
        if self._kept is None and isinstance(self.spec, CommandSpec) and self.spec.counts_steps:
            self._notes.append(
                "The job reported no steps, so it is started again from its beginning, several "
                "times for each setting."
            )

    def _note_restart(self, when: str) -> None:
        if self._kept is None:
            self._notes.append(f"The job ended {when}, so it is started again from its beginning.")

    def _measure_steps(
        self, command: CommandJob, monitor: MeterInput, trial: RunTrial
    ) -> TrialMeasurement:
        """A command that has ended is launched again."""
        if self._running:
            try:
                return self._steps_of_this_launch(command, monitor, trial)
            except JobEndedError:
                pass
        self._note_restart("before the last setting had been measured")
        command.launch()
        self._running, self._timeline = True, None
        try:
            return self._steps_of_this_launch(command, monitor, trial)
        except JobEndedError:
            raise WorkloadFailedError(
                f"{self.spec.name} ended before enough of its steps had been measured.",
                "Let it run for more steps, or use --preset quick.",
            ) from None

    def _steps_of_this_launch(
        self, command: CommandJob, monitor: MeterInput, trial: RunTrial
    ) -> TrialMeasurement:
        self._running, self._timeline = False, self._timeline or JobTimeline(command)
        settings = set(trial.settings.values())
        setting = settings.pop() if len(settings) == 1 else None
        meter = StepMeter(monitor, command, self._timeline, trial.config, setting, trial.watch)
        outcome = meter.measure()
        self._running = outcome.stop_reason is not StopReason.JOB_ENDED
        return outcome
