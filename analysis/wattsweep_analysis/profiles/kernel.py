"""What a profiler says about one kernel, and the cells of its export in base units."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Literal

from wattsweep_analysis.grouping import grouped
from wattsweep_analysis.tables.numbers import NumberReader
from wattsweep_analysis.tables.sheet import Sheet, quoted
from wattsweep_analysis.tables.units import TIME, plain_unit
from wattsweep_core.gpu_models import THREADS_PER_WARP


@dataclass(frozen=True, kw_only=True)
class KernelProfile:
    """Every figure is the mean of one invocation. What the export lacks is None or absent."""

    kernel: str
    profiler: Literal["ncu", "nvprof"]
    device: str | None = None  # the GPU's model, where the export names it
    invocations: int = 1
    time_s: float | None = None
    warps: float | None = None  # launched
    # Under the profiler's names, in seconds, bytes, hertz and counts. Percentages stay 0 to 100.
    metrics: dict[str, float] = field(default_factory=dict)


def warps_launched(blocks: float | None, threads_per_block: float | None) -> float | None:
    if not blocks or not threads_per_block:
        return None
    return blocks * -(-threads_per_block // THREADS_PER_WARP)


def merge_launches(launches: Iterable[KernelProfile]) -> list[KernelProfile]:
    """One profile for each kernel and GPU model, in order of first launch."""
    groups = grouped(launches, lambda launch: (launch.kernel, launch.device))
    return [group[0] if len(group) == 1 else _merged(group) for group in groups.values()]


def _merged(group: list[KernelProfile]) -> KernelProfile:
    def mean(values: Iterable[float | None]) -> float | None:
        known = [(v, p.invocations) for v, p in zip(values, group, strict=True) if v is not None]
        return sum(v * n for v, n in known) / sum(n for _, n in known) if known else None

    names = dict.fromkeys(name for launch in group for name in launch.metrics)
    means = {name: mean(launch.metrics.get(name) for launch in group) for name in names}
    return KernelProfile(
        kernel=group[0].kernel,
        profiler=group[0].profiler,
        device=group[0].device,
        invocations=sum(launch.invocations for launch in group),
        time_s=mean(launch.time_s for launch in group),
        warps=mean(launch.warps for launch in group),
        metrics={name: value for name, value in means.items() if value is not None},
    )


_PREFIXED = re.compile(r"([kmgt])(i?)(byte|b|bit|hz|cycle|inst|sector|request|thread|warp)s?")
_LEVEL = re.compile(r"(?:idle|low|mid|high|max) \((\d+)\)", re.I)  # nvprof's 0 to 10


def _factor(unit: str) -> float:
    if match := _PREFIXED.fullmatch(unit):
        # nvprof's GB is 2^30 bytes; Nsight Compute's Gbyte is 10^9.
        step = 1024.0 if match[2] or match[3] == "b" else 1000.0
        return step ** ("kmgt".index(match[1]) + 1)
    return TIME.factors.get(unit, 1.0)


def to_base_unit(value: float, unit: str) -> float:
    """From a unit such as usecond, Kbyte/block or cycle/nsecond."""
    numerator, _, denominator = plain_unit(unit).partition("/")
    return value * _factor(numerator) / _factor(denominator)


class Cells:
    def __init__(self, sheet: Sheet) -> None:
        self.sheet = sheet
        always_dotted = {sheet.find("CC"), sheet.find("Host Name")}
        # With another delimiter, a spreadsheet has had its way with the numbers.
        usual_mark = "." if sheet.delimiter in (",", "\t") else None
        self._numbers = NumberReader(sheet, {i for i in always_dotted if i is not None}, usual_mark)

    def texts(self, *names: str) -> list[str]:
        """The first of these columns that the export has, or else empty cells."""
        column = self.sheet.find(*names)
        if column is None:
            return [""] * len(self.sheet.lines)
        return [cell.strip() for cell in self.sheet.columns[column]]

    def numbers(self, column: int | None, units: list[str] | str = "") -> list[float | None]:
        """None where a cell is no number: profilers also list names and settings."""
        if column is None:
            return [None] * len(self.sheet.lines)
        numbers: list[float | None] = []
        for row, (value, unit) in enumerate(zip(*self._numbers.read(column), strict=True)):
            if isinstance(value, float):
                unit = unit or (units if isinstance(units, str) else units[row])
                numbers.append(to_base_unit(value, unit) if unit else value)
            else:
                level = _LEVEL.fullmatch((value or "").strip())
                numbers.append(float(level[1]) if level else None)
        return numbers

    def invocations(self, name: str) -> list[int]:
        if (column := self.sheet.find(name)) is None:
            return [1] * len(self.sheet.lines)
        counts = [round(count or 0) for count in self.numbers(column)]
        for row, count in enumerate(counts):
            if count < 1:
                cause = f"{name} cannot be {quoted(self.sheet.columns[column][row])}."
                raise self.sheet.error(row, cause, "Export the profile again.")
        return counts

    def add_metric(self, metrics: dict[str, float], name: str, value: float, row: int) -> None:
        if metrics.setdefault(name, value) != value:
            raise self.sheet.error(
                row,
                f"{quoted(name)} is {value:g} here, and {metrics[name]:g} above for this kernel.",
                "Remove one of the rows, or keep each export in a file of its own.",
            )
