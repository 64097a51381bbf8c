"""Looks at a node's boards once a second, from a thread, and keeps their accounts."""

import threading
import time
from collections.abc import Callable, Iterator, Sequence, Set
from concurrent.futures import Future, wait
from contextlib import contextmanager, suppress
from typing import NamedTuple

from wattsweep_agents.owners.accounts import LONGEST_GAP_S, BoardAccounts, Look
from wattsweep_agents.owners.finder import OwnerFinder
from wattsweep_agents.owners.owner import Allocations
from wattsweep_agents.tenants import Processes, ProcessLister
from wattsweep_core.clock import RealClock
from wattsweep_core.device import GpuReader
from wattsweep_core.errors import GpuLostError
from wattsweep_core.reading import Reading
from wattsweep_core.threads import in_background, in_daemon_thread

PERIOD_S = 1.0
_WAIT_S = 3.0  # for the scheduler, and then for the boards
_FIRST_WAIT_S = 15.0  # there is no earlier answer to go on with


class _Sensed(NamedTuple):
    time_s: float
    counter_j: float | None
    reading: Reading
    processes: Processes


class _Board:
    def __init__(self, reader: GpuReader) -> None:
        self._reader, self._lister = reader, ProcessLister(reader, RealClock())
        self._query: Future[_Sensed] | None = None

    def ask(self) -> Future[_Sensed] | None:
        """None while an earlier call hangs."""
        if self._query and not self._query.done():
            return None
        self._query = in_daemon_thread(self._read)
        return self._query

    def _read(self) -> _Sensed:
        counter_j, time_s = self._reader.energy_j(), time.monotonic()
        reading = self._reader.read()
        return _Sensed(time_s, counter_j, reading, self._lister.list_now(reading))


class Accountant:
    """`on_problem` hears each new reason for which owners cannot be told."""

    def __init__(
        self,
        readers: Sequence[GpuReader],
        finder: OwnerFinder,
        on_problem: Callable[[str], object] | None = None,
    ) -> None:
        self.boards = {reader.info.uuid: BoardAccounts() for reader in readers}
        self._sensors = {reader.info.uuid: _Board(reader) for reader in readers}
        self._finder, self._on_problem = finder, on_problem
        self._given = Allocations(problem="The scheduler has not answered yet.")
        self._question: Future[Allocations] | None = None
        self._process_ids: Set[int] = frozenset()
        self._looked_s = time.monotonic()

    @property
    def problem(self) -> str:
        is_behind = time.monotonic() > self._looked_s + LONGEST_GAP_S
        return "The accounts are not up to date." if is_behind else self._given.problem

    @contextmanager
    def running(self) -> Iterator[None]:
        def keep_looking(stop: threading.Event) -> None:
            spent_s = 0.0
            while not stop.wait(max(PERIOD_S - spent_s, PERIOD_S / 4)):
                start_s = time.monotonic()
                self.look(_WAIT_S)
                spent_s = time.monotonic() - start_s

        self.look(_FIRST_WAIT_S)
        with in_background(keep_looking, "accounts", patience_s=2 * _WAIT_S):
            yield

    def look(self, wait_s: float) -> None:
        # First, so that a job that ends in between pays for a moment of idling. In the other
        # order, its last work would be charged to nobody.
        self._ask_scheduler(self._process_ids, wait_s)
        queries = {query: uuid for uuid, board in self._sensors.items() if (query := board.ask())}
        sensed = {}
        for query in wait(queries, wait_s).done:
            with suppress(GpuLostError):
                sensed[queries[query]] = query.result()
        self._process_ids = {pid for each in sensed.values() for pid in each.processes.listed}
        for uuid, (time_s, counter_j, reading, processes) in sensed.items():
            if counter_j is not None or reading != Reading():
                use = self._finder.use_of(uuid, reading, processes, self._given)
                self.boards[uuid].add(Look(time_s, counter_j, reading, use))
        self._looked_s = time.monotonic()

    def _ask_scheduler(self, process_ids: Set[int], wait_s: float) -> None:
        """Its last answer holds while a slow one is awaited."""
        if self._question is None and self._finder.may_have_changed(process_ids):
            self._question = in_daemon_thread(lambda: self._finder.allocations(process_ids))
            wait([self._question], wait_s)
        if self._question and self._question.done():
            known, self._given, self._question = self._given, self._question.result(), None
            if self._on_problem and self._given.problem not in ("", known.problem):
                self._on_problem(self._given.problem)
