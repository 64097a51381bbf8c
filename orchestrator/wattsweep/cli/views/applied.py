"""`wattsweep apply` and `wattsweep revert` in the terminal."""

from rich.text import Text

from wattsweep.api.apply import Applied
from wattsweep.cli.output import console, warn


def show_applied(result: Applied) -> None:
    out = console()
    if not result.gpus:
        out.print("No selected GPU has a lasting setting of this holder.", style="green")
    for gpu in result.gpus:
        if gpu.error is None:
            was = "as before" if gpu.after == gpu.before else f"was {gpu.before}"
            line = Text.assemble(f"{gpu.label}: ", (str(gpu.after), "bold"), f" ({was})")
            out.print(line, soft_wrap=True)
    if result.dry_run:
        out.print("This was a dry run: nothing was changed.", style="dim")


def show_warnings(result: Applied) -> None:
    warn(*result.notes, *(note for gpu in result.gpus for note in gpu.notes))
    errors = [
        gpu.error if gpu.label in gpu.error else f"{gpu.label}: {gpu.error}"
        for gpu in result.gpus
        if gpu.error
    ]
    for error in (*result.silent_nodes, *errors):
        console(stderr=True).print(f"Error: {error}", style="bold red", soft_wrap=True)
