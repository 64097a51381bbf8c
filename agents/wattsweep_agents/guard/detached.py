"""The guard for real GPUs: the agent's handle on a process that outlives it."""

import threading
import time
from abc import ABC, abstractmethod
from contextlib import suppress

from wattsweep_agents.guard.knobs import not_restored, refuse_mig
from wattsweep_agents.guard.lease import lease_ended, send_renewal
from wattsweep_agents.guard.link import Caller, GuardLink, Message, unpack_error
from wattsweep_agents.guard.recovery import recover
from wattsweep_agents.guard.state_dir import state_dir
from wattsweep_core.errors import GpuError, LeaseExpiredError, RestoreError, WattsweepError
from wattsweep_core.gpu import GpuInfo
from wattsweep_core.plain import to_plain
from wattsweep_core.setting import Setting

DEFAULT_LEASE_S = 10.0
# A guard that takes longer than this, or than the lease, to answer counts as hung.
SHORTEST_PATIENCE_S = 5.0
_WATCH_PERIOD_S = 0.25


class GuardClient(ABC):
    """Asks a guard in another process, one request at a time, until its lease has ended."""

    def __init__(self, gpu: GpuInfo) -> None:
        refuse_mig(gpu)
        self._gpu = gpu
        self._turn = threading.Lock()
        self._end: WattsweepError | None = None  # why the lease has ended

    def check(self) -> None:
        self._ask("check")

    def _ask(self, action: str, **details: object) -> None:
        with self._turn:
            reply = self._exchange(action, **details) if self._end is None else {}
            if self._end:
                raise LeaseExpiredError(self._end.cause, self._end.fix)
        if "error" in reply:
            raise unpack_error(reply["error"])

    @abstractmethod
    def _exchange(self, action: str, **details: object) -> Message:
        """One request and its reply. It sets `_end` if the lease turns out to be over."""


class DetachedGuard(GuardClient):
    """Owns `gpu` until it is closed, this process ends, or `lease_s` pass without a `renew()`.

    `owner` is the command that others are shown when they are refused. A journal that an earlier
    owner left is carried out first. Raises GpuBusyError, NoPermissionError or RestoreError.
    """

    def __init__(
        self,
        gpu: GpuInfo,
        *,
        lease_s: float = DEFAULT_LEASE_S,
        owner: str,
        caller: Caller | None = None,
    ) -> None:
        super().__init__(gpu)
        self._folder = state_dir()
        self._patience_s = max(lease_s, SHORTEST_PATIENCE_S)
        self._failure: WattsweepError | None = None
        self._link = GuardLink(self._folder, gpu.uuid, gpu.label, owner, caller)
        self.process = self._link.process
        try:
            self._claim(lease_s)
        except BaseException:
            self._link.hang_up()
            raise
        threading.Thread(target=self._watch, name="wattsweep-guard", daemon=True).start()

    def apply(self, setting: Setting) -> None:
        self._ask("apply", setting=to_plain(setting))

    def renew(self) -> None:
        send_renewal(self._link.renewals)

    def close(self) -> None:
        with self._turn:
            if self._end is None:
                self._exchange("close")
            elif self._failure:
                self._recover()
            if self._failure:
                raise self._failure

    def _claim(self, lease_s: float) -> None:
        try:
            reply = self._link.claim("guard", lease_s=lease_s)
        except (TimeoutError, EOFError) as error:
            self._link.end()
            raise GpuError(
                f"The guard process for {self._gpu.label} hung or died while it started.",
                "Check that `nvidia-smi` answers, then try again.",
            ) from error
        if "error" in reply:
            raise unpack_error(reply["error"])

    def _exchange(self, action: str, **details: object) -> Message:
        """If the guard is gone after it, so is the lease, and the GPU was put back."""
        try:
            reply = self._link.ask(action, self._patience_s, **details)
        except (TimeoutError, EOFError) as error:
            self._take_over("it hung" if isinstance(error, TimeoutError) else "it was killed")
            return {}
        if not reply.get("last"):
            return reply
        failure = unpack_error(reply["error"]) if "error" in reply else None
        if failure and not isinstance(failure, RestoreError):
            self._take_over(failure.cause.rstrip("."))
            return {}
        self._failure = failure
        reason = "it could not put the GPU back" if failure else "it was closed"
        self._end = (
            unpack_error(reply["expiry"])
            if "expiry" in reply
            else lease_ended(self._gpu.label, reason)
        )
        self._link.hang_up()
        return {}

    def _take_over(self, reason: str) -> None:
        self._end = lease_ended(self._gpu.label, reason)
        # Set first, so that close() tries again if Ctrl-C cuts this short.
        self._failure = not_restored(self._gpu.label, "Its guard is stuck in the driver.")
        self._recover()

    def _recover(self) -> None:
        if not self._link.end():
            return
        try:
            recover(self._folder, self._gpu.uuid, self._gpu.label)
            self._failure = None
        except RestoreError as error:
            self._failure = error

    def _watch(self) -> None:
        """Notice a dead or hung guard even while the agent waits hours for one job."""
        with suppress(WattsweepError):
            while True:
                time.sleep(_WATCH_PERIOD_S)
                self.check()
