"""The table of `top`, once or live."""

import os
import select
import sys
import termios
import time
import tty
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress

from rich.console import Group
from rich.live import Live
from rich.table import Table
from rich.text import Text

from wattsweep.cli.output import console, new_table
from wattsweep.metrics.usage import Usage, UsageRow
from wattsweep_core.gpu import Source
from wattsweep_core.quantities import counted, number
from wattsweep_core.text import printable, some_of

_OTHER_LINES = 7  # the title, the headings, the total, and room for folded notes


def show_usage(usage: Usage) -> None:
    console().print(_table(usage, usage.rows))


@contextmanager
def live_usage() -> Iterator[Callable[[Usage], None]]:
    """The terminal is left alone until the first update, so that an early error stays in view."""
    terminal = console()
    live = Live(console=terminal, screen=True, auto_refresh=False)

    def show(usage: Usage) -> None:
        note_lines = sum(len(problem) // terminal.width + 1 for problem in usage.problems)
        room = max(terminal.height - _OTHER_LINES - note_lines, 1)
        title = f"wattsweep top, {time.strftime('%H:%M:%S')}. Press q to quit."
        if (hidden := len(usage.rows) - room) > 0:
            title += f" {counted(hidden, 'more row')} in the total."
        notes = (Text(printable(problem), style="yellow") for problem in usage.problems)
        table = _table(usage, usage.rows[:room], terminal.width)
        live.start()
        live.update(Group(Text(title), *notes, table), refresh=True)

    try:
        yield show
    finally:
        live.stop()


@contextmanager
def quit_key() -> Iterator[Callable[[float], bool]]:
    """Gives a function that waits so many seconds for `q`, and tells whether it was pressed."""
    if not sys.stdin.isatty():
        yield lambda _: False
        return
    keyboard = sys.stdin.fileno()

    def is_pressed(within_s: float) -> bool:
        end_s = time.monotonic() + within_s
        while select.select([keyboard], [], [], max(end_s - time.monotonic(), 0))[0]:
            if os.read(keyboard, 1) in (b"q", b"Q", b""):  # the last: the terminal has gone
                return True
        return False

    found = termios.tcgetattr(keyboard)
    tty.setcbreak(keyboard, termios.TCSANOW)
    try:
        yield is_pressed
    finally:
        with suppress(termios.error):
            termios.tcsetattr(keyboard, termios.TCSAFLUSH, found)


def _table(usage: Usage, shown: Sequence[UsageRow], width: int | None = None) -> Table:
    """With a `width`, names are shortened so that each row takes one line."""
    has_users = usage.by != "user" and any(row.users for row in shown)
    has_nodes = usage.by not in ("node", "gpu") and len({n for r in shown for n in r.nodes}) > 1
    words = ["GPU" if usage.by == "gpu" else usage.by.capitalize()]
    words += ["User"] if has_users else []
    words += ["Nodes"] if has_nodes else []
    table = new_table(*words, "GPUs", "Idle", "W", "Wh", "Idle Wh", numeric_from=len(words))
    for column in table.columns:
        column.overflow = "ellipsis"
    name_width = width and max(width - 9 * (len(table.columns) - 1), 12)
    table.columns[0].no_wrap = bool(width)
    for row in shown:
        cells = [_without_middle(_marked(row.name, row.source), name_width)]
        cells += [_first_of(row.users)] if has_users else []
        cells += [_first_of(row.nodes)] if has_nodes else []
        style = "yellow" if row.idle_gpus > row.gpus / 2 else None
        table.add_row(*map(printable, cells), *_figures([row]), style=style)
    table.add_section()
    for source in sorted({row.source for row in usage.rows}):
        figures = _figures([row for row in usage.rows if row.source == source])
        name = printable(_marked("Total", source))
        table.add_row(name, *[""] * (len(words) - 1), *figures, style="bold")
    return table


def _marked(name: str, source: str) -> str:
    return name if source == Source.NVML else f"{source.upper()} {name}"


def _without_middle(name: str, width: int | None) -> str:
    """The pods of one job differ only near the ends of their names."""
    if width is None or len(name) <= width:
        return name
    head = width // 3
    return f"{name[:head]}…{name[head + 1 - width :]}"


def _first_of(names: Sequence[str]) -> str:
    return f"{names[0]} +{len(names) - 1}" if len(names) > 2 else some_of(names)


def _figures(rows: Sequence[UsageRow]) -> list[str]:
    def total(values: Iterable[float | None], unit: float = 1) -> str:
        known = [value for value in values if value is not None]
        if not known:
            return "-"
        return number(sum(known) / unit, coarse=True) if any(known) else "0"

    return [
        number(round(sum(row.gpus for row in rows), 2)),
        number(round(sum(row.idle_gpus for row in rows), 2)),
        total(row.power_w for row in rows),
        total((row.energy_j for row in rows), 3600),
        total((row.idle_energy_j for row in rows), 3600),
    ]
