"""Offer this node's GPUs to a cluster."""

import os
import signal
import socket
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path
from typing import NoReturn

from wattsweep.cluster.address import claim_address, head_address, reach_head
from wattsweep.cluster.node import SETTINGS_VARIABLE, NodeSettings, node_resource
from wattsweep.cluster.token import find_token, token_from_input
from wattsweep.engines.ray.child import RayChild, RayStoppedError
from wattsweep.engines.ray.engine import require_ray
from wattsweep.engines.ray.internals import RayNodeConfig
from wattsweep.updates import Note
from wattsweep_agents.backends.visibility import callers_allocation
from wattsweep_agents.guard import recover_all
from wattsweep_core.address import Address
from wattsweep_core.errors import InputError, WattsweepError
from wattsweep_core.threads import in_daemon_thread

_FIRST_CONTACT_S = 600.0
_REJOIN_PAUSE_S = 2.0
_AGENTS_END_S = 0.2  # they die with their Ray, and only then do their guards count as leaving


@dataclass(frozen=True)
class NodeReady:
    """The node is in the cluster, for the first time or again."""

    name: str
    head: str
    is_head: bool
    token_origin: str


def serve_agent(
    *,
    head: str | None = None,
    join: str | None = None,
    name: str | None = None,
    token_file: str | os.PathLike[str] | None = None,
    run_as: str | None = None,
    workdir: str | os.PathLike[str] | None = None,
    no_gpus: bool = False,
    offer_gpus: bool = True,
    metrics: str | None = None,
    ready_file: str | os.PathLike[str] | None = None,
    on_update: Callable[[NodeReady | Note], None] = lambda update: None,
) -> NoReturn:
    """Start a cluster or join one, until interrupted. A node that loses its head joins again.

    Args:
        head: start a new cluster at this address of this machine, as HOST or HOST:PORT.
        join: the address of the head of the cluster to join.
        name: this node's name in results. By default, the host name.
        token_file: the file with the cluster's secret token. A head creates it if it is missing.
            With "-" it is read from standard input, and the agent ends when that is closed.
        run_as: the unprivileged user who runs users' commands and workload files.
        workdir: the folder in which commands run unless the sweep names one; that user's home.
        no_gpus: offer no GPUs, as for a head on a login node. `offer_gpus=False` is the same.
        metrics: the HOST:PORT at which to serve this node's GPU readings to Prometheus.
        ready_file: a file to keep in place while the node is in the cluster, for a readiness probe.
    """
    offer_gpus = offer_gpus and not no_gpus
    if (head is None) == (join is None):
        raise InputError(
            "An agent either starts a cluster or joins one.",
            "Give --head HOST with this machine's address, or --join HOST with the head's.",
        )
    require_ray()
    address = head_address(head or join or "", "--join" if head is None else "--head")
    address = address if head is None else claim_address(address)
    if head is not None and address.host.startswith("127.") and address.host not in head:
        on_update(Note(f"{head} means {address.host} here, which no other machine can reach."))
    folder = None if workdir is None else os.path.abspath(workdir)
    settings = NodeSettings(name or socket.gethostname(), run_as, folder, callers_allocation())
    settings.job_site()  # a wrong user or folder is refused now, not at the first sweep
    if str(token_file) == "-":
        token, origin = token_from_input()
        in_daemon_thread(_end_with_input)
    else:
        token, origin = find_token(token_file, create=head is not None)
    ready = NodeReady(settings.name, str(address), head is not None, origin)
    resource = node_resource(settings.name) if offer_gpus else None
    with ExitStack() as stack:
        if metrics is not None and metrics.lower() != "off" and offer_gpus:
            from wattsweep.metrics import node_exporter

            stack.enter_context(node_exporter(metrics, name=settings.name))
        if offer_gpus:
            stack.callback(_leave_gpus_as_found, on_update)
        stack.callback(_mark_ready, ready_file, False)
        has_served = False
        while True:
            _mark_ready(ready_file, False)
            if offer_gpus:
                _leave_gpus_as_found(on_update)
            membership = _membership(address, ready.is_head, resource, has_served, on_update)
            environment = {SETTINGS_VARIABLE: settings.to_text()}
            with closing(RayChild("wattsweep.engines.ray.node", token, environment)) as child:
                try:
                    child.send(membership)
                    child.receive()
                    has_served = True
                    _mark_ready(ready_file, True)
                    on_update(ready)
                    child.receive()  # returns only by raising
                except RayStoppedError as error:
                    _mark_ready(ready_file, False)
                    if not has_served:
                        raise WattsweepError(
                            error.cause, "Check the address and the token."
                        ) from None
                    on_update(Note(f"{error.cause} Starting it again."))
            time.sleep(_REJOIN_PAUSE_S)


def _end_with_input() -> None:
    """Whoever started a root agent through sudo cannot send it a signal."""
    while os.read(0, 4096):
        pass
    signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGTERM)


def _leave_gpus_as_found(tell: Callable[[Note], None]) -> None:
    """Waits for guards at work: in a container they die with us."""
    time.sleep(_AGENTS_END_S)
    for recovery in recover_all():
        tell(Note(recovery.message))


def _mark_ready(file: str | os.PathLike[str] | None, is_ready: bool) -> None:
    if file is None:
        return
    try:
        if is_ready:
            Path(file).touch()
        else:
            Path(file).unlink(missing_ok=True)
    except OSError as error:
        raise InputError(
            f"--ready-file {file} cannot be written: {error.strerror}.",
            "Name a file in a folder that exists.",
        ) from None


def _membership(
    address: Address,
    is_head: bool,
    resource: str | None,
    has_served: bool,
    tell: Callable[[Note], None],
) -> RayNodeConfig:
    if is_head:
        return RayNodeConfig(address, address.host, True, resource)
    try:
        route = reach_head(address)
    except WattsweepError as error:
        tell(Note(f"{error.cause} Waiting for it."))
        route = reach_head(address, float("inf") if has_served else _FIRST_CONTACT_S)
    return RayNodeConfig(*route, False, resource)
