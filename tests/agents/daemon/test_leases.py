"""What ends a lease that the daemon has given, and that the GPU is then put back."""

import os
import signal

import pytest

from tests.support.daemon import USERS, inner_pid
from tests.support.standin import SETTERS
from tests.support.waiting import wait_until

pytestmark = pytest.mark.slow


def test_a_change_is_journalled_logged_and_undone(node):
    before, carol = len(node.events()), node.holding("carol", gpu=1)
    assert node.states() == [node.found[0], ((900, 900), (1593, 1593), (1980, 2619), 300)]
    assert (node.state_dir / f"{node.gpus.uuids[1]}.journal").exists()
    assert carol.ask("close") == carol.ask("close") == "ok"
    assert node.is_as_found()
    events = [event for event in node.events()[before:] if event["uid"] == USERS["carol"]]
    assert [event["event"] for event in events] == ["claimed", "changing", "released"]
    assert events[1]["setting"] == {"core_mhz": 900, "mem_mhz": 1593, "power_limit_w": 300}
    assert {(e["gpu_uuid"], e["pid"]) for e in events} == {
        (node.gpus.uuids[1], inner_pid(carol.pid))
    }


def test_the_client_is_killed(node):
    node.holding("bob").end()
    wait_until(node.is_as_found)


def test_the_client_is_suspended_and_changes_nothing_when_it_wakes(node):
    bob = node.holding("bob", lease_s=4)
    bob.send(signal.SIGSTOP)
    wait_until(node.is_as_found)
    bob.send(signal.SIGCONT)
    assert "lease of 4 s was not renewed" in bob.ask("apply", 900)
    assert node.is_as_found()


@pytest.mark.parametrize(("number", "words"), [(9, "was killed"), (15, "was stopped")])
def test_the_daemon_ends_and_the_client_waits_for_the_next(node, number, words):
    bob = node.holding("bob")
    node.daemon.end(number)
    wait_until(node.is_as_found)
    assert words in bob.ask("check")
    assert bob.ask("close") == "ok"
    node.start_daemon()
    assert bob.ask("claim", node.gpus.uuids[0], 600) == bob.ask("apply", 900) == "ok"


def test_the_daemon_and_the_guard_die_together(node):
    bob, guard = node.holding("bob"), node.guard_pid()
    os.kill(guard, signal.SIGSTOP)
    node.daemon.end()
    os.kill(guard, signal.SIGKILL)
    assert "RestoreError" in (failure := bob.ask("close"))
    assert "STILL CHANGED: core clock 900 MHz" in failure
    node.start_daemon()
    assert node.is_as_found()
    assert "left by bob" in node.events("restored")[-1]["message"]
    assert bob.ask("close") == "ok"


def test_the_driver_refuses_the_restore_until_later(node):
    bob = node.holding("bob")
    node.gpus.fail(SETTERS, 999)
    bob.end()
    wait_until(lambda: any("STILL CHANGED" in e["message"] for e in node.events("failed")))
    node.gpus.heal()
    wait_until(node.is_as_found)


def test_another_user_starts_a_process_on_the_gpu(node):
    bob, carols = node.holding("bob"), inner_pid(node.start("sleep 600", user="carol").pid)
    node.gpus.add_process(carols)
    try:
        wait_until(node.is_as_found)
        assert "LeaseExpiredError" in (end := bob.ask("check"))
        assert "in use by carol" in end
    finally:
        node.gpus.remove_process(carols)


def test_a_faulty_config_ends_no_lease_but_another_users_process_still_does(node):
    bob, carol = node.holding("bob"), node.holding("carol", gpu=1)
    node.configure("[access]\n[access]")
    daves = inner_pid(node.start("sleep 600", user="dave").pid)
    node.gpus.add_process(daves)
    try:
        wait_until(lambda: node.gpus.state(0) == node.found[0])
        assert "in use by dave" in bob.ask("check")
        assert carol.ask("check") == "ok"
    finally:
        node.gpus.remove_process(daves)


def test_the_user_is_taken_out_of_the_config(node):
    bob, carol = node.holding("bob"), node.holding("carol", gpu=1)
    node.configure("[access]\nusers = ['carol']")
    wait_until(lambda: node.gpus.state(0) == node.found[0])
    assert "does not let bob" in bob.ask("check")
    assert carol.ask("check") == "ok"


def test_a_second_daemon_is_refused_and_so_is_a_user_who_starts_one(node):
    assert "already running" in node.run("wattsweep daemon", expect=1)
    assert "runs as root" in node.run("wattsweep daemon", user="bob", expect=1)
    node.holding("bob")
