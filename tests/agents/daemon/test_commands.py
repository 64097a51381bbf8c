"""A user without sudo types the ordinary commands on a node with a daemon."""

import json
import os
import shlex
import signal
import subprocess
import time

import pytest

from tests.support.daemon import ACCESS, USERS, Started, daemon_node, inner_pid
from tests.support.llm_server import A100, LiveServer, Server, poisson
from tests.support.sysfs import StandInSysfs
from tests.support.waiting import wait_until
from wattsweep_agents.daemon.client import Connection
from wattsweep_core.point import Status
from wattsweep_core.store.reader import open_run

pytestmark = pytest.mark.slow

QUICK = "--gpus 0 --preset quick --precision 90% --max-time 0.3s --lease 60s"


@pytest.fixture(scope="module")
def shared_node():
    """Its CPUs draw 200 W, and only root can read their counters."""
    hosts = []

    def add_rapl(node):
        node.sysfs.rmdir()
        hosts.append(StandInSysfs(node.sysfs).with_rapl())
        for counter in hosts[0].counters:
            counter.chmod(0o600)

    with daemon_node(prepare=add_rapl) as node, hosts[0].running():
        yield node


def job(node, **options):
    return shlex.join(node.gpus.job(**options))


def locked_mhz(node, since):
    calls = node.gpus.setter_calls()[since:]
    return {call.arguments[0] for call in calls if "SetGpuLocked" in call.function}


def test_run_sets_the_gpu_while_the_job_stays_the_users_own(node):
    script = f"id -u; wattsweep status; {job(node, work=0.1)}"
    output = node.run(
        f"wattsweep run --core 900 --gpus 1 -- sh -c {shlex.quote(script)}", user="bob"
    )
    assert str(USERS["bob"]) in output.splitlines()
    assert "held by a live run\n  bob, pid" in output
    assert "core clock 900 MHz (was unlocked)" in output


def test_a_sweep_on_ray_keeps_to_the_sites_bounds(node):
    node.configure(f"{ACCESS}min_core_mhz = 1000")
    since = len(node.gpus.setter_calls())
    command = f"wattsweep sweep {QUICK} --core min --out swept -- {job(node, work=0.1)}"
    assert "allows core clocks from 1000 MHz" in node.run(command, user="bob")
    assert locked_mhz(node, since) == {1005}
    assert {point.status for point in open_run(node.home / "swept").points} == {Status.OK}
    refusal = node.run("wattsweep run --core 900 --gpus 0 -- true", user="bob", expect=2)
    assert "1005 to 1980 MHz" in refusal


def test_tune_searches_between_the_sites_minimum_and_a_lasting_setting(node):
    node.configure(f"{ACCESS}min_core_mhz = 1000")
    node.run("wattsweep apply --core 1500 --gpus 0")
    since = len(node.gpus.setter_calls())
    node.run(f"wattsweep tune {QUICK} --max-points 2 -- {job(node, work=0.1)}", user="carol")
    assert 1005 <= min(locked_mhz(node, since)) < max(locked_mhz(node, since)) == 1500
    assert node.gpus.state(0).core_lock == (1500, 1500)
    bob = node.holding("bob", setting=(1200,))
    assert "from 1005 to 1500 MHz" in bob.ask("apply", 1515)
    bob.end()
    assert "needs root" in node.run("wattsweep revert", user="bob", expect=1)
    node.run("wattsweep revert")


def test_a_user_who_is_not_admitted_is_told_so_before_the_job_starts(node):
    output = node.run("wattsweep run --core 900 -- touch ran", user="dave", expect=1)
    assert "does not let dave" in output
    assert not (node.home / "ran").exists()


@pytest.mark.parametrize(("user", "severity"), [("bob", "ok"), ("dave", "warning")])
def test_doctor_tells_whether_the_daemon_admits_the_user(node, user, severity):
    findings = json.loads(node.run("wattsweep doctor --json", user=user))["findings"]
    (finding,) = (each for each in findings if each["check"] == "privilege")
    assert (finding["severity"], "daemon" in finding["detail"]) == (severity, True)


def test_host_energy_is_measured_for_admitted_users_alone(node):
    def host_power_w(user):
        command = f"wattsweep measure --json --gpus 0 -- {job(node, seconds=2)} 2>/dev/null"
        return json.loads(node.run(command, user=user))["points"][0]["host_power_w"]

    assert host_power_w("bob") == pytest.approx(200, rel=0.25)
    assert host_power_w("dave") is None


def test_no_number_of_connections_reads_the_host_more_than_ten_times_a_second(node):
    with node.activate():
        connections = [Connection() for _ in range(4)]
    started_s, seen = time.monotonic(), set()
    while len(seen) < 6:
        seen |= {connection.require("host", 60)["energy_j"] for connection in connections}
    assert time.monotonic() - started_s >= 0.4
    for connection in connections:
        connection.close()


def test_a_persistent_setting_is_back_once_the_daemon_has_started_after_a_reboot(node):
    node.run("wattsweep apply --power 300 --persist --gpus 1")
    node.daemon.end()
    record = node.state_dir / f"{node.gpus.uuids[1]}.lasting"
    record.write_text(json.dumps(json.loads(record.read_text()) | {"boot_id": "an earlier boot"}))
    node.gpus.set(gpu=1, power_limit_w=500)
    node.start_daemon()
    assert node.gpus.state(1).power_limit_w == 300

    node.gpus.set(gpu=1, power_limit_w=500)
    (event,) = wait_until(lambda: node.events("overwritten"))
    assert "The power limit is 500 W, not 300 W." in event["message"]
    node.run("wattsweep revert")


def test_the_job_goes_on_when_the_daemon_is_killed(node):
    script = "touch started; until test -e go-on; do sleep 0.1; done; touch finished"
    run = node.start(f"wattsweep run --core 900 --gpus 0 -- sh -c '{script}'", user="bob")
    wait_until((node.home / "started").exists, 180)
    node.daemon.end()
    wait_until(node.is_as_found)
    node.start_daemon()
    (node.home / "go-on").touch()
    assert run.popen.wait(180) == 0
    assert (node.home / "finished").exists()


@pytest.fixture
def a100_node():
    properties = {name: value for name, value in A100.items() if name != "name"}
    with daemon_node(1, prepare=lambda node: node.gpus.set(**properties)) as node:
        yield node


def test_govern_sets_the_gpu_of_the_users_own_server(a100_node):
    node = a100_node
    # The server runs in this process, and the driver lists it as a process of bob's.
    bobs = inner_pid(node.start("sleep 600", user="bob").pid)
    node.gpus.set(pid_offset=bobs - os.getpid())
    server = Server(traffic=poisson(6, 600, prompt=200, output=15))
    with LiveServer(server, node.gpus) as live:
        command = f"exec wattsweep govern --metric-url {live.url} --slo e2e:mean=+50% --gpus 0"
        argv = [word for word in node.argv(command, "bob") if word != "--net"]  # our loopback
        govern = Started(argv, stdin=subprocess.DEVNULL)
        try:
            wait_until(lambda: node.gpus.state(0).core_lock or govern.popen.poll(), 180)
            assert node.gpus.state(0).core_lock
        finally:
            govern.end(signal.SIGTERM)
    assert node.gpus.state(0).core_lock is None
    assert node.events("changing")[-1]["uid"] == USERS["bob"]
