"""What the daemon does unasked: it restores what was left, and watches lasting settings."""

from contextlib import suppress
from functools import cache

from wattsweep_agents.backends import hardware
from wattsweep_agents.daemon.log import DaemonEvent, Happened, OnEvent
from wattsweep_agents.guard import recover_all
from wattsweep_agents.guard.knobs import Control
from wattsweep_agents.guard.lasting import Lasting, list_lasting
from wattsweep_agents.guard.other_writers import other_writers
from wattsweep_core.errors import WattsweepError


class Upkeep:
    """A fault is logged when it begins, not at every round."""

    def __init__(self, log: OnEvent) -> None:
        self._log = log
        self._reader = cache(hardware.open_reader)
        self._failures: set[str] = set()
        self._overwritten: set[tuple[str, Control]] = set()

    def restore(self) -> None:
        recoveries = recover_all()
        for recovery in recoveries:
            if recovery.message not in self._failures:
                event = Happened.FAILED if recovery.failed else Happened.RESTORED
                self._log(DaemonEvent(event, recovery.message, recovery.gpu_uuid))
        self._failures = {recovery.message for recovery in recoveries if recovery.failed}

    def watch_lasting(self) -> None:
        """Nothing is set again: two writers that both insist would flap the GPU for ever."""
        overwritten = set()
        with suppress(WattsweepError, OSError):  # `restore` tells of an unusable folder
            for lasting in list_lasting():
                uuid = lasting.gpu_uuid
                for control, sign in self._signs(lasting).items():
                    if (uuid, control) not in self._overwritten:
                        message = f"Something else has changed {lasting.gpu_label}. {sign}"
                        self._log(DaemonEvent(Happened.OVERWRITTEN, message, uuid))
                    overwritten.add((uuid, control))
        self._overwritten = overwritten

    def _signs(self, lasting: Lasting) -> dict[Control, str]:
        with suppress(WattsweepError):  # a lost GPU must not hide the others
            return other_writers(lasting, self._reader)
        return {}
