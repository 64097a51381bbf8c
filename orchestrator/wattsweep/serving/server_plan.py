"""What a plan means for a server: its targets, its GPUs, and the settings that it may be given."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from wattsweep.plans.grid import gpu_grid
from wattsweep.plans.plan import Plan
from wattsweep.plans.resolve import ResolvedPlan, resolve_plan, usual_axes
from wattsweep.plans.search_axes import search_axes
from wattsweep.plans.site_locks import under_lock, with_lowest_locks
from wattsweep.serving.attach import Attached
from wattsweep.updates import Note, OnUpdate
from wattsweep_agents.backends.backend import GpuSpec
from wattsweep_analysis.serving.ladder import Ladder
from wattsweep_analysis.serving.targets import binding_targets
from wattsweep_core.errors import InputError
from wattsweep_core.setting import Knob
from wattsweep_core.specs import ServerSpec

_USUAL_SLOWDOWN = 0.1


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
        tell(Note(f"The server is taken to use {which} {indices}. If not, give --gpus."))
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
    found: list[Ladder] = []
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
