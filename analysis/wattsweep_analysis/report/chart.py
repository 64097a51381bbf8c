"""What a plot or a table shows. The page's script and matplotlib draw the same description."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from enum import StrEnum

import numpy as np
from numpy.typing import NDArray

from wattsweep_analysis.curves import Estimate

Floats = NDArray[np.float64]

# After Okabe and Ito, whose colours stay apart for colour-blind readers.
SERIES_COLOURS = (
    "#0b7fc2",
    "#e69f00",
    "#cc79a7",
    "#56b4e9",
    "#8a6fd1",
    "#a6761d",
    "#b5b521",
    "#7f8c99",
)


@dataclass(frozen=True)
class Column:
    """Unknown values are NaN."""

    label: str
    unit: str
    values: Floats
    low: Floats | None = None
    high: Floats | None = None

    @classmethod
    def of(cls, label: str, unit: str, values: Iterable[float | None]) -> "Column":
        return cls(label, unit, np.array(list(values), dtype=np.float64))

    @classmethod
    def of_estimates(cls, label: str, unit: str, estimates: Sequence[Estimate | None]) -> "Column":
        values = np.array([e and e.value for e in estimates], dtype=np.float64)
        margins = np.array([e and e.margin for e in estimates], dtype=np.float64)
        if np.isnan(margins).all():
            return cls(label, unit, values)
        spread = np.exp(np.minimum(margins, 50.0))
        return cls(label, unit, values, values / spread, values * spread)

    def rescaled(self, factor: float, offset: float = 0.0) -> "Column":
        values = self.values * factor + offset
        if self.low is None or self.high is None:
            return Column(self.label, self.unit, values)
        low, high = (self.low, self.high) if factor > 0 else (self.high, self.low)
        return Column(self.label, self.unit, values, low * factor + offset, high * factor + offset)

    @property
    def is_empty(self) -> bool:
        return bool(np.isnan(self.values).all())

    @property
    def axis_label(self) -> str:
        return f"{self.label} ({self.unit})" if self.unit else self.label


@dataclass(frozen=True, eq=False, kw_only=True)
class Frame:
    """Rows that several charts may share. Pointing at a row shows all its columns."""

    columns: dict[str, Column]
    names: Sequence[str] = ()  # one for each row, or none
    warnings: dict[int, str] | None = None  # row -> why it is drawn as a warning
    best: int | None = None
    default: int | None = None


class Style(StrEnum):
    CURVE = "curve"  # joined dots, with the interval as a band
    DOTS = "dots"  # with the interval as whiskers
    FAINT = "faint"  # grey dots
    LINE = "line"


@dataclass(frozen=True)
class Series:
    label: str
    rows: Sequence[int]
    style: Style = Style.CURVE


@dataclass(frozen=True)
class Guide:
    """A dashed line across a chart."""

    axis: str  # "x" or "y"
    value: float
    label: str


@dataclass(frozen=True, kw_only=True)
class Chart:
    name: str  # for its file
    title: str
    frame: Frame
    x: str
    y: str
    series: Sequence[Series]
    mark: str  # where the data came from; empty if wattsweep measured it
    heat: str | None = None  # the column that colours an x by y grid
    measured: str | None = None  # where y is a fit, the column that it was fitted through
    guides: Sequence[Guide] = ()
    callout: str = ""  # beside the best row
    caption: str = ""
    log_x: bool = False


@dataclass(frozen=True)
class Listing:
    """A table of text. Columns from `numeric_from` on are aligned right, but for `texts`."""

    columns: dict[str, list[str]]
    numeric_from: int = 1
    left_out: int = 0  # rows that it has no room for
    texts: Sequence[str] = ()

    @classmethod
    def without_blanks(
        cls, labels: dict[str, list[str]], figures: dict[str, list[str]], left_out: int = 0
    ) -> "Listing":
        kept = {header: cells for header, cells in labels.items() if any(cells)}
        return cls(kept | {h: c for h, c in figures.items() if any(c)}, len(kept), left_out)

    @property
    def rows(self) -> list[tuple[str, ...]]:
        return list(zip(*self.columns.values(), strict=True))

    @property
    def numeric(self) -> list[bool]:
        """For each column."""
        return [
            position >= self.numeric_from and header not in self.texts
            for position, header in enumerate(self.columns)
        ]

    def with_leading(self, *leading: str) -> "Listing":
        """With these columns beside the first, where a narrow screen shows them together."""
        headers = list(self.columns)
        order = dict.fromkeys([*headers[:1], *leading, *headers])
        columns = {name: self.columns[name] for name in order if name in self.columns}
        return Listing(columns, 1, self.left_out, headers[: self.numeric_from])
