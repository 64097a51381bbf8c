"""Moves a GPU between settings knob by knob, journalling each change before it is made."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from enum import StrEnum

from wattsweep_core.device import GpuControl, GpuReader
from wattsweep_core.errors import (
    GpuError,
    GpuLostError,
    LeaseExpiredError,
    NoPermissionError,
    NotSupportedError,
    RestoreError,
    WattsweepError,
)
from wattsweep_core.gpu import GpuInfo
from wattsweep_core.setting import Setting

Value = tuple[float, ...]


class Control(StrEnum):
    """A setter of the driver. Locks take (low, high), application clocks (core, memory)."""

    CORE_LOCK = "core_lock_mhz"
    MEM_LOCK = "mem_lock_mhz"
    APPLICATION_CLOCKS = "application_clocks_mhz"
    POWER_LIMIT = "power_limit_w"

    @property
    def is_lock(self) -> bool:
        return self in (Control.CORE_LOCK, Control.MEM_LOCK)

    @property
    def noun(self) -> str:
        return _NOUNS[self]

    def describe(self, value: Value | None) -> str:
        if value is None:
            return "unlocked"
        if self is Control.POWER_LIMIT:
            return f"{value[0]:g} W"
        if self is Control.APPLICATION_CLOCKS:
            return f"{value[0]:g} MHz core / {value[1]:g} MHz memory"
        return "-".join(f"{mhz:g}" for mhz in dict.fromkeys(value)) + " MHz"


_NOUNS = {
    Control.CORE_LOCK: "core clock",
    Control.MEM_LOCK: "memory clock",
    Control.APPLICATION_CLOCKS: "application clocks",
    Control.POWER_LIMIT: "power limit",
}


@dataclass(frozen=True)
class Change:
    control: Control
    found: Value | None  # None: it was unlocked
    requested: Value
    # False until the driver has accepted a value for this control.
    confirmed: bool = False

    def __str__(self) -> str:
        requested, found = map(self.control.describe, (self.requested, self.found))
        return f"{self.control.noun} {requested} (was {found})"


def read_value(gpu: GpuReader, control: Control) -> Value | None:
    """What is set now, or None where the driver does not tell. It never tells for a lock."""
    if control is Control.APPLICATION_CLOCKS:
        return gpu.application_clocks_mhz()
    if control is Control.POWER_LIMIT and (limit_w := gpu.power_limit_w()) is not None:
        return (limit_w,)
    return None


def write_value(gpu: GpuControl, control: Control, value: Value | None) -> None:
    """Call the one setter. None resets a lock or the application clocks."""
    if control is Control.POWER_LIMIT:
        assert value is not None, "the driver has no reset for a power limit"
        gpu.set_power_limit(value[0])
        return
    set_pair, reset = {
        Control.CORE_LOCK: (gpu.lock_core_clock, gpu.unlock_core_clock),
        Control.MEM_LOCK: (gpu.lock_mem_clock, gpu.unlock_mem_clock),
        Control.APPLICATION_CLOCKS: (gpu.set_application_clocks, gpu.reset_application_clocks),
    }[control]
    if value is None:
        reset()
    else:
        set_pair(int(value[0]), int(value[1]))


def undo(gpu: GpuControl, change: Change) -> None:
    """Put one control back to what was found. Safe whether or not the change was ever made."""
    try:
        if change.control.is_lock:
            write_value(gpu, change.control, change.found)
        else:
            _undo_and_verify(gpu, change)
    except NotSupportedError:
        # Unconfirmed, it was journalled by a process that died before it heard the same refusal.
        if change.confirmed:
            raise


def _undo_and_verify(gpu: GpuControl, change: Change) -> None:
    control = change.control
    if control is Control.APPLICATION_CLOCKS:
        # Setting the default values is not the same as a reset, and most GPUs are found reset.
        with suppress(NotSupportedError):
            write_value(gpu, control, None)
    if read_value(gpu, control) == change.found:
        return
    write_value(gpu, control, change.found)
    if (now := read_value(gpu, control)) not in (None, change.found):
        raise GpuError(f"The driver took the old value but still has {control.describe(now)}.")


def needs_privilege(cause: str) -> NoPermissionError:
    return NoPermissionError(
        cause,
        "Changing a GPU needs root (in a container, root with SYS_ADMIN): run this with sudo, "
        "or ask the administrator for `wattsweep daemon`. "
        "`wattsweep measure` changes nothing and needs no privilege.",
    )


def not_restored(label: str, reason: str, changes: Iterable[Change] = ()) -> RestoreError:
    left = ", ".join(map(str, changes))
    return RestoreError(
        f"{label} is STILL CHANGED{f': {left}' if left else ''}. {reason}",
        "Its journal is kept: run `sudo wattsweep restore`, or the next start tries again. "
        "A reboot also puts it back.",
    )


def refuse_mig(gpu: GpuInfo) -> None:
    if gpu.mig_enabled:
        raise NotSupportedError(
            f"{gpu.label} is in MIG mode, where a clock or power limit would hit every slice.",
            "Choose a whole GPU with --gpus, or use `wattsweep measure`, which changes nothing.",
        )


class Knobs:
    """`record` stores the changes in force; `permit` raises when no more may be made."""

    def __init__(
        self,
        gpu: GpuControl,
        *,
        record: Callable[[Sequence[Change]], None] = lambda changes: None,
        permit: Callable[[], None] = lambda: None,
        baseline: Mapping[Control, Value] | None = None,
        left_over: Iterable[Change] = (),
    ) -> None:
        self._gpu = gpu
        self._record = record
        self._permit = permit
        self._baseline = baseline or {}
        self._changes = {change.control: change for change in left_over}
        # A left-over change may never have reached the driver, or have been overwritten since.
        self._unsure = set(self._changes)
        self._missing_locks: set[Control] = set()

    def apply(self, setting: Setting) -> None:
        try:
            self._move_to(setting)
        except GpuLostError:
            with suppress(RestoreError):
                self.restore()
            raise
        except NoPermissionError as error:
            self.restore()
            raise needs_privilege(f"The driver refuses to change {self._label}.") from error
        except WattsweepError:
            self.restore()
            raise

    def restore(self) -> None:
        """Undo every change, the last first. One that fails does not hold up the others."""
        failures: dict[Change, GpuError] = {}
        for change in reversed(list(self._changes.values())):
            try:
                self._put_back(change.control)
            except GpuError as error:
                failures[change] = error
        if failures:
            reasons = dict.fromkeys(error.cause for error in failures.values())
            raise not_restored(self._label, " ".join(reasons), failures)

    @property
    def _label(self) -> str:
        return self._gpu.info.label

    def _move_to(self, setting: Setting) -> None:
        core_mhz = self._lock(Control.CORE_LOCK, setting.core_mhz)
        mem_mhz = self._lock(Control.MEM_LOCK, setting.mem_mhz)
        self._set_application_clocks(core_mhz, mem_mhz)
        limit_w = setting.power_limit_w
        self._set(Control.POWER_LIMIT, None if limit_w is None else (limit_w,))

    def _lock(self, control: Control, mhz: int | None) -> int | None:
        """Lock or unlock one clock. Where the GPU has no such lock, the clock is handed back."""
        if control not in self._missing_locks:
            try:
                self._set(control, None if mhz is None else (mhz, mhz))
                return None
            except NotSupportedError:
                if control in self._changes:
                    raise
                self._missing_locks.add(control)
        return mhz

    def _set_application_clocks(self, core_mhz: int | None, mem_mhz: int | None) -> None:
        control = Control.APPLICATION_CLOCKS
        if core_mhz is None and mem_mhz is None:
            self._put_back(control)
            return
        try:
            found_core_mhz, found_mem_mhz = self._found(control) or (0, 0)
            # The driver takes only listed pairs, and a low memory clock lists fewer core clocks.
            listed = self._gpu.info.core_mhz_by_mem.get(int(mem_mhz or found_mem_mhz))
            nearest_mhz = min(listed or (found_core_mhz,), key=lambda c: abs(c - found_core_mhz))
            self._set(control, (core_mhz or nearest_mhz, mem_mhz or found_mem_mhz))
        except NotSupportedError as error:
            clock, flag = ("core", "--core") if core_mhz else ("memory", "--mem")
            raise NotSupportedError(
                f"{self._label} takes neither a {clock} clock lock nor application clocks.",
                f"Leave out {flag}; `wattsweep doctor` lists the knobs that this GPU has.",
            ) from error

    def _found(self, control: Control) -> Value | None:
        if control in self._changes:
            return self._changes[control].found
        if control.is_lock:
            return self._baseline.get(control)
        # Reads fail now and then, and without this one there would be no way back.
        for _ in range(3):
            if (value := read_value(self._gpu, control)) is not None:
                return value
        raise NotSupportedError(
            f"The {control.noun} of {self._label} cannot be read, so it could not be put back.",
            "Leave that knob out; `wattsweep doctor` lists the knobs that this GPU has.",
        )

    def _set(self, control: Control, value: Value | None) -> None:
        found = None if value is None else self._found(control)
        if value is None or value == found:
            self._put_back(control)
            return
        before = self._changes.get(control)
        if before is not None and before.requested == value and control not in self._unsure:
            return
        change = Change(control, found, value, confirmed=before is not None and before.confirmed)
        self._record(list({**self._changes, control: change}.values()))
        self._changes[control] = change
        try:
            self._permit()
            write_value(self._gpu, control, value)
        except (NotSupportedError, NoPermissionError, LeaseExpiredError):
            # These leave the knob untouched, and a reset would drop a lock that is not ours.
            if not change.confirmed and control not in self._unsure:
                self._forget(control)
            raise
        self._unsure.discard(control)
        if not change.confirmed:
            self._changes[control] = replace(change, confirmed=True)
            self._record(list(self._changes.values()))

    def _put_back(self, control: Control) -> None:
        if control in self._changes:
            undo(self._gpu, self._changes[control])
            self._forget(control)

    def _forget(self, control: Control) -> None:
        del self._changes[control]
        # A full disk must not stop a restore; an entry that stays is only undone once more.
        with suppress(WattsweepError):
            self._record(list(self._changes.values()))
