"""Writes the tables of docs/cli.md and docs/plans.md from the options themselves: `make docs`."""

import re
import textwrap
from collections import Counter
from pathlib import Path

import typer

from wattsweep.cli.app import build_command
from wattsweep.plans.plan import Plan, options_of

PAGE = Path(__file__).parents[2] / "docs" / "cli.md"
PLANS = PAGE.with_name("plans.md")
MARK = "<!-- `make docs` writes the rest of this page. -->\n"
_SHARED_FROM = 3  # commands


def commands(group, prefix=""):
    """Every command that can be run, by its full name, in the order of `--help`."""
    found = {}
    for name in group.list_commands(typer.Context(group)):
        command = group.commands[name]
        if hasattr(command, "commands"):
            found |= commands(command, f"{prefix}{name} ")
        else:
            found[prefix + name] = command
    return found


def _is_option(parameter):
    return parameter.opts[0].startswith("-")


def _row(parameter):
    flags = ", ".join(parameter.opts) if _is_option(parameter) else ""
    cells = f"`{f'{flags} {parameter.metavar or str()}'.strip()}`", parameter.help
    return "| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |"


def _table(heading, rows):
    return f"| {heading} | Meaning |\n|---|---|\n" + "\n".join(rows) if rows else ""


def _section(name, command, shared):
    own = [p for p in command.params if _row(p) not in shared and "--json" not in p.opts]
    usage = [p.metavar if p.required else f"[{p.metavar}]" for p in own if not _is_option(p)]
    if command.allow_extra_args:
        usage.append("[-- CMD]")
    borrowed = [f"`{p.opts[-1]}`" for p in command.params if _row(p) in shared]
    return [
        f"## `{' '.join([name, *usage])}`",
        *(textwrap.fill(text, 105, break_on_hyphens=False) for text in command.help.split("\n\n")),
        _table("Argument", list(map(_row, own))),
        f"Shared: {', '.join(borrowed)}." if borrowed else "",
    ]


def page():
    found = commands(build_command())
    options = (p for command in found.values() for p in command.params if _is_option(p))
    uses = Counter(_row(option) for option in options if "--json" not in option.opts)
    shared = [row for row, count in uses.items() if count >= _SHARED_FROM]
    parts = [part for name, command in found.items() for part in _section(name, command, shared)]
    parts += ["## Shared options", _table("Option", shared)]
    return (
        PAGE.read_text().partition(MARK)[0] + MARK + "\n" + "\n\n".join(filter(None, parts)) + "\n"
    )


def plans_page():
    rows = ["| Key | Default | Meaning |", "|---|---|---|"]
    for key, option in options_of("sweep").items():
        default = getattr(Plan(), key)
        shown = "" if default in (None, ()) else f"`{str(default).lower()}`"
        rows.append(f"| `{key}` | {shown} | {option.help} |")
    table = "\n".join(rows) + "\n"
    return re.sub(r"(?m)^\| Key \|.*\n(\|.*\n)+", lambda _: table, PLANS.read_text())


if __name__ == "__main__":
    PAGE.write_text(page())
    PLANS.write_text(plans_page())
