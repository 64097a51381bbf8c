"""The workloads that a plan names."""

import os
import shlex
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

from wattsweep.plans.plan import Plan
from wattsweep_core.account import invoking_account, job_environment
from wattsweep_core.errors import InputError
from wattsweep_core.specs import CommandSpec, KernelSpec
from wattsweep_core.suggestions import suggest
from wattsweep_workloads.catalogue import resolve
from wattsweep_workloads.commands import check_command
from wattsweep_workloads.names import split_list

_TIME_TO_CHECKPOINT_S = 10.0


def command_name(argv: Sequence[str]) -> str:
    """As a shell would take it. Bytes that are not UTF-8 are spelled out, so that it stores."""
    return shlex.join(argv).encode(errors="backslashreplace").decode()


def planned_workloads(plan: Plan) -> list[KernelSpec] | list[CommandSpec]:
    if plan.command:
        return [_command(plan)]
    if specs := resolve(plan.workloads):
        return specs
    raise InputError(
        "There is nothing to run.",
        "Name a workload with -w (`wattsweep workloads` lists them), or a command after --.",
    )


def _command(plan: Plan) -> CommandSpec:
    """On a cluster, each node adds its own user, directory and base environment."""
    inherited = job_environment()
    name, env = command_name(plan.command), _named_variables(plan, inherited)
    spec = CommandSpec(
        name,
        plan.command,
        plan.workdir or "",
        env,
        timeout_s=plan.timeout,
        grace_s=_TIME_TO_CHECKPOINT_S if plan.grace is None else plan.grace,
        leave_running=plan.leave_running,
    )
    if not plan.launches_here:
        return spec
    cwd = os.path.abspath(plan.workdir or ".")
    spec = replace(spec, cwd=cwd, env=inherited | env, account=invoking_account())
    check_command(spec)
    return spec


def _named_variables(plan: Plan, inherited: Mapping[str, str]) -> dict[str, str]:
    variables = {}
    for entry in plan.env:
        name, has_value, value = entry.partition("=")
        if not name or not (has_value or name in inherited):
            raise InputError(
                f"--env {entry} names no variable that is set here.", "Set it, or write NAME=VALUE."
            )
        variables[name] = value if has_value else inherited[name]
    return variables


def replayed_workloads(plan: Plan, recorded: Collection[str]) -> list[KernelSpec]:
    names: list[str] = []
    for text in plan.workloads:
        names += [text] if text in recorded else split_list(text)
    for name in names:
        if name not in recorded:
            raise InputError(f"The table has no workload {name!r}.", suggest(name, recorded))
    return [KernelSpec(name) for name in dict.fromkeys(names or recorded)]
