"""Listens on the state folder's socket, and gives each connection a session on its own thread."""

import fcntl
import os
import select
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext

from wattsweep_agents.backends import hardware
from wattsweep_agents.daemon.host_energy import HostEnergy
from wattsweep_agents.daemon.limits import LOGGED_REFUSALS, Limits
from wattsweep_agents.daemon.log import DaemonEvent, Happened, OnEvent
from wattsweep_agents.daemon.ownership import choose_ownership
from wattsweep_agents.daemon.peer import Peer
from wattsweep_agents.daemon.session import Session, Shared, send_reply
from wattsweep_agents.daemon.upkeep import Upkeep
from wattsweep_agents.guard.access import read_access
from wattsweep_agents.guard.link import pack_error
from wattsweep_agents.guard.site_file import DEFAULT_SITE_CONFIG, site_config_path
from wattsweep_agents.guard.state_dir import daemon_socket, state_dir
from wattsweep_agents.guard.trust import open_trusted, resolve_trusted
from wattsweep_core.errors import LeaseExpiredError, WattsweepError

_UPKEEP_PERIOD_S = 10.0
_SIGNAL_POLL_MS = 1000  # a signal that another thread caught is handled on waking
_ACCEPT_PAUSE_S = 0.1


def serve(
    source: str,
    node_name: str | None,
    log: OnEvent,
    following_pods: AbstractContextManager[None] | None = None,
) -> None:
    """Runs until it is interrupted, and then puts every leased GPU back."""
    with _only_daemon():
        upkeep = Upkeep(log)
        upkeep.restore()
        # This also keeps the driver loaded, without which a GPU may drop its settings.
        boards = hardware.discover()
        ownership = choose_ownership(source, boards, node_name)
        uuids = frozenset(gpu.uuid for gpu in boards)
        shared = Shared(uuids, ownership, Limits(), HostEnergy(), log)
        admitted = _who_is_admitted()
        with following_pods or nullcontext(), _listening() as listener:
            server = _Server(shared, upkeep)
            by = "Slurm" if shared.ownership.source == "slurm" else "their processes"
            message = f"Listening at {daemon_socket()}. GPUs' owners are told by {by}. {admitted}"
            log(DaemonEvent(Happened.READY, message))
            try:
                server.accept_for_ever(listener)
            finally:
                server.stop()


def _who_is_admitted() -> str:
    """A faulty config does not stop the daemon, which has GPUs to restore; it admits nobody."""
    path = site_config_path()
    try:
        access = read_access(path)
    except WattsweepError as error:
        return f"Nobody is admitted: {error}"
    names = [*map(str, access.users), *(f"group {group}" for group in access.groups)]
    if not names:
        return f"Nobody is admitted until {path or DEFAULT_SITE_CONFIG} has [access]."
    return f"Admitted: {', '.join(names)}."


@contextmanager
def _only_daemon() -> Iterator[None]:
    with ExitStack() as held:
        try:
            folder = resolve_trusted(state_dir(), create_folders=True)
            lock = held.enter_context(open_trusted(folder / "daemon.lock", os.O_RDWR | os.O_CREAT))
            fcntl.lockf(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise WattsweepError(
                f"A daemon is already running on {state_dir()}.", "One serves the whole node."
            ) from None
        except OSError as error:
            raise WattsweepError(
                f"The state folder {state_dir()} cannot be written: {error.strerror}.",
                "The daemon runs as root.",
            ) from error
        yield


@contextmanager
def _listening() -> Iterator[socket.socket]:
    """The socket's file is left in place, so that clients wait for a daemon that restarts."""
    path = daemon_socket()
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as listener:
        try:
            path.unlink(missing_ok=True)
            listener.bind(str(path))
            path.chmod(0o666)  # callers are told apart by their credentials
            listener.listen(socket.SOMAXCONN)
        except OSError as error:
            raise WattsweepError(
                f"The daemon cannot listen at {path}: {error.strerror or error}.",
                "Point WATTSWEEP_STATE_DIR at a folder with a short path, on a local disk.",
            ) from error
        yield listener


class _Server:
    def __init__(self, shared: Shared, upkeep: Upkeep) -> None:
        self._shared = shared
        self._sessions: dict[Session, threading.Thread] = {}
        self._is_stopping = threading.Event()
        threading.Thread(target=self._keep_up, args=[upkeep], daemon=True).start()

    def accept_for_ever(self, listener: socket.socket) -> None:
        readable = select.poll()
        readable.register(listener, select.POLLIN)
        while True:
            if readable.poll(_SIGNAL_POLL_MS):
                try:
                    connection, _ = listener.accept()
                except OSError:  # out of descriptors, for now
                    time.sleep(_ACCEPT_PAUSE_S)
                else:
                    self._start(connection)

    def stop(self) -> None:
        self._is_stopping.set()
        reason = LeaseExpiredError("The daemon was stopped.", "Ask the administrator.")
        sessions = dict(self._sessions)
        for session in sessions:
            threading.Thread(target=session.end, args=[reason], daemon=True).start()
        for thread in sessions.values():
            if thread.is_alive():
                thread.join()

    def _start(self, connection: socket.socket) -> None:
        peer, limits = Peer.of(connection), self._shared.limits
        try:
            limits.connect(peer.uid)
        except WattsweepError as error:
            with connection:
                send_reply(connection, {"last": True, "reason": pack_error(error)})
            if limits.allows(peer.uid, LOGGED_REFUSALS):
                self._shared.log(
                    DaemonEvent(Happened.REFUSED, error.cause, None, peer.uid, peer.pid)
                )
            return
        session = Session(connection, peer, self._shared)

        def run() -> None:
            try:
                session.serve()
            finally:
                limits.disconnect(peer.uid)
                connection.close()
                del self._sessions[session]

        self._sessions[session] = thread = threading.Thread(target=run, daemon=True)
        thread.start()

    def _keep_up(self, upkeep: Upkeep) -> None:
        while not self._is_stopping.wait(_UPKEEP_PERIOD_S):
            try:
                upkeep.restore()
                upkeep.watch_lasting()
            except Exception as error:  # without this thread, nothing would be restored
                self._shared.log(DaemonEvent(Happened.FAILED, f"The upkeep failed: {error!r}."))
