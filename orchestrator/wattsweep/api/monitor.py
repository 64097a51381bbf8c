"""Serves this node's GPUs to Prometheus."""

from contextlib import AbstractContextManager

from wattsweep.metrics import Exporter, node_exporter


def monitor(
    *,
    listen: str = "127.0.0.1:9410",
    gpus: str | None = None,
    simulate: str | None = None,
    name: str | None = None,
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
    """
    return node_exporter(listen, simulate=simulate, gpus=gpus, name=name)
