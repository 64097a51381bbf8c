"""The commands that read runs and tables."""

import sys
from pathlib import Path
from typing import Any

import typer

import wattsweep
from wattsweep.cli.flags import REQUIRED, Commands, argument, flag
from wattsweep.cli.output import console, print_json, show, warn
from wattsweep.plans.plan import GOAL
from wattsweep_core.errors import ExitCode, InputError
from wattsweep_core.quantities import counted

commands = Commands()

_YEARLY: dict[str, Any] = {"rich_help_panel": "Yearly savings"}
_RUN = argument("run", "RUN", "A run folder, or a table file such as a CSV.")
_WORKLOADS = flag("-w --workloads A,B", "Use only these workloads of the run.", list[str])
_BASELINE = flag(
    "--baseline SETTING",
    "Compare with this setting instead of the default: 1312, core=1800,mem=4500 or power=250.",
    rich_help_panel=GOAL.title,
)
_RAW = flag(
    "--raw",
    "Take rows without confidence intervals at face value, instead of fitting a curve to them.",
    rich_help_panel=GOAL.title,
)


@commands.add(
    "recommend",
    _RUN,
    _WORKLOADS,
    flag("--emit FORM", "Print the setting to paste: nvidia-smi, slurm, profile[=NAME] or json."),
    _BASELINE,
    _RAW,
    flag("--gpu-count N", "How many GPUs do such work. By default, one job's.", int, **_YEARLY),
    flag("--busy 70%", "The part of the year for which the GPUs are busy.", **_YEARLY),
    flag("--price 0.15", "The price of a kWh, in any currency.", float, **_YEARLY),
    flag("--co2 400", "The grams of CO2 that a kWh emits.", float, **_YEARLY),
    flag("--pue 1.0", "The facility's energy divided by its computers' (PUE).", float, **_YEARLY),
)
def recommend(as_json: bool, emit: str | None, **options: Any) -> None:
    """Name the best setting for each workload of a run or table.

    The goal is the one that the run was made with; each goal option replaces its part of it.
    Savings are against the default on the same GPU, with 95% confidence intervals. The exit code
    is 3 if the data is inconclusive, and no workload has an answer.
    """
    from wattsweep.api.recommend import emitted

    result = wattsweep.recommend(emit=None, **options)
    is_inconclusive = any(answer.verdict == "inconclusive" for answer in result.recommendations)
    if result.mean_energy_saving is None and not is_inconclusive:
        reason = result.recommendations[0].reason if result.recommendations else "It is empty."
        raise InputError(
            f"Nothing can be recommended from {options['run']}. {reason}",
            "It needs time and power (or energy) at the default and at other settings; "
            "`wattsweep export` shows what it holds.",
        )
    if emit is not None:
        text = emitted(result, emit)
        warn(*result.notes)
        if as_json and emit.lower() != "json":
            print_json({**result.to_document(), "script": text})
        else:
            sys.stdout.write(text)
    elif as_json:
        print_json(result.to_document())
    else:
        from wattsweep.cli.views.recommendations import show_recommendations

        show_recommendations(result)
    if result.mean_energy_saving is None:
        raise typer.Exit(ExitCode.PARTIAL)


@commands.add(
    "budget",
    _RUN,
    flag("--watts 30kW", "The total power for all the GPUs.", str, REQUIRED),
    flag("--gpu-count N", "How many GPUs the workloads share. By default, one job of each.", int),
    flag(
        "--count WORKLOAD=GPUS",
        "How many GPUs run a workload; the others are left out. Write WORKLOAD@MODEL if it was "
        "measured on several. Repeatable.",
        list[str],
    ),
    _WORKLOADS,
    flag(
        "--basis KIND",
        "What is added up: limit for the power limits (the default, where they were swept), or "
        "mean for the measured mean power.",
    ),
    flag(
        "--objective NAME",
        "time gives the most work; energy, edp or ed2p the least of that within the total.",
        default="time",
        rich_help_panel=GOAL.title,
    ),
    flag(
        "--max-slowdown 5%",
        "The most that any workload may be slowed. By default, the run's own limit.",
        rich_help_panel=GOAL.title,
    ),
    _BASELINE,
)
def budget(as_json: bool, **options: Any) -> None:
    """Divide a total power among workloads, so that they do the most work.

    It gives a setting for each workload and GPU model, the throughput that is lost, and the gain
    over the same cap on every GPU. It changes no GPU.
    """
    from wattsweep.cli.views.budget import show_budget

    show(wattsweep.budget(**options), show_budget, as_json)


@commands.add(
    "report",
    _RUN,
    flag("--out FILE", "The HTML file to write. By default, RUN/report.html.", Path),
    flag("--figures DIR", "Also write each plot to a file of its own in this folder.", Path),
    flag("--format FORMAT", "The file format of the figures: svg (the default) or pdf."),
    flag("--credit TEXT", "Who measured the data; shown on the page and each figure.", default=""),
    _WORKLOADS,
    _BASELINE,
    _RAW,
)
def report(as_json: bool, **options: Any) -> None:
    """Write a run or table as one HTML page that works offline.

    The goal is the one that the run was made with; each goal option replaces its part of it.
    """
    from wattsweep.cli.views.report import show_report

    written = wattsweep.report(**options)
    if as_json:
        paths = {"report": written.path, "figures": written.figures}
        print_json({**paths, **written.recommendations.to_document()})
    else:
        show_report(written, options["figures"])


@commands.add(
    "study",
    _RUN,
    flag(
        "--label LABEL",
        "Say which network a workload runs, if its name does not tell, as in "
        "caffe=googlenet:phase=train,batch=128. Repeatable.",
        list[str],
    ),
    _BASELINE,
    _RAW,
)
def study(as_json: bool, **options: Any) -> None:
    """Tabulate a sweep of neural networks by network, batch size and algorithm.

    For each it gives the throughput, the energy per image and the best setting.
    """
    from wattsweep.cli.views.study import show_study

    show(wattsweep.study(**options), show_study, as_json)


@commands.add(
    "compare",
    argument("a", "A", "The run or table from before the change."),
    argument("b", "B", "The run or table from after the change."),
    flag("--threshold PERCENT", "Ignore changes smaller than this, however certain.", default="2%"),
    flag("--fail-on FIGURES", "Which increases make B worse.", default="energy,time"),
    flag("--noise 3%", "The margin of error to assume for rows without a confidence interval."),
)
def compare(as_json: bool, **options: Any) -> None:
    """Say what changed from run A to run B, and whether by more than the noise.

    The exit code is 0 if B is not worse, 1 if B is worse, and 3 if the runs cannot tell.
    """
    from wattsweep.cli.views.comparison import show_comparison

    result = wattsweep.compare(**options)
    show(result, show_comparison, as_json)
    raise typer.Exit(result.exit_code)


@commands.add(
    "export",
    _RUN,
    flag("--format FORMAT", "csv, json or parquet. By default, the extension of --out, or csv."),
    flag("--out FILE", "Write to this new file instead of standard output.", Path),
    flag("--samples", "Write the raw sensor readings instead of the measured points."),
)
def export(as_json: bool, out: Path | None, **options: Any) -> None:
    """Write a run's measurements as CSV, JSON or Parquet."""
    from wattsweep.cli.views.table_file import print_table

    result = wattsweep.export(out=None if out == Path("-") else out, **options)
    warn(*result.notes)
    rows = result.table.num_rows
    if result.out is None:
        if as_json and options["format"] and result.format != "json":
            warn(f"--json makes standard output JSON; add --out FILE to get {result.format}.")
        print_table(result.table, "json" if as_json else result.format)
    elif as_json:
        print_json({"out": result.out, "format": result.format, "rows": rows})
    else:
        console().print(f"Wrote {counted(rows, 'row')} to {result.out}.", soft_wrap=True)


@commands.add(
    "import",
    argument("path", "FILE", "The file of measurements to read, or a folder of such files."),
    flag("--out RUN", "The new folder for the run.", Path, REQUIRED),
    flag(
        "--column NAME=HEADER",
        "Say what a column of the file holds, and in which unit, as in time_ms=runtime, "
        "core_ghz=f or workload=model+batch. Repeatable.",
        list[str],
    ),
    flag("--repeats", "Take rows of one workload and setting as repeats, however they differ."),
    flag("--ignore HEADER", "Leave out this column. Repeatable.", list[str]),
    flag("--period TIME", "The time between the readings of a log that has no timestamps."),
    flag(
        "--names PATTERN",
        "Say what the names of a folder's files hold, as in '{workload}_{core_mhz}.csv'.",
    ),
)
def import_table(as_json: bool, **options: Any) -> None:
    """Store measurements from another tool as a run.

    It reads CSV, TSV, Excel, Parquet and JSON, gzipped or not; the logs of nvidia-smi, dcgmi,
    CodeCarbon and Zeus; ncu and nvprof exports; and Kernel Tuner caches.
    """
    result = wattsweep.import_table(**options)
    warn(*result.notes)
    if as_json:
        print_json(result)
        return
    failed = f" ({result.failed:,} failed)" if result.failed else ""
    samples = f" and {counted(result.samples, 'sample')}" if result.samples else ""
    console().print(
        f"Imported {counted(result.points, 'point')}{failed}{samples} of "
        f"{counted(len(result.workloads), 'workload')} into {result.run} ({result.layout} layout).",
        soft_wrap=True,
    )
