"""What `compare` is asked, and what it returns."""

from dataclasses import dataclass
from enum import StrEnum

from wattsweep_core.errors import ExitCode, InputError
from wattsweep_core.flags import Flag
from wattsweep_core.setting import Setting

FIGURES = ("energy", "time")


@dataclass(frozen=True)
class Criteria:
    threshold: float = 0.02  # a smaller change does not count, however certain
    fail_on: tuple[str, ...] = FIGURES
    noise: float | None = None  # half the 95% interval of a row that has none

    def __post_init__(self) -> None:
        if not self.fail_on or not set(self.fail_on) <= set(FIGURES):
            typed = ",".join(self.fail_on)
            raise InputError(f"--fail-on cannot be {typed!r}.", "Give energy, time or energy,time.")


class Direction(StrEnum):
    WORSE = "worse"
    BETTER = "better"
    SAME = "same"  # inside the noise, or below the threshold
    UNKNOWN = "unknown"  # above the threshold, and nothing says how large the noise is


class Conclusion(StrEnum):
    WORSE = "worse"
    NOT_WORSE = "not_worse"
    INCONCLUSIVE = "inconclusive"


@dataclass(frozen=True)
class RelativeChange:
    """B against A, as a fraction of A. `low` and `high` bound it at 95%, taken alone."""

    change: float
    low: float | None
    high: float | None
    outcome: Direction  # allows for the number of comparisons


@dataclass(frozen=True, kw_only=True)
class SettingChange:
    setting: Setting
    energy: RelativeChange | None
    time: RelativeChange
    energy_j: tuple[float | None, float | None]  # as measured in A and in B
    time_s: tuple[float | None, float | None]
    flags: tuple[Flag, ...]  # of either run


@dataclass(frozen=True, kw_only=True)
class WorkloadChange:
    """`energy` and `time` are geometric means over the settings that both runs measured."""

    workload: str
    gpu_model: str | None
    energy: RelativeChange | None
    time: RelativeChange
    least_energy: tuple[Setting | None, Setting | None]  # the recommendation of A and of B
    settings: tuple[SettingChange, ...]
    setting_a: Setting | None = None  # where each run has one setting, and A's is not B's


@dataclass(frozen=True, kw_only=True)
class Comparison:
    conclusion: Conclusion
    reason: str
    workloads: tuple[WorkloadChange, ...]
    comparisons: int
    criteria: Criteria
    provenance: tuple[str, str]
    unlike: tuple[str, ...]  # how the runs differ in what was measured, and on what
    missing: tuple[str, ...]  # what A measured and B did not
    added: tuple[str, ...]
    notes: tuple[str, ...]

    @property
    def exit_code(self) -> ExitCode:
        codes = {Conclusion.WORSE: ExitCode.FAILED, Conclusion.INCONCLUSIVE: ExitCode.PARTIAL}
        return codes.get(self.conclusion, ExitCode.DONE)
