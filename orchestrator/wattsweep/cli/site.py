"""The commands with which an administrator puts settings into force."""

import json
import sys
import threading
from contextlib import suppress
from pathlib import Path
from typing import Any

import typer

import wattsweep
from wattsweep.cli.flags import Commands, flag, plan_flag
from wattsweep.cli.output import show
from wattsweep_core.plain import to_plain

commands = Commands("For administrators")

_SELECTION = (
    flag("--dry-run", "Show what would change, and change nothing."),
    plan_flag("gpus"),
    plan_flag("gpu_model"),
    flag("--address HEAD", "Act on the nodes of the cluster whose head is at HOST or HOST:PORT."),
    plan_flag("nodes"),
    plan_flag("token_file"),
)


@commands.add(
    "daemon",
    flag(
        "--owners SOURCE",
        "How to tell whose a GPU is: slurm, process, or auto for Slurm if it is on the PATH.",
        default="auto",
    ),
    flag("--name NODE", "Slurm's name for this node, if that is not its host name."),
)
def daemon(as_json: bool, **options: Any) -> None:
    """Let the users whom site.toml admits change their own GPUs without sudo.

    It runs as root, one on each node, and logs every change to standard output: with --json, as
    one JSON object a line. It also restores what a killed run left, and after a reboot the settings
    of `apply --persist`.
    """
    turn = threading.Lock()

    def log(event: "wattsweep.DaemonEvent") -> None:
        line = json.dumps(to_plain(event)) if as_json else str(event)
        with turn, suppress(OSError):  # a full disk must not keep a GPU from being put back
            sys.stdout.write(f"{line}\n")
            sys.stdout.flush()

    wattsweep.serve_daemon(on_event=log, **options)


@commands.add(
    "apply",
    flag("--core MHZ", "The core clock."),
    flag("--mem MHZ", "The memory clock."),
    flag("--power WATTS", "The power limit. It cannot be above the GPU's default."),
    flag("--profile NAME", "Use this profile of each node's site.toml."),
    flag("--from RUN", "Use the setting that this run recommends.", Path).replace(name="from_run"),
    flag("-w --workload NAME", "The workload whose setting to use, if the run has several."),
    flag("--max-slowdown PERCENT", "With --from, use this limit in place of the run's own."),
    flag(
        "--force",
        "With --from, take a setting that is simulated, or for another model or one phase.",
    ),
    flag("--persist", "Keep the setting across reboots. The daemon sets it again when it starts."),
    *_SELECTION,
)
def apply(as_json: bool, **options: Any) -> None:
    """Set GPUs until `revert` or a reboot. Needs root.

    Later runs take the setting as the GPU's default, and return to it. A GPU that a run holds is
    refused. The exit code is 3 if only some GPUs were set.
    """
    _show(wattsweep.apply(**options), as_json)


@commands.add(
    "revert",
    flag("--holder NAME", "Whose setting to end, as `status` names it.", default="apply"),
    *_SELECTION,
)
def revert(as_json: bool, **options: Any) -> None:
    """End the setting that `apply` made, also for later boots. Needs root."""
    _show(wattsweep.revert(**options), as_json)


def _show(result: "wattsweep.Applied", as_json: bool) -> None:
    from wattsweep.cli.views.applied import show_applied, show_warnings

    show(result, show_applied, as_json)
    show_warnings(result)
    raise typer.Exit(result.exit_code)
