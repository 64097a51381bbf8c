"""`wattsweep restore` in the terminal."""

from collections.abc import Sequence

from wattsweep.api.status import RestoreResult
from wattsweep.cli.output import console
from wattsweep_agents.guard import Outcome
from wattsweep_core.gpu import GpuInfo


def show_reachable(gpus: Sequence[GpuInfo]) -> None:
    for gpu in gpus:
        console().print(f"The driver offers {gpu.label}.", soft_wrap=True)


def show_restored(result: RestoreResult) -> None:
    out = console()
    if not result.recoveries:
        out.print("Nothing to restore.", style="green")
    for recovery in result.recoveries:
        if not recovery.failed:
            style = "yellow" if recovery.outcome is Outcome.DISCARDED else "green"
            out.print(recovery.message, style=style, soft_wrap=True)
    for gpu in result.held:
        out.print(f"Left alone: {gpu.message}", soft_wrap=True)


def show_failures(result: RestoreResult) -> None:
    for failure in result.failures:
        console(stderr=True).print(f"Error: {failure.message}", style="bold red", soft_wrap=True)
