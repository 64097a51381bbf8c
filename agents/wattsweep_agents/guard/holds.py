"""Applies and reverts settings that outlast the command, for a named holder. See docs/apply.md."""

from collections.abc import Callable, Collection, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from datetime import datetime
from functools import partial

from wattsweep_agents.backends import hardware
from wattsweep_agents.guard.journal import UnreadableJournalError, boot_id, read_journal
from wattsweep_agents.guard.knobs import Control, refuse_mig
from wattsweep_agents.guard.lasting import Hold, combined, read_lasting
from wattsweep_agents.guard.lasting_knobs import refuse_higher_limit
from wattsweep_agents.guard.link import GuardLink, Message, unpack_error
from wattsweep_agents.guard.other_writers import LIMIT_TOLERANCE_W
from wattsweep_agents.guard.owner import busy, live_owner
from wattsweep_agents.guard.site import baseline_locks, site_config_path, with_locks
from wattsweep_agents.guard.state_dir import (
    GpuFiles,
    goes_through_daemon,
    list_gpu_files,
    state_dir,
)
from wattsweep_core.account import calling_user
from wattsweep_core.errors import GpuError, NoPermissionError, WattsweepError
from wattsweep_core.gpu import GpuInfo
from wattsweep_core.setting import DEFAULT, Setting

ADMINISTRATOR = "apply"  # the holder for whom the commands `apply` and `revert` act


@dataclass(frozen=True)
class HoldResult:
    """One GPU's lasting setting, of all its holders together, before and after."""

    gpu_uuid: str
    label: str
    before: Setting
    after: Setting
    error: str | None = None
    notes: tuple[str, ...] = ()


def apply_lasting(
    settings: Sequence[tuple[GpuInfo, Setting]],
    holder: str,
    *,
    profile: str | None = None,
    persist: bool = False,
    dry_run: bool = False,
) -> list[HoldResult]:
    """Sets each GPU until `revert_lasting` for the same holder. Needs root.

    A GPU that fails keeps its earlier state and has an `error`; nothing is raised for it.
    """
    since = datetime.now().astimezone().isoformat(timespec="seconds")
    user = calling_user()

    def apply(gpu: GpuInfo, setting: Setting) -> HoldResult:
        hold = Hold(holder, setting, profile, persist, user, since)
        return _change(
            gpu.uuid, gpu.label, holder, hold, dry_run, partial(_check, gpu, setting, dry_run)
        )

    return _at_once([partial(apply, gpu, setting) for gpu, setting in settings])


def revert_lasting(
    holder: str, labels: Mapping[str, str] | None = None, *, dry_run: bool = False
) -> list[HoldResult]:
    """Ends this holder's settings, on all GPUs or on those in `labels`, which is by UUID.

    GPUs on which it has none are left out. Raises WattsweepError if the state folder is unusable.
    """
    calls = []
    for files in list_gpu_files(state_dir()):
        if labels is None or files.uuid in labels:
            label, holders = _holders(files)
            if holders is None or holder in holders:
                label = (labels or {}).get(files.uuid, label)
                calls.append(partial(_change, files.uuid, label, holder, None, dry_run))
    return _at_once(calls)


def without_lasting(gpu: GpuInfo) -> GpuInfo:
    """The GPU with the site's locks, and the power limit that it has when nothing is held."""
    reader = hardware.open_reader(gpu.uuid)
    limit_w = reader.info.found_power_limit_w
    with suppress(UnreadableJournalError):  # the guard reports it
        files = GpuFiles(state_dir(), gpu.uuid)
        # A run's journal goes back to the lasting setting, and that to the default.
        for record in (read_journal(files), read_lasting(files)):
            for change in record.changes if record and record.boot_id == boot_id() else ():
                is_ours = limit_w and abs(limit_w - change.requested[0]) <= LIMIT_TOLERANCE_W
                if change.control is Control.POWER_LIMIT and change.found and is_ours:
                    limit_w = change.found[0]
    gpu = replace(gpu, found_power_limit_w=limit_w)
    return with_locks(gpu, baseline_locks(site_config_path(), gpu))


def _check(gpu: GpuInfo, setting: Setting, dry_run: bool) -> None:
    refuse_mig(gpu)
    if dry_run:  # or else the guard does, under the GPU's lock
        refuse_higher_limit(setting, without_lasting(gpu).found_power_limit_w, gpu.label)


def _holders(files: GpuFiles) -> tuple[str, Collection[str] | None]:
    """The GPU's label, and its holders if they can be told."""
    try:
        lasting = read_lasting(files)
    except UnreadableJournalError:
        return files.uuid, None
    if lasting is None:
        return files.uuid, ()
    # A revert that failed has taken its hold out already, and may be repeated.
    is_unfinished = not lasting.settled
    return lasting.gpu_label, None if is_unfinished else [hold.holder for hold in lasting.holds]


def _at_once(calls: Sequence[Callable[[], HoldResult]]) -> list[HoldResult]:
    with ThreadPoolExecutor(len(calls) or 1) as pool:
        return list(pool.map(lambda call: call(), calls))


def _change(
    uuid: str,
    label: str,
    holder: str,
    hold: Hold | None,
    dry_run: bool,
    check: Callable[[], None] = lambda: None,
) -> HoldResult:
    result = HoldResult(uuid, label, DEFAULT, DEFAULT)
    files = GpuFiles(state_dir(), uuid)
    try:
        lasting = read_lasting(files)
        holds = lasting.in_this_boot().holds if lasting else ()
        result = replace(result, before=combined(holds), after=combined(holds))
        check()
        if (owner := live_owner(files)) and not owner.is_leaving:
            raise busy(label, owner)
        if dry_run:
            others = [each for each in holds if each.holder != holder]
            return replace(result, after=combined([*others, hold] if hold else others))
        if goes_through_daemon():
            raise NoPermissionError(
                "A lasting setting needs root: the daemon neither makes nor ends one.",
                "Run this with sudo.",
            )
        reply = _ask_guard(files, label, holder, hold)
    except WattsweepError as error:
        return replace(result, error=str(error))
    return replace(result, after=Setting(**reply["setting"]), notes=tuple(reply["notes"]))


def _ask_guard(files: GpuFiles, label: str, holder: str, hold: Hold | None) -> Message:
    link = GuardLink(files.folder, files.uuid, label, f"wattsweep {'apply' if hold else 'revert'}")
    try:
        reply = link.claim("hold", holder=holder, hold=hold and asdict(hold))
    except (TimeoutError, EOFError) as error:
        link.end()
        raise GpuError(
            f"The process that was to change {label} hung or died.",
            "Run `sudo wattsweep restore`, and then try again.",
        ) from error
    finally:
        link.hang_up()
    if "error" in reply:
        raise unpack_error(reply["error"])
    return reply
