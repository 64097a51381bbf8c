"""Reads the server's page and its GPUs four times a second, and applies what a controller wants.

Time, the page and the GPUs are passed in, so that the same loop runs in virtual time.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, Protocol

from wattsweep_analysis.serving.history import Observation
from wattsweep_core.clock import Clock
from wattsweep_core.errors import WorkloadFailedError
from wattsweep_core.reading import Reading
from wattsweep_core.setting import DEFAULT, Setting
from wattsweep_core.traffic import Traffic
from wattsweep_workloads.commands.metric_page import PageError
from wattsweep_workloads.commands.traffic_reader import TrafficReader

READ_EVERY_S = 0.25
# Making the page takes the server's time, so a slow one is read less often.
_LARGEST_SHARE_OF_TIME = 0.2
_LONGEST_PAUSE_S = 0.75
_SHORTEST_SILENCE_S = 3.0
_LONGEST_STEP_S = 4.0
_WORKING_UTILIZATION = 0.3
_MOST_READS_AT_REST = 20


class GpuUse(NamedTuple):
    energies_j: Sequence[float]  # of each GPU, since the last call
    readings: Sequence[Reading]

    @property
    def utilization(self) -> float | None:
        """Of the busiest."""
        told = (own.utilization for own in self.readings if own.utilization is not None)
        return max(told, default=None)


class Gpus(Protocol):
    def read(self) -> GpuUse:
        """Also renews the leases: if this loop hangs, the guards put the GPUs back."""

    def apply(self, setting: Setting) -> None: ...


class Controller(Protocol):
    is_done: bool

    @property
    def setting(self) -> Setting: ...

    @property
    def turn_setting(self) -> Setting:
        """That of the present turn, whatever the queue makes of it."""

    def tell(self, seen: Observation) -> None: ...

    def lose_sight(self, duration_s: float, energy_j: float) -> None: ...


class Step(NamedTuple):
    elapsed_s: float
    duration_s: float
    use: GpuUse
    setting: Setting  # in force during the step
    turn_setting: Setting
    traffic: Traffic | None
    problem: str | None  # why there is no traffic


class _SilenceWatch:
    """A page that stands still is either stale, or that of an idle server. The GPUs tell which."""

    def __init__(self, shows_running: bool) -> None:
        self._shows_running = shows_running
        self._silent_s = self._working_s = self._resting_s = 0.0
        self._gauges = (0.0, 0.0)
        self._usual_s = 0.0  # some servers count only as a request ends

    def checked(self, traffic: Traffic, duration_s: float, utilization: float | None) -> Traffic:
        if duration_s > _LONGEST_STEP_S:
            raise PageError(f"wattsweep was held up for {duration_s:.0f} s")
        before, self._gauges = self._gauges, (traffic.waiting, traffic.running)
        if self._gauges != before:
            self._working_s = 0.0
        if traffic.has_progress:
            whole = traffic.latencies.get("e2e")
            if whole and whole.samples:
                lasted_s = min(self._silent_s, whole.sum_s / whole.samples)
                self._usual_s = max(0.99 * self._usual_s, lasted_s)
            self._silent_s = self._working_s = self._resting_s = 0.0
            return traffic
        self._silent_s += duration_s
        is_working = (
            not traffic.is_idle if utilization is None else utilization > _WORKING_UTILIZATION
        )
        self._working_s = self._working_s + duration_s if is_working else 0.0
        self._resting_s = self._resting_s + duration_s if utilization == 0 else 0.0
        if self._working_s > max(_SHORTEST_SILENCE_S, 1.5 * self._usual_s):
            raise PageError("it stands still while the server is at work")
        if utilization and not self._shows_running:
            return traffic._replace(running=1.0)
        # SGLang's gauges keep their last values for half a minute after the last request.
        return traffic._replace(waiting=0.0, running=0.0) if self._resting_s > 1.0 else traffic


class _PlacementWatch:
    """Notices a server that works on other GPUs than ours, perhaps since it was restarted."""

    def __init__(self) -> None:
        self._reads_at_rest = 0

    def check(self, traffic: Traffic, utilization: float | None) -> None:
        is_elsewhere = utilization == 0 and traffic.running and traffic.has_progress
        self._reads_at_rest = self._reads_at_rest + 1 if is_elsewhere else 0
        if self._reads_at_rest > _MOST_READS_AT_REST:
            raise WorkloadFailedError(
                "The server is at work, but the GPUs that were taken for its own are idle.",
                "Run wattsweep on the server's node, and name its GPUs with --gpus.",
            )


def follow_server(
    fetch: Callable[[], str],
    reader: TrafficReader,
    gpus: Gpus,
    controller: Controller,
    clock: Clock,
    duration_s: float = math.inf,
    *,
    steers: bool = True,
) -> Iterator[Step]:
    """Ends when the controller is done or the time is up. The caller puts the GPUs back.

    A controller that `steers` is not told what a late or standing page shows.
    """
    gpus.read()
    began_s = last_s = clock.now_s()
    setting, silence = DEFAULT, _SilenceWatch("running" in reader.series.counts)
    placement = _PlacementWatch()
    has_start = False  # whether the last read gave counters to count from
    pause_s = 0.0
    while not controller.is_done and last_s - began_s < duration_s:
        clock.sleep(pause_s)
        asked_s, traffic, problem = clock.now_s(), None, None
        try:
            traffic = reader.take(fetch(), asked_s)
        except PageError as error:
            problem = str(error)
        now_s, use = clock.now_s(), gpus.read()
        step_s, last_s = now_s - last_s, now_s
        traffic, has_start = traffic if has_start else None, traffic is not None
        if traffic is not None:
            placement.check(traffic, use.utilization)
        if traffic is not None and steers:
            try:
                traffic = silence.checked(traffic, step_s, use.utilization)
            except PageError as error:
                # What it shows next will hold all that happened meanwhile.
                traffic, problem, has_start = None, str(error), False
        step = Step(
            now_s - began_s, step_s, use, setting, controller.turn_setting, traffic, problem
        )
        if traffic is not None:
            controller.tell(Observation(step_s, sum(use.energies_j), traffic))
        elif problem:
            controller.lose_sight(step_s, sum(use.energies_j))
        if controller.setting != setting:
            gpus.apply(setting := controller.setting)
        yield step
        fair_s = min((now_s - asked_s) * (1 / _LARGEST_SHARE_OF_TIME - 1), _LONGEST_PAUSE_S)
        pause_s = max(asked_s + READ_EVERY_S - clock.now_s(), fair_s)
