"""The commands that model a GPU, predict from a model, and advise on a kernel."""

from pathlib import Path
from typing import Any

import typer

import wattsweep
from wattsweep.cli.flags import REQUIRED, Commands, argument, flag, job_of
from wattsweep.cli.measuring import OUT
from wattsweep.cli.output import console, print_json, show, show_progress, warn
from wattsweep.cli.summaries import exit_code
from wattsweep_core.errors import InputError

commands = Commands()

_models = Commands(
    no_args_is_help=True,
    help="Fit or score a model that predicts time and power at each setting.",
)
commands.add_typer(_models, name="model")

_MODEL_FLAGS = (
    argument(
        "kind",
        "KIND",
        "What the model predicts from: onerun (one measurement; the default), analytical (a "
        "profile, by equations), crossbench (a profile, by regression), static (CUDA source) or "
        "median (nothing: the median training curve).",
        str,
    ),
    argument("table", "TABLE", "A run or table with sweeps of several workloads.", default=None),
    flag(
        "--learner NAME",
        "The regression method. For crossbench: xgboost (boosted trees), or svr-rbf or svr-poly "
        "(support vector regression). For static: neighbours or published.",
    ),
    flag(
        "--constants GPU|RUN",
        "The hardware constants for an analytical model: gtx980, gtx1080ti, p100, v100, or a run "
        "from `characterize`. For other GPUs they are fitted to TABLE.",
    ),
    flag(
        "--baseline SETTING",
        "Predict from a measurement at this setting instead of the default: 1312, "
        "core=1800,mem=4500 or power=250.",
    ),
    flag(
        "--gpu-model NAME", "The GPU model to use if TABLE has several, or a name if it has none."
    ),
)


@_models.add(
    "fit", flag("--out MODEL", "The new file to write the model to.", Path, REQUIRED), *_MODEL_FLAGS
)
def fit(as_json: bool, kind: str, table: Path | None, **options: Any) -> None:
    """Fit a model to sweeps of several workloads on one kind of GPU."""
    from wattsweep.cli.views.models import show_fitted

    result = wattsweep.fit_model(*_kind_and_table(kind, table), **options)
    warn(*result.notes)
    show(result, show_fitted, as_json)


@_models.add(
    "evaluate",
    flag("--test TABLE", "Train on all of TABLE, and score on this other run or table.", Path),
    *_MODEL_FLAGS,
)
def evaluate(as_json: bool, kind: str, table: Path | None, **options: Any) -> None:
    """Score a kind of model on workloads that it never saw.

    Without --test it uses cross-validation: each workload of TABLE is predicted by a model that was
    fitted without it.
    """
    from wattsweep.cli.views.models import show_evaluation

    result = wattsweep.evaluate_model(*_kind_and_table(kind, table), **options)
    warn(*result.notes)
    show(result, show_evaluation, as_json)


def _kind_and_table(first: str, second: Path | None) -> tuple[str, Path]:
    """A lone argument is the table."""
    from wattsweep_analysis.models.kinds import Kind

    if second is not None:
        return first, second
    if first in list(Kind) and not Path(first).exists():
        raise InputError("TABLE is missing.", f"Name a run folder or a table after {first}.")
    return Kind.ONERUN, Path(first)


@commands.add(
    "predict",
    argument("model", "MODEL", "A model file from `model fit`."),
    argument("input", "INPUT", "A run, a table, a profiler's export, or a .cu or .ptx file."),
    flag("--format FORMAT", "Write the predicted rows as csv, json or parquet."),
    flag("--out FILE", "Write the predicted rows to this new file.", Path),
    flag("-D --define NAME=VALUE", "Define a macro for a .cu file. Repeatable.", list[str]),
    flag("-I --include FOLDER", "Look here too for a .cu file's headers. Repeatable.", list[str]),
)
def predict(as_json: bool, format: str | None, out: Path | None, **options: Any) -> None:
    """Predict time, power and energy at every setting, without a sweep."""
    from wattsweep.cli.views import predictions
    from wattsweep.cli.views.table_file import print_table

    if out == Path("-"):
        out, format = None, format or "csv"
    result = wattsweep.predict(out=out, format=format, **options)
    warn(*predictions.remarks(result))
    if as_json:
        print_json(predictions.document(result) | {"out": out})
    elif out:
        console().print(f"Wrote {len(result.rows()):,} predicted rows to {out}.", soft_wrap=True)
    elif format:
        print_table(result.to_table(), format.lower())
    else:
        predictions.show_prediction(result)


@commands.add(
    "characterize",
    argument("run", "RUN", "Measure nothing, and show this earlier run again.", default=None),
    OUT,
)
def characterize(as_json: bool, **options: Any) -> None:
    """Measure the speed, power and energy of each part of a GPU.

    It runs microbenchmarks of the arithmetic units, the caches and the memory, for `advise` and for
    analytical models. Without --core or --mem it changes nothing, and needs no root.
    """
    from wattsweep.cli.views.advice import show_characterization
    from wattsweep.cli.views.points import show_issues

    with show_progress(as_json, notes_only=options["run"] is not None) as on_update:
        result = wattsweep.characterize(on_update=on_update, **options)
    run = result.run
    show_issues(console(stderr=True), run.points)
    if as_json:
        print_json({"run": run.path, "state": run.manifest.state, "tables": result.tables})
    else:
        show_characterization(console(), result)
    raise typer.Exit(exit_code(run.points, whole=run.manifest.is_complete))


@commands.add(
    "advise",
    argument(
        "profiles",
        "PROFILE",
        "CSV exports of ncu or nvprof, or runs of `sweep --profile`.",
        list[Path],
        None,
    ),
    flag(
        "-c --characterization RUN",
        "Take this GPU's costs from a run of `characterize`, instead of from textbook figures.",
        Path,
    ),
    flag("--gpu-model NAME", "The GPU that the profile was taken on, if it does not say."),
    flag("--kernel TEXT", "Advise only on kernels whose name contains this text."),
    flag("--top N", "Show only this many kernels, the longest first.", int, 5, min=1),
    flag("--skip-launches N", "Let this many kernel launches pass before profiling.", int, 0),
    flag("--launches N", "Profile at most this many launches. For a command, 500.", int),
)
def advise(
    ctx: typer.Context, as_json: bool, top: int, profiles: list[Path] | None, **options: Any
) -> None:
    """Rank what to fix in a kernel, to save time, power and energy.

    It reads a profile, or makes one with Nsight Compute from -w or from a command after --. It
    changes no setting.
    """
    from wattsweep.cli.views.advice import show_advice

    with show_progress(as_json, notes_only=True) as on_update:
        advice = wattsweep.advise(
            profiles or (), command=job_of(ctx), on_update=on_update, **options
        )
    show(advice, lambda _: show_advice(console(), advice, top), as_json)
    warn(*advice.notes)
