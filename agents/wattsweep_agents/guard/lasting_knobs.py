"""Moves a GPU between lasting settings, inside the guard process that holds its lock."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from wattsweep_agents.guard.journal import boot_id
from wattsweep_agents.guard.knobs import Change, Control, Knobs, Value, read_value, refuse_mig
from wattsweep_agents.guard.lasting import Hold, Lasting, combined, read_lasting, write_lasting
from wattsweep_agents.guard.other_writers import overwritten_value
from wattsweep_agents.guard.state_dir import GpuFiles
from wattsweep_core.device import GpuControl
from wattsweep_core.errors import GpuError, RestoreError, WattsweepError
from wattsweep_core.setting import Setting


def refuse_higher_limit(setting: Setting, found_w: float | None, label: str) -> None:
    if setting.power_limit_w and found_w and setting.power_limit_w > found_w:
        raise GpuError(
            f"{setting.power_limit_w:g} W is above the {found_w:g} W that {label} is limited to.",
            "The site may rely on that limit, so a lasting setting never raises it.",
        )


class LastingKnobs:
    """The record's holds are always those to go to after a kill. So a new hold is written last,
    and is undone if it was cut short; a hold is taken out first, and its removal is finished.
    """

    def __init__(
        self,
        files: GpuFiles,
        label: str,
        open_control: Callable[[], GpuControl],
        site_locks: Callable[[], Mapping[Control, Value]],
    ) -> None:
        self._files = files
        self._open_control = open_control
        self._site_locks = site_locks
        self._stored = read_lasting(files)
        self.record = (self._stored or Lasting(files.uuid, label, boot_id())).in_this_boot()
        self.notes: list[str] = []

    def settle(self) -> bool:
        """Brings the GPU to its record after a kill or a reboot. False if it was there."""
        if self._stored is None or self._stored.is_in_force:
            return False
        self._finish(self.record.holds)
        return True

    def add(self, hold: Hold) -> None:
        """It replaces the same holder's. If it is refused, the earlier state is set again."""
        gpu, before = self._open_control(), self.record.holds
        refuse_mig(gpu.info)
        self._yield_to_other_writers(gpu)
        refuse_higher_limit(hold.setting, self._found_limit_w(gpu), gpu.info.label)
        try:
            self._move_to((*(each for each in before if each.holder != hold.holder), hold))
        except WattsweepError:
            with suppress(WattsweepError):  # the record then stays unsettled, for `restore`
                self._move_to(before)
            raise

    def remove(self, holder: str) -> None:
        self._finish(tuple(hold for hold in self.record.holds if hold.holder != holder))

    def _finish(self, holds: tuple[Hold, ...]) -> None:
        try:
            if holds or self.record.changes:
                self._write(holds=holds, settled=False)
                self._yield_to_other_writers(self._open_control())
                self._move_to(holds)
            else:
                self._write(holds=holds, settled=True)
        except WattsweepError as error:
            raise RestoreError(
                f"{self.record.gpu_label} could not be brought to its lasting setting "
                f"({combined(holds)}). {error.cause}",
                "`sudo wattsweep restore` tries again. `sudo wattsweep revert` drops the setting, "
                "and `sudo wattsweep restore --discard` its record.",
            ) from error

    def _move_to(self, holds: tuple[Hold, ...]) -> None:
        gpu, setting = self._open_control(), combined(holds)
        found_w = self._found_limit_w(gpu)
        if setting.power_limit_w and found_w and setting.power_limit_w > found_w:
            setting = replace(setting, power_limit_w=None)  # somebody has set a lower one since
        knobs = Knobs(
            gpu,
            record=self._note_changes,
            baseline=self._site_locks() if setting.knobs else {},
            left_over=self.record.changes,
        )
        self._write(settled=False)
        knobs.apply(setting)
        self._write(holds=holds, settled=True)

    def _yield_to_other_writers(self, gpu: GpuControl) -> None:
        """What somebody else has set since is the value to go back to, not the one before ours."""
        if not (self._stored and self._stored.is_in_force):
            return  # a value that differs may be our own
        for change in self.record.changes:
            if (value := overwritten_value(gpu, change)) is not None:
                rest = tuple(each for each in self.record.changes if each is not change)
                self.record = replace(self.record, changes=rest)
                self.notes.append(
                    f"Something else had set the {change.control.noun} of {gpu.info.label} to "
                    f"{change.control.describe(value)}. That now counts as its default."
                )

    def _found_limit_w(self, gpu: GpuControl) -> float | None:
        found = {change.control: change.found for change in self.record.changes}
        limit = found.get(Control.POWER_LIMIT) or read_value(gpu, Control.POWER_LIMIT)
        return limit[0] if limit else None

    def _note_changes(self, changes: Sequence[Change]) -> None:
        self._write(changes=tuple(changes))

    def _write(self, **fields: Any) -> None:
        record = replace(self.record, **fields)
        write_lasting(self._files, record)
        self.record = record
