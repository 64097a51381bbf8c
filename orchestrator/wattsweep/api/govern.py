"""Keep a running server at the cheapest setting that meets its latency targets."""

import socket
from contextlib import ExitStack
from dataclasses import replace
from typing import Unpack

from wattsweep.api.recommend import recommend
from wattsweep.api.recommended import check_origin
from wattsweep.coordination.recorder import open_recorder
from wattsweep.metrics.govern import GovernCollector
from wattsweep.plans.options import with_keywords
from wattsweep.plans.plan import GovernOptions, PathLike, Plan, plan_for
from wattsweep.serving.account import Governed
from wattsweep.serving.attach import attach
from wattsweep.serving.governing import keep_governing
from wattsweep.serving.gpus import ServerGpus
from wattsweep.serving.server_plan import resolve_server, with_binding_targets
from wattsweep.updates import OnUpdate
from wattsweep_agents.exporter.page import serve_page
from wattsweep_analysis.recommendation import Recommendation
from wattsweep_core.errors import InputError


@with_keywords
def govern(
    *,
    out: PathLike | None = None,
    on_update: OnUpdate | None = None,
    **options: Unpack[GovernOptions],
) -> Governed:
    """Keep a running server at the cheapest setting that meets its latency targets.

    It needs the daemon, or root. It returns after `duration`, or at Ctrl-C, with the GPUs put back.
    Without `duration` it also waits for a server that is not up yet.

    Args:
        out: a new folder, if a row is to be stored for each setting and quarter of an hour.
        on_update: is called with notes and live readings.
        options: the flags of `wattsweep govern`, such as
            metric_url="http://127.0.0.1:8000/metrics" and slo=["ttft:p99=1s", "itl:mean=+10%"].
    """
    recorder = open_recorder("govern", out, on_update, always_stored=False)
    plan, tuned = _with_tuned(plan_for("govern", options, recorder.note))
    if not plan.slo and plan.max_slowdown is None:
        raise InputError(
            "There is no latency target to keep.",
            "Give one like --slo ttft:p99=1s or --slo itl:mean=+10%, or a tuning with --from RUN.",
        )
    collector = GovernCollector(node := socket.gethostname(), plan.metric_url or "")
    with ExitStack() as stack:
        if plan.metrics is not None:
            stack.enter_context(serve_page(plan.metrics, collector, node=node, role="govern"))
        server = attach(plan, recorder, waits=plan.duration is None)
        series = server.reader.series
        if not series.signals:
            raise InputError(
                f"{server.url} shows no latency, so no target can be watched.",
                "Name a histogram of it with --series e2e=NAME.",
            )
        plan = with_binding_targets(plan, list(series.signals), recorder)
        resolved = resolve_server(plan, server, recorder)
        gpu = resolved.gpu_specs[0].info
        if tuned is not None:
            check_origin(tuned, gpu.model)
        collector.account = account = Governed(
            workload=server.name, source=gpu.source, per=series.per
        )
        start = tuned.setting if tuned else None
        keep_governing(server, resolved, ServerGpus(resolved), recorder, account, start)
    return account


def _with_tuned(plan: Plan) -> tuple[Plan, Recommendation | None]:
    """The run's targets apply unless the plan has its own, and then its answer for those."""
    if plan.from_run is None:
        return plan, None
    result = recommend(plan.from_run, slo=plan.slo or None, max_slowdown=plan.max_slowdown)
    targets = tuple(str(limit) for limit in result.goal.latency_limits)
    if len(result.recommendations) != 1 or not targets:
        raise InputError(
            f"{plan.from_run} is not the tuning of one server to latency targets.",
            "Give a run of `wattsweep tune --attach`, or drop --from.",
        )
    if plan.slo or plan.max_slowdown is not None:
        return plan, result.recommendations[0]
    return replace(plan, slo=targets), result.recommendations[0]
