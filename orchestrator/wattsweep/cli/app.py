"""Assembles the commands, and turns errors into messages and exit codes."""

import errno
import os
import signal
import sys
import warnings
from typing import Any

import typer

from wattsweep.cli import measuring, node, predicting, results, site
from wattsweep.cli.job_exit import exiting_as_the_job, job_exit_codes
from wattsweep.cli.output import console, print_json
from wattsweep.plans.plan import UnusedOptionWarning
from wattsweep.signals import ENDING, interrupt, interruptions
from wattsweep_core.errors import ExitCode, RestoreError, WattsweepError
from wattsweep_core.version import VERSION

_HELP_FLAGS = ["-h", "--help"]
_HEADINGS = {
    "Start here": "demo doctor selftest",
    "With a training job": "measure tune resume run",
    "With a server (also: measure --attach, tune --attach)": "govern",
    "For administrators": "daemon apply revert savings budget top monitor status restore agent "
    "prolog epilog",
    "Sweeps and results": "sweep workloads recommend report compare study import export",
    "Predict and advise": "predict model characterize advise",
}


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"wattsweep {VERSION}")
        raise typer.Exit


def _global_options(
    version: bool = typer.Option(
        False, "--version", callback=_print_version, is_eager=True, help="Print the version."
    ),
) -> None:
    """Find the GPU clock or power limit at which a workload uses the least energy.

    Start with `wattsweep demo`, which needs no GPU, or `wattsweep doctor`.
    """


def _show_switches_bare(command: Any) -> None:
    """Typer puts <bool> after a switch, which reads as if it took a value."""
    for parameter in command.get_params(typer.Context(command, help_option_names=_HELP_FLAGS)):
        if getattr(parameter, "is_flag", False):
            parameter.metavar = ""
    for inner in getattr(command, "commands", {}).values():
        _show_switches_bare(inner)


def _arrange(group: Any) -> None:
    """`--help` lists the commands by who uses them."""
    for heading, names in _HEADINGS.items():
        for name in names.split():
            group.commands[name] = command = group.commands.pop(name)
            command.rich_help_panel = heading


def build_command() -> Any:
    settings = {"help_option_names": _HELP_FLAGS}
    app = typer.Typer(no_args_is_help=True, add_completion=False, context_settings=settings)
    app.callback()(_global_options)
    for module in (measuring, results, predicting, node, site):
        app.add_typer(module.commands)
    command = typer.main.get_command(app)
    _show_switches_bare(command)
    _arrange(command)
    return command


def _report(error: WattsweepError) -> None:
    errors = console(stderr=True)
    errors.print(f"Error: {error.cause}", style="bold red", soft_wrap=True)
    if error.fix:
        errors.print(error.fix, soft_wrap=True)
    own_arguments = sys.argv[: sys.argv.index("--")] if "--" in sys.argv else sys.argv
    if "--json" in own_arguments:
        print_json({"error": {"cause": error.cause, "fix": error.fix}})


def _run_command() -> None:
    try:
        build_command()(prog_name="wattsweep")
    except WattsweepError as error:
        if job_exit_codes and isinstance(error, RestoreError):
            job_exit_codes.append(error.exit_code)  # a GPU that is left changed is no success
        _report(error)
        sys.exit(error.exit_code)
    except (KeyboardInterrupt, SystemExit):
        if not interruptions:
            raise
        sys.exit(128 + interruptions[0])
    finally:
        if sys.stdout is not None:
            sys.stdout.flush()


def main() -> None:
    for number in ENDING:
        if signal.getsignal(number) is not signal.SIG_IGN:  # as under nohup
            signal.signal(number, interrupt)
    warnings.simplefilter("ignore", UnusedOptionWarning)  # each is shown as a note
    with exiting_as_the_job():
        _run_and_write()


def _run_and_write() -> None:
    try:
        _run_command()
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EPIPE):
            raise
        # Python would try the buffered rest again as it exits, and complain.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if error.errno != errno.EPIPE:  # `| head` has seen enough
            cause = f"Writing {error.filename or 'the output'} failed: {error.strerror}."
            _report(WattsweepError(cause, "Send it to a place that has room."))
        sys.exit(ExitCode.FAILED)
