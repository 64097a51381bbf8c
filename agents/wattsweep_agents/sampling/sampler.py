"""Reads one GPU on a schedule. A thread drives it in real time, a clock in virtual time."""

import math
import threading
import time
from collections import deque
from statistics import median_low

from wattsweep_agents.sampling.probe import SensorProfile
from wattsweep_agents.sampling.ticks import Tick, TickTracker
from wattsweep_agents.sampling.trace import Trace
from wattsweep_agents.tenants import ProcessLister
from wattsweep_core.clock import Clock, RealClock, VirtualClock
from wattsweep_core.device import GpuReader
from wattsweep_core.errors import GpuLostError
from wattsweep_core.reading import Reading

# Reading the power sensors faster than this has produced zeros and stray errors.
_INTERVAL_WITHOUT_COUNTER_S = 0.05
_INTERVAL_WITH_COUNTER_S = 0.1
_PROCESS_INTERVAL_S = 0.25
# On a slow driver each kind of read rests, so that it takes no more than its share of the time.
_SAMPLES_SHARE, _SAMPLES_SHARE_WITHOUT_COUNTER, _PROCESSES_SHARE = 0.16, 0.5, 0.04
# Bounds the memory of an agent from which nobody takes traces.
_MOST_KEPT = 100_000


class _Rest:
    """When a kind of read may be made again. One stall does not make the driver a slow one."""

    def __init__(self, share: float, shortest_s: float = 0.0) -> None:
        self.ends_s = -math.inf
        self._share, self._shortest_s = share, shortest_s
        self._costs_s = deque([0.0], maxlen=5)

    def begin(self, before_s: float, after_s: float) -> None:
        self._costs_s.append(after_s - before_s)
        self.ends_s = before_s + max(median_low(self._costs_s) / self._share, self._shortest_s)


class Sampler:
    def __init__(self, reader: GpuReader, clock: Clock, profile: SensorProfile) -> None:
        self._reader = reader
        self._clock = clock
        self._has_power = profile.has_instant_power or profile.has_average_power
        now_s = clock.now_s()
        self._tracker = TickTracker(profile.period_s, now_s) if profile.period_s else None
        self._sample_due_s = now_s
        self._samples_rest = _Rest(
            _SAMPLES_SHARE if self._tracker else _SAMPLES_SHARE_WITHOUT_COUNTER
        )
        self._processes_rest = _Rest(_PROCESSES_SHARE, _PROCESS_INTERVAL_S)
        self._counter_j: float | None = None
        self._lock = threading.Lock()
        self._ticks: deque[Tick] = deque(maxlen=_MOST_KEPT)
        self._samples: deque[tuple[float | None, ...]] = deque(maxlen=_MOST_KEPT)
        self._missed_reads = 0
        self._lost: GpuLostError | None = None
        self.due_s = now_s
        self.lister = ProcessLister(reader, clock)
        self.processes = self.lister.list_now(Reading())  # the latest

    def step(self) -> None:
        """Make the reads that are due, and move `due_s` on."""
        try:
            self._read_what_is_due()
        except GpuLostError as error:
            self._lost = error
            self.due_s = math.inf

    def sharpen(self, sharp: bool) -> None:
        if self._tracker is not None:
            self._tracker.sharp = sharp

    def take_trace(self) -> Trace:
        """Everything since the last call."""
        if self._lost is not None:
            raise self._lost
        with self._lock:
            ticks, samples, missed = list(self._ticks), list(self._samples), self._missed_reads
            self._ticks.clear()
            self._samples.clear()
            self._missed_reads = 0
        return Trace.from_rows(ticks, samples, missed)

    def _read_what_is_due(self) -> None:
        now_s = self._clock.now_s()
        tracker, rest = self._tracker, self._samples_rest
        if tracker is None:
            self._sample()
            self.due_s = max(now_s + _INTERVAL_WITHOUT_COUNTER_S, rest.ends_s)
            return
        tick = self._read_counter(tracker) if now_s >= tracker.due_s else None
        if tracker.reads_are_slow and tracker.is_searching(self._clock.now_s()) and not tick:
            self.due_s = tracker.due_s
            return
        # Sampling straight after a tick saves a wake-up, and never delays the next tick's polls.
        if (tick and now_s >= rest.ends_s) or now_s >= self._sample_due_s:
            self._sample()
            self._sample_due_s = max(
                now_s + 1.4 * _INTERVAL_WITH_COUNTER_S, rest.ends_s + _INTERVAL_WITH_COUNTER_S
            )
        self.due_s = min(tracker.due_s, self._sample_due_s)

    def _read_counter(self, tracker: TickTracker) -> Tick | None:
        before_s = self._clock.now_s()
        energy_j = self._reader.energy_j()
        tick = tracker.observe(before_s, self._clock.now_s(), energy_j)
        self._counter_j = energy_j or self._counter_j
        with self._lock:
            self._missed_reads += not energy_j
            if tick is not None:
                self._ticks.append(tick)
        return tick

    def _sample(self) -> None:
        reader, clock = self._reader, self._clock
        before_s, dropped = clock.now_s(), reader.dropped_readings
        reading = reader.read()
        after_s = clock.now_s()
        self._samples_rest.begin(before_s, after_s)
        no_power = self._has_power and reading.power_w is None and reading.average_power_w is None
        with self._lock:
            self._samples.append(((before_s + after_s) / 2, self._counter_j, *reading))
            self._missed_reads += no_power or reader.dropped_readings > dropped
        if after_s >= self._processes_rest.ends_s:
            self.processes = self.lister.list_now(reading)
            self._processes_rest.begin(after_s, clock.now_s())


_LONGEST_NAP_S = 0.2


class ThreadedClock(RealClock):
    """Real time, during which a thread samples whatever the rest of the agent is doing."""

    def __init__(self, sampler: Sampler) -> None:
        self._sampler = sampler
        self._closed = False
        self._thread = threading.Thread(target=self._sample, name="sampler", daemon=True)
        self._thread.start()

    def _sample(self) -> None:
        sampler = self._sampler
        while not self._closed and sampler.due_s < math.inf:
            # time.sleep costs a third of what waiting on an event does.
            nap_s = sampler.due_s - time.monotonic()
            if nap_s > 0:
                time.sleep(min(nap_s, _LONGEST_NAP_S))
            if nap_s <= _LONGEST_NAP_S:
                sampler.step()

    def close(self) -> None:
        self._closed = True
        self._thread.join(timeout=2 * _LONGEST_NAP_S)


class SteppedClock:
    """Virtual time, which stops for the sampler on its way through each sleep."""

    def __init__(self, sampler: Sampler, clock: VirtualClock) -> None:
        self._sampler = sampler
        self._clock = clock

    def now_s(self) -> float:
        return self._clock.now_s()

    def sleep(self, duration_s: float) -> None:
        clock, sampler = self._clock, self._sampler
        end_s = clock.now_s() + duration_s
        while sampler.due_s <= end_s:
            clock.advance_to(sampler.due_s)
            sampler.step()
        clock.advance_to(end_s)

    def close(self) -> None:
        """There is no thread to end."""
