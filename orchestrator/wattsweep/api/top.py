"""Who is using GPU energy now, on this node or on a cluster."""

import os
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from wattsweep.metrics.node import Owners, node_collectors
from wattsweep.metrics.remote import Monitors, Pages, Prometheus
from wattsweep.metrics.usage import GROUPS, OWNERS_KNOWN, Usage, summed_usage
from wattsweep_core.errors import InputError, WattsweepError
from wattsweep_core.quantities import parse_duration_s
from wattsweep_core.suggestions import one_of

_File = str | os.PathLike[str] | None


def top(
    *,
    by: str = "owner",
    nodes: str | Sequence[str] | None = None,
    prometheus: str | None = None,
    metric_token_file: _File = None,
    metric_ca_file: _File = None,
    owners: str | None = None,
    kubelet_socket: _File = None,
    gpus: str | None = None,
    interval: float | str = 2.0,
    on_update: Callable[[Usage], object] | None = None,
) -> Usage:
    """The power and energy of each job, pod or user that has a GPU now.

        for row in wattsweep.top(by="user", nodes="gpu[01-16]").rows:
            print(row.name, row.power_w, row.idle_gpus)

    Without `nodes` or `prometheus` it watches this node's GPUs itself, for one `interval`.

    Args:
        by: what a row is: owner, job, pod, user, account, namespace, node or gpu.
        nodes: the hosts on which `monitor` runs with --owners, such as "gpu[01-16]".
        prometheus: the address of a Prometheus that scrapes such monitors.
        metric_token_file, metric_ca_file: its bearer token and its certificate authority.
        owners, kubelet_socket, gpus: for this node, as for `monitor`.
        interval: the time between two updates.
        on_update: is given each update, for as long as it does not return True.
    """
    by = one_of(by, list(GROUPS), "grouping")
    interval_s = parse_duration_s(interval, "--interval")
    if nodes is not None and prometheus is not None:
        raise InputError("--nodes and --prometheus are two ways to one cluster.", "Give one.")
    if prometheus is None and (metric_token_file or metric_ca_file):
        raise InputError("A token or an authority is only for --prometheus.", "Leave it out.")
    remote: Monitors | Prometheus
    if prometheus is not None:
        token, ca = (str(file) if file else None for file in (metric_token_file, metric_ca_file))
        remote = Prometheus(prometheus, token, ca)
    elif nodes is not None:
        remote = Monitors(nodes if isinstance(nodes, str) else ",".join(nodes))
    else:
        with _this_node(owners or "auto", kubelet_socket, gpus) as read:
            if on_update is None:
                time.sleep(interval_s)
            return _follow(read, read(), by, interval_s, on_update)
    if owners or kubelet_socket or gpus:
        raise InputError(
            "--owners, --kubelet-socket and --gpus are for this node's own GPUs.",
            "On a cluster, give them to each node's `monitor`.",
        )
    if not (first := remote.read()).samples:
        raise WattsweepError(" ".join(first.problems), remote.fix)
    return _follow(remote.read, first, by, interval_s, on_update)


def _follow(
    read: Callable[[], Pages],
    pages: Pages,
    by: str,
    interval_s: float,
    on_update: Callable[[Usage], object] | None,
) -> Usage:
    while True:
        due_s = time.monotonic() + interval_s
        usage = summed_usage(pages.samples, by, pages.problems)
        if on_update is None or on_update(usage) is True:
            return usage
        time.sleep(max(due_s - time.monotonic(), 0))
        pages = read()


@contextmanager
def _this_node(source: str, socket: _File, gpus: str | None) -> Iterator[Callable[[], Pages]]:
    reasons = ["The scheduler has not answered yet."]

    def on_problem(reason: str) -> None:
        reasons[0] = reason

    def read() -> Pages:
        samples = [s for each in (node, *more) for family in each.collect() for s in family.samples]
        # Here the reason itself can be told, in place of a pointer to a monitor's log.
        is_known = all(sample.value for sample in samples if sample.name == OWNERS_KNOWN)
        return Pages([[s for s in samples if s.name != OWNERS_KNOWN]], [] if is_known else reasons)

    owners = Owners(source, Path(socket) if socket else None, on_problem)
    with node_collectors(simulate=None, gpus=gpus, name=None, owners=owners) as (node, more):
        yield read
