"""Measures a kept job from its start to its end, whatever has become of its trials."""

import math
import random
import threading
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

from wattsweep_agents.host.share import with_host
from wattsweep_agents.kept_job import KeptJob
from wattsweep_agents.local_gpu import HeldGpu
from wattsweep_agents.meter.executions import OUTLINE_EVERY_S, ExecutionMeter
from wattsweep_agents.meter.points import measured_point
from wattsweep_agents.meter.presets import MeterConfig
from wattsweep_agents.sampling.trace import Trace
from wattsweep_core.clock import RealClock
from wattsweep_core.errors import GpuLostError
from wattsweep_core.point import Point
from wattsweep_core.setting import Setting

_KEPT_BEFORE_LAUNCH_S = 10.0


class WholeJobMeter:
    """Sees every sample that anybody takes, and never calls the driver, so it cannot hang.

    It is its own MeterInput.
    """

    def __init__(self, job: KeptJob, gpus: Sequence[HeldGpu]) -> None:
        self.profiles = [gpu.describe().profile for gpu in gpus]
        self._job, self._gpus, self._clock = job, gpus, RealClock()
        self._lock = threading.Lock()
        self._traces = [[Trace()] for _ in gpus]
        self._outlined_s = self.now_s()
        for gpu, traces in zip(gpus, self._traces, strict=True):
            gpu.on_trace = partial(self._add, traces)

    def take_samples(self) -> None:
        """For the times when no trial takes them."""
        for gpu in self._gpus:
            with suppress(GpuLostError):
                gpu.take_trace()

    def bound_memory(self) -> None:
        now_s, launched_s = self.now_s(), self._job.launched_s
        if now_s - self._outlined_s > OUTLINE_EVERY_S and launched_s and self._job.is_running:
            self.outline(launched_s, now_s)
            self._outlined_s = now_s

    def points(self, blanks: Sequence[Point]) -> list[Point]:
        """Of the last execution, which has ended."""
        assert self._job.ended is not None
        meter = ExecutionMeter(self, self._job, MeterConfig(), random.Random(0))
        outcome = replace(meter.measure_ended(self._job.ended), failure=self._job.failure)
        return [
            with_host(
                measured_point(
                    gpu.describe().info, profile, blank, found, outcome, trace, math.inf
                ),
                gpu.host_power(found.spans_s),
            )
            for gpu, profile, blank, found, trace in zip(
                self._gpus, self.profiles, blanks, outcome.measurements, self.traces(), strict=True
            )
        ]

    def now_s(self) -> float:
        return self._clock.now_s()

    def wait(self, duration_s: float) -> None:
        self._clock.sleep(max(duration_s, 0.0))
        self.take_samples()

    def traces(self) -> Sequence[Trace]:
        with self._lock:
            for traces in self._traces:
                traces[:] = [Trace.join(traces)]
            return [traces[0] for traces in self._traces]

    def outline(self, start_s: float, end_s: float) -> None:
        with self._lock:
            for traces in self._traces:
                recent = Trace.join(traces).since(start_s - _KEPT_BEFORE_LAUNCH_S)
                traces[:] = [recent.outlined(start_s, end_s)]

    def switch(self, setting: Setting) -> None:
        """It changes no GPU."""

    def wait_for_clocks(self, timeout_s: float) -> None:
        """It sets none."""

    def _add(self, traces: list[Trace], trace: Trace) -> None:
        if len(trace.samples) or len(trace.ticks):
            with self._lock:
                traces.append(trace)
