"""Follows the work of a server that is already running, through a Prometheus counter."""

import random
import threading
import time

from wattsweep_core.errors import InputError, WorkloadFailedError
from wattsweep_core.jobs import ProgressEvent
from wattsweep_core.specs import ServerSpec
from wattsweep_workloads.commands.counter import Counter, FallWatch, Series
from wattsweep_workloads.commands.metric_page import MetricPage, PageError
from wattsweep_workloads.commands.steps import ProgressLog

_POLL_EVERY_S = 0.25
# Making the page takes the server's time, which would change what is being measured.
_LARGEST_SHARE_OF_TIME = 0.1
_LONGEST_PAUSE_S = 1.0


class AttachedServer:
    """A `ReportingJob` that only ever reads the server's page.

    It fails once the page or the counter has been away for `patience_s`.
    """

    def __init__(self, spec: ServerSpec, *, patience_s: float = 5.0) -> None:
        self._counter = Counter(spec.metric)
        self._page = MetricPage(spec.metric_url, patience_s, spec.token_file, spec.ca_file)
        self._falls = FallWatch(self._page.url)
        self._patience_s = patience_s
        try:
            page, self._read_s = self._page.fetch()
        except PageError as error:
            raise error.as_input_error(self._page.url) from None
        self._counter.check(page, self._page.url)
        self._values = dict(self._counter.read(page))
        self._rises_in_a_row = 0
        self._progress = ProgressLog()
        self._failure: WorkloadFailedError | None = None
        self._closed = threading.Event()
        self._thread = threading.Thread(target=self._run, name="wattsweep-metric", daemon=True)
        self._thread.start()

    def take_progress(self) -> list[ProgressEvent]:
        events = self._progress.take_progress()
        if self._failure and not events:
            raise self._failure
        return events

    def process_ids(self) -> frozenset[int]:
        return frozenset()

    def close(self) -> None:
        self._closed.set()
        self._thread.join(_LONGEST_PAUSE_S)

    def _run(self) -> None:
        pause_s = _POLL_EVERY_S
        failing_since_s = None
        # An even beat could lock on to the server's, and bias every event the same way.
        while not self._closed.wait(pause_s * random.uniform(0.75, 1.25)):
            asked_s = time.monotonic()
            try:
                self._poll()
            except InputError as error:
                self._failure = WorkloadFailedError(error.cause, error.fix)
                return
            except PageError as error:
                failing_since_s = failing_since_s or asked_s
                if time.monotonic() - failing_since_s >= self._patience_s:
                    self._failure = WorkloadFailedError(
                        f"The server's page {self._page.url} has gone away: {error}.",
                        "Check that the server is still running.",
                    )
                    return
            else:
                failing_since_s = None
            fair_pause_s = (time.monotonic() - asked_s) * (1 / _LARGEST_SHARE_OF_TIME - 1)
            pause_s = min(max(fair_pause_s, _POLL_EVERY_S), _LONGEST_PAUSE_S)

    def _poll(self) -> None:
        page, read_s = self._page.fetch()
        values = self._counter.read(page)
        if self._values and not values:
            raise PageError("it no longer has the counter")
        if any(value < self._values.get(labels, 0.0) for labels, value in values.items()):
            self._falls.add(self._counter.name, read_s)
        rise = self._rise(values)
        self._rises_in_a_row = self._rises_in_a_row + 1 if rise else 0
        if rise:
            # A lone rise came midway between two reads, on average. A counter that has risen at
            # every read moves faster than we look, so its last move was just now.
            ago_s = (read_s - self._read_s) / (2 * self._rises_in_a_row)
            self._progress.add(rise, read_s - ago_s)
        self._values.update(values)
        self._read_s = read_s

    def _rise(self, values: Series) -> float:
        """Series by series, as Prometheus does: one that falls has started again from zero."""
        pairs = ((self._values.get(labels, 0.0), value) for labels, value in values.items())
        return sum(value - before if value >= before else value for before, value in pairs)
