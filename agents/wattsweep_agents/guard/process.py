"""The guard process: it holds one GPU's lock, and it alone calls that GPU's setters."""

import os
import signal
import socket
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict
from datetime import datetime
from pathlib import Path

from wattsweep_agents.guard import link
from wattsweep_agents.guard.held_gpu import HeldGpu
from wattsweep_agents.guard.knobs import (
    Knobs,
    needs_privilege,
)
from wattsweep_agents.guard.lasting import parse_hold
from wattsweep_agents.guard.lease import Lease
from wattsweep_agents.guard.link import START_TIMEOUT_S, Message
from wattsweep_agents.guard.owner import Owner, ProcessId, busy, live_owner, owning
from wattsweep_agents.guard.state_dir import GpuFiles
from wattsweep_agents.guard.trust import resolve_trusted
from wattsweep_core.errors import (
    GpuError,
    LeaseExpiredError,
    WattsweepError,
)
from wattsweep_core.setting import Setting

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
        only_recovering=claim["action"] != "guard",
    )
    lease = Lease(renewals, claim.get("lease_s", 0.0), owner.agent, owner.gpu_label)
    with _holding(Path(claim["folder"]), claim["uuid"], owner) as files:
        gpu = HeldGpu(files, owner, claim["site_config"] and Path(claim["site_config"]))
        if claim["action"] == "hold":
            hold = claim["hold"] and parse_hold(claim["hold"])
            setting, notes = gpu.change_hold(claim["holder"], hold)
            return {"setting": asdict(setting), "notes": notes}
        if claim["action"] == "recover":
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
