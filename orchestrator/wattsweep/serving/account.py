"""What `govern` and `demo --serving` return."""

from dataclasses import dataclass, field
from pathlib import Path

from wattsweep_analysis.serving.status import State, TargetStatus
from wattsweep_core.gpu import Source
from wattsweep_core.quantities import percent
from wattsweep_core.setting import DEFAULT, Setting
from wattsweep_core.store.reader import Run


@dataclass(kw_only=True)
class Governed:
    """What `govern` has done so far. Savings are fractions of what the default would have used.

    They are null until enough turns have been held out. `_low` and `_high` bound them at 95%.
    """

    workload: str
    source: Source
    per: str  # the unit of `work`
    state: State = State.LEARNING
    setting: Setting = DEFAULT  # asked of the GPUs at the last read
    base_setting: Setting = DEFAULT  # in force while no request waits
    energy_saving: float | None = None
    energy_saving_low: float | None = None
    energy_saving_high: float | None = None
    targets: tuple[TargetStatus, ...] = ()
    duration_s: float = 0.0
    energy_j: float = 0.0
    work: float = 0.0
    requests: float = 0.0
    waiting_requests: float | None = None
    setting_changes: int = 0
    state_s: dict[State, float] = field(default_factory=lambda: dict.fromkeys(State, 0.0))
    last_read_at_s: float | None = None  # since the epoch
    run: Path | None = None

    @property
    def saving_text(self) -> str:
        return percent(self.energy_saving, self.energy_saving_low, self.energy_saving_high)


@dataclass(frozen=True)
class ServingDemo:
    run: Run  # of the tuning
    governed: Governed
