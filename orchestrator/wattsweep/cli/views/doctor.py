"""`wattsweep doctor` in the terminal."""

from collections import Counter
from collections.abc import Sequence

from rich.console import Console
from rich.table import Table
from rich.text import Text

from wattsweep.api.doctor import Diagnosis, Finding, Severity
from wattsweep.cli.output import console
from wattsweep_analysis.grouping import grouped
from wattsweep_core.quantities import counted

_STYLES = {Severity.OK: "green", Severity.WARNING: "yellow", Severity.PROBLEM: "bold red"}


def show_diagnosis(diagnosis: Diagnosis) -> None:
    out = console()
    out.print(f"Node {diagnosis.node}", style="bold")
    _show_findings(out, diagnosis.findings)
    shown = list(diagnosis.findings)
    # Eight GPUs that are alike take one block, so that the odd one stands out.
    for findings, alike in grouped(diagnosis.gpus, lambda each: each.findings).items():
        for gpu in (each.gpu for each in alike):
            out.print(Text.assemble((f"GPU {gpu.index}  {gpu.model}  ", "bold"), (gpu.uuid, "dim")))
        _show_findings(out, findings)
        shown += findings
    out.print(_summary(shown))


def _show_findings(out: Console, findings: Sequence[Finding]) -> None:
    table = Table(box=None, show_header=False, padding=(0, 0, 0, 2))
    table.add_column(width=7)
    table.add_column(width=15)
    table.add_column(overflow="fold")
    for finding in findings:
        words = Text(finding.detail)
        if finding.fix:
            words.append(f"\nFix: {finding.fix}", style="cyan")
        table.add_row(Text(finding.severity, _STYLES[finding.severity]), finding.check, words)
    for segments in out.render_lines(table, pad=False):
        line = Text.assemble(*((part.text, part.style or "") for part in segments))
        line.rstrip()  # a table pads every cell to its column's width
        out.print(line)
    out.print()


def _summary(findings: Sequence[Finding]) -> Text:
    counts = Counter(finding.severity for finding in findings)
    parts = [
        Text(counted(count, severity), _STYLES[severity])
        for severity in (Severity.PROBLEM, Severity.WARNING)
        if (count := counts[severity])
    ]
    verdict = Text(", ").join(parts) if parts else Text("All is well", _STYLES[Severity.OK])
    return verdict + Text(". No setting was changed.")
