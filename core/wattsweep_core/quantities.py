"""Numbers with units, as people type and read them."""

import re
from collections.abc import Mapping

from wattsweep_core.errors import InputError

_NUMBER_AND_UNIT = re.compile(
    r"\s*\+?(\d{1,30}(?:\.\d*)?|\.\d+)(e[+-]?\d{1,2})?\s*([a-zµ%]*)\s*", re.I
)
_LARGE_PREFIXES = ((1e15, "P"), (1e12, "T"), (1e9, "G"), (1e6, "M"), (1e3, "k"))
_SMALL_PREFIXES = ((1.0, ""), (1e-3, "m"), (1e-6, "µ"), (1e-9, "n"))

SECONDS = {
    "ns": 1e-9,
    "us": 1e-6,
    "µs": 1e-6,
    "ms": 1e-3,
    "s": 1.0,
    "sec": 1.0,
    "m": 60.0,
    "min": 60.0,
    "h": 3600.0,
    "d": 86400.0,
}
MEGAHERTZ = {"hz": 1e-6, "khz": 1e-3, "mhz": 1.0, "ghz": 1e3}
WATTS = {"mw": 1e-3, "w": 1.0, "kw": 1e3}
_MOST_FOR_ONE_GPU_W = 4000


def _parse(value: str | float, units: Mapping[str, float], what: str, example: str) -> float:
    match = _NUMBER_AND_UNIT.fullmatch(str(value))
    unit = match[3].lower() if match else ""
    if match is None or (unit and unit not in units):
        raise InputError(f"{what} cannot be {value!r}.", f"Write it like {example}.")
    return float(match[1] + (match[2] or "")) * units.get(unit, 1.0)


def parse_duration_s(value: str | float, what: str) -> float:
    duration_s = _parse(value, SECONDS, what, "90s, 20m or 2h")
    if duration_s == 0:
        raise InputError(f"{what} cannot be zero.", "Write it like 90s, 20m or 2h.")
    return duration_s


def parse_clock_mhz(value: str | float, what: str) -> float:
    return _parse(value, MEGAHERTZ, what, "1200, 1200MHz or 1.2GHz")


def parse_power_w(value: str | float, what: str) -> float:
    units = WATTS | {"mw": 1e6} if "M" in str(value) else WATTS  # 2MW is not 2mW
    return _parse(value, units, what, "300 or 300W")


def parse_gpu_power_w(value: str | float, what: str) -> float:
    """For one GPU. Far more than any draws is meant for a whole cluster."""
    if (power_w := parse_power_w(value, what)) > _MOST_FOR_ONE_GPU_W:
        raise InputError(
            f"{what} is for each GPU, and none draws {power_w:,.0f} W.",
            f"For a total, run: wattsweep budget RUN --watts {str(value).replace(' ', '')}",
        )
    return power_w


def parse_fraction(value: str | float, what: str) -> float:
    """5% or 0.05. A bare 5 could mean either 5% or 500%, so it is refused."""
    fraction = _parse(value, {"%": 0.01}, what, "5% or 0.05")
    if fraction >= 1 and "%" not in str(value):
        raise InputError(
            f"{what} {value} is ambiguous.", f"Write {fraction:g}% or a fraction below 1."
        )
    return fraction


def fitting_unit(value: float, unit: str) -> tuple[float, str]:
    """The size and name of the unit that suits a value. Seconds and watts are never in kilos."""
    prefixes = _SMALL_PREFIXES if unit in ("s", "W") else _LARGE_PREFIXES + _SMALL_PREFIXES
    size, prefix = next((pair for pair in prefixes if value >= pair[0]), prefixes[-1])
    return size, prefix + unit


def number(value: float | None, *, missing: str = "", coarse: bool = False) -> str:
    """Up to four significant digits, or exactly three if `coarse`. Whole digits all stay."""
    if value is None:
        return missing
    if abs(value) >= (99.95 if coarse else 1000):
        return f"{value:,.0f}"
    return f"{value:#.3g}" if coarse else f"{value:.4g}"


def quantity(value: float | None, unit: str, *, missing: str = "") -> str:
    """In the unit that suits its size, such as "12.35 ms"."""
    if value is None:
        return missing
    size, name = fitting_unit(value, unit)
    return f"{number(value / size)} {name}".rstrip()


def percent(
    fraction: float | None,
    low: float | None = None,
    high: float | None = None,
    *,
    missing: str = "",
    signed: bool = False,
) -> str:
    """Such as "12.3% ±0.4". An interval too narrow to show is rounded up: none is exact."""
    if fraction is None:
        return missing
    text = format(round(fraction, 3), "+z.1%" if signed else "z.1%")
    return text if low is None or high is None else f"{text} ±{max((high - low) * 50, 0.1):.1f}"


def rough_duration(duration_s: float) -> str:
    if duration_s < 90:
        return f"{max(duration_s, 1):.0f} s"
    minutes = round(duration_s / 60)
    return f"{minutes} min" if minutes < 90 else f"{minutes // 60} h {minutes % 60:02d} min"


def counted(count: int, noun: str) -> str:
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"
