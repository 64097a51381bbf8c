"""How a job that reports its steps is held and watched, as plain data for its agent."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from wattsweep_core.setting import DEFAULT, Setting

# What a pause is called unless the job has marked it.
BUSY_PAUSE, IDLE_PAUSE = "pause", "idle"
# The stop reason of a pause during which the setting changed.
SWITCHED = "switched"
# After this many pauses no more are stored, which keeps the folder of a long job small.
MOST_PAUSES = 300


def lowest_of(settings: Iterable[Setting]) -> Setting:
    """Where a job's GPUs differ, this one stands in PhaseSettings for each GPU's own."""
    return min(settings, key=lambda setting: setting.height)


@dataclass(frozen=True)
class PhaseSettings:
    """A setting for each phase that was measured. Any other phase gets the default."""

    steps: Setting
    marked: Mapping[str, Setting] = field(default_factory=dict, hash=False)
    longest_pause_s: float = 0.0  # of the unmarked ones; a longer one is of another kind
    default: Setting = DEFAULT
    patience_s: float = 0.0  # for so long any phase keeps the steps' setting, to be measured


@dataclass(frozen=True)
class Watch:
    """Keeps a trial going after its steps have been measured, for at most `duration_s`."""

    duration_s: float
    until_pause_s: float | None = None  # or until a pause of this length is over
    # Or until the time of a step is more than `tolerance`, a fraction, from this.
    expected_step_s: float | None = None
    tolerance: float = 0.0
    phases: PhaseSettings | None = None
    reports_pauses: bool = True
