"""Serves this node's GPUs to Prometheus."""

import os
from collections.abc import Callable
from contextlib import AbstractContextManager
from pathlib import Path

from wattsweep.metrics import Exporter, node_exporter
from wattsweep.metrics.node import Owners


def monitor(
    *,
    listen: str = "127.0.0.1:9410",
    gpus: str | None = None,
    simulate: str | None = None,
    name: str | None = None,
    owners: str | None = None,
    kubelet_socket: str | os.PathLike[str] | None = None,
    on_problem: Callable[[str], object] | None = None,
) -> AbstractContextManager[Exporter]:
    """Serve this node's GPU readings to Prometheus, from a thread, while the `with` block lasts.

        with wattsweep.monitor() as page:
            print(page.url)
            train()

    It only reads: it needs no root, and makes no CUDA context.

    Args:
        listen: the HOST:PORT to serve at. Port 0 takes any free one.
        gpus, simulate: as after --gpus and --simulate.
        name: the value of the metrics' `node` label. By default, the host name.
        owners: also serve who has each GPU, as "slurm", "kubelet", "process" or "auto" tells it.
        kubelet_socket: the kubelet's pod resources socket, if it is not in the usual place.
        on_problem: is told each new reason for which owners are not known.
    """
    socket = Path(kubelet_socket) if kubelet_socket else None
    wanted = Owners(owners or "auto", socket, on_problem) if owners or socket else None
    return node_exporter(listen, simulate=simulate, gpus=gpus, name=name, owners=wanted)
