"""Latency targets as users write them, and the columns in which latencies are stored."""

import re
from dataclasses import dataclass

from wattsweep_core.errors import InputError
from wattsweep_core.quantities import parse_duration_s, parse_fraction, quantity

_STAT = r"mean|p\d{1,2}(?:\.\d+)?"
_TARGET = re.compile(rf"\s*([a-zA-Z_:][\w:]*):({_STAT})\s*=\s*(\S.*?)\s*")
_COLUMN = re.compile(rf"([a-zA-Z_:][\w:]*)_({_STAT})_s")
_EXAMPLES = "Write it like ttft:p99=1s, e2e:p90=500ms or itl:mean=+10%."


@dataclass(frozen=True)
class LatencyTarget:
    signal: str  # ttft, itl, e2e, or the name of any histogram
    stat: str  # "mean", or a percentile such as "p99"
    most: float  # seconds, or if `relative` a fraction above the default's latency
    relative: bool = False

    @classmethod
    def parse(cls, text: str) -> "LatencyTarget":
        """From SIGNAL:STAT=LIMIT."""
        match = _TARGET.fullmatch(text)
        if match is None or (match[2] != "mean" and not float(match[2][1:])):
            raise InputError(f"--slo cannot be {text!r}.", _EXAMPLES)
        signal, stat, limit = match.groups()
        what = f"The limit of --slo {signal}:{stat}"
        if limit.endswith("%"):
            return cls(signal, stat, parse_fraction(limit, what), relative=True)
        if not limit[-1].isalpha():
            raise InputError(f"{what} has no unit.", _EXAMPLES)
        return cls(signal, stat, parse_duration_s(limit, what))

    @property
    def column(self) -> str:
        return latency_column(self.signal, self.stat)

    @property
    def quantile(self) -> float | None:
        """0.99 for p99; None for the mean."""
        return None if self.stat == "mean" else float(self.stat[1:]) / 100

    def __str__(self) -> str:
        limit = f"+{self.most * 100:g}%" if self.relative else quantity(self.most, "s")
        return f"{self.signal}:{self.stat}={limit.replace(' ', '')}"


def latency_column(signal: str, stat: str) -> str:
    return f"{signal}_{stat}_s"


def split_latency_column(name: str) -> tuple[str, str] | None:
    """The signal and the statistic, or None if the column holds no latency."""
    match = _COLUMN.fullmatch(name)
    return (match[1], match[2]) if match else None
