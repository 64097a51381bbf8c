"""Tells whether something else has changed a GPU's lasting setting. It only reads."""

import time
from collections.abc import Callable, Sequence

from wattsweep_agents.guard.knobs import Change, Control, Value, read_value
from wattsweep_agents.guard.lasting import Lasting, read_lasting
from wattsweep_agents.guard.owner import live_owner
from wattsweep_agents.guard.state_dir import GpuFiles, state_dir
from wattsweep_core.device import GpuReader
from wattsweep_core.reading import Reading, Throttle

LIMIT_TOLERANCE_W = 1.0
_CLOCK_TOLERANCE_SHARE = 0.03
_CLOCK_SWITCH_S = 1.5  # a lock that was just set can take a second to arrive


def overwritten_value(gpu: GpuReader, change: Change) -> Value | None:
    """What the driver has now, if that can be read and is not what was requested."""
    value = read_value(gpu, change.control)
    if value is None:
        return None
    tolerance = LIMIT_TOLERANCE_W if change.control is Control.POWER_LIMIT else 0
    differs = any(abs(a - b) > tolerance for a, b in zip(value, change.requested, strict=True))
    return value if differs else None


def other_writers(lasting: Lasting, open_reader: Callable[[str], GpuReader]) -> dict[Control, str]:
    """A sentence for each knob that is not as it was set. It may take two seconds.

    Nothing can be told of a GPU that a run holds. One that cannot be read raises WattsweepError.
    """
    files = GpuFiles(state_dir(), lasting.gpu_uuid)

    def look() -> dict[Control, str]:
        signs = _signs(open_reader(files.uuid), lasting.changes)
        is_ours = live_owner(files) or files.journal.exists() or read_lasting(files) != lasting
        return {} if is_ours else signs

    if lasting.is_in_force and (first := look()):
        time.sleep(_CLOCK_SWITCH_S)
        return {control: sign for control, sign in look().items() if control in first}
    return {}


def _signs(gpu: GpuReader, changes: Sequence[Change]) -> dict[Control, str]:
    signs, reading = {}, gpu.read()
    for change in changes:
        control = change.control
        now = _clock_off_lock(reading, change) if control.is_lock else None
        if now := now or overwritten_value(gpu, change):
            was_set = control.describe(change.requested)
            signs[control] = f"The {control.noun} is {control.describe(now)}, not {was_set}."
    return signs


def _clock_off_lock(reading: Reading, change: Change) -> Value | None:
    """The driver cannot report a lock, but it shows a clock that the lock rules out."""
    is_core = change.control is Control.CORE_LOCK
    if not (mhz := reading.core_mhz if is_core else reading.mem_mhz):
        return None
    low_mhz, high_mhz = change.requested
    # Idling, heat and the power limit also hold a clock down, but then the driver says so.
    is_unhindered = reading.throttle_reasons in (0, Throttle.CLOCK_SETTING)
    is_under = is_core and is_unhindered and bool(reading.utilization)
    is_under &= mhz < low_mhz * (1 - _CLOCK_TOLERANCE_SHARE)
    return (mhz,) if is_under or mhz > high_mhz * (1 + _CLOCK_TOLERANCE_SHARE) else None
