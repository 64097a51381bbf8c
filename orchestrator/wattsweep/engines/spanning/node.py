"""The coordinator's link to one node's server: its calls, its reports and its clock."""

import threading
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, wait
from typing import Any

from wattsweep.cluster.node import NodeReport
from wattsweep.engines.spanning.server import JobNews, NodeStatus
from wattsweep_core.errors import AgentLostError, GpuLostError

# Calls a method of the node's server. It never waits, and is safe in a signal handler.
Call = Callable[..., "Future[Any]"]

_START_TIMEOUT_S = 120.0
_SLICE_S = 0.25
_FIRST_PINGS = 20
_PINGS_KEPT = 60
_REPORTS_PER_PING = 10
_LONGEST_SLEW_S = 0.001  # for each ping; less than lies between two samples


class NodeLostError(GpuLostError):
    """Its GPUs are out of reach for the rest of the run."""


class ClockLead:
    """How far a node's monotonic clock is ahead of ours, by the quickest recent round trip."""

    def __init__(self) -> None:
        self.lead_s = 0.0
        self._pings: deque[tuple[float, float]] = deque(maxlen=_PINGS_KEPT)

    def add(self, sent_s: float, theirs_s: float, received_s: float) -> None:
        self._pings.append((received_s - sent_s, theirs_s - (sent_s + received_s) / 2))
        change_s = min(self._pings)[1] - self.lead_s
        if len(self._pings) > _FIRST_PINGS:  # it is in use, so time must not run backwards
            change_s = max(-_LONGEST_SLEW_S, min(change_s, _LONGEST_SLEW_S))
        self.lead_s += change_s


class RemoteNode:
    """A node that does not report for `patience_s` is lost for good. Its leases then run out."""

    def __init__(self, offer: NodeReport, call: Call, period_s: float, patience_s: float) -> None:
        self.name, self.address, self.site = offer.site.node, offer.address, offer.site
        self.clock = ClockLead()
        self.lost: NodeLostError | None = None
        self.to_renew: deque[str] = deque()  # leases go with the next request for a report
        self.job_is_idle = False
        # Both are called in the thread that takes the reports.
        self.on_status: Callable[[NodeStatus], None] = lambda status: None
        self.on_job: Callable[[JobNews], None] = lambda news: None
        self.tell = call
        self._period_s, self._patience_s = period_s, patience_s
        self._closed = threading.Event()

    def start(self) -> None:
        for _ in range(_FIRST_PINGS):
            self._ping(_START_TIMEOUT_S)
        threading.Thread(target=self._take_reports, name=self.name, daemon=True).start()

    def ask(self, method: str, *arguments: Any, patience_s: float = float("inf")) -> Any:
        """Waits are counted, not timed, so that a coordinator that was paused loses no node."""
        if self.lost is None:
            answer, waited_s = self.tell(method, *arguments), 0.0
            while self.lost is None and not wait([answer], _SLICE_S).done:
                if (waited_s := waited_s + _SLICE_S) > patience_s:
                    self._lose("stopped answering")
            try:
                if answer.done():
                    return answer.result()
            except AgentLostError as error:
                self._lose(error.cause)
        assert self.lost is not None
        raise NodeLostError(self.lost.cause, self.lost.fix)

    def close(self) -> None:
        self._closed.set()

    def _lose(self, how: str) -> None:
        self.lost = self.lost or NodeLostError(
            f"The agent on {self.name} {how}.",
            "Its guards put its GPUs back; `wattsweep status` on that node confirms it.",
        )

    def _ping(self, patience_s: float) -> None:
        sent_s = time.monotonic()
        theirs_s = self.ask("now_s", patience_s=patience_s)
        self.clock.add(sent_s, theirs_s, time.monotonic())

    def _take_reports(self) -> None:
        try:
            while True:
                for _ in range(_REPORTS_PER_PING):
                    if self._closed.wait(self._period_s):
                        return
                    self._take_report()
                self._ping(self._patience_s)
        except Exception as error:  # a node that is lost already keeps its cause
            self._lose(f"could not report: {error!r}")

    def _take_report(self) -> None:
        to_renew = {self.to_renew.popleft() for _ in range(len(self.to_renew))}
        status = self.ask("report", to_renew, self.job_is_idle, patience_s=self._patience_s)
        self.on_status(status)
        if status.job is not None:
            self.on_job(status.job)
