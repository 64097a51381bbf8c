"""`wattsweep selftest` in the terminal."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from rich.console import Console
from rich.text import Text

from wattsweep.cli.output import console
from wattsweep.selftests.result import CheckResult, CheckStatus, SelfTest
from wattsweep.selftests.running import OnCheck
from wattsweep_core.quantities import counted

_STYLES = {
    CheckStatus.PASSED: "green",
    CheckStatus.FAILED: "bold red",
    CheckStatus.SKIPPED: "yellow",
    CheckStatus.UNSUPPORTED: "dim",
}
_INDENT = 31


@contextmanager
def progress() -> Iterator[OnCheck]:
    waiting = "Checking, for at most five minutes."
    with console(stderr=True).status(waiting) as status:
        yield lambda index, name, result: status.update(
            Text(f"{waiting} GPU {index}, {name}: {result.status}.")
        )


def show_selftest(result: SelfTest) -> None:
    out = console()
    _show_checks(out, {"driver": result.driver})
    for gpu in result.gpus:
        driver = gpu.board["driver_version"] or "unknown"
        out.print(f"\nGPU {gpu.index}  {gpu.board['model']}, driver {driver}", style="bold")
        _show_checks(out, gpu.checks)
    counts = Counter(each.status for each in result.results())
    parts = [Text(f"{counts[s]} {s}", style) for s, style in _STYLES.items() if counts[s]]
    ending = f", in {result.time_s:.0f} s.{'' if result.set else ' No setting was changed.'}"
    out.print(Text("\n") + Text(", ").join(parts) + ending)
    out.print(f"The results are in {result.path}", soft_wrap=True)


def _show_checks(out: Console, checks: Mapping[str, CheckResult]) -> None:
    """Families that passed share a line, and so do checks that were skipped for one reason."""
    alike: dict[tuple[CheckStatus, str], list[str]] = defaultdict(list)
    for name, result in checks.items():
        keys = {CheckStatus.PASSED: name.partition(":")[0], CheckStatus.SKIPPED: result.detail}
        alike[result.status, keys.get(result.status, name)].append(name)
    for (status, key), names in alike.items():
        label, _, family = names[0].partition(": ")
        detail = checks[names[0]].detail
        if status is CheckStatus.PASSED and family:
            detail = f"{len(names)} of {sum(n.startswith(key) for n in checks)} workload families."
        elif len(names) > 1:
            kinds = dict.fromkeys(name.partition(":")[0] for name in names)
            label, detail = counted(len(names), "check"), f"{detail} ({', '.join(kinds)})"
        elif family and not detail.startswith(family):
            detail = f"{family}: {detail}"
        start = Text.assemble("  ", (f"{status:13}", _STYLES[status]), f"{label:16}")
        for line in Text(detail).wrap(out, max(out.width - _INDENT, 20)):
            line.rstrip()
            out.print(start + line)
            start = Text(" " * _INDENT)
