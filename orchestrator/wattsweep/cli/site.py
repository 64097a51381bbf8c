"""The commands with which an administrator puts settings into force."""

import json
import sys
import threading
from contextlib import suppress
from pathlib import Path
from typing import Any

import typer

import wattsweep
from wattsweep.cli.flags import Commands, argument, flag, plan_flag
from wattsweep.cli.output import print_json, show
from wattsweep_core.plain import to_plain

commands = Commands()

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
    flag("--name NODE", "The scheduler's name for this node, if that is not its host name."),
    flag("--pods", "Also give Kubernetes's pods their profiles, and record them in the ledger."),
    flag("--kubelet-socket PATH", "With --pods, the kubelet's pod resources socket.", Path),
    flag("--service-account DIR", "With --pods, the folder with the API's token and ca.crt.", Path),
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


@commands.add("prolog")
def prolog(as_json: bool) -> None:
    """Give a Slurm job its profile. Slurm runs this, through examples/slurm/profiles.sh.

    The exit code is 3 if something went wrong; the job then runs at the default.
    """
    _show_job(wattsweep.prolog(), as_json)


@commands.add("epilog")
def epilog(as_json: bool) -> None:
    """End a Slurm job's profile, and add the job to the ledger. Slurm runs this too."""
    _show_job(wattsweep.epilog(), as_json)


def _show_job(job: "wattsweep.SlurmJob", as_json: bool) -> None:
    """As plain lines, for the system's log."""
    if as_json:
        print_json(job)
    else:
        for row in job.gpus:
            profile = f"profile {row.profile}" if row.applied else "the default"
            ending = "" if row.time_s is None else f", {row.outcome}"
            print(f"Job {job.job_id} on {row.gpu_uuid}: {profile}{ending}.")
        for problem in job.problems:
            print(problem, file=sys.stderr)
    raise typer.Exit(job.exit_code)


@commands.add(
    "savings",
    argument(
        "ledgers",
        "[LEDGER]...",
        "Ledger files, or folders of them, from any number of nodes. By default, this node's.",
        list[Path],
        None,
    ),
    flag("--since 30d", "Count only the jobs that ended within this time, or since this date."),
    flag("--by WHAT", "profile, account, namespace, partition or user.", default="profile"),
    flag("--price 0.15", "The price of a kWh, in any currency.", float),
    flag("--co2 400", "The grams of CO2 that a kWh emits.", float),
    flag("--pue 1.0", "The facility's energy divided by its computers' (PUE).", float),
    flag("--host-watts-per-gpu WATTS", "Count this much power for the rest of the node."),
    flag("--out FILE", "Also write the result as one HTML page.", Path),
)
def savings(as_json: bool, **options: Any) -> None:
    """Say what the profiles have saved, from the ledgers of Slurm's jobs and of pods.

    Jobs that drew a profile are compared with like jobs that drew the default, with 95% confidence
    intervals. The exit code is 3 if there is too little data for any figure.
    """
    from wattsweep.cli.views.savings import show_savings

    result = wattsweep.savings(**options)
    show(result, show_savings, as_json)
    raise typer.Exit(result.exit_code)
