"""No process of a job survives the death of its agent, or of its reaper."""

import os
import signal
import subprocess
import sys
from contextlib import contextmanager, suppress

import psutil
import pytest

from tests.support.commands import living, unruly_pids, unruly_tree
from tests.support.waiting import wait_until
from wattsweep_core.errors import WorkloadFailedError
from wattsweep_core.interpreter import package_roots
from wattsweep_workloads.processes import Program, Supervisor

AGENT = """
import os, resource, sys
from wattsweep_workloads.processes import Program, Supervisor

resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
mode, scratch_file, *argv = sys.argv[1:]
supervisor = Supervisor(grace_s=0.1)
pid = supervisor.launch(Program(tuple(argv), os.environ, scratch_file=scratch_file))
if mode == "alone" or os.fork():
    print(pid, flush=True)
sys.stdin.read()
"""


@contextmanager
def running_agent(folder, mode="alone"):
    """The agent, the job's processes, and the reaper's two."""
    (folder / "scratch").touch()
    with subprocess.Popen(
        [sys.executable, "-c", AGENT, mode, folder / "scratch", *unruly_tree(folder / "pids")],
        env={**os.environ, "PYTHONPATH": os.pathsep.join([str(folder), *package_roots()])},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        start_new_session=True,
    ) as agent:
        keepers = psutil.Process(int(agent.stdout.readline())).parents()[:2]
        yield agent, unruly_pids(folder / "pids"), [reaper.pid for reaper in keepers]


def assert_all_end(*groups):
    wait_until(lambda: not any(map(living, groups)))


@pytest.mark.parametrize("name", ["SIGKILL", "SIGSEGV", "SIGTERM", "SIGHUP", "SIGINT"])
def test_a_signal_to_the_agents_group_ends_the_job(tmp_path, name):
    with running_agent(tmp_path) as (agent, job, keepers):
        os.killpg(agent.pid, signal.Signals[name])
        assert_all_end(job, keepers)
    assert not (tmp_path / "scratch").exists()


def test_killing_the_agent_with_all_its_children_as_ray_does(tmp_path):
    with running_agent(tmp_path) as (agent, job, keepers):
        for child in psutil.Process(agent.pid).children(recursive=True):
            child.kill()
        agent.kill()
        assert_all_end(job, keepers)


@pytest.mark.parametrize("has_pidfd", [True, False])
def test_a_fork_of_the_agent_that_holds_the_socket_does_not_keep_the_job(tmp_path, has_pidfd):
    if not has_pidfd:
        (tmp_path / "sitecustomize.py").write_text("import os; del os.pidfd_open")
    with running_agent(tmp_path, "forked") as (agent, job, keepers):
        agent.kill()
        assert_all_end(job, keepers)


@pytest.mark.parametrize("which", [0, 1])
def test_killing_the_agent_together_with_either_reaper(tmp_path, which):
    with running_agent(tmp_path) as (agent, job, keepers):
        os.kill(keepers[which], signal.SIGKILL)
        agent.kill()
        assert_all_end(job, keepers)


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGUSR1, signal.SIGHUP])
def test_what_a_batch_system_sends_to_every_process_does_not_end_the_reapers(tmp_path, number):
    with Supervisor() as supervisor:
        waiting = ("sh", "-c", f"until [ -e {tmp_path}/go ]; do sleep 0.05; done; exit 4")
        for reaper in psutil.Process(supervisor.launch(Program(waiting, os.environ))).parents()[:2]:
            reaper.send_signal(number)
        (tmp_path / "go").touch()
        assert supervisor.poll(None).code == 4


@pytest.mark.parametrize("how_many", [1, 2])
def test_a_killed_reaper_is_a_failure_and_is_replaced(tmp_path, how_many):
    with Supervisor(grace_s=0.1) as supervisor:
        pid = supervisor.launch(Program(unruly_tree(tmp_path / "pids"), os.environ))
        job = unruly_pids(tmp_path / "pids")
        assert job <= supervisor.process_ids()
        for reaper in reversed(psutil.Process(pid).parents()[:how_many]):
            reaper.kill()
        with pytest.raises(WorkloadFailedError, match="supervised the job was killed"):
            supervisor.poll(None)
        assert not living(job)

        supervisor.launch(Program(("true",), os.environ))
        assert supervisor.poll(None).code == 0


def test_a_reaper_that_died_while_idle_is_replaced():
    with Supervisor() as supervisor:
        pid = supervisor.launch(Program(("sleep", "600"), os.environ))
        keepers = psutil.Process(pid).parents()[:2]
        supervisor.end()
        for reaper in keepers:
            with suppress(psutil.NoSuchProcess):
                reaper.kill()
        assert_all_end([reaper.pid for reaper in keepers])
        supervisor.launch(Program(("true",), os.environ))
        assert supervisor.poll(None).code == 0
