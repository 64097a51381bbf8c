from pathlib import Path
from typing import Annotated

import typer

from wattsweep.cli.options import Gpus, value_option
from wattsweep.cli.output import JsonFlag, Panel, print_json

Set = Annotated[
    bool,
    typer.Option("--set", help="Also change clocks and the power limit, and put them back."),
]
Out = Annotated[
    Path | None,
    value_option("--out", "FILE", None, "The new JSON file; by default, a dated one here."),
]


def register(app: typer.Typer) -> None:
    app.command("selftest", rich_help_panel=Panel.NODE)(_selftest)


def _selftest(
    change: Set = False, out: Out = None, gpus: Gpus = None, as_json: JsonFlag = False
) -> None:
    """Check the sensors, workloads and meter on this node's GPUs, in under five minutes.

    It changes no setting without --set, and only reads a GPU that somebody is using. Its file
    holds no host name, user name or UUID, so that it can be attached to a bug report. The exit code
    is 1 if a check failed, and 3 if some could not be run.
    """
    from wattsweep.api.selftest import selftest
    from wattsweep.cli.views.selftest import progress, show_selftest

    with progress() as on_check:
        result = selftest(set=change, out=out, gpus=gpus, on_check=on_check)
    if as_json:
        print_json({**result.to_document(), "path": result.path})
    else:
        show_selftest(result)
    raise typer.Exit(result.exit_code)
