"""What `measure`, `tune` and `govern` share while they follow a server: its rows and its notes."""

import math
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager

from wattsweep.coordination.recorder import Recorder
from wattsweep.plans.plan import Plan
from wattsweep.plans.resolve import ResolvedPlan
from wattsweep.serving.attach import Attached
from wattsweep.serving.loop import Controller, Gpus, Step, follow_server
from wattsweep.serving.rows import Tally, latency_columns
from wattsweep.updates import LiveReading, Progress, RunStarted, TrialStarted
from wattsweep_agents.host.share import HostPower, HostShare, with_host
from wattsweep_core.errors import WorkloadFailedError
from wattsweep_core.point import Phase, Point
from wattsweep_core.quantities import rough_duration
from wattsweep_core.schema import points_to_batch
from wattsweep_core.setting import Setting

_SHOW_EVERY_S = 1.0
_PROGRESS_STEP_S = 5.0
_REPEAT_AFTER_S = 600.0


class Visit:
    def __init__(
        self, server: Attached, resolved: ResolvedPlan, gpus: Gpus, recorder: Recorder
    ) -> None:
        self.server, self.plan, self.gpus, self.recorder = server, resolved.plan, gpus, recorder
        self.resolved = resolved
        self.infos = [spec.info for spec in resolved.gpu_specs]
        self._tallies: dict[Setting, Tally] = {}
        self._trials = 0
        self._told_s = -math.inf

    def steps(
        self,
        controller: Controller,
        duration_s: float,
        *,
        steers: bool = True,
        patience_s: float = math.inf,
    ) -> Iterator[Step]:
        """Fails once the page has told nothing for `patience_s`."""
        server, shown_s, seen_s = self.server, -math.inf, 0.0
        for step in follow_server(
            server.fetch,
            server.reader,
            self.gpus,
            controller,
            server.clock,
            duration_s,
            steers=steers,
        ):
            if step.traffic is not None:
                seen_s = step.elapsed_s
                if step.turn_setting not in self._tallies:
                    self._tallies[step.turn_setting] = Tally(self.infos)
                self._tallies[step.turn_setting].add(step, step.traffic)
            elif step.problem:
                self._tell_problem(step.problem, step.elapsed_s - seen_s, patience_s)
            if step.elapsed_s - shown_s >= _SHOW_EVERY_S:
                shown_s = step.elapsed_s
                self._show(step, duration_s)
            yield step

    def store_rows(self, phase: Phase | None, host: HostPower | None = None) -> None:
        """Of all the reads since the last call."""
        tallies, self._tallies = self._tallies, {}
        batches = []
        for setting, tally in tallies.items():
            self._trials += 1
            blank = Point(
                trial_id=f"t{self._trials}",
                workload=self.server.name,
                source=self.infos[0].source,
                phase=phase,
                per=self.server.reader.series.per,
            )
            points = [with_host(p, host) for p in tally.points(blank, setting, self.plan.targets)]
            batches.append(points_to_batch(points, self.recorder.latency_columns))
        self.recorder.add_trials(batches)

    def _tell_problem(self, problem: str, lasted_s: float, patience_s: float) -> None:
        cause = f"{self.server.url} cannot be relied on: {problem}."
        if lasted_s >= patience_s:
            raise WorkloadFailedError(
                f"{cause} That has lasted for {rough_duration(lasted_s)}.",
                "Check that the server is still running, and that --gpus names its GPUs.",
            )
        if (now_s := self.server.clock.now_s()) - self._told_s >= _REPEAT_AFTER_S:
            self._told_s = now_s
            effect = "That time is left out" if self.plan.observe else "The default is in force"
            self.recorder.note(f"{cause} {effect} until it is back.")

    def _show(self, step: Step, duration_s: float) -> None:
        self.recorder(TrialStarted(self.infos, self.server.name, step.setting))
        for gpu, reading in zip(self.infos, step.use.readings, strict=True):
            self.recorder(LiveReading(gpu.uuid, reading, None))
        if duration_s < math.inf:
            done, total = (math.ceil(s / _PROGRESS_STEP_S) for s in (step.elapsed_s, duration_s))
            self.recorder(Progress(min(done, total), total, max(duration_s - step.elapsed_s, 0.0)))


@contextmanager
def visiting(
    server: Attached,
    resolved: ResolvedPlan,
    gpus: AbstractContextManager[Gpus],
    recorder: Recorder,
    phase: Phase | None,
) -> Iterator[Visit]:
    """However the block ends, the GPUs are put back first, and then the rows are stored."""
    signals = list(server.reader.series.signals)
    recorder.latency_columns = latency_columns(signals, resolved.plan.targets)
    visit, reached_the_end, began_s = None, False, server.clock.now_s()
    # Turns are shorter than a host's meter may lag, so every row gets the mean of the whole visit.
    real = [spec.info.uuid for spec in resolved.gpu_specs if spec.info.source.is_measured]
    host = HostShare(real if phase is not Phase.HOLD else ())
    try:
        with gpus as held:
            recorder.begin(resolved)
            visit = Visit(server, resolved, held, recorder)
            recorder(RunStarted(visit.infos, exports_gpus=True))
            yield visit
            reached_the_end = True
    finally:
        try:
            if visit is not None:
                visit.store_rows(phase, host.power([(began_s, server.clock.now_s())]))
        finally:
            host.close()
            recorder.finish(reached_the_end=reached_the_end)


@contextmanager
def exporting(plan: Plan, recorder: Recorder) -> Iterator[None]:
    with ExitStack() as stack:
        if plan.metrics is not None:
            from wattsweep.metrics import run_exporter

            recorder.watchers.append(stack.enter_context(run_exporter(plan.metrics)))
        yield
