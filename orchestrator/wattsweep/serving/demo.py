"""`demo --serving`: tunes a simulated server, and then governs it."""

from contextlib import nullcontext
from dataclasses import replace

from wattsweep.coordination.recorder import open_recorder
from wattsweep.plans.plan import PathLike, make_plan
from wattsweep.serving.account import Governed, ServingDemo
from wattsweep.serving.attach import recognise
from wattsweep.serving.governing import keep_governing
from wattsweep.serving.server_plan import resolve_server
from wattsweep.serving.simulated import CHIP, SimulatedServer
from wattsweep.serving.tuning import try_settings
from wattsweep.updates import OnUpdate
from wattsweep_analysis.serving.answer import recommend_for_server
from wattsweep_core.gpu import Source
from wattsweep_core.setting import DEFAULT
from wattsweep_core.store.reader import open_run

_URL = "simulated://server/metrics"
_PLAN = {
    "simulate": CHIP,
    "metric_url": _URL,
    "slo": "ttft:p99=1s,itl:mean=+10%",
    "seed": 1,
    "core": "600:max",
    "attach": True,
    "budget": "10m",
}
_GOVERNED_S = 900.0


def demo_serving(out: PathLike, on_update: OnUpdate | None) -> ServingDemo:
    plan, simulated = make_plan(_PLAN), SimulatedServer(seed=1)
    recorder = open_recorder("tune", out, on_update, always_stored=True)
    server = recognise(plan, _URL, simulated.page, simulated.clock, recorder)
    resolved = resolve_server(plan, server, recorder)
    try_settings(server, resolved, nullcontext(simulated), recorder)
    run = open_run(out)
    (tuned,) = recommend_for_server(run, plan.goal).recommendations
    simulated.apply(DEFAULT)
    resolved = replace(resolved, plan=replace(plan, duration=_GOVERNED_S))
    recorder = open_recorder("govern", None, None, always_stored=False)
    account = Governed(workload=server.name, source=Source.SIMULATED, per="token")
    keep_governing(server, resolved, nullcontext(simulated), recorder, account, tuned.setting)
    return ServingDemo(run, account)
