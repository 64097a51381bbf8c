"""Declares commands. Each flag reaches its function as the keyword of the same name.

`--help` imports every command, so each imports anything heavy inside its function.
"""

import inspect
import re
from collections.abc import Callable
from dataclasses import replace
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperCommand, TyperGroup

from wattsweep.plans.plan import KEYWORDS, OPTIONS, Plan, flag_of, options_of
from wattsweep_core.errors import InputError

REQUIRED = inspect.Parameter.empty
HELP_FLAGS = ["-h", "--help"]
_TYPES: dict[Any, Any] = {bool: bool, int: int, int | None: int, tuple[str, ...]: list[str]}


class Panel(StrEnum):
    """The groups of commands in `--help`."""

    MEASURE = "Measure"
    RESULTS = "Results"
    PREDICT = "Predict and advise"
    NODE = "This node"


class _ByPanel(TyperGroup):
    """`--help` shows each panel where its first command is listed."""

    def list_commands(self, ctx: Any) -> list[str]:
        places = {panel.value: place for place, panel in enumerate(Panel)}
        panels = {name: getattr(own, "rich_help_panel", "") for name, own in self.commands.items()}
        return sorted(panels, key=lambda name: (places[panels[name]], name))


class _TakesJob(TyperCommand):
    """What follows `--` is the keyword `command`, and so is never mistaken for a plan file."""

    allow_extra_args = True  # so that stray words reach us, who know the likely mistake

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        split = args.index("--") if "--" in args else len(args)
        job = args[split + 1 :]
        if stray := super().parse_args(ctx, args[:split]):
            raise InputError(
                f"{stray[0]!r} was not expected here.",
                f"A command goes after two dashes: wattsweep {ctx.info_name} ... -- CMD",
            )
        ctx.params["command"] = job or None
        return []

    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        return [*super().collect_usage_pieces(ctx), "[-- CMD...]"]


app = typer.Typer(
    cls=_ByPanel,
    no_args_is_help=True,
    add_completion=False,
    context_settings={"help_option_names": HELP_FLAGS},
)


def _parameter(name: str, kind: Any, info: Any, default: Any) -> inspect.Parameter:
    hint = Annotated[kind | None if default is None else kind, info]
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=hint)


def flag(
    usage: str, help: str, kind: Any = str, default: Any = None, **more: Any
) -> inspect.Parameter:
    """A flag that is no part of a plan. `usage` is "--out FILE", or "--samples" for a switch."""
    *flags, metavar = usage.split()
    if metavar.startswith("--"):
        flags, metavar, kind, default = [metavar], "", bool, False
    info = typer.Option(*flags, metavar=metavar, help=help, **more)
    return _parameter(flags[-1].removeprefix("--").replace("-", "_"), kind, info, default)


def argument(
    name: str, metavar: str, help: str, kind: Any = Path, default: Any = REQUIRED
) -> inspect.Parameter:
    return _parameter(name, kind, typer.Argument(metavar=metavar, help=help), default)


def plan_flag(key: str, command: str = "", **changes: Any) -> inspect.Parameter:
    """Its default is None, for "not given", so that a plan file or a run can supply the value."""
    own = replace(OPTIONS[key], **changes)
    info = typer.Option(
        *(own.flags or flag_of(key)).split(),
        metavar=own.metavar,
        help=own.help_for.get(command, own.help),
        rich_help_panel=own.panel,
    )
    return _parameter(key, _TYPES.get(Plan.__annotations__[key], str), info, None)


def command(
    name: str, panel: Panel | None, *own: inspect.Parameter, group: typer.Typer = app
) -> Callable[[Callable[..., None]], None]:
    """The function gets its own flags, the plan's options that `name` takes, and `as_json`."""

    def register(function: Callable[..., None]) -> None:
        keys = options_of(name) if name in KEYWORDS else {}
        as_json = flag("--json", "Print the result as one JSON document.").replace(name="as_json")
        parameters = [*own, *(plan_flag(key, name) for key in keys if key != "command"), as_json]
        function.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        function.__annotations__ = {each.name: each.annotation for each in parameters}
        # Typer would keep the docstring's line ends, and fold the lines again.
        text = re.sub(r"(?<!\n)\n(?!\n)", " ", inspect.getdoc(function) or "")
        kind = _TakesJob if "command" in keys or name == "run" else TyperCommand
        group.command(name, cls=kind, help=text, rich_help_panel=panel)(function)

    return register
