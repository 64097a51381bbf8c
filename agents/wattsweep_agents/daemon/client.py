"""A user's side of the daemon: the connection, and a guard for one GPU."""

import socket
import time
from contextlib import suppress
from itertools import count

from wattsweep_agents.daemon import protocol
from wattsweep_agents.guard import DetachedGuard, list_claims
from wattsweep_agents.guard.detached import SHORTEST_PATIENCE_S, GuardClient
from wattsweep_agents.guard.knobs import not_restored
from wattsweep_agents.guard.link import START_TIMEOUT_S, Message, receive_reply, unpack_error
from wattsweep_agents.guard.owner import ProcessId
from wattsweep_agents.guard.state_dir import daemon_socket, goes_through_daemon
from wattsweep_core.device import Guard
from wattsweep_core.errors import GpuError, LeaseExpiredError, NoPermissionError
from wattsweep_core.gpu import GpuInfo
from wattsweep_core.plain import to_plain
from wattsweep_core.setting import Setting
from wattsweep_core.text import printable, shortened

RESTART_S = 10.0  # how long a daemon that has gone gets to come back
_POLL_S = 0.05
_SEND_FLAGS = socket.MSG_DONTWAIT | socket.MSG_NOSIGNAL


def open_guard(gpu: GpuInfo, *, lease_s: float, owner: str) -> Guard:
    """The guard of a real GPU: this process's own, or else the daemon's."""
    kind = DaemonGuard if goes_through_daemon() else DetachedGuard
    return kind(gpu, lease_s=lease_s, owner=owner)


class Connection:
    """Not for two threads at once, except for `tell`."""

    def __init__(self, wait_s: float = 0.0) -> None:
        self._numbers = count()
        self._socket = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        self._socket.setblocking(False)
        deadline_s = time.monotonic() + wait_s
        while True:
            try:
                self._socket.connect(str(daemon_socket()))
                break
            except OSError as error:
                if time.monotonic() >= deadline_s:
                    self._socket.close()
                    raise NoPermissionError(
                        f"The daemon does not answer at {daemon_socket()}: {error.strerror}.",
                        "Ask the administrator to start `wattsweep daemon`, or use sudo.",
                    ) from error
                time.sleep(_POLL_S)
        # Python would wait to send on a socket that has a timeout, as `receive` gives this one.
        self._sender = self._socket.dup()

    def tell(self, action: str, **fields: object) -> int:
        """Never waits. If the daemon is gone, the next `ask` says so."""
        number = next(self._numbers)
        with suppress(OSError):
            self._sender.send(protocol.encode(number, action, **fields), _SEND_FLAGS)
        return number

    def ask(self, action: str, timeout_s: float, **fields: object) -> Message:
        """The reply, or the daemon's last words. Raises TimeoutError or EOFError."""
        return receive_reply(self._socket, self.tell(action, **fields), timeout_s)

    def require(self, action: str, timeout_s: float, **fields: object) -> Message:
        """The reply. A refusal is raised as the daemon words it, and closes the connection."""
        try:
            reply = self.ask(action, timeout_s, **fields)
            if "reason" in reply:
                raise unpack_error(reply["reason"])
            if "last" in reply:
                raise EOFError
        except BaseException as error:
            self.close()
            if isinstance(error, TimeoutError | EOFError):
                raise GpuError("The daemon hung or ended.", "Try again.") from error
            raise
        return reply

    def close(self) -> None:
        # A forked child may hold a copy, which would keep the connection open.
        with suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)
        self._sender.close()
        self._socket.close()


def daemon_is_running() -> bool:
    try:
        Connection().close()
    except NoPermissionError:
        return False
    return True


def require_admission() -> None:
    """Raises unless the daemon runs and admits this user."""
    connection = Connection()
    connection.require("hello", SHORTEST_PATIENCE_S)
    connection.close()


class DaemonGuard(GuardClient):
    """A Guard whose process the daemon starts, after it has checked the user and the GPU."""

    def __init__(self, gpu: GpuInfo, *, lease_s: float, owner: str) -> None:
        super().__init__(gpu)
        # The daemon first has to give up on a guard that hangs, and replace it.
        self._patience_s = 3 * max(lease_s, SHORTEST_PATIENCE_S)
        self._may_be_changed = False
        self._connection = Connection(RESTART_S)
        command = shortened(printable(owner), protocol.LONGEST_COMMAND)
        reply = self._connection.require(
            "claim", 3 * START_TIMEOUT_S, gpu_uuid=gpu.uuid, lease_s=lease_s, command=command
        )
        self._guard = ProcessId(**reply["guard"])

    def apply(self, setting: Setting) -> None:
        self._ask("apply", **to_plain(setting))

    def renew(self) -> None:
        self._connection.tell("renew")

    def close(self) -> None:
        with self._turn:
            if self._end is None:
                self._exchange("close")
            if self._may_be_changed:
                self._await_restore()

    def _exchange(self, action: str, **fields: object) -> Message:
        try:
            reply = self._connection.ask(action, self._patience_s, **fields)
            if not reply.get("last"):
                return reply
            self._may_be_changed = "failure" in reply
            self._end = unpack_error(reply["reason"])
        except (TimeoutError, EOFError) as error:
            how = "hung" if isinstance(error, TimeoutError) else "was killed"
            self._may_be_changed = True
            self._end = LeaseExpiredError(
                f"The daemon that held {self._gpu.label} {how}.", "The setting no longer holds."
            )
        self._connection.close()
        return {}

    def _await_restore(self) -> None:
        """By the guard, which outlives the daemon, or by the next daemon. The journal tells."""
        deadline_s = time.monotonic() + RESTART_S
        while claim := next((c for c in list_claims() if c.gpu_uuid == self._gpu.uuid), None):
            if (owner := claim.owner) and owner.guard != self._guard and not owner.is_leaving:
                break  # a new owner restores before anything else
            if time.monotonic() > deadline_s:
                if not claim.changes:
                    break
                reason = "The daemon has not put it back yet."
                raise not_restored(self._gpu.label, reason, claim.changes)
            time.sleep(_POLL_S)
        self._may_be_changed = False
