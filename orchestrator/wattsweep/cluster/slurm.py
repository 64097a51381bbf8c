"""A cluster for the length of one command, on the nodes of the Slurm allocation that it runs in."""

import os
import re
import shlex
import shutil
import socket
import subprocess
import sys
import sysconfig
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from wattsweep_agents.guard.state_dir import daemon_socket
from wattsweep_core.account import invoking_account, job_environment
from wattsweep_core.address import Address
from wattsweep_core.errors import InputError, WattsweepError

_ASK_TIMEOUT_S = 60.0
_END_TIMEOUT_S = 10.0
_LINES_SHOWN = 4
_FIRST_TO_SHARE_GPUS = (22, 5)  # before it, --overlap shares only CPUs
_ENDED = "wattsweep: the agent has ended on"
# Slurm's other variables shape the job's own tasks, and would give an agent only some of its GPUs.
_FOR_OUR_STEP = ("SLURM_JOB_", "SLURM_JOBID", "SLURM_CONF", "SLURM_CLUSTER_NAME")
_SHAPING_STEPS = ("SLURM_", "SRUN_")
_NUMBER_THE_NODE = """NODE_RANK=0
for name in $1; do [ "$name" = "$SLURMD_NODENAME" ] && break; NODE_RANK=$((NODE_RANK + 1)); done
shift; export NODE_RANK; exec "$@"
"""


def on_each_node(argv: Sequence[str], nodes: Sequence[str]) -> tuple[str, ...]:
    """A command line that runs `argv` once on each node, with its NODE_RANK."""
    return (
        *("srun", *_one_task_each(nodes), "--whole"),
        *("sh", "-c", _NUMBER_THE_NODE, "sh", " ".join(nodes), *argv),
    )


def _one_task_each(nodes: Sequence[str]) -> list[str]:
    counts = [f"--nodes={len(nodes)}", f"--ntasks={len(nodes)}", "--ntasks-per-node=1"]
    return [*counts, f"--nodelist={','.join(nodes)}", "--cpu-bind=none"]


class Allocation:
    """Slurm's commands run as the job's owner, also under sudo."""

    def __init__(self) -> None:
        self._env = {
            name: value
            for name, value in job_environment().items()
            if name.startswith(_FOR_OUR_STEP) or not name.startswith(_SHAPING_STEPS)
        }
        self._account = invoking_account()
        if not (names := self._env.get("SLURM_JOB_NODELIST")):
            raise InputError(
                "This is not inside a Slurm allocation, since SLURM_JOB_NODELIST is not set.",
                "Run it from sbatch or salloc, or name a cluster's head with --address.",
            )
        self.nodes = self._scontrol("show", "hostnames", names).split()

    def require_shared_steps(self) -> None:
        """Or our agents' step would keep the GPUs, and the job's own would wait for ever."""
        version = re.search(r"(\d+)\.(\d+)", self._scontrol("--version"))
        if version and (int(version[1]), int(version[2])) < _FIRST_TO_SHARE_GPUS:
            raise WattsweepError(
                f"In Slurm {version[0]}, a job's steps cannot share GPUs with wattsweep's agents.",
                "That takes 22.05. Start `wattsweep agent` on the nodes, and give --address.",
            )

    def head_address(self) -> Address:
        """A free port at our address on the way to the other nodes.

        Our own name would not do: Debian resolves it to 127.0.1.1. Nothing is sent.
        """
        others = [node for node in self.nodes if node != self._env.get("SLURMD_NODENAME")]
        node = (others or self.nodes)[-1]
        words = self._scontrol("show", "node", node).split()
        fields = dict(word.partition("=")[::2] for word in words)
        try:
            family, *_, place = socket.getaddrinfo(fields.get("NodeAddr", node), 9)[0]
            with socket.socket(family, socket.SOCK_DGRAM) as route:
                route.connect(place)
                with socket.create_server((route.getsockname()[0], 0), family=family) as server:
                    return Address(*server.getsockname()[:2])
        except OSError as error:
            raise WattsweepError(
                f"There is no way from here to Slurm's node {node}: {error.strerror or error}.",
                "Check its NodeAddr in `scontrol show node`.",
            ) from None

    def start_agents(self, head: Address, token: str, *, changes_gpus: bool) -> "Agents":
        program = self._own_program()
        agent = [program, "agent", "--join", str(head), "--token-file", "-", "--metrics", "off"]
        agent += ["--workdir", os.getcwd()]
        uid = self._account.uid if self._account else os.geteuid()
        script = f'{shlex.join(agent)} --name "$SLURMD_NODENAME"'
        if uid and changes_gpus:
            by_sudo = f"sudo --non-interactive {script} --run-as {uid}"
            # Each node looks for itself: under salloc we are on a login node, which has no daemon.
            has_daemon = f"[ -S {shlex.quote(str(daemon_socket()))} ]"
            either = f"if {has_daemon}; then {script}; else {by_sudo}; fi"
            script = by_sudo if self._account else either
        # When the task ends Slurm kills all that is left of it, so it outlasts the agent's guards.
        script = f'trap exit TERM; {script}; echo "{_ENDED} $SLURMD_NODENAME"; cat >/dev/null'
        # The job's own steps get all of its resources, and a node's failure ends no other's agent.
        flags = ["--overlap", "--no-kill", "--kill-on-bad-exit=0", "--wait=0", "--mpi=none"]
        argv = ["srun", *_one_task_each(self.nodes), *flags, "--job-name=wattsweep"]
        return Agents([*argv, "sh", "-c", script], token, self._as_owner)

    def _own_program(self) -> str:
        """By the path that the user gave, since a sudo rule names one."""
        if os.path.basename(sys.argv[0]) == "wattsweep":
            return os.path.abspath(sys.argv[0])
        folders = [*os.get_exec_path(self._env), sysconfig.get_path("scripts")]
        return shutil.which("wattsweep", path=os.pathsep.join(folders)) or "wattsweep"

    @property
    def _as_owner(self) -> dict[str, Any]:
        options: dict[str, Any] = {"env": self._env, "text": True}
        if account := self._account:
            options |= {"user": account.uid, "group": account.gid}
            options["extra_groups"] = account.group_ids
        return options

    def _scontrol(self, *what: str) -> str:
        argv = ["scontrol", *what]
        try:
            done = subprocess.run(
                argv, capture_output=True, timeout=_ASK_TIMEOUT_S, check=True, **self._as_owner
            )
        except (OSError, subprocess.SubprocessError) as error:
            reason = str(getattr(error, "stderr", None) or error).strip().rstrip(".")
            raise WattsweepError(
                f"`{shlex.join(argv)}` failed: {reason}.", "Check that Slurm's commands work here."
            ) from None
        return str(done.stdout)


class Agents:
    """One step of the job. Its input carries the token, and its agents end when that closes.

    So they also end in good order if we are killed. A signal to srun would kill their guards.
    """

    def __init__(self, argv: Sequence[str], token: str, options: Mapping[str, Any]) -> None:
        self._log = tempfile.TemporaryFile("a+b")  # noqa: SIM115 (closed by close())
        streams: dict[str, Any] = {
            "stdin": subprocess.PIPE,
            "stdout": self._log,
            "stderr": self._log,
        }
        self._srun = subprocess.Popen(argv, start_new_session=True, **streams, **options)
        assert self._srun.stdin is not None
        self._input = self._srun.stdin
        with suppress(BrokenPipeError):
            print(token, file=self._input, flush=True)

    def require_running(self) -> None:
        has_ended = self._srun.poll() is not None
        self._log.seek(0)
        lines = self._log.read().decode(errors="replace").splitlines()
        if has_ended or any(line.startswith(_ENDED) for line in lines):
            said = [line for line in dict.fromkeys(lines) if not line.startswith(_ENDED)]
            raise WattsweepError(
                f"An agent of this allocation did not start: {' '.join(said[-_LINES_SHOWN:])}",
                "Install wattsweep at the same path on every node. To change settings, each needs "
                "`wattsweep daemon`, or a sudo rule for wattsweep that asks for no password.",
            )

    def close(self) -> None:
        with suppress(BrokenPipeError):
            self._input.close()
        try:
            self._srun.wait(_END_TIMEOUT_S)
        except subprocess.TimeoutExpired:
            self._srun.terminate()  # a node does not answer; the GPUs were released before
        self._log.close()
