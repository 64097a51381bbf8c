"""The link between an agent and its guard process: its start, and one JSON object a packet."""

import json
import socket
import subprocess
from contextlib import suppress
from dataclasses import asdict
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

from wattsweep_agents.guard.owner import ProcessId
from wattsweep_agents.guard.site_file import site_config_path
from wattsweep_core import errors
from wattsweep_core.account import calling_user
from wattsweep_core.errors import GpuError, WattsweepError
from wattsweep_core.interpreter import module_argv
from wattsweep_core.text import printable, shortened

Message = dict[str, Any]
_LARGEST_PACKET_BYTES = 1 << 16


def send(channel: socket.socket, message: Message) -> None:
    """If the other side is gone, the next `receive` says so."""
    with suppress(OSError):
        channel.send(json.dumps(message).encode(), socket.MSG_NOSIGNAL)


def receive(channel: socket.socket, timeout_s: float) -> Message:
    """Raises TimeoutError, or EOFError once the other side is gone and all it sent was read."""
    channel.settimeout(timeout_s)
    try:
        packet = channel.recv(_LARGEST_PACKET_BYTES)
    except ConnectionResetError:
        # Reported once when the other side left a message unread. Its last words still follow.
        packet = channel.recv(_LARGEST_PACKET_BYTES)
    if not packet:
        raise EOFError
    message: Message = json.loads(packet)
    return message


def receive_reply(channel: socket.socket, number: int, timeout_s: float) -> Message:
    """The reply to that request, or the other side's last words. Raises as `receive` does."""
    while True:
        reply = receive(channel, timeout_s)
        # Ctrl-C may have cut an earlier request short of its reply.
        if reply.get("last") or reply["number"] == number:
            return reply


def pack_error(error: WattsweepError) -> Message:
    kind = next(c for c in type(error).__mro__ if c.__module__ == errors.__name__)
    return {"kind": kind.__name__, "cause": error.cause, "fix": error.fix}


def unpack_error(packed: Message) -> WattsweepError:
    error: WattsweepError = getattr(errors, packed["kind"])(packed["cause"], packed["fix"])
    return error


# Without persistence mode the driver takes seconds for each GPU to start.
START_TIMEOUT_S = 60.0
_EXIT_TIMEOUT_S = 5.0
_LONGEST_COMMAND = 300


class Caller(NamedTuple):
    """Whom a guard serves. Its lease ends when that process does."""

    user: str
    process: ProcessId


class GuardLink:
    """One guard process. Not for two threads at once, except for sending on `renewals`."""

    def __init__(
        self, folder: Path, uuid: str, label: str, command: str, caller: Caller | None = None
    ) -> None:
        caller = caller or Caller(calling_user(), ProcessId.current())
        site_config = site_config_path()
        self._claim = {
            "folder": str(folder),
            "site_config": site_config and str(site_config),
            "uuid": uuid,
            "label": label,
            "user": caller.user,
            "command": shortened(printable(command), _LONGEST_COMMAND),
            "agent": asdict(caller.process),
        }
        self._numbers = count()
        self._requests, their_requests = socket.socketpair(type=socket.SOCK_SEQPACKET)
        self.renewals, their_renewals = socket.socketpair(type=socket.SOCK_SEQPACKET)
        try:
            with their_requests, their_renewals:
                _spawn(their_requests.fileno(), their_renewals.fileno())
            self.process = ProcessId(**receive(self._requests, START_TIMEOUT_S))
        except (OSError, EOFError, subprocess.SubprocessError) as error:
            self.hang_up()
            detail = (getattr(error, "stderr", None) or str(error) or "it died").splitlines()[-1]
            raise GpuError(
                f"The guard process for {label} did not start: {detail}.",
                "Check that this machine has memory to spare, then try again.",
            ) from error

    def claim(self, action: str, **details: object) -> Message:
        """The first request, on which the guard takes the GPU's lock."""
        return self.ask(action, START_TIMEOUT_S, **self._claim, **details)

    def ask(self, action: str, timeout_s: float, **details: object) -> Message:
        """The reply, or the guard's last words. Raises TimeoutError or EOFError."""
        number = next(self._numbers)
        send(self._requests, {"number": number, "action": action, **details})
        return receive_reply(self._requests, number, timeout_s)

    def hang_up(self) -> None:
        """A guard that still runs takes this as the order to restore and leave."""
        self._requests.close()
        self.renewals.close()

    def end(self) -> bool:
        """End a guard that has finished or hangs. False if it is stuck in the driver."""
        self.process.kill()
        self.hang_up()
        return self.process.wait(_EXIT_TIMEOUT_S)


def _spawn(*descriptors: int) -> None:
    # This child forks and exits at once, so the guard is nobody's child: Ray kills those.
    subprocess.run(
        [*module_argv("wattsweep_agents.guard.process"), *map(str, descriptors)],
        pass_fds=descriptors,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        errors="replace",
        cwd="/",
        start_new_session=True,
        timeout=START_TIMEOUT_S,
        check=True,
    )
