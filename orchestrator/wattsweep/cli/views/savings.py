"""The savings of a site's profiles, for the terminal."""

from rich.text import Text

from wattsweep.cli.output import console, new_table, warn
from wattsweep_analysis.savings import wording
from wattsweep_analysis.savings.result import Savings

_MOST_ROWS = 20
_MOST_UNREAD = 5


def show_savings(result: Savings) -> None:
    """The answer comes last, where it stays on the screen after a long table."""
    out = console()
    table = new_table(result.by, *wording.COLUMNS)
    for row in result.rows[:_MOST_ROWS]:
        cells = (
            Text.assemble(figure, (f"\n{interval}" if interval else "", "dim"))
            for figure, interval in wording.cells(row)
        )
        table.add_row(wording.name_of(row), *cells)
    out.print(table)
    if (more := len(result.rows) - _MOST_ROWS) > 0:
        out.print(f"{more:,} more, which used less energy, are in --json and --out.", style="dim")
    out.print(f"\n{wording.assumptions(result)}", style="dim")
    warn(*result.notes, *(f"Left out: {text}" for text in result.unread[:_MOST_UNREAD]))
    if (more := len(result.unread) - _MOST_UNREAD) > 0:
        warn(f"{more:,} more files were left out; --json names them.")
    out.print(f"\n{wording.subject(result)}.")
    for finding in wording.findings(result):
        out.print(finding)
    out.print(wording.headline(result), style="bold")
    if result.page:
        out.print(f"Wrote {result.page}.", soft_wrap=True)
