"""Declares commands. Each flag reaches its function as the keyword of the same name.

`--help` imports every command, so each imports anything heavy inside its function.
"""

import inspect
import keyword
import re
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from wattsweep.plans.plan import KEYWORDS, OPTIONS, Plan, flags_of, options_of
from wattsweep_core.errors import InputError

REQUIRED = inspect.Parameter.empty
_TYPES: dict[Any, Any] = {bool: bool, int: int, int | None: int, tuple[str, ...]: list[str]}


class _TakesJob(TyperCommand):
    """What follows `--` is kept apart, so that it is never mistaken for a plan file."""

    allow_extra_args = True  # so that stray words reach `job_of`, which knows the likely mistake

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        split = args.index("--") if "--" in args else len(args)
        ctx.meta["job"] = args[split + 1 :]
        return super().parse_args(ctx, args[:split])

    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        return [*super().collect_usage_pieces(ctx), "[-- CMD...]"]


def job_of(ctx: typer.Context) -> list[str]:
    """The command that follows `--`."""
    if ctx.args:
        raise InputError(
            f"{ctx.args[0]!r} was not expected here.",
            f"A command goes after two dashes: wattsweep {ctx.info_name} ... -- CMD",
        )
    return list(ctx.meta["job"])


def _parameter(name: str, kind: Any, info: Any, default: Any) -> inspect.Parameter:
    kind = kind | None if default is None else kind
    hint: Any = Annotated[kind, info]
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=hint)


def flag(
    usage: str, help: str, kind: Any = str, default: Any = None, **more: Any
) -> inspect.Parameter:
    """A flag that is no part of a plan. `usage` is "--out FILE", or "--samples" for a switch."""
    *flags, metavar = usage.split()
    if metavar.startswith("--"):
        flags, metavar, kind, default = [metavar], "", bool, False
    info = typer.Option(*flags, metavar=metavar, help=help, **more)
    name = flags[-1].removeprefix("--").replace("-", "_")
    return _parameter(f"{name}_" if keyword.iskeyword(name) else name, kind, info, default)


def argument(
    name: str, metavar: str, help: str, kind: Any = Path, default: Any = REQUIRED
) -> inspect.Parameter:
    return _parameter(name, kind, typer.Argument(metavar=metavar, help=help), default)


def plan_flag(key: str, command: str = "") -> inspect.Parameter:
    """Its default is None, for "not given", so that a plan file or a run can supply the value."""
    own = OPTIONS[key]
    info = typer.Option(
        *flags_of(key),
        metavar=own.usage.rpartition(" ")[2],
        help=own.help_for.get(command, own.help),
        rich_help_panel=own.panel,
    )
    return _parameter(key, _TYPES.get(Plan.__annotations__[key], str), info, None)


_JSON = flag("--json", "Print the result as one JSON document.").replace(name="as_json")


class Commands(typer.Typer):
    def add(self, name: str, *own: inspect.Parameter) -> Callable[[Callable[..., None]], None]:
        """The function gets its own flags, the plan's options that `name` takes, and `as_json`.

        One with a parameter `ctx` also takes a command after `--`, which `job_of` gives it.
        """

        def register(function: Callable[..., None]) -> None:
            keys = [key for key in options_of(name) if key != "command"] if name in KEYWORDS else []
            parameters = [*own, *(plan_flag(key, name) for key in keys), _JSON]
            if context := inspect.signature(function).parameters.get("ctx"):
                parameters.insert(0, context)
            function.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
            function.__annotations__ = {each.name: each.annotation for each in parameters}
            # Typer would keep the docstring's line ends, and fold the lines again.
            text = re.sub(r"(?<!\n)\n(?!\n)", " ", inspect.getdoc(function) or "")
            kind = _TakesJob if context else TyperCommand
            self.command(name, cls=kind, help=text)(function)

        return register
