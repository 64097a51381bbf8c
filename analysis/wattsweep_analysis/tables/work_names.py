"""Headers that speak of work: how much was done, how fast, or how long one unit took."""

import re
from itertools import pairwise
from typing import NamedTuple

from wattsweep_analysis.tables.units import TIME, key_of, plain_unit, split_header

_SPELLINGS = {
    "token": "token tok",
    "image": "image img",
    "sample": "sample",
    "frame": "frame",
    "request": "request req",
    "query": "query queries",
    "inference": "inference infer",
    "step": "step",
    "iteration": "iteration iter it loop",
    "launch": "launch launches call invocation",
    "batch": "batch batches",
    "epoch": "epoch",
    "item": "item example sequence seq",
    "operation": "operation op flop",
    "hash": "hash hashes",
}
_NOUNS = {
    word + s: noun
    for noun, words in _SPELLINGS.items()
    for word in words.split()
    for s in ("", "s")
}
_ANY_WORK = "unit of work"
_RATE_WORDS = {
    "throughput": _ANY_WORK,
    "fps": "frame",
    "qps": "query",
    "rps": "request",
    "gflops": "GFLOP",
    "tflops": "TFLOP",
    "tops": _ANY_WORK,
    "gbps": _ANY_WORK,
    "bandwidth": _ANY_WORK,
    "hashrate": _ANY_WORK,
    "tps": _ANY_WORK,
    "ips": _ANY_WORK,
}
# These are units of a rate, and never count the work of a row.
_AMOUNTS = {word.lower(): word for word in ("GFLOP", "TFLOP", "MB", "GB", "TB", "MH", "GH")}
_PERIODS_S = {**TIME.factors, "hr": 3600.0}
_FILLERS = frozenset(
    " ".join(
        [
            "avg average mean median total n num number no nr of count completed done processed",
            "work generated gen output out decode kernel train training gpu achieved measured in",
        ]
    ).split()
)
_WORDS = re.compile(r"[A-Z]+(?![a-z]{2})[a-z]?|[A-Z]?[a-zµμ]+|/|\d+")


class Work(NamedTuple):
    noun: str  # what one unit is, such as "token"
    unit: str = ""  # of the time, if the header names it

    @property
    def period_s(self) -> float:
        return _PERIODS_S[self.unit or "s"]


def _words(header: str) -> list[str]:
    words = ("per" if word == "/" else plain_unit(word) for word in _WORDS.findall(header[:200]))
    return [word for word in words if word not in _FILLERS]


def rate_named(header: str) -> Work | None:
    """`tokens_per_sec`, `images/s`, `Throughput (req/min)`, `fps`."""
    match _words(header):
        case [word] if word in _RATE_WORDS:
            return Work(_RATE_WORDS[word])
        case [
            "throughput" | "speed" | "performance" | "perf" | "bandwidth" | "hashrate",
            *rest,
        ] if rest:
            return rate_named(" ".join(rest))
        case [noun, "throughput"] if noun in _NOUNS:
            return Work(_NOUNS[noun])
        case [noun, "per", unit] if noun in _NOUNS and unit in _PERIODS_S:
            return Work(_NOUNS[noun], unit)
        case [amount, "per", unit] if amount in _AMOUNTS and unit in _PERIODS_S:
            return Work(_AMOUNTS[amount], unit)
        # tokens_s is a rate, but step_s is the time of a step.
        case [noun, "s" | "sec"] if noun in _NOUNS and noun.endswith(("s", "tok", "img", "req")):
            return Work(_NOUNS[noun])
    return None


def unit_time_named(header: str) -> Work | None:
    """`time_per_launch_ms`, `ms/iter`, `step_time [s]`."""
    words = _words(header)
    units = [word for word in words if word in TIME.factors and word not in ("min", "m", "d")]
    unit = units[0] if units else ""
    match [word for word in words if word != unit]:
        case ["time" | "latency" | "duration" | "runtime", "per", noun] if noun in _NOUNS:
            return Work(_NOUNS[noun], unit or split_header(header).unit)
        case ["per", noun] if noun in _NOUNS and unit and words[0] == unit:
            return Work(_NOUNS[noun], unit)
        case ["step" | "iter" | "iteration" | "epoch" | "batch" as noun, "time"]:
            return Work(_NOUNS[noun], unit or split_header(header).unit)
    return None


def count_named(header: str) -> Work | None:
    """`launches`, `num_steps`, `tokens generated`, `iteration_count`; but `step` numbers rows."""
    match _words(header):
        case [noun] if noun in _NOUNS and (noun.endswith("s") or "count" in key_of(header)):
            return Work(_NOUNS[noun])
    return None


def is_per_unit(header: str) -> bool:
    """`energy_per_token_j`, `J/image`."""
    words = _words(header)
    return any(a == "per" and b in _NOUNS for a, b in pairwise(words))
