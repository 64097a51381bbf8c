from typing import Annotated

import typer

from wattsweep.cli.output import JsonFlag, Panel, print_json
from wattsweep_core.errors import ExitCode, InputError


def register(app: typer.Typer) -> None:
    app.command("restore", rich_help_panel=Panel.NODE)(_restore)


def _restore(
    discard: Annotated[
        bool,
        typer.Option(
            "--discard",
            help="Give up on a journal that cannot be read or carried out: "
            "reset that GPU's clocks and set the file aside.",
        ),
    ] = False,
    check_driver: Annotated[
        bool,
        typer.Option(
            "--check-driver",
            help="Restore nothing: list the driver's GPUs, and fail if there is none.",
        ),
    ] = False,
    as_json: JsonFlag = False,
) -> None:
    """Put back the GPUs that a killed run left changed.

    GPUs that a live run holds are left alone.
    """
    from wattsweep.api.restore import reachable_gpus, restore
    from wattsweep.cli.views.restore import show_failures, show_reachable, show_restored

    if check_driver:
        if discard:
            raise InputError("--check-driver changes nothing, and --discard does.", "Drop one.")
        gpus = reachable_gpus()
        if as_json:
            print_json({"gpu_uuids": [gpu.uuid for gpu in gpus]})
        else:
            show_reachable(gpus)
        return
    result = restore(discard=discard)
    if as_json:
        print_json(result)
    else:
        show_restored(result)
    show_failures(result)
    if result.failures:
        in_part = len(result.failures) < len(result.recoveries)
        raise typer.Exit(ExitCode.PARTIAL if in_part else ExitCode.FAILED)
