"""The guard's side of the lease: for how long the GPU may stay changed."""

import signal
import socket
import struct
import time
from contextlib import suppress

from wattsweep_agents.guard.owner import ProcessId
from wattsweep_core.errors import LeaseExpiredError

_SENT_AT = struct.Struct("d")


def send_renewal(renewals: socket.socket) -> None:
    with suppress(OSError):
        renewals.send(_SENT_AT.pack(time.monotonic()), socket.MSG_DONTWAIT | socket.MSG_NOSIGNAL)


def lease_ended(label: str, reason: str) -> LeaseExpiredError:
    return LeaseExpiredError(
        f"The guard of {label} has ended: {reason}.",
        "The setting no longer holds. If the machine is only slow, give a longer --lease.",
    )


class Lease:
    """Ends when renewals stop, when the agent is gone, or on SIGTERM. It never starts again."""

    def __init__(
        self, renewals: socket.socket, duration_s: float, agent: ProcessId, label: str
    ) -> None:
        self._renewals = renewals
        self._duration_s = duration_s
        self._agent = agent
        self._label = label
        self._deadline_s = float("inf")
        self._end_reason: str | None = None
        signal.signal(signal.SIGTERM, lambda *_: self._end("it was sent SIGTERM"))

    def start(self) -> None:
        self._deadline_s = time.monotonic() + self._duration_s

    def require(self) -> None:
        now_s = time.monotonic()
        self._take_renewals()
        if now_s > self._deadline_s:
            self._end(f"its lease of {self._duration_s:g} s was not renewed")
        # End-of-file would not tell, while a forked child of the agent holds the socket.
        if self._agent.has_ended:
            self._end("its agent is gone")
        if self._end_reason:
            raise lease_ended(self._label, self._end_reason)

    def _end(self, reason: str) -> None:
        self._end_reason = self._end_reason or reason

    def _take_renewals(self) -> None:
        # A renewal counts from when it was sent: a slow setter loses none, and a late one is void.
        with suppress(OSError):
            while packet := self._renewals.recv(_SENT_AT.size, socket.MSG_DONTWAIT):
                (sent_at_s,) = _SENT_AT.unpack(packet)
                if sent_at_s <= self._deadline_s:
                    self._deadline_s = max(self._deadline_s, sent_at_s + self._duration_s)
