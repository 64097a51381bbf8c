"""The guard for simulated and replayed GPUs, whose state dies with this process anyway."""

from wattsweep_agents.guard.knobs import Knobs, refuse_mig
from wattsweep_core.device import GpuControl
from wattsweep_core.errors import LeaseExpiredError
from wattsweep_core.setting import Setting


class InProcessGuard:
    """Keeps its journal in memory, and its lease until it is closed."""

    def __init__(self, control: GpuControl) -> None:
        refuse_mig(control.info)
        self._label = control.info.label
        self._knobs = Knobs(control)
        self._closed = False

    def apply(self, setting: Setting) -> None:
        self.check()
        self._knobs.apply(setting)

    def renew(self) -> None:
        """There is no lease to extend."""

    def check(self) -> None:
        if self._closed:
            raise LeaseExpiredError(f"The guard of {self._label} has ended: it was closed.")

    def close(self) -> None:
        self._closed = True
        self._knobs.restore()
