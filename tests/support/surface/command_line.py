"""The commands and their flags, and the environment variables."""

import contextlib
import io
import re
import runpy
import sys
import tomllib
from pathlib import Path
from unittest import mock

import typer

from tests.support.surface.python_api import default_text

# The manual's. The others pass between wattsweep's own processes.
VARIABLES = ("NCU", "SITE_CONFIG", "STATE_DIR", "STEP_FILE", "TOKEN", "TOKEN_FILE")


def source_tree():
    import wattsweep

    return Path(wattsweep.__file__).parents[2]


def run_here(*arguments):
    """`python -m wattsweep` without the cost of a process. Returns the exit code and the output."""
    output, code = io.StringIO(), 0
    with (
        mock.patch.object(sys, "argv", ["wattsweep", *map(str, arguments)]),
        mock.patch("signal.signal"),
        contextlib.redirect_stdout(output),
    ):
        try:
            runpy.run_module("wattsweep", run_name="__main__")
        except SystemExit as ending:
            code = ending.code or 0
    return code, output.getvalue()


def describe(folder):
    with mock.patch.object(typer.core.TyperGroup, "main", autospec=True) as main:
        run_here()
    things = {}
    _add_command(things, "wattsweep", main.call_args.args[0], None)
    project = tomllib.loads((source_tree() / "pyproject.toml").read_text())["project"]
    things |= {f"script {name}": {} for name in project["scripts"]}
    return things | {f"extra {name}": {} for name in project["optional-dependencies"]}


def _add_command(things, path, command, parent):
    context = typer.Context(command, parent=parent, **command.context_settings)
    required, position = [], 0
    for parameter in command.get_params(context):
        about = _about(parameter)
        if parameter.param_type_name == "argument":
            position += 1
            names = [f"argument {position}"]
        else:
            names = [*parameter.opts, *parameter.secondary_opts]
        for name in names:
            things[f"{path} {name}"] = dict(about)
            if not name.startswith("--") and name.startswith("-"):
                things[f"{path} {name}"] |= {
                    f"means {long}": True for long in names if long != name
                }
        if parameter.required:
            required.append(names[0])
    things[path] = {"requires": required}
    if context.allow_extra_args and not hasattr(command, "commands"):
        things[f"{path} -- CMD"] = {}
    for name in command.list_commands(context) if hasattr(command, "commands") else ():
        _add_command(things, f"{path} {name}", command.get_command(context, name), context)


def _about(parameter):
    about = {"is a switch": bool(getattr(parameter, "is_flag", False))}
    if not parameter.required:
        about["default"] = default_text(parameter.default)
    if parameter.multiple or parameter.nargs == -1:
        about["repeats"] = True
    variables = [parameter.envvar] if isinstance(parameter.envvar, str) else parameter.envvar
    return about | {f"reads {name}": True for name in variables or ()}


def variables(folder):
    """Those that the source still spells. Other parts, and their own tests, show that they act."""
    files = source_tree().glob("*/wattsweep*/**/*.py")
    spelled = {
        name for file in files for name in re.findall(r'"WATTSWEEP_(\w+)"', file.read_text())
    }
    return {f"WATTSWEEP_{name}": {} for name in VARIABLES if name in spelled}
