"""`measure --attach`: a running server's energy and latency, with nothing changed."""

from wattsweep.coordination.recorder import Recorder
from wattsweep.plans.plan import Plan
from wattsweep.serving.attach import attach
from wattsweep.serving.gpus import ServerGpus
from wattsweep.serving.server_plan import refuse_other_work, resolve_server
from wattsweep.serving.visit import exporting, visiting
from wattsweep_analysis.serving.watcher import Watcher
from wattsweep_core.quantities import rough_duration

_USUAL_DURATION_S = 60.0
_PATIENCE_S = 30.0


def measure_server(plan: Plan, recorder: Recorder) -> None:
    """The rows go to the recorder."""
    refuse_other_work(plan)
    server, duration_s = attach(plan, recorder), plan.duration or _USUAL_DURATION_S
    resolved = resolve_server(plan, server, recorder)
    with (
        exporting(plan, recorder),
        visiting(server, resolved, ServerGpus(resolved), recorder, None) as visit,
    ):
        steps = visit.steps(Watcher(), duration_s, steers=False, patience_s=_PATIENCE_S)
        if not sum(step.traffic.work for step in steps if step.traffic):
            recorder.note(
                f"The server finished no work in {rough_duration(duration_s)}, so only its power "
                "is known. Measure it under its usual traffic, or give a longer --duration."
            )
