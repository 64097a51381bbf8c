"""A GPU on another node, as an agent in the coordinator's process sees it."""

import math
import threading
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from typing import cast

from wattsweep.engines.spanning.node import NodeLostError, RemoteNode
from wattsweep_agents.host.share import HostPower, Spans
from wattsweep_agents.local_gpu import GpuDescription, GpuReport
from wattsweep_agents.meter.settling import ClockState
from wattsweep_agents.sampling.trace import Trace
from wattsweep_core.clock import RealClock
from wattsweep_core.errors import WattsweepError
from wattsweep_core.setting import Setting

_MOST_TRACES = 6000  # while its group has no trial


class RelayedGpu:
    """A HeldGpu. It is polled from its node's last report, and its times are on our clock."""

    def __init__(self, node: RemoteNode, uuid: str) -> None:
        self.clock = RealClock()
        self.on_trace: Callable[[Trace], None] | None = None
        self._node, self._uuid = node, uuid
        self._lock = threading.Lock()
        self._traces: deque[Trace] = deque(maxlen=_MOST_TRACES)
        self._trial_began_s = -math.inf
        self._error: WattsweepError | None = None
        self._description: GpuDescription = node.ask("describe", uuid)
        self._latest: GpuReport = node.ask("poll_gpu", uuid, False, False)  # on the node's clock

    def take_in(self, report: GpuReport | WattsweepError) -> None:
        if isinstance(report, WattsweepError):
            self._error = report
            return
        with self._lock:
            if len(report.trace.samples) or len(report.trace.ticks) or report.trace.missed_reads:
                self._traces.append(report.trace.shifted(-self._node.clock.lead_s))
            if report.now_s >= self._latest.now_s:  # answers may overtake one another
                self._latest, self._error = report._replace(trace=Trace()), None

    def describe(self) -> GpuDescription:
        return self._description._replace(is_remote=True)

    def find_occupants(self) -> None:
        self._node.ask("call_gpu", self._uuid, "find_occupants")
        self._description = self._node.ask("describe", self._uuid)

    def acquire(self, owner: str, lease_s: float) -> None:
        self._node.ask("call_gpu", self._uuid, "acquire", owner, lease_s)
        self.take_in(self._node.ask("poll_gpu", self._uuid, False, False))

    def acquire_again(self) -> None:
        self._node.ask("call_gpu", self._uuid, "acquire_again")
        self.take_in(self._node.ask("poll_gpu", self._uuid, False, False))

    def renew(self) -> bool:
        if self._node.lost is None:
            self._node.to_renew.append(self._uuid)
        return True

    def release(self) -> None:
        """On a node that is lost, the guard does it unasked."""
        with suppress(NodeLostError):
            self._node.ask("call_gpu", self._uuid, "release")

    def begin_trial(self, setting: Setting, sharp: bool) -> bool:
        self._trial_began_s = self.clock.now_s()
        return self._change("begin_trial", setting, sharp)

    def apply(self, setting: Setting) -> bool:
        return self._change("apply", setting)

    def poll(self, list_processes: bool = False, await_sampler: bool = False) -> GpuReport:
        if list_processes or await_sampler:
            self.take_in(self._node.ask("poll_gpu", self._uuid, list_processes, await_sampler))
        return self._state()._replace(trace=self.take_trace())

    def clock_state(self) -> ClockState:
        return self._state().clocks

    def take_trace(self) -> Trace:
        with self._lock:
            if not self._traces:
                return Trace()
            trace = Trace.join(list(self._traces))
            self._traces.clear()
            if self.on_trace:
                self.on_trace(trace)
        return trace.since(self._trial_began_s)

    def host_power(self, spans_s: Spans) -> HostPower | None:
        lead_s = self._node.clock.lead_s
        theirs_s = [(start_s + lead_s, end_s + lead_s) for start_s, end_s in spans_s]
        with suppress(NodeLostError):
            power = self._node.ask("call_gpu", self._uuid, "host_power", theirs_s)
            return cast("HostPower | None", power)
        return None

    def close(self) -> None:
        """The engine closes a node's GPUs together."""

    def _change(self, method: str, *arguments: object) -> bool:
        was_followed, report = self._node.ask("change_gpu", self._uuid, method, *arguments)
        self.take_in(report)
        return bool(was_followed)

    def _state(self) -> GpuReport:
        if error := self._node.lost or self._error:
            raise type(error)(error.cause, error.fix)
        return self._latest.shifted(-self._node.clock.lead_s)
