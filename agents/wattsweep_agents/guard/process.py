"""The guard process: it holds one GPU's lock, and it alone calls that GPU's setters."""

import os
import signal
import socket
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict, replace
from datetime import datetime
from functools import cached_property
from pathlib import Path

from wattsweep_agents.backends import hardware
from wattsweep_agents.guard import link
from wattsweep_agents.guard.journal import Journal, boot_id, read_journal, write_journal
from wattsweep_agents.guard.knobs import (
    Change,
    Control,
    Knobs,
    needs_privilege,
    not_restored,
    read_value,
    refuse_mig,
    write_value,
)
from wattsweep_agents.guard.lease import Lease
from wattsweep_agents.guard.link import START_TIMEOUT_S, Message
from wattsweep_agents.guard.owner import Owner, ProcessId, busy, live_owner, owning
from wattsweep_agents.guard.recovery import Outcome, Recovery
from wattsweep_agents.guard.site import baseline_locks
from wattsweep_agents.guard.state_dir import GpuFiles
from wattsweep_agents.guard.trust import resolve_trusted
from wattsweep_core.device import GpuControl
from wattsweep_core.errors import (
    GpuError,
    LeaseExpiredError,
    NotSupportedError,
    RestoreError,
    WattsweepError,
)
from wattsweep_core.setting import Setting

_RETRY_PAUSES_S = (0.05, 0.25)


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
        baseline = baseline_locks(self._site_config, self._control.info)
        knobs = Knobs(self._control, record=self._record(journal), permit=permit, baseline=baseline)
        try:
            yield knobs
        finally:
            _restore_with_retries(knobs)

    def recover(self, *, discard: bool = False) -> Recovery:
        """Undo what an earlier owner left. With `discard`, give up on a journal that fails."""
        try:
            return self._replay_journal()
        except RestoreError as error:
            if not discard:
                raise
            return self._discard_journal(error)

    def _record(self, journal: Journal) -> Callable[[Sequence[Change]], None]:
        return lambda changes: write_journal(self._files, replace(journal, changes=tuple(changes)))

    def _replay_journal(self) -> Recovery:
        uuid = self._files.uuid
        journal = read_journal(self._files)
        if journal is None:
            return Recovery(uuid, Outcome.RESTORED, f"{self._owner.gpu_label} is back as found.")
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

    def _discard_journal(self, failure: RestoreError) -> Recovery:
        try:
            done = self._reset_clocks()
        except WattsweepError as error:
            done = f"Its clocks were NOT reset: {error.cause}"
        kept = self._files.journal.rename(self._files.journal.with_suffix(".discarded"))
        message = f"{failure.cause} The journal was set aside as {kept}. {done}"
        return Recovery(self._files.uuid, Outcome.DISCARDED, message)

    def _reset_clocks(self) -> str:
        baseline = baseline_locks(self._site_config, self._control.info)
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


_POLL_S = 0.1
# What terminals and batch systems send to every process of a job.
_IGNORED_SIGNALS = ("INT", "HUP", "QUIT", "TSTP", "TTIN", "TTOU", "USR1", "USR2")


def main() -> None:
    requests, renewals = (socket.socket(fileno=int(argument)) for argument in sys.argv[1:])
    _detach()
    link.send(requests, asdict(ProcessId.current()))
    try:
        last_words = _work(link.receive(requests, START_TIMEOUT_S), requests, renewals)
    except WattsweepError as error:
        last_words = {"error": link.pack_error(error)}
    except Exception as error:  # There is no terminal here on which it would show.
        last_words = {"error": link.pack_error(GpuError(f"The guard failed: {error!r}."))}
    link.send(requests, {"last": True, **last_words})


def _detach() -> None:
    for name in _IGNORED_SIGNALS:
        signal.signal(signal.Signals[f"SIG{name}"], signal.SIG_IGN)
    signal.pthread_sigmask(signal.SIG_SETMASK, ())
    if os.fork():
        os._exit(0)
    os.dup2(sys.stdout.fileno(), sys.stderr.fileno())  # both to /dev/null
    os.umask(0o022)
    # When the workload exhausts the memory, this process must not be the one to go.
    with suppress(OSError):
        Path("/proc/self/oom_score_adj").write_text("-1000")


def _work(claim: Message, requests: socket.socket, renewals: socket.socket) -> Message:
    owner = Owner(
        gpu_label=claim["label"],
        user=claim["user"],
        command=claim["command"],
        since=datetime.now().astimezone().isoformat(timespec="seconds"),
        agent=ProcessId(**claim["agent"]),
        guard=ProcessId.current(),
        only_recovering=claim["action"] == "recover",
    )
    lease = Lease(renewals, claim.get("lease_s", 0.0), owner.agent, owner.gpu_label)
    with _holding(Path(claim["folder"]), claim["uuid"], owner) as files:
        gpu = HeldGpu(files, owner, claim["site_config"] and Path(claim["site_config"]))
        if owner.only_recovering:
            return {"recovery": asdict(gpu.recover(discard=claim["discard"]))}
        gpu.recover()
        with gpu.changing(lease.require) as knobs:
            lease.start()
            link.send(requests, {"number": claim["number"]})
            return _serve(requests, knobs, lease)


@contextmanager
def _holding(folder: Path, uuid: str, owner: Owner) -> Iterator[GpuFiles]:
    files = None
    try:
        files = GpuFiles(resolve_trusted(folder, create_folders=True), uuid)
        with owning(files, owner):
            yield files
    except OSError as error:
        if files and (holder := live_owner(files)):
            raise busy(owner.gpu_label, holder) from error
        cause = f"The state folder {folder} cannot be written: {error.strerror}."
        if not isinstance(error, PermissionError):
            cause += " WATTSWEEP_STATE_DIR can name another."
        raise needs_privilege(cause) from error


def _serve(requests: socket.socket, knobs: Knobs, lease: Lease) -> Message:
    """Answer requests for as long as the GPU may stay changed."""
    while True:
        try:
            request = link.receive(requests, _POLL_S)
        except TimeoutError:
            request = {}
        except EOFError:
            return {}
        if request.get("action") == "close":
            return {}
        reply = {"number": request.get("number")}
        try:
            lease.require()
            if request.get("action") == "apply":
                knobs.apply(Setting(**request["setting"]))
        except LeaseExpiredError as error:
            return {"expiry": link.pack_error(error)}
        except WattsweepError as error:
            reply["error"] = link.pack_error(error)
        if request:
            link.send(requests, reply)


if __name__ == "__main__":
    main()
