"""The commands that check, serve and repair this node."""

import json
import sys
import time
from pathlib import Path
from typing import Any

import typer

import wattsweep
from wattsweep.cli.flags import Commands, flag, plan_flag
from wattsweep.cli.output import console, print_json, show, warn
from wattsweep_core.errors import ExitCode
from wattsweep_core.plain import to_plain
from wattsweep_core.quantities import counted, parse_duration_s

commands = Commands()

_PAGE_ADDRESS = "127.0.0.1:9410"
_KUBELET_SOCKET = flag(
    "--kubelet-socket FILE",
    "The kubelet's pod resources socket, if it is not in /var/lib/kubelet/pod-resources.",
    Path,
)


@commands.add("doctor", plan_flag("gpus"))
def doctor(as_json: bool, **options: Any) -> None:
    """Check what this node's GPUs allow, and say how to fix what is in the way.

    It changes no setting. The exit code is 1 if there is a problem; warnings leave it at 0.
    """
    from wattsweep.cli.views.doctor import show_diagnosis

    diagnosis = wattsweep.doctor(**options)
    show(diagnosis, show_diagnosis, as_json)
    if not diagnosis.healthy:
        raise typer.Exit(ExitCode.FAILED)


@commands.add(
    "selftest",
    flag("--set", "Also change the clocks and the power limit, and put them back. Needs root."),
    flag("--out FILE", "The new JSON file for the results. By default, a dated one here.", Path),
    plan_flag("gpus"),
)
def selftest(as_json: bool, **options: Any) -> None:
    """Check wattsweep's sensors, workloads and meter on this node's GPUs.

    It takes under five minutes, changes no setting without --set, and only reads a GPU that
    somebody is using. Its file holds no host name, user name or UUID, so that it can be attached to
    a bug report. The exit code is 1 if a check failed, and 3 if some could not be run.
    """
    from wattsweep.cli.views.selftest import progress, show_selftest

    with progress() as on_check:
        result = wattsweep.selftest(on_check=on_check, **options)
    if as_json:
        print_json({**result.to_document(), "path": result.path})
    else:
        show_selftest(result)
    raise typer.Exit(result.exit_code)


@commands.add("status")
def status(as_json: bool) -> None:
    """Show which GPUs wattsweep has changed on this node, and for whom."""
    from wattsweep.cli.views.status import show_status

    show(wattsweep.status(), show_status, as_json)


@commands.add(
    "restore",
    flag(
        "--discard",
        "If a GPU's journal cannot be read or carried out, reset its clocks and set the journal "
        "aside.",
    ),
    flag("--check-driver", "Restore nothing: list the driver's GPUs, and fail if there is none."),
)
def restore(as_json: bool, discard: bool, check_driver: bool) -> None:
    """Put back the GPUs that a killed run left changed.

    Before it changes a GPU, wattsweep writes down how to undo the change in a file, the journal.
    This command carries out the journals that are left. It needs root, and leaves alone any GPU
    that a live run holds.
    """
    from wattsweep.cli.views.status import show_failures, show_reachable, show_restored

    if check_driver:
        gpus = wattsweep.restore(discard=discard, check_driver=True)
        show({"gpu_uuids": [gpu.uuid for gpu in gpus]}, lambda _: show_reachable(gpus), as_json)
        return
    result = wattsweep.restore(discard=discard)
    show(result, show_restored, as_json)
    show_failures(result)
    if result.failures:
        in_part = len(result.failures) < len(result.recoveries)
        raise typer.Exit(ExitCode.PARTIAL if in_part else ExitCode.FAILED)


@commands.add(
    "monitor",
    flag(
        "--listen HOST:PORT",
        "Where to serve the page. With 0.0.0.0:9410, other machines can read it.",
        default=_PAGE_ADDRESS,
    ),
    flag("--name NODE", "The value of the metrics' node label. By default, the host name."),
    flag(
        "--owners SOURCE",
        "Also serve which job, pod or user has each GPU, and its energy. The source is slurm, "
        "kubelet, process, or auto for whichever this node has.",
    ),
    _KUBELET_SOCKET,
    plan_flag("gpus"),
    plan_flag("simulate"),
)
def monitor(as_json: bool, **options: Any) -> None:
    """Serve this node's GPU readings to Prometheus. Needs no root."""
    with wattsweep.monitor(on_problem=warn, **options) as page:
        if as_json:
            keys = ("node", "uuid", "index", "model", "source")
            listed = [{key: getattr(gpu, key) for key in keys} for gpu in page.gpus]
            print_json({"url": page.url, "gpus": listed})
        else:
            gpus = counted(len(page.gpus), "simulated GPU" if options["simulate"] else "GPU")
            console().print(f"Serving {gpus} at {page.url} until Ctrl-C.", soft_wrap=True)
        sys.stdout.flush()
        while True:
            time.sleep(1)  # a signal that another thread caught is handled on waking


@commands.add(
    "top",
    flag(
        "--by GROUP",
        "What a row is: owner, job, pod, user, account, namespace, node or gpu. An owner is a job, "
        "a pod, or a user outside both.",
        default="owner",
    ),
    flag(
        "--nodes HOSTS",
        "Read the monitors on these nodes, such as gpu[01-16] or gpu1:9410,gpu2:9410.",
    ),
    flag("--prometheus URL", "Read all the monitors that this Prometheus scrapes."),
    flag("--metric-token-file FILE", "A file with the bearer token for that Prometheus.", Path),
    flag("--metric-ca-file FILE", "The certificate authority of that Prometheus, as PEM.", Path),
    flag(
        "--owners SOURCE",
        "Who tells the owners of this node's GPUs: slurm, kubelet or process. By default, "
        "whichever the node has.",
    ),
    _KUBELET_SOCKET,
    flag("--interval TIME", "The time between two updates.", default="2s"),
    flag("--once", "Print one table and end, as it does when the output is not a terminal."),
    plan_flag("gpus"),
)
def top(as_json: bool, once: bool, **options: Any) -> None:
    """Show which jobs, pods and users are using GPU energy now, on this node or a cluster.

    It only reads. The exit code is 3 if some nodes or owners are missing from the table.
    """
    from wattsweep.cli.views.top import live_usage, quit_key, show_usage

    if sys.stdout.isatty() and not (once or as_json):
        interval_s = parse_duration_s(options["interval"], "--interval")
        with live_usage() as draw, quit_key() as is_pressed:

            def on_update(usage: "wattsweep.Usage") -> bool:
                draw(usage)
                return is_pressed(interval_s)

            wattsweep.top(on_update=on_update, **options)
        return
    usage = wattsweep.top(**options)
    show(usage, show_usage, as_json)
    warn(*usage.problems)
    if usage.problems:
        raise typer.Exit(ExitCode.PARTIAL)


@commands.add(
    "agent",
    flag("--head HOST", "Start a new cluster, at this machine's address: HOST or HOST:PORT."),
    flag("--join HOST", "Join the cluster whose head is at HOST or HOST:PORT."),
    flag("--name NODE", "This node's name in results. By default, the host name."),
    flag("--run-as USER", "The user who runs users' commands here. They never run as root."),
    flag("--workdir DIR", "The folder in which commands run, unless the sweep names one.", Path),
    flag("--no-gpus", "Offer no GPUs, as for a head on a login node."),
    flag(
        "--metrics HOST:PORT",
        "Where to serve this node's GPU readings to Prometheus, or off.",
        default=_PAGE_ADDRESS,
    ),
    flag("--ready-file FILE", "A file to keep in place while the node is in the cluster.", Path),
    plan_flag("token_file"),
)
def agent(as_json: bool, **options: Any) -> None:
    """Start or join a cluster, so that `sweep --address` can use this node."""
    times_ready = 0

    def on_update(update: "wattsweep.NodeReady | wattsweep.Note") -> None:
        nonlocal times_ready
        if isinstance(update, wattsweep.Note):
            warn(update.text)
            return
        times_ready += 1
        if as_json and times_ready == 1:
            print(json.dumps(to_plain(update)), flush=True)
        role = "is the head at" if update.is_head else "has joined"
        console(stderr=True).print(
            f"{update.name} {role} {update.head}, with the token in {update.token_origin}. "
            "Ctrl-C ends it.",
            soft_wrap=True,
        )

    wattsweep.serve_agent(on_update=on_update, **options)
