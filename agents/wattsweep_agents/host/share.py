"""One GPU's share of its host's power, for the rows of a run."""

import threading
import time
from collections import deque
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from wattsweep_agents.backends import hardware
from wattsweep_agents.host.choice import choose_sensor
from wattsweep_agents.host.meter import HostMeter
from wattsweep_agents.host.sensors import WHOLE_NODE, Advance, Sensor
from wattsweep_core.device import GpuReader
from wattsweep_core.errors import WattsweepError
from wattsweep_core.point import Point

NODE_LESS_GPUS = "node-gpus"

_LISTING_INTERVAL_S = 1.0
_IN_USE_FOR_S = 30.0  # after a process was last seen, so that gaps between commands do not count
_LONGEST_PAUSE_S = 0.3  # between the spans of one steady load
_MOST_GPU_READS_KEPT = 10_000

Spans = Sequence[tuple[float, float]]


class HostPower(NamedTuple):
    power_w: float
    scope: str


def with_host(point: Point, host: HostPower | None) -> Point:
    if host is None:
        return point
    energy_j = None if point.time_s is None else host.power_w * point.time_s
    return replace(point, host_power_w=host.power_w, host_energy_j=energy_j, host_scope=host.scope)


class NodeLessGpus:
    """A Sensor: the whole node's meter, less what every GPU drew over the meter's own window."""

    name = WHOLE_NODE
    scope = NODE_LESS_GPUS

    def __init__(self, meter: Sensor, readers: Sequence[GpuReader]) -> None:
        self.averaging_s = meter.averaging_s
        self._meter, self._readers = meter, readers
        self._counters_j: list[float | None] = [None] * len(readers)
        self._past: deque[tuple[float, float]] = deque(maxlen=_MOST_GPU_READS_KEPT)

    def read(self, now_s: float) -> Advance | None:
        node = self._meter.read(now_s)
        self._read_gpus(now_s)
        if node is None or not self._past:
            return None
        edges_s = np.array([now_s - node.duration_s, now_s])
        times_s, totals_j = np.array(self._past).T
        # The running total of a moving average is the total itself, averaged over the window.
        ages_s = (np.arange(8) + 0.5) / 8 * self.averaging_s
        if times_s[0] > edges_s[0] - self.averaging_s:
            return None
        before_j, after_j = np.interp(edges_s[:, None] - ages_s, times_s, totals_j).mean(axis=1)
        while len(self._past) > 2 and self._past[1][0] < now_s - self.averaging_s - 1.0:
            self._past.popleft()
        return Advance(node.duration_s, node.energy_j - float(after_j - before_j))

    def _read_gpus(self, now_s: float) -> None:
        last_s, total_j = self._past[-1] if self._past else (now_s, 0.0)
        try:
            for number, reader in enumerate(self._readers):
                before_j, after_j = self._counters_j[number], reader.energy_j()
                self._counters_j[number] = after_j
                if before_j and after_j:
                    total_j += after_j - before_j
                    continue
                reading = reader.read()
                if (power_w := reading.power_w or reading.average_power_w) is None:
                    raise WattsweepError(f"{reader.info.label} tells no power.")
                total_j += power_w * (now_s - last_s)
        except WattsweepError:
            self._past.clear()
        else:
            self._past.append((now_s, total_j))


class _Divided:
    """A Sensor: an equal part for each GPU of the node that is in use, by this run or another."""

    def __init__(self, sensor: Sensor, surely_in_use: int, others: Sequence[GpuReader]) -> None:
        self.name, self.scope, self.averaging_s = sensor.name, sensor.scope, sensor.averaging_s
        self._sensor, self._surely_in_use = sensor, surely_in_use
        self._seen_s = dict.fromkeys(others, -np.inf)
        self._listing_due_s = -np.inf

    def read(self, now_s: float) -> Advance | None:
        advance = self._sensor.read(now_s)
        if now_s >= self._listing_due_s:
            self._list_processes(now_s)
        if advance is None:
            return None
        others = sum(now_s - seen_s < _IN_USE_FOR_S for seen_s in self._seen_s.values())
        return advance._replace(energy_j=advance.energy_j / (self._surely_in_use + others))

    def _list_processes(self, now_s: float) -> None:
        for reader, seen_s in self._seen_s.items():
            with suppress(WattsweepError):
                if now_s - seen_s > _IN_USE_FOR_S / 3 and reader.process_ids():
                    self._seen_s[reader] = now_s
        self._listing_due_s = now_s + max(_LISTING_INTERVAL_S, 100 * (time.monotonic() - now_s))


def _open_meter(run_uuids: frozenset[str]) -> HostMeter | None:
    sensor, _, _, gpus, hidden = choose_sensor()
    if sensor is None:
        return None
    is_whole = sensor.scope == WHOLE_NODE
    try:
        readers = [
            hardware.open_reader(g.uuid) for g in gpus if is_whole or g.uuid not in run_uuids
        ]
    except WattsweepError:
        return None
    if is_whole:
        sensor = NodeLessGpus(sensor, readers)
    others = [reader for reader in readers if reader.info.uuid not in run_uuids]
    return HostMeter(_Divided(sensor, len(run_uuids) + hidden, others))


# The agents of one run in one process need one meter between them.
_shares: dict[frozenset[str], list["HostShare"]] = {}
_shares_lock = threading.Lock()


class HostShare:
    """`run_uuids` are the real GPUs that the run has on this node. Nothing here raises."""

    def __init__(self, run_uuids: Collection[str]) -> None:
        self._run = frozenset(run_uuids)
        self._meter: HostMeter | None = None
        if self._run:
            with _shares_lock:
                earlier = [share._meter for share in _shares.get(self._run, ())]
                self._meter = earlier[0] if earlier else _open_meter(self._run)
                if self._meter is not None:
                    _shares.setdefault(self._run, []).append(self)

    def power(self, spans_s: Spans) -> HostPower | None:
        """The mean over these past spans, which are on this node's monotonic clock."""
        if self._meter is None:
            return None
        sensor = self._meter.sensor
        if sensor.scope == NODE_LESS_GPUS:
            spans_s = _after_the_lag(spans_s, 2 * sensor.averaging_s)
        power_w = self._meter.history.mean_power_w(spans_s)
        return None if power_w is None else HostPower(power_w, sensor.scope)

    def close(self) -> None:
        with _shares_lock:
            if self._meter is not None and self in (shares := _shares.get(self._run, [])):
                shares.remove(self)
                if not shares:
                    del _shares[self._run]
                    self._meter.close()


def _after_the_lag(spans_s: Spans, lag_s: float) -> Spans:
    """A meter may hold each average for as long again, and until then it shows an earlier load."""
    joined: list[tuple[float, float]] = []
    for start_s, end_s in spans_s:
        if joined and start_s - joined[-1][1] < _LONGEST_PAUSE_S:
            start_s = joined.pop()[0]
        joined.append((start_s, end_s))
    return [(start_s + lag_s, end_s) for start_s, end_s in joined if end_s > start_s + lag_s]
