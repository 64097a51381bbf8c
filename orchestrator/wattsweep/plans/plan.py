"""A plan: everything that a user can say about a run, from flags, keywords or a file.

Each option is a field of `Plan`. The keyword classes below it say which commands take it, and
give type checkers the forms that a caller may pass. Flags, help, plan keys and the reference
pages follow from the two. `--help` imports this module, so it imports nothing heavy.
"""

import os
import warnings
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, TypedDict

from wattsweep.plans import options as parse
from wattsweep.plans.options import Option, Section
from wattsweep_agents.meter.presets import PRESETS, MeterConfig
from wattsweep_analysis.goal import Goal, Limit, Objective, parse_host_watts
from wattsweep_core.errors import InputError
from wattsweep_core.latency import LatencyTarget
from wattsweep_core.quantities import (
    parse_duration_s,
    parse_fraction,
    parse_gpu_power_w,
)
from wattsweep_core.setting import Knob
from wattsweep_core.suggestions import suggest

PathLike = str | os.PathLike[str]
Axis = str | float | Sequence[str | float]

WORK, SETTINGS, GOAL = Section("What to run"), Section("Settings"), Section("Goal")
SEARCH, JOBS, GPUS = Section("Search"), Section("Long jobs and servers"), Section("GPUs")
CLUSTER, METER, SAFETY = Section("Cluster"), Section("Measuring"), Section("Safety")


@dataclass(frozen=True, kw_only=True)
class Plan:
    """Build one with `plan_for` or `make_plan`, which parse and check the values."""

    workloads: tuple[str, ...] = WORK.option(
        parse.texts,
        "-w --workloads A,B",
        "Built-in workloads or suites (`wattsweep workloads` lists them), or your own .cu or .py "
        "files. To run your own job instead, give its command after --.",
        default=(),
    )
    command: tuple[str, ...] = WORK.option(
        parse.argv,
        "",
        "Your own job, in place of workloads: a list of words, or one line that is split as a "
        "shell would split it. No shell runs it.",
        default=(),
    )
    workdir: str | None = WORK.option(
        parse.path, "DIR", "The folder in which your command runs.", needs=("command",)
    )
    env: tuple[str, ...] = WORK.option(
        parse.texts,
        "NAME",
        "Pass this environment variable to your command, or set it with NAME=VALUE. Repeatable.",
        default=(),
        needs=("command",),
    )
    timeout: float | None = WORK.option(
        parse_duration_s,
        "10m",
        "End your command, and count it as failed, if it runs for longer than this.",
        needs=("command",),
    )
    repeat: int = WORK.option(
        parse.whole_number(1),
        "N",
        "Measure this many times. A command needs 2 or more to get a confidence interval.",
        default=1,
    )
    profile: bool = WORK.switch(
        "Also collect hardware counters with Nsight Compute, for `advise` and models."
    )

    core: str | None = SETTINGS.option(
        parse.text,
        "MHZ",
        "Core clocks to try: a list such as 900,1200, or LOW:HIGH:COUNT such as 600:max:12.",
        help_for={"run": "Lock the core clock at this value while the job runs."},
    )
    mem: str | None = SETTINGS.option(
        parse.text,
        "MHZ",
        "Memory clocks to try: a list such as 1593,2619, or all.",
        help_for={"run": "Lock the memory clock at this value while the job runs."},
    )
    power: str | None = SETTINGS.option(
        parse.text,
        "WATTS",
        "Power limits to try: a list such as 300,400, or LOW:HIGH:COUNT such as min:max:6.",
        help_for={"run": "Set the power limit to this value while the job runs."},
    )
    observe: bool = SETTINGS.switch(
        "Change nothing, and measure only the default setting. Needs no root."
    )
    from_run: str | None = SETTINGS.option(
        parse.path,
        "--from RUN",
        "Use the setting that this run or table recommends.",
        help_for={"govern": "Start from the setting and the targets of this run of `tune`."},
    )
    workload: str | None = SETTINGS.option(
        parse.text,
        "-w --workload NAME",
        "The workload whose setting to use, if the run given with --from has several.",
    )

    objective: str | None = GOAL.option(
        parse.one_of(*Objective),
        "NAME",
        "What to minimise: energy (the default), edp (energy x time), ed2p (energy x time²), "
        "or time, for the fastest setting under --max-power.",
    )
    max_slowdown: float | None = GOAL.option(
        parse_fraction,
        "5%",
        "Rule out settings that are slower than the default by more than this.",
    )
    max_power: float | None = GOAL.option(
        parse_gpu_power_w, "WATTS", "Rule out settings at which a GPU's mean power is above this."
    )
    host_watts: float | str | None = GOAL.option(
        parse_host_watts,
        "WATTS",
        "Also count this much power for the rest of the node (CPUs, memory, fans), for as long "
        "as the job runs. auto counts it as measured at each setting, and auto+150 adds 150 W "
        "for what the sensors miss.",
    )
    slo: tuple[str, ...] = GOAL.option(
        parse.latency_targets,
        "ttft:p99=1s",
        "A latency target for a server, as SIGNAL:STAT=LIMIT. SIGNAL is ttft, itl, e2e or any "
        "histogram's name. STAT is mean or a percentile. LIMIT is a time, or +10% over the "
        "default's. Repeatable.",
        default=(),
    )

    max_points: int | None = SEARCH.option(
        parse.whole_number(2), "N", "Try at most this many settings, counting the default."
    )
    budget: float | None = SEARCH.option(
        parse_duration_s, "20m", "Spend at most this much time on the search."
    )
    model: str | None = SEARCH.option(
        parse.path, "MODEL", "Start from the prediction of this file from `model fit`."
    )

    balance: bool = SEARCH.switch(
        "Afterwards, lower the GPUs of your job that wait for its others, if that is confirmed to "
        "save more.",
        needs=("command",),
    )

    step_pattern: str | None = JOBS.option(
        parse.text,
        "REGEX",
        "Count each output line that matches as one step, so that settings can be compared "
        "without restarting the job. A job that draws a tqdm bar or calls wattsweep.step() needs "
        "no pattern.",
    )
    keep_running: bool = JOBS.switch(
        "After the search, let the job run to its end under the best setting, and tune it anew "
        "if it changes."
    )
    attach: bool = JOBS.switch(
        "Use a server that is already running, in place of a command. Needs --metric-url."
    )
    metric_url: str | None = JOBS.option(
        parse.text, "URL", "The running server's Prometheus metrics page."
    )
    work: str | None = JOBS.option(
        parse.text,
        "NAME",
        "The counter on the server's metrics page that counts its work. Not needed for vLLM, "
        "SGLang, TGI or Triton.",
    )
    series: tuple[str, ...] = JOBS.option(
        parse.texts,
        "ROLE=NAME",
        "Name another server's series. ROLE is ttft, itl or e2e for a histogram, waiting or "
        "running for a gauge, and requests or prompt for a counter. Repeatable.",
        default=(),
        needs=("metric_url",),
    )
    metric_token_file: str | None = JOBS.option(
        parse.path,
        "FILE",
        "The file with the bearer token for the server's metrics page.",
        needs=("metric_url",),
    )
    metric_ca_file: str | None = JOBS.option(
        parse.path,
        "FILE",
        "The certificate authority to trust for an https metrics page, as a PEM file.",
        needs=("metric_url",),
    )
    headroom: float = JOBS.option(
        parse_fraction,
        "25%",
        "The server's latency targets must still hold if its load rises by this much.",
        default=0.25,
        needs=("metric_url",),
    )
    duration: float | None = JOBS.option(
        parse_duration_s,
        "1m",
        "How long to watch the server. By default, one minute.",
        needs=("metric_url",),
        help_for={"govern": "Stop after this long. By default, go on until stopped."},
    )
    holdout: float = JOBS.option(
        parse.precision,
        "2%",
        "The share of time, in random turns, that is spent at the default to measure the saving.",
        default=0.02,
    )

    gpus: str | None = GPUS.option(
        parse.text,
        "0-3",
        "The GPUs to use, by index as in nvidia-smi or by UUID. By default, all that are visible.",
        help_for={"advise": "The GPU to profile on. By default, the first that is visible."},
    )
    gpu_model: str | None = GPUS.option(
        parse.text, "H100", "Use only the GPUs whose model name contains this text."
    )
    gpus_per_job: int | None = GPUS.option(
        parse.whole_number(1), "N", "How many GPUs each copy of your command uses at once."
    )
    each_gpu: bool = GPUS.switch(
        "Measure every setting on every GPU, to find boards that differ from the rest."
    )
    simulate: str | None = GPUS.option(
        parse.text, "a100x4", "Use simulated GPUs: a100, h100, b200, l40s or t4. Add x4 for four."
    )
    replay: str | None = GPUS.option(
        parse.path, "TABLE", "Use no GPU, and play back the measurements in this table or run."
    )
    realtime: bool = GPUS.switch(
        "Simulate or replay at a real GPU's pace, instead of as fast as possible.",
        needs=("simulate", "replay"),
    )
    engine: str | None = GPUS.option(
        parse.one_of("ray", "inline"),
        "NAME",
        "ray drives each GPU from its own process, and is the default for sweeps. inline drives "
        "them from threads, without Ray.",
    )

    address: str | None = CLUSTER.option(
        parse.text, "HOST", "Use the GPUs of the cluster whose head is at HOST or HOST:PORT."
    )
    slurm: bool = CLUSTER.switch(
        "Use every node of the Slurm job that this runs in. Agents are started there, and ended."
    )
    launch: str | None = CLUSTER.option(
        parse.one_of("once", "each"),
        "HOW",
        "How a job on several nodes is started. once, the default, runs a launcher such as srun "
        "here. each runs the command on every node, with NODE_RANK, NNODES, MASTER_ADDR and "
        "MASTER_PORT.",
        help_for={
            "sweep": "How --nodes-per-job starts your command. each, the default, runs it on every "
            "node of a job, with NODE_RANK, NNODES, MASTER_ADDR and MASTER_PORT. once runs a "
            "launcher here, with the job's nodes in WATTSWEEP_NODES."
        },
    )
    nodes_per_job: int | None = CLUSTER.option(
        parse.whole_number(1), "N", "How many whole nodes each copy of your command uses at once."
    )
    nodes: str | None = CLUSTER.option(
        parse.text, "A,B*", "Use only the nodes with these names. * matches any text."
    )
    min_nodes: int | None = CLUSTER.option(
        parse.whole_number(1), "N", "Wait up to 10 minutes for this many nodes to join."
    )
    token_file: str | None = CLUSTER.option(
        parse.path,
        "FILE",
        "The file with the cluster's secret token. By default, ~/.config/wattsweep/token.",
        needs=("address",),
    )

    preset: str = METER.option(
        parse.one_of(*PRESETS),
        "NAME",
        "How long to warm up and measure at each setting: quick, default or publication.",
        default="default",
    )
    precision: float = METER.option(
        parse.precision,
        "1%",
        "Stop measuring a setting once its 95% confidence interval is ± this much or less.",
        default=0.01,
    )
    max_time: float | None = METER.option(
        parse_duration_s, "15s", "Stop measuring a setting after this long, however imprecise."
    )
    seed: int | None = METER.option(
        parse.whole_number(0),
        "N",
        "The random seed for the order of settings, and for simulated noise.",
    )
    metrics: str | None = METER.option(
        parse.text, "ADDR", "Serve progress and readings to Prometheus at this HOST:PORT."
    )

    force: bool = SAFETY.switch("Change a GPU's setting even if another program is using it.")
    raise_power_limit: bool = SAFETY.switch("Allow power limits above the one that is set now.")
    lease: float = SAFETY.option(
        parse.lease_s,
        "10s",
        "Put the GPUs back if wattsweep itself hangs for this long.",
        default=10.0,
    )
    grace: float | None = SAFETY.option(
        parse_duration_s,
        "10s",
        "If the job must be ended, the time that it gets between SIGTERM and SIGKILL.",
        needs=("command",),
    )
    leave_running: bool = SAFETY.switch(
        "If wattsweep itself is killed, let the job live on. The GPUs are still put back.",
        needs=("command",),
    )

    def axis(self, knob: Knob) -> str | None:
        return {Knob.CORE: self.core, Knob.MEM: self.mem, Knob.POWER: self.power}[knob]

    @property
    def has_axes(self) -> bool:
        return any(self.axis(knob) is not None for knob in Knob)

    @property
    def uses_cluster(self) -> bool:
        return self.address is not None or self.slurm

    @property
    def launches_here(self) -> bool:
        """Whether this process starts the command, rather than the agents of a cluster."""
        if self.launch is None:
            return not self.uses_cluster
        return self.launch == "once" or self.slurm

    @property
    def meter_config(self) -> MeterConfig:
        config = replace(PRESETS[self.preset], precision=self.precision)
        if self.max_time is None:
            return config
        return replace(config, max_time_s=self.max_time, steps_if_noisy=0)

    @property
    def goal(self) -> Goal:
        return self.goal_over(Goal())

    def goal_over(self, base: Goal) -> Goal:
        """`base`, with each part that this plan gives in place of its own."""
        parts = {name: getattr(self, key) for key, name in GOAL_FIELDS.items()}
        base = base.with_typed(host_watts=parts.pop("typed_host_watts"))
        if self.slo:
            parts["other_limits"] = tuple(
                Limit(target.column, target.most, target.relative) for target in self.targets
            )
        return replace(base, **{name: value for name, value in parts.items() if value is not None})

    @property
    def targets(self) -> list[LatencyTarget]:
        return [LatencyTarget.parse(text) for text in self.slo]


OPTIONS: dict[str, Option] = {field.name: field.metadata["option"] for field in fields(Plan)}
ALIASES = {"max_power_w": "max_power"}
# The options of the goal, and what `Goal` calls each.
GOAL_FIELDS = {
    "objective": "objective",
    "max_slowdown": "max_slowdown",
    "max_power": "max_power_w",
    "host_watts": "typed_host_watts",
}


class GoalOptions(TypedDict, total=False):
    objective: Objective | str | None
    max_slowdown: float | str | None
    max_power: float | str | None
    max_power_w: float | str | None
    host_watts: float | str | None


class LatencyGoalOptions(GoalOptions, total=False):
    slo: str | Sequence[str] | None


class DemoOptions(TypedDict, total=False):
    engine: str | None


class _JobOptions(DemoOptions, total=False):
    workdir: PathLike | None
    env: str | Sequence[str] | None
    timeout: str | float | None
    grace: float | str | None
    gpus: str | int | Sequence[str | int] | None
    gpu_model: str | None
    metrics: str | None


class _WorkloadOptions(_JobOptions, total=False):
    workloads: str | Sequence[str] | None
    command: str | Sequence[str] | None
    gpus_per_job: int | None
    simulate: str | None
    replay: PathLike | None
    realtime: bool | None
    preset: str | None
    precision: str | float | None
    max_time: str | float | None
    seed: int | None


class _SettingOptions(GoalOptions, total=False):
    core: Axis | None
    mem: Axis | None
    power: Axis | None
    force: bool | None
    raise_power_limit: bool | None
    lease: str | float | None


class _ClusterOptions(TypedDict, total=False):
    address: str | None
    slurm: bool | None
    min_nodes: int | None
    token_file: PathLike | None


class _NodeOptions(_ClusterOptions, total=False):
    nodes: str | Sequence[str] | None
    launch: str | None


class SweepOptions(_WorkloadOptions, _SettingOptions, _NodeOptions, total=False):
    nodes_per_job: int | None
    each_gpu: bool | None
    observe: bool | None
    profile: bool | None


class ResumeOptions(_ClusterOptions, DemoOptions, total=False):
    budget: float | str | None
    env: str | Sequence[str] | None
    metrics: str | None
    force: bool | None


class _ServerOptions(TypedDict, total=False):
    metric_url: str | None
    work: str | None
    series: str | Sequence[str] | None
    metric_token_file: PathLike | None
    metric_ca_file: PathLike | None


class GovernOptions(_ServerOptions, total=False):
    slo: str | Sequence[str] | None
    max_slowdown: float | str | None
    core: Axis | None
    power: Axis | None
    from_run: PathLike | None
    duration: float | str | None
    holdout: float | str | None
    gpus: str | int | Sequence[str | int] | None
    gpu_model: str | None
    seed: int | None
    metrics: str | None
    lease: str | float | None


class MeasureOptions(_WorkloadOptions, _ServerOptions, _NodeOptions, total=False):
    repeat: int | None
    attach: bool | None
    duration: float | str | None
    leave_running: bool | None


class TuneOptions(
    _WorkloadOptions, _SettingOptions, _ServerOptions, _NodeOptions, LatencyGoalOptions, total=False
):
    max_points: int | None
    budget: float | str | None
    model: PathLike | None
    balance: bool | None
    step_pattern: str | None
    keep_running: bool | None
    leave_running: bool | None
    attach: bool | None
    headroom: float | str | None


class RunOptions(_JobOptions, _SettingOptions, _NodeOptions, total=False):
    from_run: PathLike | None
    workload: str | None
    leave_running: bool | None


class CharacterizeOptions(DemoOptions, total=False):
    observe: bool | None
    core: Axis | None
    mem: Axis | None
    gpus: str | int | Sequence[str | int] | None
    simulate: str | None
    preset: str | None
    seed: int | None


class AdviseOptions(TypedDict, total=False):
    workloads: str | Sequence[str] | None
    command: str | Sequence[str] | None
    gpus: str | int | None
    timeout: str | float | None


KEYWORDS: dict[str, type] = {
    "sweep": SweepOptions,
    "resume": ResumeOptions,
    "demo": DemoOptions,
    "measure": MeasureOptions,
    "tune": TuneOptions,
    "govern": GovernOptions,
    "run": RunOptions,
    "characterize": CharacterizeOptions,
    "advise": AdviseOptions,
    "recommend": LatencyGoalOptions,
    "report": LatencyGoalOptions,
    "study": GoalOptions,
}
# To go on without one of these would change real GPUs that the caller meant to leave alone.
_NEVER_DROPPED = ("observe", "simulate", "replay")
_ONE_JOB_COMMANDS = ("measure", "tune", "run")
_ONLY_FOR_A_JOB = ("address", "slurm", "nodes", "min_nodes")  # under those commands


class UnusedOptionWarning(UserWarning):
    """An option was given that has no effect on this command."""


def options_of(command: str) -> dict[str, Option]:
    return {key: own for key, own in OPTIONS.items() if key in KEYWORDS[command].__annotations__}


def flags_of(key: str) -> list[str]:
    return OPTIONS[key].usage.split()[:-1] or [f"--{key.replace('_', '-')}"]


def plan_for(
    command: str,
    given: Mapping[str, Any],
    note: Callable[[str], None] = lambda text: None,
    *,
    fixed: Mapping[str, Any] | None = None,
    places: Mapping[str, str] | None = None,
    base: Plan | None = None,
) -> Plan:
    """The plan of a command. An option that would have no effect is left out, with a warning.

    `fixed` holds what the command itself decides, and `base` the values that were not given.
    `places` tells where in a file each key stood.
    """
    base, taken = base or Plan(), options_of(command)
    asked, decided = _parsed(given, taken, places or {}), _parsed(fixed or {}, OPTIONS, {})
    if asked.get("slurm") or "address" in asked:  # in place of the way that a resumed run took
        base = replace(base, address=None, slurm=False)
    plan = replace(base, **asked | decided)
    _refuse_contradictions(plan)
    for key, value in asked.items():
        needs = OPTIONS[key].needs
        if key in _ONLY_FOR_A_JOB and command in _ONE_JOB_COMMANDS:
            needs = ("command",)
        if value == decided.get(key, getattr(base, key)):
            continue
        if key not in taken:
            text = f"`{command}` has no option {key}"
        elif needs and not any(getattr(plan, needed) for needed in needs):
            wanted = ("a command" if name == "command" else flags_of(name)[-1] for name in needs)
            text = f"{flags_of(key)[-1]} has no effect without {' or '.join(wanted)}"
        else:
            continue
        if key in _NEVER_DROPPED:
            raise InputError(f"{text}.", "Leave it out, or use `sweep`.")
        note(f"{text}, so it is ignored.")
        warnings.warn(f"{text}, so it is ignored.", UnusedOptionWarning, stacklevel=3)
        plan = replace(plan, **{key: decided.get(key, getattr(base, key))})
    return _with_launch(command, plan)


def make_plan(values: Mapping[str, Any]) -> Plan:
    """A plan with any of the options, for code that is not a command."""
    return plan_for("sweep", {}, fixed=values)


def _parsed(
    values: Mapping[str, Any], taken: Collection[str], places: Mapping[str, str]
) -> dict[str, Any]:
    """A value of None counts as not given. A file may hold only keys that are `taken`."""
    parsed = {}
    for name, value in values.items():
        key, place = ALIASES.get(name, name), places.get(name)
        if key not in (taken if place else OPTIONS):
            where = f"{place}: there is" if place else "There is"
            raise InputError(f"{where} no plan key {name!r}.", suggest(name, taken))
        if value is None:
            continue
        if key in parsed:
            raise InputError(f"{key} is given under two names.", "Keep one of the two.")
        parsed[key] = OPTIONS[key].parse(value, f"{place}: {key}" if place else flags_of(key)[-1])
    return parsed


def _with_launch(command: str, plan: Plan) -> Plan:
    """Afterwards a plan has a `launch` exactly if its jobs span nodes."""
    is_one_job = command in _ONE_JOB_COMMANDS
    spans_nodes = plan.uses_cluster if is_one_job else plan.nodes_per_job is not None
    if command == "sweep" and plan.launch and not spans_nodes:
        raise InputError("--launch is for a command on several nodes.", "Add --nodes-per-job N.")
    if not spans_nodes:
        return plan
    if not plan.command or plan.gpus_per_job:
        raise InputError(
            "A job on several nodes is your own command, on all their selected GPUs.",
            "Give it after --, without --gpus-per-job. `sweep` spreads other work over a cluster.",
        )
    return replace(plan, launch=plan.launch or ("once" if is_one_job else "each"))


def _refuse_contradictions(plan: Plan) -> None:
    _ = plan.goal  # which checks itself: a mistake in it must not cost a sweep
    has_no_gpu = plan.simulate is not None or plan.replay is not None
    if plan.workloads and plan.command:
        raise InputError(
            "Both workloads and a command were given.", "Use either -w NAME or -- CMD."
        )
    if plan.simulate is not None and plan.replay is not None:
        raise InputError("Both --simulate and --replay were given.", "Use one of them.")
    if has_no_gpu and (plan.command or plan.profile):
        raise InputError(
            "Commands and the profiler need a real GPU, not a simulated or replayed one.",
            "Choose a workload with -w and drop --profile, or drop --simulate and --replay.",
        )
    if plan.observe and plan.has_axes:
        raise InputError(
            "--observe changes nothing, so it cannot sweep --core, --mem or --power.",
            "Drop --observe, or drop those.",
        )
    if (plan.gpus_per_job or 1) > 1 and (plan.workloads or has_no_gpu):
        raise InputError(
            "A workload from the catalogue runs on one GPU.",
            "Drop --gpus-per-job, or give a command after --.",
        )
    if plan.address is not None and plan.slurm:
        raise InputError("Both --address and --slurm were given.", "Use one of them.")
    if plan.uses_cluster and (plan.engine == "inline" or plan.profile):
        raise InputError(
            "--engine inline and --profile work on this node only.", "Drop them, or drop --address."
        )
    if not plan.uses_cluster and (plan.nodes or plan.min_nodes):
        raise InputError(
            "--nodes and --min-nodes are for a cluster.", "Name its head with --address."
        )
    if not plan.uses_cluster and (plan.launch or plan.nodes_per_job):
        raise InputError(
            "--launch and --nodes-per-job are for a cluster.",
            "Name its head with --address, or inside a Slurm job give --slurm.",
        )
