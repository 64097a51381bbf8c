"""Settings that outlast the command, on this node or on a cluster."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from functools import partial

from wattsweep.cluster.address import head_address
from wattsweep.cluster.lasting import NodeOutcome, apply_here, revert_here
from wattsweep.cluster.token import find_token
from wattsweep.plans.fleet import cluster_gpus
from wattsweep.plans.plan import PathLike, Plan, make_plan
from wattsweep.selection import select_gpus, select_model
from wattsweep.updates import Note
from wattsweep_agents.backends import hardware
from wattsweep_agents.backends.visibility import callers_allocation, visible_gpus
from wattsweep_agents.guard.holds import ADMINISTRATOR, HoldResult
from wattsweep_agents.guard.site import SiteSurvey
from wattsweep_core.errors import ExitCode, InputError, WattsweepError
from wattsweep_core.gpu import GpuInfo
from wattsweep_core.setting import DEFAULT

Gpus = str | int | Sequence[str | int] | None
# Given one node's GPUs, and whether it is a dry run.
_NodeAction = Callable[[list[GpuInfo], bool], NodeOutcome]
_OnNodes = Callable[
    [Mapping[str, Callable[[], NodeOutcome]]], Mapping[str, NodeOutcome | WattsweepError]
]


@dataclass(frozen=True)
class Applied:
    """What `apply` or `revert` did to each GPU, or with `dry_run` would do."""

    gpus: tuple[HoldResult, ...]
    dry_run: bool
    notes: tuple[str, ...]
    silent_nodes: tuple[str, ...]  # why each node that is left out gave no answer

    @property
    def exit_code(self) -> ExitCode:
        failed = sum(gpu.error is not None for gpu in self.gpus)
        if failed and failed == len(self.gpus):
            return ExitCode.FAILED
        return ExitCode.PARTIAL if failed or self.silent_nodes else ExitCode.DONE


def apply(
    *,
    core: int | str | None = None,
    mem: int | str | None = None,
    power: float | str | None = None,
    profile: str | None = None,
    from_run: PathLike | None = None,
    workload: str | None = None,
    max_slowdown: float | str | None = None,
    force: bool | None = None,
    persist: bool = False,
    dry_run: bool = False,
    gpus: Gpus = None,
    gpu_model: str | None = None,
    address: str | None = None,
    nodes: str | None = None,
    token_file: PathLike | None = None,
) -> Applied:
    """Set GPUs until `revert`, or without `persist` until a reboot. Needs root.

    The setting is `core`, `mem` and `power`; or a `profile` of the node's site.toml; or what the
    run `from_run` recommends. It replaces that of an earlier `apply`. A GPU that fails has an
    `error`, and keeps the setting that it had. The keywords are the flags of `wattsweep apply`.
    """
    plan = make_plan(
        {"core": core, "mem": mem, "power": power, "from_run": from_run, "workload": workload}
        | {"max_slowdown": max_slowdown, "force": force, "gpus": gpus, "gpu_model": gpu_model}
        | {"address": address, "nodes": nodes, "token_file": token_file}
    )
    if plan.has_axes + (profile is not None) + (from_run is not None) != 1:
        raise InputError(
            "The setting must come from one place.",
            "Give --from RUN, or --profile NAME, or --core, --mem and --power.",
        )
    if from_run is None and (workload is not None or max_slowdown is not None):
        raise InputError(
            "-w and --max-slowdown choose among a run's recommendations.", "Add --from RUN."
        )
    notes: list[str] = []
    answer = None
    if plan.from_run is not None:
        # It imports the analysis, which a profile does without.
        from wattsweep.api.recommended import check_origin, with_recommended_setting

        plan, answer, _ = with_recommended_setting(plan, plan.from_run, "", notes.append)
        if answer.verdict == "inconclusive":
            raise InputError(f"The run recommends nothing. {answer.reason}", "Tune again.")
        if not plan.force and any(phase.own_setting is not None for phase in answer.phases):
            raise InputError(
                "That recommendation gives a phase of the job a setting of its own, and a lasting "
                "setting cannot follow phases.",
                "Use `run --from`, or pass --force to have the main setting throughout.",
            )
    with _selection(plan, notes) as selection:
        if answer is not None and not plan.force:
            for gpu in selection.gpus:
                check_origin(answer, gpu.model)
        action = partial(apply_here, plan=plan, profile=profile, persist=persist)
        # A mistake that shows on one node only must not leave the others changed.
        planned = selection.run(action, notes, dry_run=True)
        if not planned.gpus:
            models = ", ".join(sorted({gpu.model for gpu in selection.gpus}))
            raise InputError(
                f"Profile {profile} has no section for any of these GPUs.",
                f"Add one for a word of the model: {models}.",
            )
        if answer is not None and not plan.force:
            _refuse_to_drop_knobs(planned.gpus)
        return planned if dry_run else selection.run(action, notes, dry_run=False)


def _refuse_to_drop_knobs(planned: Sequence[HoldResult]) -> None:
    """A run takes a lasting setting for the default, so its recommendation may rest on that."""
    for gpu in planned:
        if dropped := [knob for knob in gpu.before.knobs if knob not in gpu.after.knobs]:
            raise InputError(
                f"{gpu.label} has the lasting setting {gpu.before}. The recommendation names no "
                f"{dropped[0].noun}, so it would lift that.",
                "If the run was measured at that setting, keep it: name all the knobs with --core, "
                "--mem and --power. Otherwise pass --force.",
            )


def revert(
    *,
    holder: str = ADMINISTRATOR,
    dry_run: bool = False,
    gpus: Gpus = None,
    gpu_model: str | None = None,
    address: str | None = None,
    nodes: str | None = None,
    token_file: PathLike | None = None,
) -> Applied:
    """End the setting that `apply` made, or another `holder`'s, also for later boots. Needs root.

    GPUs that have none are not listed. The keywords are the flags of `wattsweep revert`.
    """
    plan = make_plan(
        {"gpus": gpus, "gpu_model": gpu_model}
        | {"address": address, "nodes": nodes, "token_file": token_file}
    )
    notes: list[str] = []
    with _selection(plan, notes) as selection:
        return selection.run(partial(revert_here, holder=holder), notes, dry_run=dry_run)


@dataclass(frozen=True)
class _Selection:
    gpus: list[GpuInfo]
    on_nodes: _OnNodes
    silent_nodes: tuple[str, ...] = ()

    def run(self, action: _NodeAction, notes: Sequence[str], *, dry_run: bool) -> Applied:
        by_node: dict[str, list[GpuInfo]] = defaultdict(list)
        for gpu in self.gpus:
            by_node[gpu.node].append(gpu)
        calls = {node: partial(action, gpus, dry_run) for node, gpus in by_node.items()}
        results, notes = [], list(notes)
        for node, outcome in self.on_nodes(calls).items():
            if isinstance(outcome, InputError) and dry_run:
                raise InputError(f"On {node}: {outcome.cause}", outcome.fix)
            if isinstance(outcome, WattsweepError):
                results += [
                    HoldResult(gpu.uuid, gpu.label, DEFAULT, DEFAULT, str(outcome))
                    for gpu in by_node[node]
                ]
            else:
                results += outcome.gpus
                notes += outcome.notes
        return Applied(tuple(results), dry_run, tuple(dict.fromkeys(notes)), self.silent_nodes)


@contextmanager
def _selection(plan: Plan, notes: list[str]) -> Iterator[_Selection]:
    def selected(gpus: Sequence[GpuInfo]) -> list[GpuInfo]:
        if not gpus:
            raise InputError("CUDA_VISIBLE_DEVICES hides every GPU.", "Unset it.")
        return select_gpus(select_model(gpus, plan.gpu_model), plan.gpus)

    if plan.address is None:
        allocation = callers_allocation()
        visible = visible_gpus(hardware.discover(), allocation.variables)
        if plan.gpus is None and visible:
            notes += allocation.notes(visible)
        yield _Selection(selected(visible), lambda calls: {n: call() for n, call in calls.items()})
        return
    from wattsweep.engines.ray.engine import RayEngine

    head = head_address(plan.address, "--address")
    with closing(RayEngine(find_token(plan.token_file)[0])) as engine:
        answers = engine.survey(head, None, recover=False)
        # What the site config means for a sweep is of no concern here.
        reports = [
            replace(a, site_config=SiteSurvey(())) for a in answers if not isinstance(a, str)
        ]
        specs = cluster_gpus(plan, reports, (), partial(_add_note, notes), recover=False)
        silent = tuple(answer for answer in answers if isinstance(answer, str))
        yield _Selection(selected([spec.info for spec in specs]), engine.call_on_nodes, silent)


def _add_note(notes: list[str], update: object) -> None:
    if isinstance(update, Note):
        notes.append(update.text)
