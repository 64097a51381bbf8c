"""What `report` wrote, for the terminal."""

from pathlib import Path

from wattsweep.api.report import Report
from wattsweep.cli.output import console, warn
from wattsweep.cli.views.recommendations import show_provenance
from wattsweep_core.quantities import counted


def show_report(written: Report, figures: Path | None) -> None:
    out, result = console(), written.recommendations
    out.print(written.headline, style="bold", soft_wrap=True)
    show_provenance(result.sources, result.provenance)
    if written.figures:
        out.print(f"{counted(len(written.figures), 'figure')} in {figures}", soft_wrap=True)
    elif figures:
        warn("There is nothing to plot, so no figure was written.")
    out.print(f"The report is {written.path}", soft_wrap=True)
