"""What `savings` returns."""

from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum
from pathlib import Path

from wattsweep_core.errors import ExitCode


class Basis(StrEnum):
    MEASURED = "measured"  # against like jobs that drew the default
    PROJECTED = "projected"  # from what the same profiles saved on other jobs
    TOO_LITTLE_DATA = "too_little_data"


@dataclass(frozen=True)
class Figure:
    """With its 95% confidence interval."""

    value: float
    low: float
    high: float

    def times(self, factor: float) -> "Figure":
        return Figure(self.value * factor, self.low * factor, self.high * factor)


@dataclass(frozen=True, kw_only=True)
class Saved:
    jobs: int  # those on a profile that it is about
    energy_kwh: Figure
    money: Figure
    co2_kg: Figure


@dataclass(frozen=True, kw_only=True)
class SavingsRow:
    name: str | None
    basis: Basis
    jobs: int
    profile_jobs: int  # that drew a profile
    default_jobs: int  # that drew the default
    used_kwh: float
    # These three are about the jobs that could be compared, and None unless measured.
    energy_saving: Figure | None
    slowdown: Figure | None
    measured: Saved | None
    projected: Saved | None  # on the other jobs; the interval allows for no difference in kind


@dataclass(frozen=True, kw_only=True)
class Rates:
    price_per_kwh: float
    co2_g_per_kwh: float
    pue: float
    host_w_per_gpu: float


@dataclass(frozen=True, kw_only=True)
class Savings:
    total: SavingsRow
    by: str
    rows: tuple[SavingsRow, ...]  # the largest user of energy first
    first_start: datetime
    last_end: datetime
    nodes: int
    rates: Rates
    notes: tuple[str, ...]
    unread: tuple[str, ...]  # the files that were left out, each with the reason
    page: Path | None = None

    @property
    def exit_code(self) -> ExitCode:
        is_partial = self.unread or self.total.basis is Basis.TOO_LITTLE_DATA
        return ExitCode.PARTIAL if is_partial else ExitCode.DONE
