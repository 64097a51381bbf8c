"""Reaches a running server's page, and checks that its targets can be watched there."""

from collections.abc import Callable, Sequence
from typing import NamedTuple
from urllib.parse import urlsplit

from wattsweep.plans.plan import Plan
from wattsweep.updates import Note, OnUpdate
from wattsweep_core.clock import Clock, RealClock
from wattsweep_core.errors import InputError
from wattsweep_core.latency import LatencyTarget
from wattsweep_core.quantities import quantity
from wattsweep_core.traffic import edge_under
from wattsweep_workloads.commands.metric_page import AccessError, MetricPage, PageError
from wattsweep_workloads.commands.server_series import NotServingYetError, find_series
from wattsweep_workloads.commands.traffic_reader import TrafficReader

_PATIENT_TIMEOUT_S, _STEERING_TIMEOUT_S = 5.0, 2.0
_RETRY_S = 1.0


class Attached(NamedTuple):
    url: str
    fetch: Callable[[], str]
    reader: TrafficReader
    clock: Clock

    @property
    def name(self) -> str:
        series = self.reader.series
        return f"server:{series.engine or series.counts.get('work') or urlsplit(self.url).netloc}"


def attach(plan: Plan, tell: OnUpdate, *, waits: bool = False) -> Attached:
    """With `waits`, for as long as it takes the server to come up. No GPU is touched."""
    if plan.metric_url is None:
        raise InputError(
            "A running server is reached through its metrics page.",
            "Give it like --metric-url http://127.0.0.1:8000/metrics.",
        )
    # While a read hangs, the setting cannot follow the queue and no lease is renewed.
    timeout_s = _PATIENT_TIMEOUT_S if plan.observe else min(_STEERING_TIMEOUT_S, plan.lease / 2)
    page = MetricPage(plan.metric_url, timeout_s, plan.metric_token_file, plan.metric_ca_file)
    clock, told = RealClock(), set[str]()
    while True:
        try:
            return recognise(plan, page.url, lambda: page.fetch()[0], clock, tell)
        except (PageError, NotServingYetError) as failure:
            error = failure.as_input_error(page.url) if isinstance(failure, PageError) else failure
            if not waits or isinstance(failure, AccessError):
                raise error from None
            if error.cause not in told:
                told.add(error.cause)
                tell(Note(f"{error.cause} {error.fix} Waiting for it; the GPUs are not touched."))
        clock.sleep(_RETRY_S)


def recognise(
    plan: Plan, url: str, fetch: Callable[[], str], clock: Clock, tell: OnUpdate
) -> Attached:
    page = fetch()
    series = find_series(page, url, plan.work, plan.series, [t.signal for t in plan.targets])
    reader = TrafficReader(series, url)
    reader.take(page, clock.now_s())
    for text in (*series.notes, *_edge_notes(plan.targets, reader)):
        tell(Note(text))
    return Attached(url, fetch, reader, clock)


def _edge_notes(targets: Sequence[LatencyTarget], reader: TrafficReader) -> list[str]:
    notes = []
    for target in (target for target in targets if target.quantile):
        if not (edges_s := reader.edges_s.get(target.signal)):
            if reader.has_only_mean(target.signal):
                raise InputError(
                    f"The page has no buckets for {target.signal}, so only its mean is known.",
                    f"Write --slo {target.signal}:mean=LIMIT.",
                )
        elif not target.relative:
            if (edge_s := edge_under(edges_s, target.most)) is None:
                raise InputError(
                    f"{target} lies below the histogram's lowest bucket, so it cannot be watched.",
                    f"Give a limit of {quantity(edges_s[0], 's')} or more, or one on the mean.",
                )
            if edge_s < target.most * 0.999:
                notes.append(
                    f"{target} lies between two of the histogram's buckets, so it is judged by "
                    f"the lower, {quantity(edge_s, 's')}."
                )
    return notes
