"""One client's connection, and the lease on one GPU that lasts no longer than it."""

import json
import select
import socket
import threading
import time
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from typing import Any

from wattsweep_agents.backends import hardware
from wattsweep_agents.daemon import limits, protocol
from wattsweep_agents.daemon.host_energy import HostEnergy
from wattsweep_agents.daemon.limits import Limits
from wattsweep_agents.daemon.log import DaemonEvent, Happened, OnEvent
from wattsweep_agents.daemon.ownership import Ownership, UnknownOwnerError
from wattsweep_agents.daemon.peer import Peer
from wattsweep_agents.guard import DetachedGuard
from wattsweep_agents.guard.access import Access, read_access
from wattsweep_agents.guard.lease import lease_ended
from wattsweep_agents.guard.link import Caller, Message, pack_error
from wattsweep_agents.guard.owner import ProcessId
from wattsweep_agents.guard.site import default_locks, with_locks
from wattsweep_agents.guard.site_file import DEFAULT_SITE_CONFIG, site_config_path
from wattsweep_agents.guard.state_dir import state_dir
from wattsweep_agents.guard.trust import UntrustedPathError
from wattsweep_core.account import user_name
from wattsweep_core.device import GpuReader
from wattsweep_core.errors import (
    GpuBusyError,
    GpuError,
    InputError,
    LeaseExpiredError,
    NoPermissionError,
    RestoreError,
    WattsweepError,
)
from wattsweep_core.gpu import GpuInfo
from wattsweep_core.setting import DEFAULT, Setting

_FIRST_REQUEST_MS = 100
_IDLE_S = 30.0  # for a connection without a lease
_REVIEW_PERIOD_S = 1.0


@dataclass(frozen=True)
class Shared:
    """What all sessions have in common."""

    gpu_uuids: frozenset[str]
    ownership: Ownership
    limits: Limits
    host: HostEnergy
    log: OnEvent


@dataclass(frozen=True)
class _Held:
    guard: DetachedGuard
    reader: GpuReader
    as_found: GpuInfo


def send_reply(connection: socket.socket, reply: Message) -> bool:
    """Never waits. False if the client is gone, or does not read its replies."""
    try:
        connection.send(json.dumps(reply).encode(), socket.MSG_NOSIGNAL | socket.MSG_DONTWAIT)
    except OSError:
        return False
    return True


class Session:
    def __init__(self, connection: socket.socket, peer: Peer, shared: Shared) -> None:
        self._connection, self._peer, self._shared = connection, peer, shared
        # Taken now, before the process id can pass to another process.
        self._process = ProcessId.of(peer.pid) if peer.pid else ProcessId.current()
        self._readable = select.poll()
        self._readable.register(connection, select.POLLIN)
        self._access = Access()
        self._gpu_uuid: str | None = None
        self._held: _Held | None = None
        self._end: WattsweepError | None = None
        self._is_over = threading.Event()

    def serve(self) -> None:
        """Returns when the connection is over and the GPU has been put back."""
        try:
            if not self._has_hung_up():
                self._admit()
                self._answer_requests()
        except LeaseExpiredError as error:
            self._end = self._end or error
        except WattsweepError as error:
            self._end = self._end or error
            self._log_refusal(error)
        except Exception as error:  # One client must not take the others' leases with it.
            self._end = self._logged_fault(error)
        finally:
            self._is_over.set()
            self._finish()

    def end(self, reason: WattsweepError) -> None:
        """From another thread. The GPU is put back even while the session's own is held up."""
        self._end = self._end or reason
        with suppress(OSError):
            self._connection.shutdown(socket.SHUT_RD)
        if self._held:
            with suppress(WattsweepError):  # `_finish` reports it
                self._held.guard.close()

    def _has_hung_up(self) -> bool:
        """As a caller does who only looks whether the daemon runs, which is no refusal."""
        has_news = self._readable.poll(_FIRST_REQUEST_MS)
        return bool(has_news) and not self._connection.recv(1, socket.MSG_PEEK)

    def _admit(self) -> None:
        path = site_config_path()
        access = read_access(path)
        if not access.admits(self._peer.uid, self._peer.gid):
            raise NoPermissionError(
                f"The site does not let {user_name(self._peer.uid)} use wattsweep's daemon.",
                f"Ask the administrator to add you to [access] in {path or DEFAULT_SITE_CONFIG}, "
                "or use sudo. `wattsweep measure` needs neither.",
            )
        self._access = access

    def _answer_requests(self) -> None:
        while self._readable.poll(None if self._held else _IDLE_S * 1000):
            try:
                packet = self._connection.recv(protocol.LARGEST_REQUEST_BYTES + 1)
            except ConnectionError:
                return
            if not packet or self._end:
                return
            self._pace(limits.REQUESTS)
            request = protocol.decode(packet)
            if request.action == "close":
                return
            reply = self._answer(request.action, request.fields)
            if reply is None:
                continue
            if not send_reply(self._connection, {"number": request.number, **reply}):
                return

    def _answer(self, action: str, fields: dict[str, Any]) -> Message | None:
        if action == "hello":
            return {}
        if action == "host":
            self._admit()
            return self._shared.host.totals()
        if (action == "claim") == bool(self._held):
            raise protocol.malformed("a connection claims one GPU, before it does anything else")
        if self._held is None:
            return self._claim(**fields)
        if action == "renew":
            self._held.guard.renew()
            return None
        if action == "apply":
            return self._apply(self._held, Setting(**fields))
        self._held.guard.check()
        return {}

    def _claim(self, gpu_uuid: str, lease_s: float, command: str) -> Message:
        self._gpu_uuid = gpu_uuid
        self._pace(limits.CLAIMS)
        self._admit()
        # The driver may take other spellings of a UUID, which would get a lock of their own.
        if gpu_uuid not in self._shared.gpu_uuids:
            raise NoPermissionError(
                f"The daemon knows no GPU {gpu_uuid}.",
                "If it was added or repaired since the daemon started, restart the daemon.",
            )
        reader = hardware.open_reader(gpu_uuid)
        self._shared.ownership.require(self._peer, reader, fresh=True)
        caller = Caller(user_name(self._peer.uid), self._process)
        guard = DetachedGuard(reader.info, lease_s=lease_s, owner=command, caller=caller)
        try:
            self._held = _Held(guard, reader, _as_found(reader))
        except BaseException:
            guard.close()
            raise
        self._log(Happened.CLAIMED, f"{caller.user} holds {reader.info.label} for `{command}`.")
        threading.Thread(target=self._review, args=[self._held], daemon=True).start()
        return {"guard": asdict(guard.process)}

    def _apply(self, held: _Held, setting: Setting) -> Message:
        self._pace(limits.CHANGES)
        label = held.as_found.label
        try:
            try:
                self._access.require_within_bounds(setting, held.as_found)
            except GpuError:
                held.guard.apply(DEFAULT)  # as after any refusal
                raise
            self._log(Happened.CHANGING, f"{label} goes to {setting}.", setting)
            held.guard.apply(setting)
        except LeaseExpiredError:
            raise
        except WattsweepError as error:
            undone = "" if isinstance(error, RestoreError) else " The GPU is back as found."
            self._log(Happened.REFUSED, error.cause + undone, setting)
            return {"error": pack_error(error)}
        return {}

    def _review(self, held: _Held) -> None:
        """Ends the lease once the user may no longer have it."""
        while not self._is_over.wait(_REVIEW_PERIOD_S):
            try:
                held.guard.check()
                with suppress(InputError, UntrustedPathError):  # a faulty site config
                    self._admit()
                self._shared.ownership.require(self._peer, held.reader, fresh=False)
            except UnknownOwnerError:
                continue
            except (LeaseExpiredError, NoPermissionError, GpuBusyError) as error:
                self.end(error)
                return
            except WattsweepError:
                continue  # a read of the GPU may fail
            except Exception as error:  # A lease that is no longer reviewed must not go on.
                self.end(self._logged_fault(error))
                return

    def _finish(self) -> None:
        last_words: Message = {"last": True}
        if held := self._held:
            label = held.as_found.label
            try:
                held.guard.close()
                why = f" {self._end.cause}" if self._end else ""
                self._log(Happened.RELEASED, f"{label} is back as found.{why}")
            except WattsweepError as error:
                last_words["failure"] = pack_error(error)
                self._log(Happened.FAILED, error.cause)
            self._end = self._end or lease_ended(label, "it was closed")
        if self._end:
            last_words["reason"] = pack_error(self._end)
        send_reply(self._connection, last_words)

    def _pace(self, rate: limits.Rate) -> None:
        if delay_s := self._shared.limits.delay_s(self._peer.uid, rate):
            time.sleep(delay_s)

    def _logged_fault(self, error: Exception) -> GpuError:
        fault = GpuError(f"The daemon failed: {error!r}.", "Please report this.")
        self._log(Happened.FAILED, fault.cause)
        return fault

    def _log_refusal(self, error: WattsweepError) -> None:
        if self._shared.limits.allows(self._peer.uid, limits.LOGGED_REFUSALS):
            self._log(Happened.REFUSED, error.cause)

    def _log(self, event: Happened, message: str, setting: Setting | None = None) -> None:
        peer = self._peer
        self._shared.log(DaemonEvent(event, message, self._gpu_uuid, peer.uid, peer.pid, setting))


def _as_found(reader: GpuReader) -> GpuInfo:
    """Read under the GPU's lock, once its guard has undone whatever was left over."""
    gpu = replace(reader.info, found_power_limit_w=reader.power_limit_w())
    return with_locks(gpu, default_locks(site_config_path(), gpu, state_dir()))
