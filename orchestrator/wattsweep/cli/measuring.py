"""The commands that measure."""

import sys
from pathlib import Path
from typing import Any

import typer

import wattsweep
from wattsweep.cli.flags import Commands, argument, flag, job_of
from wattsweep.cli.output import console, show, show_progress, warn
from wattsweep.cli.summaries import sum_up_measured, sum_up_run, sum_up_server
from wattsweep.signals import interruptions
from wattsweep_core.errors import ExitCode

commands = Commands()

OUT = flag("--out RUN", "The new folder for the run. By default, one under ./runs.", Path)
_OUT_IF_WANTED = flag("--out RUN", "Also store the result as a run, in this new folder.", Path)


@commands.add(
    "demo",
    flag("--out RUN", "The new folder for the run. By default, a temporary one.", Path),
    flag("--serving", "Tune and govern a simulated inference server instead."),
)
def demo(as_json: bool, serving: bool, **options: Any) -> None:
    """Sweep four simulated GPUs and write a report. Needs no GPU."""
    from wattsweep.api.report import PAGE_NAME

    with show_progress(as_json) as on_update:
        if serving:
            shown = wattsweep.demo(serving=True, on_update=on_update, **options)
            run, extra = shown.run, {"governed": shown.governed}
        else:
            run, extra = wattsweep.demo(serving=False, on_update=on_update, **options), {}
    code = sum_up_run(run, wattsweep.recommend(run), as_json, **extra)
    if serving and not as_json:
        from wattsweep.cli.views.serving import show_governed

        console().print("\n`wattsweep govern` then followed the same server's load:")
        show_governed(shown.governed)
    console(stderr=as_json).print(f"The report is {run.path / PAGE_NAME}", soft_wrap=True)
    raise typer.Exit(code)


@commands.add(
    "sweep",
    argument("plan", "PLAN.yaml", "A file of options. Flags replace its values.", default=None),
    OUT,
    flag("--dry-run", "List what would be measured and estimate the time. Changes nothing."),
)
def sweep(ctx: typer.Context, as_json: bool, dry_run: bool, **options: Any) -> None:
    """Measure a grid of clocks and power limits, and recommend a setting.

    Every combination of workload, core clock, memory clock and power limit is measured in random
    order, and compared with the default: the GPU as it was found. Without --core, --mem or
    --power, it takes 12 core clocks. On real GPUs it needs the daemon or root, unless you give
    --observe.

    The run stores its goal, so that `recommend` and `report` give the same answer later.
    """
    options["command"] = job_of(ctx) or None
    if dry_run:
        from wattsweep.cli.views.dry_run import show_dry_run

        show(wattsweep.sweep(dry_run=True, **options), show_dry_run, as_json)
        return
    with show_progress(as_json) as on_update:
        run = wattsweep.sweep(dry_run=False, on_update=on_update, **options)
    raise typer.Exit(sum_up_run(run, wattsweep.recommend(run), as_json))


@commands.add("resume", argument("run", "RUN", "The folder of the unfinished run."))
def resume(as_json: bool, **options: Any) -> None:
    """Finish a sweep or a tuning that was cut short, measuring only what is missing.

    The plan and the goal are those that the run stores. The options only say how to reach the same
    GPUs now. A run does not store the values of --env, so give those again.
    """
    with show_progress(as_json) as on_update:
        run = wattsweep.resume(on_update=on_update, **options)
    raise typer.Exit(sum_up_run(run, wattsweep.recommend(run), as_json))


@commands.add("tune", OUT)
def tune(ctx: typer.Context, as_json: bool, attach: bool | None, **options: Any) -> None:
    """Search for your job's best setting in a few trials, and confirm it.

    Bayesian optimisation chooses each setting from the results so far. The winner and the default
    are then measured again in turns, so that a lucky trial does not decide. Without --core, --mem
    or --power, it searches the clocks, or the power limits if no clock can be set. On real GPUs it
    needs the daemon or root.

    With --attach, it tries clocks on a running server in short turns, for 15 minutes or --budget,
    and finds the cheapest that keeps the latency targets of --slo.
    """
    with show_progress(as_json) as on_update:
        result = wattsweep.tune(
            command=job_of(ctx),
            attach=attach or None,
            output="stderr" if as_json else "inherit",
            on_update=on_update,
            **options,
        )
    job = {"exit_code": result.exit_code, "whole_job": result.whole_job}
    extra: dict[str, object] = {**job} if options["keep_running"] else {}
    if options["balance"]:
        extra["balance"] = result.balance
    code = sum_up_run(result.run, result.answer, as_json, **extra)
    if result.balance and not as_json:
        from wattsweep.cli.views.balance import show_balance

        show_balance(result.balance, result.run.manifest.gpus)
    # Every trial may succeed and still leave no answer, as when there is no power reading.
    lacking = [answer.energy_saving is None for answer in result.answer.recommendations]
    if any(lacking) and not code:
        code = ExitCode.FAILED if all(lacking) else ExitCode.PARTIAL
    raise typer.Exit(code)


@commands.add("govern", _OUT_IF_WANTED)
def govern(as_json: bool, **options: Any) -> None:
    """Keep a running server at the cheapest setting that meets its latency targets.

    It learns the server from its metrics page, and raises the clock while requests wait. A stale
    page or any fault gives the default. A small random share of the time is left at the default,
    to measure the saving. It needs the daemon or root, and runs until --duration, Ctrl-C or
    SIGTERM.
    """
    from wattsweep.cli.views.serving import show_governed

    with show_progress(as_json, notes_only=True) as on_update:
        result = wattsweep.govern(on_update=on_update, **options)
    interruptions.clear()  # being stopped is how it ends
    show(result, show_governed, as_json)


@commands.add("measure", _OUT_IF_WANTED)
def measure(ctx: typer.Context, as_json: bool, **options: Any) -> None:
    """Measure the time, power and energy of a command, of workloads or of a running server.

    It changes no setting, and needs no root. The exit code is your command's. With --attach, it
    gives a server's joules per token and per request, and its latencies.
    """
    output = "stderr" if as_json else "inherit"
    with show_progress(as_json, notes_only=bool(job_of(ctx))) as on_update:
        result = wattsweep.measure(
            command=job_of(ctx), output=output, on_update=on_update, **options
        )
    if options["metric_url"] and result.points:
        raise typer.Exit(sum_up_server(result, as_json))
    raise typer.Exit(sum_up_measured(result, as_json, on_stderr=False))


@commands.add("run", _OUT_IF_WANTED)
def run(ctx: typer.Context, as_json: bool, **options: Any) -> None:
    """Run your job once under a setting, and put the GPUs back afterwards.

    Give the setting with --core, --mem or --power, or take the one that an earlier run recommends
    with --from. That run's goal applies; each goal option replaces its part of it. It needs the
    daemon or root, and runs the job as you. The exit code is the job's.
    """
    output = "stderr" if as_json else "inherit"
    with show_progress(as_json, notes_only=True) as on_update:
        result = wattsweep.run(job_of(ctx), output=output, on_update=on_update, **options)
    raise typer.Exit(sum_up_measured(result, as_json, on_stderr=True))


@commands.add(
    "workloads",
    argument("names", "NAME", "Workloads or suites to describe, as after -w.", list[str], None),
    flag("--source", "Print the CUDA source of the one workload that is named."),
)
def workloads(as_json: bool, names: list[str] | None, source: bool) -> None:
    """List the built-in workloads and suites, or describe some. Needs no GPU."""
    from wattsweep.cli.views.workloads import show_catalogue, show_workloads

    if source:
        text = wattsweep.list_workloads(names or (), source=True)
        show({"source": text}, lambda _: sys.stdout.write(text), as_json)
        return
    catalogue = wattsweep.list_workloads(names or ())
    warn(*catalogue.broken_plug_ins)
    if names and not as_json:
        show_workloads(catalogue.workloads)
    else:
        show(catalogue, show_catalogue, as_json)
