"""Finds a running server's series, and the GPUs and settings that it may be given."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from wattsweep.plans.grid import gpu_grid
from wattsweep.plans.plan import Plan
from wattsweep.plans.resolve import ResolvedPlan, resolve_plan, usual_axes
from wattsweep.plans.search_axes import search_axes
from wattsweep.plans.site_locks import under_lock, with_lowest_locks
from wattsweep.updates import Note, OnUpdate
from wattsweep_agents.backends.backend import GpuSpec
from wattsweep_analysis.serving.ladder import Ladder
from wattsweep_analysis.serving.targets import binding_targets
from wattsweep_core.clock import Clock, RealClock
from wattsweep_core.errors import InputError
from wattsweep_core.latency import LatencyTarget
from wattsweep_core.quantities import quantity
from wattsweep_core.setting import Knob
from wattsweep_core.specs import ServerSpec
from wattsweep_core.traffic import edge_under
from wattsweep_workloads.commands.metric_page import AccessError, MetricPage, PageError
from wattsweep_workloads.commands.server_series import NotServingYetError, find_series
from wattsweep_workloads.commands.traffic_reader import TrafficReader

_PATIENT_TIMEOUT_S, _STEERING_TIMEOUT_S = 5.0, 2.0
_RETRY_S = 1.0
_USUAL_SLOWDOWN = 0.1


class Attached(NamedTuple):
    url: str
    fetch: Callable[[], str]
    reader: TrafficReader
    clock: Clock

    @property
    def name(self) -> str:
        series = self.reader.series
        return f"server:{series.engine or series.counts.get('work') or urlsplit(self.url).netloc}"


def attach(plan: Plan, tell: OnUpdate, *, waits: bool = False) -> Attached:
    """With `waits`, for as long as it takes the server to come up. No GPU is touched."""
    if plan.metric_url is None:
        raise InputError(
            "A running server is reached through its metrics page.",
            "Give it like --metric-url http://127.0.0.1:8000/metrics.",
        )
    # While a read hangs, the setting cannot follow the queue and no lease is renewed.
    timeout_s = _PATIENT_TIMEOUT_S if plan.observe else min(_STEERING_TIMEOUT_S, plan.lease / 2)
    page = MetricPage(plan.metric_url, timeout_s, plan.metric_token_file, plan.metric_ca_file)
    clock, told = RealClock(), set[str]()
    while True:
        try:
            return recognise(plan, page.url, lambda: page.fetch()[0], clock, tell)
        except (PageError, NotServingYetError) as failure:
            error = failure.as_input_error(page.url) if isinstance(failure, PageError) else failure
            if not waits or isinstance(failure, AccessError):
                raise error from None
            if error.cause not in told:
                told.add(error.cause)
                tell(Note(f"{error.cause} {error.fix} Waiting for it; the GPUs are not touched."))
        clock.sleep(_RETRY_S)


def recognise(
    plan: Plan, url: str, fetch: Callable[[], str], clock: Clock, tell: OnUpdate
) -> Attached:
    page = fetch()
    series = find_series(page, url, plan.work, plan.series, [t.signal for t in plan.targets])
    reader = TrafficReader(series, url)
    reader.take(page, clock.now_s())
    for text in (*series.notes, *_edge_notes(plan.targets, reader)):
        tell(Note(text))
    return Attached(url, fetch, reader, clock)


def _edge_notes(targets: Sequence[LatencyTarget], reader: TrafficReader) -> list[str]:
    notes = []
    for target in (target for target in targets if target.quantile):
        if not (edges_s := reader.edges_s.get(target.signal)):
            if reader.has_only_mean(target.signal):
                raise InputError(
                    f"The page has no buckets for {target.signal}, so only its mean is known.",
                    f"Write --slo {target.signal}:mean=LIMIT.",
                )
        elif not target.relative:
            if (edge_s := edge_under(edges_s, target.most)) is None:
                raise InputError(
                    f"{target} lies below the histogram's lowest bucket, so it cannot be watched.",
                    f"Give a limit of {quantity(edges_s[0], 's')} or more, or one on the mean.",
                )
            if edge_s < target.most * 0.999:
                notes.append(
                    f"{target} lies between two of the histogram's buckets, so it is judged by "
                    f"the lower, {quantity(edge_s, 's')}."
                )
    return notes


def with_binding_targets(plan: Plan, signals: Sequence[str], tell: OnUpdate) -> Plan:
    """Clients set a server's throughput, so a limit on slowdown is one on latency."""
    slowdown = plan.max_slowdown if plan.slo or plan.max_slowdown is not None else _USUAL_SLOWDOWN
    targets = binding_targets(plan.targets, slowdown, signals)
    if added := " and ".join(map(str, targets[len(plan.slo) :])):
        cause = (
            "No --slo was given" if plan.max_slowdown is None else "--max-slowdown binds latency"
        )
        tell(Note(f"{cause}, so the targets are {added}."))
    return replace(plan, slo=tuple(map(str, targets)), max_slowdown=None)


def resolve_server(plan: Plan, server: Attached, tell: OnUpdate) -> ResolvedPlan:
    """Without --gpus, the server's GPUs are taken to be all those that have a process."""

    def occupied(specs: Sequence[GpuSpec]) -> list[GpuSpec]:
        if plan.gpus is not None or len(specs) == 1:
            return list(specs)
        kept = [spec for spec in specs if spec.open().reader.process_ids()] or list(specs)
        indices = ",".join(str(spec.info.index) for spec in kept)
        which = "GPU" if len(kept) == 1 else "GPUs"
        tell(Note(f"The server is taken to use {which} {indices}. --gpus overrules."))
        return kept

    work = server.reader.series.counts.get("work", "")
    spec = ServerSpec(server.name, server.url, work, plan.metric_token_file, plan.metric_ca_file)
    plan = replace(plan, gpus_per_job=None)
    return resolve_plan(
        plan, tell, group_size=None, default_axes=usual_axes, workloads=[spec], screen=occupied
    )


def ladders(resolved: ResolvedPlan, tell: OnUpdate) -> list[Ladder]:
    """What was asked for; or the clocks, and for a GPU that refuses those its power limits."""
    members = resolved.groups[0].gpus
    gpu = with_lowest_locks(min(members, key=lambda own: own.found_power_limit_w or 0.0), members)
    asked = [knob for knob in Knob if resolved.plan.axis(knob) is not None]
    if len(asked) > 1:
        tell(Note(f"One knob is varied on a server, so only {asked[0].flag} is used."))
    axes = {knob.name.lower(): resolved.plan.axis(knob) for knob in asked[:1]}
    axes = axes or dict(usual_axes(gpu) | search_axes(gpu, [Knob.CORE]))
    tops = {
        Knob.CORE: max(under_lock(gpu.core_clocks_mhz(), gpu.site_core_lock_mhz), default=0),
        Knob.MEM: max(under_lock(gpu.mem_clocks_mhz, gpu.site_mem_lock_mhz), default=0),
        Knob.POWER: gpu.found_power_limit_w or (gpu.power_limit_range_w or (0.0,))[-1],
    }
    found = []
    for name, text in axes.items():
        knob = Knob[name.upper()]
        only: dict[str, Any] = {"core": None, "mem": None, "power": None, name: text}
        settings = gpu_grid(replace(resolved.plan, **only), gpu).settings
        if not found or any((own.get(knob) or 0) < tops[knob] for own in settings):
            found.append(Ladder(settings, knob, tops[knob]))
    return found


def refuse_other_work(plan: Plan) -> None:
    if plan.command or plan.workloads or plan.simulate or plan.replay:
        raise InputError(
            "--attach is for a server that is already running on real GPUs.",
            "Drop the command, -w, --simulate and --replay.",
        )
