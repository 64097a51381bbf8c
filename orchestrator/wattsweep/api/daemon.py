"""The node's root service, with which users need no sudo."""

from collections.abc import Callable

from wattsweep_agents.daemon.log import DaemonEvent
from wattsweep_agents.daemon.server import serve

__all__ = ["DaemonEvent", "serve_daemon"]


def serve_daemon(
    *,
    owners: str = "auto",
    name: str | None = None,
    on_event: Callable[[DaemonEvent], None] = print,
) -> None:
    """Change GPUs for the users whom site.toml admits, until interrupted. Needs root.

    Args:
        owners: how to tell whose a GPU is: "slurm", "process", or "auto" for Slurm if its
            commands are on the PATH.
        name: Slurm's name for this node, if that is not its host name.
        on_event: gets each entry of the log, from any thread.
    """
    serve(owners, name, on_event)
