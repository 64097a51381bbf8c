"""Real guards on the stand-in library: agents that can be killed, and what they leave."""

import json
import os
import shutil
import signal
import subprocess
import sys
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest

from tests.support.commands import NOBODY
from tests.support.waiting import wait_until
from wattsweep_agents.guard.owner import ProcessId
from wattsweep_core.interpreter import package_roots

_AGENT = """
import os, sys, time
from wattsweep_agents.backends import hardware
from wattsweep_agents.guard import DetachedGuard
from wattsweep_core.setting import Setting

uuid, lease_s, forks = sys.argv[1:]
guard = DetachedGuard(hardware.open_reader(uuid).info, lease_s=float(lease_s), owner="train.sh")
guard.apply(Setting(900, 1593, 300))
if forks == "True" and os.fork() == 0:
    sys.stdin.read()
    os._exit(0)
print("changed", flush=True)
sys.stdin.read()
"""


def state_dir():
    return Path(os.environ["WATTSWEEP_STATE_DIR"])


def journal_path(uuid, folder=None):
    return (folder or state_dir()) / f"{uuid}.journal"


def owner_processes(uuid, folder=None):
    """The agent and the guard that hold a GPU, from the caller's own state folder."""
    record = json.loads(((folder or state_dir()) / f"{uuid}.owner").read_text())
    return ProcessId(**record["agent"]), ProcessId(**record["guard"])


def send(process, number):
    if not process.has_ended:
        with suppress(ProcessLookupError):
            os.kill(process.pid, number)


def kill_together(*processes):
    """As a dying container does: neither gets to notice the other's end."""
    for number in (signal.SIGSTOP, signal.SIGKILL):
        for process in processes:
            send(process, number)
    wait_until(lambda: all(process.has_ended for process in processes))


@contextmanager
def changing_agent(gpus, gpu=0, *, lease_s=600, forks=False):
    """A process that has changed all three knobs and never renews. Yields (agent, guard)."""
    arguments = [gpus.uuids[gpu], str(lease_s), str(forks)]
    env = {**os.environ, **gpus.env, "PYTHONPATH": os.pathsep.join(package_roots())}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    argv = [sys.executable, "-c", _AGENT, *arguments]
    with subprocess.Popen(argv, env=env, start_new_session=True, **pipes) as child:
        assert child.stdout.readline() == "changed\n"
        processes = owner_processes(gpus.uuids[gpu])
        try:
            yield processes
        finally:
            kill_together(*processes)


def leave_changed(gpus, gpu=0):
    with changing_agent(gpus, gpu):
        pass
    assert gpus.state(gpu).core_lock == (900, 900)


def as_nobody():
    """What to put before a command to run it as a user who can read all, and write nothing."""
    prefix = ["setpriv", f"--reuid={NOBODY.uid}", f"--regid={NOBODY.gid}", "--clear-groups"]
    prefix += ["--inh-caps=+dac_read_search", "--ambient-caps=+dac_read_search"]
    if os.geteuid() or not shutil.which("setpriv") or subprocess.run([*prefix, "true"]).returncode:
        pytest.skip("needs root and setpriv to become another user")
    return prefix
