"""Reads the series of other nodes: from their monitors' pages, or from a Prometheus."""

import json
import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple
from urllib.parse import urlencode

from prometheus_client.parser import text_string_to_metric_families
from prometheus_client.samples import Sample

from wattsweep.metrics.usage import SERIES
from wattsweep_core.address import parse_address
from wattsweep_core.errors import InputError
from wattsweep_core.hostlist import expand_hostlist
from wattsweep_core.text import some_of
from wattsweep_workloads.commands.metric_page import MetricPage, PageError

_TIMEOUT_S = 5.0  # a monitor waits 3 s for a GPU that hangs
_MONITOR_PORT = 9410
_MOST_AT_ONCE = 64
_DOWN = (
    'count by (node) (max_over_time(wattsweep_exporter_info{role="node"}[1d])'
    " and on (job, instance) up == 0)"
)


class Pages(NamedTuple):
    samples: Sequence[Sequence[Sample]]  # of each exporter
    problems: Sequence[str] = ()


class Monitors:
    fix = "Start `wattsweep monitor --owners auto --listen 0.0.0.0:9410` on each node."

    def __init__(self, nodes: str) -> None:
        self._pages = {}
        for name in expand_hostlist(nodes) or [nodes]:
            if (address := parse_address(name, default_port=_MONITOR_PORT)) is None:
                raise InputError(
                    f"{name!r} is not a node's address.",
                    "Write --nodes like gpu[01-16], or gpu1:9410,gpu2:9410.",
                )
            self._pages[name] = MetricPage(f"http://{address}/metrics", _TIMEOUT_S)

    def read(self) -> Pages:
        pool = ThreadPoolExecutor(_MOST_AT_ONCE)
        try:
            answers = list(pool.map(_read_page, self._pages.values()))
        finally:
            pool.shutdown(wait=False, cancel_futures=True)
        failed = defaultdict(list)
        for name, answer in zip(self._pages, answers, strict=True):
            if isinstance(answer, str):
                failed[answer].append(name)
        problems = [f"Cannot read {some_of(names)}: {why}." for why, names in failed.items()]
        return Pages([answer for answer in answers if not isinstance(answer, str)], problems)


def _read_page(page: MetricPage) -> list[Sample] | str:
    """Or why not."""
    try:
        # Parsing is slow, and most of a page is of no use here.
        lines = [line for line in page.fetch()[0].split("\n") if line.startswith(SERIES)]
        families = text_string_to_metric_families("\n".join(lines))
        samples = _finite(sample for family in families for sample in family.samples)
    except PageError as error:
        return str(error)
    except (ValueError, IndexError):
        samples = []
    return samples or "it is not the page of a wattsweep monitor"


def _finite(samples: Iterable[Sample]) -> list[Sample]:
    return [sample for sample in samples if math.isfinite(sample.value)]


class Prometheus:
    fix = "Give the address of a Prometheus that scrapes the monitors, like http://127.0.0.1:9090."

    def __init__(self, url: str, token_file: str | None, ca_file: str | None) -> None:
        MetricPage(url, _TIMEOUT_S)  # so that a bad address is shown as it was typed
        self._url = url
        # One query for each series keeps the answers of a large cluster within a page's limit.
        self._queries = [
            MetricPage(
                f"{url.rstrip('/')}/api/v1/query?{urlencode({'query': query})}",
                4 * _TIMEOUT_S,
                token_file,
                ca_file,
            )
            for query in (*SERIES, _DOWN)
        ]

    def read(self) -> Pages:
        by_target, down = defaultdict(list), set()
        try:
            for query in self._queries:
                for row in json.loads(query.fetch()[0])["data"]["result"]:
                    labels = dict(row["metric"])
                    name = labels.pop("__name__", "")
                    if not name:
                        down.add(labels["node"])
                        continue
                    target = (labels.get("job"), labels.get("instance"), labels.get("node"))
                    by_target[target].append(Sample(name, labels, float(row["value"][1])))
        except PageError as error:
            return Pages([], [f"Cannot read {self._url}: {error}."])
        except (ValueError, LookupError, TypeError):
            return Pages([], [f"{self._url} does not answer as Prometheus does."])
        problems = [f"The monitors of {some_of(sorted(down))} are down."] if down else []
        if not by_target:
            problems.append(f"{self._url} has no series of a wattsweep monitor.")
        return Pages([_finite(samples) for samples in by_target.values()], problems)
