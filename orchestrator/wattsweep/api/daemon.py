"""The node's root service, with which users need no sudo."""

from collections.abc import Callable
from os import PathLike
from pathlib import Path

from wattsweep_agents.daemon.log import DaemonEvent
from wattsweep_agents.daemon.server import serve
from wattsweep_core.errors import InputError

__all__ = ["DaemonEvent", "serve_daemon"]


def serve_daemon(
    *,
    owners: str = "auto",
    name: str | None = None,
    pods: bool = False,
    kubelet_socket: str | PathLike[str] | None = None,
    service_account: str | PathLike[str] | None = None,
    on_event: Callable[[DaemonEvent], None] = print,
) -> None:
    """Change GPUs for the users whom site.toml admits, until interrupted. Needs root.

    Args:
        owners: how to tell whose a GPU is: "slurm", "process", or "auto" for Slurm if its
            commands are on the PATH.
        name: the scheduler's name for this node, if that is not its host name.
        pods: also give Kubernetes's pods their profiles, and record them in the ledger.
        kubelet_socket, service_account: for `pods`, if these are not in their usual places.
        on_event: gets each entry of the log, from any thread.
    """
    following = None
    if pods:
        from wattsweep_agents.rollout.pods import PodFollower  # gRPC is large

        paths = (Path(path) if path else None for path in (kubelet_socket, service_account))
        following = PodFollower(name, next(paths), next(paths), on_event).running()
    elif kubelet_socket or service_account:
        raise InputError("--kubelet-socket and --service-account are for pods.", "Add --pods.")
    serve(owners, name, on_event, following)
