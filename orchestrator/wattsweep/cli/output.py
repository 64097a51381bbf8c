"""Where the command line's words go: results to standard output, the rest to standard error."""

import json
import sys
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Any

from wattsweep_core.plain import to_plain

if TYPE_CHECKING:
    from rich.console import Console
    from rich.table import Table

    from wattsweep.updates import OnUpdate


def console(*, stderr: bool = False) -> "Console":
    """Markup is off, so that names from users stay text; style with rich.text.Text."""
    from wattsweep.cli.console import InertConsole

    # Off a terminal nothing should be folded at 80 columns.
    width = None if (sys.stderr if stderr else sys.stdout).isatty() else 160
    return InertConsole(stderr=stderr, markup=False, emoji=False, highlight=False, width=width)


def new_table(*headers: str, numeric_from: int = 1) -> "Table":
    """A table in the house style. Columns from `numeric_from` on are aligned right."""
    from rich import box
    from rich.table import Table

    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
    for position, header in enumerate(headers):
        table.add_column(
            header, justify="right" if position >= numeric_from else "left", overflow="fold"
        )
    return table


def print_json(document: Any) -> None:
    sys.stdout.write(json.dumps(to_plain(document), indent=1) + "\n")


def show(result: Any, as_text: Callable[[Any], object], as_json: bool) -> None:
    (print_json if as_json else as_text)(result)


def show_progress(as_json: bool, *, notes_only: bool = False) -> "AbstractContextManager[OnUpdate]":
    from wattsweep.cli.views import progress

    return progress.show_progress(as_json=as_json, notes_only=notes_only)


def warn(*messages: str) -> None:
    for message in messages:
        console(stderr=True).print(f"Note: {message}", style="yellow", soft_wrap=True)
