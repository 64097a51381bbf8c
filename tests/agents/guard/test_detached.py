"""The guard process: what ends it, and who may have one."""

import os
import signal
import subprocess
import sys
import threading
import time

import psutil
import pytest

from tests.support.guards import changing_agent, journal_path, owner_processes, send, state_dir
from tests.support.waiting import wait_until
from wattsweep_agents.guard import detached, list_claims
from wattsweep_core.errors import GpuBusyError, GpuError, LeaseExpiredError, RestoreError
from wattsweep_core.setting import Setting


def test_only_a_detached_process_calls_setters(gpus, open_guard):
    open_guard().apply(Setting(900))
    _, process = owner_processes(gpus.uuids[0])
    assert {call.pid for call in gpus.setter_calls()} == {process.pid}
    assert process.pid not in [child.pid for child in psutil.Process().children(recursive=True)]
    assert os.getsid(process.pid) not in (os.getsid(0), process.pid)
    assert {os.readlink(f"/proc/{process.pid}/fd/{n}") for n in range(3)} == {"/dev/null"}


def test_the_guard_loads_no_heavy_library():
    code = "import sys, wattsweep_agents.guard.process; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"numpy", "pyarrow", "ray", "pydantic"} & set(modules)


def test_the_journal_is_on_disk_before_the_setter_runs(gpus, open_guard):
    guard = open_guard()
    gpus.hang("nvmlDeviceSetGpuLockedClocks")
    applying = threading.Thread(target=guard.apply, args=[Setting(900)])
    applying.start()
    wait_until(journal_path(gpus.uuids[0]).exists)
    assert gpus.state(0).core_lock is None
    gpus.heal()
    applying.join()
    guard.close()
    assert [path.suffix for path in state_dir().iterdir()] == [".lock"]


@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM", "SIGHUP", "SIGKILL", "SIGSEGV"])
@pytest.mark.slow
def test_restores_when_the_agents_process_group_is_ended(gpus, found, name):
    with changing_agent(gpus) as (agent, guard):
        os.killpg(agent.pid, signal.Signals[name])
        wait_until(lambda: guard.has_ended)
        assert gpus.state(0) == found
        assert list_claims() == []


def test_restores_although_a_forked_child_holds_the_socket(gpus, found):
    with changing_agent(gpus, forks=True) as (agent, _):
        agent.kill()
        wait_until(lambda: gpus.state(0) == found)


@pytest.mark.slow
def test_restores_when_the_agent_is_stopped(gpus, found):
    with changing_agent(gpus, lease_s=2) as (agent, guard):
        send(agent, signal.SIGSTOP)
        wait_until(lambda: guard.has_ended)
        assert gpus.state(0) == found


def test_ignores_terminal_signals_but_restores_on_sigterm(gpus, found, open_guard):
    guard = open_guard()
    guard.apply(Setting(900))
    _, process = owner_processes(gpus.uuids[0])
    for number in (signal.SIGINT, signal.SIGHUP, signal.SIGQUIT, signal.SIGTSTP, signal.SIGUSR1):
        send(process, number)
    guard.check()
    send(process, signal.SIGTERM)
    wait_until(lambda: gpus.state(0) == found)
    with pytest.raises(LeaseExpiredError, match="SIGTERM"):
        guard.check()


@pytest.mark.slow
def test_renewals_hold_the_lease_through_a_slow_setter(gpus, open_guard):
    guard = open_guard(lease_s=2)
    gpus.hang("nvmlDeviceSetGpuLockedClocks", seconds=2.5)
    applying = threading.Thread(target=guard.apply, args=[Setting(900, None, 300)])
    applying.start()
    while applying.is_alive():
        guard.renew()
        applying.join(0.05)
    guard.check()
    assert gpus.state(0).power_limit_w == 300


def test_a_lease_that_ends_between_two_knobs_stops_the_second(gpus, found, open_guard):
    guard = open_guard(lease_s=0.5)
    gpus.hang("nvmlDeviceSetGpuLockedClocks", seconds=0.6)
    with pytest.raises(LeaseExpiredError, match=r"lease of 0\.5 s"):
        guard.apply(Setting(900, None, 300))
    assert not [call for call in gpus.setter_calls() if "Power" in call.function]
    assert gpus.state(0) == found


def test_a_late_renewal_does_not_revive_a_lease(gpus, found, open_guard):
    guard = open_guard(lease_s=1)
    guard.apply(Setting(900))
    _, process = owner_processes(gpus.uuids[0])
    send(process, signal.SIGSTOP)  # so that the renewal is there before it looks at the time
    time.sleep(1.1)
    guard.renew()
    send(process, signal.SIGCONT)
    with pytest.raises(LeaseExpiredError):
        guard.apply(Setting(1200))
    assert gpus.state(0) == found
    assert (1200, 1200) not in [call.arguments for call in gpus.setter_calls()]
    open_guard().apply(Setting(1200))
    guard.renew()
    guard.close()
    assert gpus.state(0).core_lock == (1200, 1200)


def test_the_agent_restores_unasked_when_its_guard_is_killed(gpus, found, open_guard):
    guard = open_guard()
    guard.apply(Setting(900, 1593, 300))
    owner_processes(gpus.uuids[0])[1].kill()
    wait_until(lambda: gpus.state(0) == found)
    with pytest.raises(LeaseExpiredError, match="killed"):
        guard.check()


@pytest.mark.slow
def test_the_agent_restores_when_a_setter_hangs(gpus, found, open_guard, monkeypatch):
    monkeypatch.setattr(detached, "SHORTEST_PATIENCE_S", 0)
    guard = open_guard(lease_s=2)
    gpus.hang("nvmlDeviceSetMemoryLockedClocks")
    for _ in range(10_000):
        guard.renew()
    with pytest.raises(LeaseExpiredError, match="hung"):
        guard.apply(Setting(900, 1593))
    assert gpus.setter_calls()
    assert gpus.state(0) == found


def test_a_failed_restore_keeps_the_journal_for_the_next_start(gpus, found, open_guard):
    guard = open_guard()
    guard.apply(Setting(900))
    gpus.fail("nvmlDeviceResetGpuLockedClocks", 999)
    for attempt in (guard.close, open_guard):
        with pytest.raises(RestoreError, match=rf"{gpus.uuids[0]}.*STILL CHANGED.*900 MHz"):
            attempt()
        assert journal_path(gpus.uuids[0]).exists()
    gpus.heal()
    open_guard()
    assert gpus.state(0) == found
    assert not journal_path(gpus.uuids[0]).exists()


def test_a_second_owner_is_told_of_the_first(gpus, open_guard):
    with changing_agent(gpus) as (agent, _):
        user = psutil.Process().username()
        with pytest.raises(GpuBusyError, match=rf"{user} \(pid {agent.pid}, `train.sh`, since 2"):
            open_guard()
        assert gpus.state(0).core_lock == (900, 900)
        open_guard(gpu=1).apply(Setting(1200))


def test_one_of_several_rivals_wins(gpus, open_guard):
    outcomes = []

    def compete():
        try:
            outcomes.append(type(open_guard()))
        except GpuBusyError as error:
            outcomes.append(type(error))

    rivals = [threading.Thread(target=compete) for _ in range(4)]
    for rival in rivals:
        rival.start()
    for rival in rivals:
        rival.join()
    assert (outcomes.count(detached.DetachedGuard), outcomes.count(GpuBusyError)) == (1, 3)


def test_a_command_cannot_write_escapes_to_other_terminals(open_guard):
    open_guard(owner="a\x1b[2Jb\n" + "x" * 100_000)
    (claim,) = list_claims()
    assert claim.message.isprintable()
    assert len(claim.message) < 600


def test_a_guard_that_cannot_start_says_why(open_guard, monkeypatch):
    monkeypatch.setattr(sys, "executable", "/no/such/python")
    with pytest.raises(GpuError, match=r"did not start.*/no/such/python"):
        open_guard()
