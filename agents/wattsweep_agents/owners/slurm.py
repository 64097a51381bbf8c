"""Asks Slurm's controller which job has which GPU, so that a job with no process is seen too."""

import math
import os
import re
import secrets
import shutil
import socket
import subprocess
import time
from collections.abc import Sequence, Set
from contextlib import suppress
from pathlib import Path

from wattsweep_agents.backends.hardware import Layout
from wattsweep_agents.owners.gres import gres_devices, held_gres
from wattsweep_agents.owners.owner import Allocations, Device, Kind, Owner
from wattsweep_core.errors import InputError, WattsweepError
from wattsweep_core.hostlist import expand_hostlist

_CONFIGLESS_FOLDER = Path("/run/slurm/conf")  # slurmd's copy of the controller's files
_TIMEOUT_S = 30.0
# squeue has the controller send every job of the cluster. So it runs only when the node's own
# record or the GPUs' processes have changed, or after this long.
_LONGEST_REUSE_S = 60.0
_LONGEST_QUIET_S = 30.0  # an allocation in which nothing has started leaves no trace on the node
_SETTLE_S = 2.5  # the controller hears of a job's end after the node
_SIGNS_OF_CHANGE = ("GresUsed", "CPUAlloc", "AllocMem", "LastBusyTime")
_NODE_LINE = re.compile(r"^ +Nodes=(\S+) CPU_IDs=\S* Mem=\S* GRES=(\S*)$", re.MULTILINE)


def ask_slurm(*argv: str) -> str:
    # A user's own defaults would filter the answer, or change its form.
    env = {k: v for k, v in os.environ.items() if not k.startswith(("SQUEUE_", "SCONTROL_"))}
    env.pop("SLURM_BITSTR_LEN", None)
    try:
        done = subprocess.run(
            argv, env=env, stdin=subprocess.DEVNULL, capture_output=True, timeout=_TIMEOUT_S
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        reason = getattr(error, "strerror", f"no answer in {_TIMEOUT_S:g} s")
    else:
        if not done.returncode:
            return done.stdout.decode(errors="replace")
        reason = " ".join((done.stderr or done.stdout).decode(errors="replace").split())[-300:]
    raise WattsweepError(f"`{' '.join(argv)}` failed: {reason}.")


def _value(key: str, text: str) -> str:
    match = re.search(rf"(?:^|\s){key} *= ?(\S*)", text)
    return match[1] if match else ""


class Slurm:
    """`name` is the node's, if Slurm does not know it by its host name."""

    def __init__(self, name: str | None = None) -> None:
        if not (shutil.which("scontrol") and shutil.which("squeue")):
            raise InputError(
                "Slurm's scontrol and squeue are not on the PATH.",
                "Add their folder to it, or choose --owners process.",
            )
        self._name = name
        self._node = self._config = ""
        self._signs: object = None
        self._local_signs: object = None
        self._asked_s = self._listed_s = self._changed_s = -math.inf
        self._jobs: dict[str, Owner] = {}
        self._gres: dict[tuple[str, str], str | None] = {}  # by a job's id and start

    def may_have_changed(self, process_ids: Set[int]) -> bool:
        """By what the node shows, so that a quiet node leaves the controller in peace."""
        now_s, spool_ns = time.monotonic(), None
        with suppress(OSError):  # each job step has a socket in slurmd's folder
            folder = re.sub("%[nh]", self._node, _value("SlurmdSpoolDir", self._config))
            spool_ns = os.stat(folder).st_mtime_ns
        if (spool_ns, process_ids) != self._local_signs:
            self._local_signs, self._changed_s = (spool_ns, process_ids), now_s
        return now_s < self._changed_s + _SETTLE_S or now_s > self._asked_s + _LONGEST_QUIET_S

    def allocations(self, layouts: Sequence[Layout], process_ids: Set[int]) -> Allocations:
        self._asked_s = time.monotonic()
        self._config = self._config or ask_slurm("scontrol", "show", "config")
        self._node = self._node or self._find_node()
        record = ask_slurm("scontrol", "--details", "show", "node", self._node)
        signs = ([_value(key, record) for key in _SIGNS_OF_CHANGE], process_ids)
        if _value("CPUAlloc", record) == "0" and not re.search(r"IDX:\d", record):
            self._jobs, self._gres = {}, {}
        elif signs != self._signs or time.monotonic() > self._listed_s + _LONGEST_REUSE_S:
            self._list_jobs()
        self._signs = signs
        return self._place(self._devices(record, layouts))

    def boards_of_job(
        self, job: str, indices: Set[int], layouts: Sequence[Layout]
    ) -> dict[str, bool]:
        """For a prolog, which knows its job's indices: whether it has each board whole.

        It mostly takes one question to the controller. Raises WattsweepError.
        """
        self._node = self._name or self._find_node()
        record = ask_slurm("scontrol", "--details", "show", "node", self._node)
        devices, used = self._devices(record, layouts), _value("GresUsed", record)
        is_shared = False
        if re.search(r"\b(shard|mps)(:[^:,]+)?:[1-9]", used):
            own = self._gres_of(job) or ""
            indices = {index for index, _ in held_gres(own) if index is not None}
            is_shared = "shard:" in own or "mps:" in own
        in_use = {index for index, _ in held_gres(used)}
        found = [devices[index] if index < len(devices) else None for index in sorted(indices)]
        if not (found and all(found) and (is_shared or indices <= in_use)):
            raise WattsweepError(
                f"The GPUs of Slurm's job {job} match none seen here.",
                "Check that gres.conf names each GPU's file.",
            )
        return {each.board_uuid: not (is_shared or each.is_slice) for each in found if each}

    def _devices(self, record: str, layouts: Sequence[Layout]) -> list[Device | None]:
        slurm_conf = Path(os.environ.get("SLURM_CONF") or _value("SLURM_CONF", self._config))
        folder = slurm_conf.parent if os.path.exists(slurm_conf) else _CONFIGLESS_FOLDER
        return gres_devices(folder / "gres.conf", self._node, record, layouts)

    def _place(self, devices: Sequence[Device | None]) -> Allocations:
        found = Allocations(jobs=dict(self._jobs), problem=self._hidden_jobs())
        for (job, _), text in self._gres.items():
            if text is None:
                found.problem = f"Slurm's record of job {job} does not tell which GPUs it has."
                continue
            for index, count in held_gres(text):
                if index is None or index >= len(devices):
                    found.problem = (
                        f"Slurm's job {job} has a GPU that matches none seen here. Run outside "
                        "any job, and check that gres.conf names each GPU's file."
                    )
                elif device := devices[index]:
                    is_part = device.is_slice or "shard:" in text or "mps:" in text
                    found.add(device.board_uuid, self._jobs[job], device.size * count, is_part)
        return found

    def _find_node(self) -> str:
        host = socket.gethostname().partition(".")[0]
        aliases = ask_slurm("scontrol", "show", "aliases", host).split()
        return aliases[0] if len(aliases) == 1 else self._name or host

    def _hidden_jobs(self) -> str:
        is_private = "jobs" in _value("PrivateData", self._config).lower().split(",")
        uid = os.geteuid()
        if is_private and uid and not _value("SlurmUser", self._config).endswith(f"({uid})"):
            return "Slurm hides other users' jobs (PrivateData). Run as root or as its SlurmUser."
        return ""

    def _list_jobs(self) -> None:
        chosen = ("--all", f"--nodelist={self._node}", "--states=RUNNING,SUSPENDED")
        # Without accounting, an account is any text, even of several lines.
        mark = secrets.token_hex(8)
        listing = ask_slurm("squeue", "--noheader", *chosen, f"--format={mark}%A|%i|%S|%u|%a")
        jobs, gres = {}, {}
        for row in listing.split(mark)[1:]:
            job, full_id, start, user, account = row.removesuffix("\n").split("|", 4)
            known = self._gres.get((job, start))
            gres[job, start] = self._gres_of(full_id) if known is None else known
            jobs[job] = Owner(Kind.JOB, job, "" if account == "(null)" else account, user)
        self._jobs, self._gres, self._listed_s = jobs, gres, time.monotonic()

    def _gres_of(self, full_id: str) -> str | None:
        """By 12_3 or 12+1, since a plain id may bring the records of a whole array."""
        lines = _NODE_LINE.findall(ask_slurm("scontrol", "--details", "show", "job", full_id))
        try:
            own = [gres for nodes, gres in lines if self._node in expand_hostlist(nodes)]
        except InputError:
            return None
        # A second line would come from the job's name or comment, which are the user's text.
        return own[0] if len(own) == 1 else None
