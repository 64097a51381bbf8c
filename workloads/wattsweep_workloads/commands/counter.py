"""Picks one counter's series out of a Prometheus page."""

import math
import re
from collections import deque
from collections.abc import Iterable, Iterator, Mapping

from prometheus_client.parser import text_string_to_metric_families
from prometheus_client.samples import Sample

from wattsweep_core.errors import InputError
from wattsweep_core.suggestions import suggest

Series = Mapping[frozenset[tuple[str, str]], float]  # values by their labels

_NAME = r"[a-zA-Z_:][\w:]*"
_SELECTOR = re.compile(rf"\s*({_NAME})\s*(?:\{{(.*)\}})?\s*")
_SAMPLE_NAME = re.compile(rf"^[ \t]*({_NAME})(?:\{{|[ \t]+[-+\dN])", re.MULTILINE)
# A shell takes the quotes off a value unless the whole is quoted, so they are optional.
_MATCHER = re.compile(r"""\s*(\w+)\s*(!?=)\s*("(?:[^"\\]|\\.)*"|'[^']*'|[^,"'~]*)\s*(?:,\s*|$)""")
_TOTAL = "_total"
# No server restarts this often.
_MOST_FALLS, _FALLS_WITHIN_S = 3, 15.0


class Counter:
    """A name, with or without `_total`, and optional {label="value"} or != matchers."""

    def __init__(self, selector: str) -> None:
        match = _SELECTOR.fullmatch(selector)
        matchers = (match[2] or "").strip() if match else ""
        if match is None or _MATCHER.sub("", matchers):
            raise InputError(
                f"{selector!r} does not name a counter.",
                """Write it like tokens_total or 'tokens_total{model="small"}'.""",
            )
        self.name = match[1]
        self._matchers = [
            (label, operator == "=", _unquote(value))
            for label, operator, value in _MATCHER.findall(matchers)
        ]

    def read(self, page: str) -> Series:
        return {
            frozenset(sample.labels.items()): sample.value
            for sample in self._samples(page)
            if math.isfinite(sample.value) and self.matches(sample.labels)
        }

    def check(self, page: str, url: str) -> None:
        """Raises InputError unless the page has this counter."""
        samples = list(self._samples(page))
        # Some exporters declare their counters as gauges, but keep the suffix.
        if samples and not samples[0].name.endswith(_TOTAL) and self._is_declared(page, "gauge"):
            raise InputError(
                f"{self.name} at {url} is a gauge, which rises and falls.",
                "Name a counter of finished work. Their names usually end in _total.",
            )
        # A counter with labels is declared at once, but has no series until it first counts.
        if self.read(page) or (not samples and self._is_declared(page, "counter")):
            return
        if samples and self._matchers:
            raise InputError(
                f"No series of {self.name} at {url} has those labels.",
                suggest(self._wanted_labels(), _label_texts(samples) or ["no labels"]),
            )
        names = sample_names(page)
        if not names:
            raise InputError(
                f"{url} is not a Prometheus page.", "Its address usually ends in /metrics."
            )
        counts = [name for name in names if not name.endswith(("_created", "_bucket"))]
        containing = [name for name in counts if self.name.lower() in name.lower()]
        raise InputError(
            f"{url} has no counter {self.name}.", suggest(self.name, containing or counts)
        )

    def names(self) -> list[str]:
        stem = self.name.removesuffix(_TOTAL)
        return [self.name, stem] if stem != self.name else [stem + _TOTAL, stem]

    def _is_declared(self, page: str, kind: str) -> bool:
        return any(f"# TYPE {name} {kind}" in page for name in self.names())

    def _samples(self, page: str) -> Iterator[Sample]:
        """Parses only this counter's lines: a whole page takes tens of milliseconds."""
        for name in self.names():
            lines = [line.strip() for line in page.split("\n") if name in line]
            lines = [line for line in lines if re.match(rf"{name}[{{\s]", line)]
            if lines:
                for line in lines:
                    yield from parse_line(line)
                return

    def matches(self, labels: Mapping[str, str]) -> bool:
        return all((labels.get(key, "") == value) == equal for key, equal, value in self._matchers)

    def _wanted_labels(self) -> str:
        return ",".join(f'{label}="{value}"' for label, _, value in self._matchers)


class FallWatch:
    """Tells a server that restarts from several that answer in turns."""

    def __init__(self, url: str) -> None:
        self._url = url
        self._times_s: deque[float] = deque(maxlen=_MOST_FALLS)

    def add(self, name: str, now_s: float) -> None:
        self._times_s.append(now_s)
        if len(self._times_s) == _MOST_FALLS and now_s - self._times_s[0] < _FALLS_WITHIN_S:
            raise InputError(
                f"{name} at {self._url} keeps falling and rising again: several workers answer "
                "at that address, each with counters of its own.",
                "Give the address of one server's own page, not a load balancer's. Workers that "
                "share a port must share their counters, as with PROMETHEUS_MULTIPROC_DIR.",
            )


def sample_names(page: str) -> list[str]:
    return list(dict.fromkeys(_SAMPLE_NAME.findall(page)))


def parse_line(line: str) -> list[Sample]:
    try:
        return [one for family in text_string_to_metric_families(line) for one in family.samples]
    except (ValueError, IndexError):
        return []


def _unquote(value: str) -> str:
    if not value.startswith(('"', "'")):
        return value.strip()
    return re.sub(r"\\(.)", lambda match: "\n" if match[1] == "n" else match[1], value[1:-1])


def _label_texts(samples: Iterable[Sample]) -> list[str]:
    return sorted({f'{key}="{value}"' for one in samples for key, value in one.labels.items()})
