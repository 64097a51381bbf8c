"""`tune --attach`: one setting for a running server."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from statistics import fmean

from wattsweep.coordination.recorder import Recorder
from wattsweep.plans.plan import Plan
from wattsweep.plans.resolve import ResolvedPlan
from wattsweep.serving.attach import Attached, attach
from wattsweep.serving.gpus import ServerGpus
from wattsweep.serving.loop import Gpus, follow_server
from wattsweep.serving.server_plan import (
    ladders,
    refuse_other_work,
    resolve_server,
    with_binding_targets,
)
from wattsweep.serving.visit import exporting, visiting
from wattsweep.updates import ignore_update
from wattsweep_analysis.serving.history import History
from wattsweep_analysis.serving.ladder import Ladder
from wattsweep_analysis.serving.stored import StoredTraffic, store_traffic
from wattsweep_analysis.serving.tuner import Tuner
from wattsweep_analysis.serving.watcher import Watcher
from wattsweep_core.errors import NotSupportedError
from wattsweep_core.point import Phase
from wattsweep_core.quantities import rough_duration
from wattsweep_core.setting import DEFAULT

_USUAL_BUDGET_S = 900.0
_LOOK_S = 8.0
_PATIENCE_S = 120.0


def tune_server(plan: Plan, recorder: Recorder) -> Plan | None:
    """Stores the run. Or for a saturated server that shows no latency, which can be tuned like
    any job that counts its steps, it gives the plan for that."""
    refuse_other_work(plan)
    server = attach(plan, recorder)
    series = server.reader.series
    if not series.signals and _is_saturated(plan, server):
        return replace(plan, work=series.counts["work"])
    if series.signals:
        plan = with_binding_targets(plan, list(series.signals), recorder)
    if plan.objective not in (None, "energy") or plan.model:
        recorder.note("--objective and --model have no effect on a server's tuning.")
    resolved = resolve_server(plan, server, recorder)
    with exporting(plan, recorder):
        try_settings(server, resolved, ServerGpus(resolved), recorder)
    return None


def try_settings(
    server: Attached, resolved: ResolvedPlan, gpus: AbstractContextManager[Gpus], recorder: Recorder
) -> None:
    plan, signals = resolved.plan, tuple(server.reader.series.signals)
    offered, budget_s = ladders(resolved, recorder), plan.budget or _USUAL_BUDGET_S
    history, ladder, visit = History(signals), offered[0], None
    try:
        with visiting(server, resolved, gpus, recorder, Phase.SEARCH) as visit:
            if not signals:
                history = (watcher := Watcher()).history
                list(visit.steps(watcher, _LOOK_S, steers=False))
                return
            recorder.note(f"Settings are tried on live traffic for {rough_duration(budget_s)}.")
            for ladder in offered:
                tuner = _tuner(resolved, ladder, signals, budget_s)
                history, restarts = tuner.history, server.reader.restarts
                try:
                    for _ in visit.steps(tuner, budget_s, patience_s=_PATIENCE_S):
                        if server.reader.restarts != restarts:
                            tuner.start_afresh()
                            history, restarts = tuner.history, server.reader.restarts
                            recorder.note("The answer rests only on traffic since the restart.")
                    return
                except NotSupportedError as error:
                    if ladder is offered[-1]:
                        raise
                    visit.gpus.apply(DEFAULT)
                    recorder.note(f"The {ladder.knob.noun} is left out. {error.cause}")
    finally:
        if visit is not None and recorder.folder is not None:
            traffic = StoredTraffic(
                history.reads, history.latencies, signals, ladder, plan.headroom
            )
            store_traffic(recorder.folder, traffic)


def _tuner(
    resolved: ResolvedPlan, ladder: Ladder, signals: Sequence[str], budget_s: float
) -> Tuner:
    plan = resolved.plan
    return Tuner(
        ladder,
        signals,
        plan.targets,
        budget_s=budget_s,
        headroom=plan.headroom,
        most_settings=plan.max_points,
        seed=resolved.seed,
    )


def _is_saturated(plan: Plan, server: Attached) -> bool:
    looking = replace(plan, observe=True, core=None, mem=None, power=None)
    watcher = Watcher()
    with ServerGpus(resolve_server(looking, server, ignore_update)) as gpus:
        steps = list(
            follow_server(
                server.fetch, server.reader, gpus, watcher, server.clock, _LOOK_S, steers=False
            )
        )
    told = [own for step in steps if (own := step.use.utilization) is not None]
    has_queue = "waiting" in server.reader.series.counts
    return watcher.saw_saturation(has_queue, fmean(told) if told else None)
