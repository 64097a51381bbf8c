"""What the guard process does with a GPU whose lock it holds."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from wattsweep_agents.backends import hardware
from wattsweep_agents.guard.journal import Journal, boot_id, read_journal, write_journal
from wattsweep_agents.guard.knobs import (
    Change,
    Control,
    Knobs,
    Value,
    not_restored,
    read_value,
    refuse_mig,
    write_value,
)
from wattsweep_agents.guard.lasting import Hold, combined, read_lasting
from wattsweep_agents.guard.lasting_knobs import LastingKnobs
from wattsweep_agents.guard.owner import Owner
from wattsweep_agents.guard.recovery import Outcome, Recovery
from wattsweep_agents.guard.site import baseline_locks, default_locks
from wattsweep_agents.guard.state_dir import GpuFiles
from wattsweep_core.device import GpuControl
from wattsweep_core.errors import (
    NotSupportedError,
    RestoreError,
    WattsweepError,
)
from wattsweep_core.setting import Setting

_RETRY_PAUSES_S = (0.05, 0.25)
_MOST_TELLING_FIRST = (Outcome.DISCARDED, Outcome.RESTORED, Outcome.REBOOTED)


class HeldGpu:
    def __init__(self, files: GpuFiles, owner: Owner, site_config: Path | None) -> None:
        self._files = files
        self._owner = owner
        self._site_config = site_config

    @cached_property
    def _control(self) -> GpuControl:
        return hardware.open_control(self._files.uuid)

    @contextmanager
    def changing(self, permit: Callable[[], None]) -> Iterator[Knobs]:
        """The GPU's knobs, which are put back however the block ends."""
        refuse_mig(self._control.info)
        journal = Journal(self._files.uuid, self._owner.gpu_label, boot_id(), str(self._owner), ())
        baseline = default_locks(self._site_config, self._control.info, self._files.folder)
        knobs = Knobs(self._control, record=self._record(journal), permit=permit, baseline=baseline)
        try:
            yield knobs
        finally:
            _restore_with_retries(knobs)

    def recover(self, *, discard: bool = False) -> Recovery:
        """Undo what an earlier owner left, and bring back the lasting setting.

        With `discard`, give up on a record that fails.
        """
        recoveries = []
        steps = {self._files.journal: self._replay_journal, self._files.lasting: self._settle}
        for path, step in steps.items():
            try:
                if recovery := step():
                    recoveries.append(recovery)
            except RestoreError as error:
                if not discard:
                    raise
                recoveries.append(self._discard(path, error))
        if not recoveries:
            message = f"{self._owner.gpu_label} is back as found."
            return Recovery(self._files.uuid, Outcome.RESTORED, message)
        outcomes = {recovery.outcome for recovery in recoveries}
        outcome = min(outcomes, key=_MOST_TELLING_FIRST.index)
        return Recovery(self._files.uuid, outcome, " ".join(each.message for each in recoveries))

    def change_hold(self, holder: str, hold: Hold | None) -> tuple[Setting, list[str]]:
        """Set or end one holder's lasting setting. Returns that of all holders, and any notes."""
        self._replay_journal()
        knobs = self._lasting_knobs()
        if hold:
            knobs.add(hold)
        else:
            knobs.remove(holder)
        return combined(knobs.record.holds), knobs.notes

    def _site_locks(self) -> dict[Control, Value]:
        return baseline_locks(self._site_config, self._control.info)

    def _lasting_knobs(self) -> LastingKnobs:
        label = self._owner.gpu_label
        return LastingKnobs(self._files, label, lambda: self._control, self._site_locks)

    def _settle(self) -> Recovery | None:
        knobs = self._lasting_knobs()
        record = knobs.record
        if not knobs.settle():
            return None
        if record.settled:
            return Recovery(self._files.uuid, Outcome.REBOOTED, record.reboot_note)
        message = f"Brought {record.gpu_label} to its lasting setting: {combined(record.holds)}."
        return Recovery(self._files.uuid, Outcome.RESTORED, message)

    def _record(self, journal: Journal) -> Callable[[Sequence[Change]], None]:
        return lambda changes: write_journal(self._files, replace(journal, changes=tuple(changes)))

    def _replay_journal(self) -> Recovery | None:
        uuid = self._files.uuid
        journal = read_journal(self._files)
        if journal is None:
            return None
        if journal.is_from_earlier_boot:
            # Whatever is set now was set since, by someone else.
            self._record(journal)([])
            return Recovery(uuid, Outcome.REBOOTED, journal.reboot_note)
        try:
            control = self._control
        except WattsweepError as error:
            raise not_restored(journal.gpu_label, error.cause, journal.changes) from error
        _restore_with_retries(
            Knobs(control, record=self._record(journal), left_over=journal.changes)
        )
        undone = ", ".join(map(str, journal.changes))
        message = f"Restored {journal.gpu_label}: undid {undone}, left by {journal.changed_by}."
        return Recovery(uuid, Outcome.RESTORED, message)

    def _discard(self, path: Path, failure: RestoreError) -> Recovery:
        is_journal = path == self._files.journal
        try:
            done = self._reset_clocks(to_lasting=is_journal)
        except WattsweepError as error:
            done = f"Its clocks were NOT reset: {error.cause}"
        kept = path.rename(path.with_suffix(".discarded" if is_journal else ".lasting.discarded"))
        message = f"{failure.cause} The journal was set aside as {kept}. {done}"
        return Recovery(self._files.uuid, Outcome.DISCARDED, message)

    def _reset_clocks(self, *, to_lasting: bool) -> str:
        baseline = self._site_locks()
        with suppress(RestoreError):  # a record that cannot be read is discarded next
            if to_lasting and (lasting := read_lasting(self._files)):
                changes = lasting.in_this_boot().changes
                baseline |= {change.control: change.requested for change in changes}
        for control in (Control.CORE_LOCK, Control.MEM_LOCK, Control.APPLICATION_CLOCKS):
            with suppress(NotSupportedError):
                write_value(self._control, control, baseline.get(control))
        # The factory limit may be above the site's cap, so the limit is not guessed.
        limit = read_value(self._control, Control.POWER_LIMIT)
        at = f" at {Control.POWER_LIMIT.describe(limit)}" if limit else ""
        return (
            f"Its clocks were reset. Its power limit was left{at}; if that is wrong, "
            f"run `nvidia-smi -i {self._files.uuid} -pl WATTS`."
        )


def _restore_with_retries(knobs: Knobs) -> None:
    for pause_s in _RETRY_PAUSES_S:
        with suppress(RestoreError):
            knobs.restore()
            return
        time.sleep(pause_s)
    knobs.restore()
