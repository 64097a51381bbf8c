"""`wattsweep status` and `wattsweep restore` in the terminal."""

from collections.abc import Sequence
from datetime import datetime

from rich.text import Text

from wattsweep.api.status import GpuStatus, LastingStatus, NodeStatus, RestoreResult
from wattsweep.cli.output import console
from wattsweep_agents.guard import ClaimState, Outcome
from wattsweep_core.gpu import GpuInfo
from wattsweep_core.text import printable

_HEADLINES = {
    ClaimState.HELD: ("held by a live run", "cyan"),
    ClaimState.LEFT_CHANGED: ("LEFT CHANGED", "bold red"),
    ClaimState.REBOOTED: ("reset by a reboot", "green"),
    ClaimState.UNREADABLE: ("JOURNAL UNREADABLE", "bold red"),
    ClaimState.NOT_APPLIED: ("NOT AT ITS LASTING SETTING", "bold red"),
}


def show_status(node: NodeStatus) -> None:
    out = console()
    if not (node.gpus or node.lasting):
        out.print("wattsweep has no GPU changed or held on this node.", style="green")
    for gpu in node.gpus:
        out.print(Text.assemble((gpu.label, "bold"), ": ", _HEADLINES[gpu.state]), soft_wrap=True)
        for line in _details(gpu):
            out.print(f"  {line}", soft_wrap=True)
    for each in node.lasting:
        _show_lasting(each)
    if any(gpu.state is ClaimState.LEFT_CHANGED for gpu in node.gpus):
        out.print("\nRun `sudo wattsweep restore` to put back what was left changed.")
    out.print(f"Journals: {node.state_dir}", style="dim", soft_wrap=True)


def _show_lasting(gpu: LastingStatus) -> None:
    out = console()
    headline = (f"lasting setting: {gpu.setting}", "cyan")
    out.print(Text.assemble((gpu.label, "bold"), ": ", headline), soft_wrap=True)
    for hold in gpu.holds:
        profile = f" (profile {hold.profile})" if hold.profile else ""
        since = f"{datetime.fromisoformat(hold.since):%Y-%m-%d %H:%M:%S}"
        until = "kept across reboots" if hold.persist else "until a reboot at the latest"
        line = f"{hold.holder}: {hold.setting}{profile}, by {hold.user} since {since}, {until}"
        out.print(f"  {printable(line)}", soft_wrap=True)
    if gpu.unchecked:
        line = f"  NOT KNOWN TO BE IN FORCE. {gpu.unchecked} Run `wattsweep doctor`."
        out.print(line, style="bold yellow", soft_wrap=True)
    if gpu.overwritten:
        line = f"  CHANGED BY SOMETHING ELSE. {' '.join(gpu.overwritten)}"
        out.print(line, style="bold yellow", soft_wrap=True)
        out.print("  Stop the other writer and run `apply` again, or run `revert`.", soft_wrap=True)


def _details(gpu: GpuStatus) -> list[str]:
    if gpu.state in (ClaimState.UNREADABLE, ClaimState.NOT_APPLIED):
        return [gpu.message]
    if owner := gpu.owner:
        since = f"{owner.since:%Y-%m-%d %H:%M:%S}"
        who = f"{owner.user}, pid {owner.pid}, since {since}: {owner.command}"
        return [who, *(gpu.changes or ["nothing is changed at the moment"])]
    return list(gpu.changes)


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
