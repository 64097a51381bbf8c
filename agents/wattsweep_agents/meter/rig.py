"""The meter's view of the GPUs of one trial."""

from collections.abc import Sequence
from typing import Protocol

from wattsweep_agents.sampling.probe import USUAL_PERIOD_S, SensorProfile
from wattsweep_agents.sampling.trace import Trace


class Rig(Protocol):
    @property
    def profiles(self) -> Sequence[SensorProfile]: ...

    def now_s(self) -> float: ...

    def wait(self, duration_s: float) -> None:
        """Let time pass. Raises if the trial cannot go on."""

    def traces(self) -> Sequence[Trace]:
        """All that each GPU has shown in this trial, up to now."""

    def wait_for_clocks(self, timeout_s: float) -> None:
        """Until each GPU is seen to have its setting. One known to be slow gets longer."""


def sensor_period_s(rig: Rig) -> float:
    """The time between two usable ticks, for the slowest sensor."""
    return max(USUAL_PERIOD_S, *(profile.period_s or 0.0 for profile in rig.profiles))
