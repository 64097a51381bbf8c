"""The containers of a rendered chart, run as local processes on the stand-in NVML library."""

import socket
import sys
from collections import Counter
from contextlib import ExitStack, closing
from pathlib import Path

import pytest

from tests.deploy.chart import container, merged, render
from tests.deploy.kubelet import Kubelet
from tests.support.guards import changing_agent
from tests.support.network import obstacle
from tests.support.scraping import Scrape
from tests.support.skipping import skip_or_fail_in_ci
from tests.support.standin import SETTERS
from wattsweep_agents.backends import hardware
from wattsweep_agents.daemon import client
from wattsweep_core.point import Status
from wattsweep_core.setting import Setting
from wattsweep_core.store.reader import open_run

pytestmark = pytest.mark.slow

# It runs only as the right user, with the plan's variables, and out of reach of the token.
# While there is a file named hold, it does not end under a changed clock.
CHECKED_JOB = f"""
test "$(id -u)" = 10001 && test "$PRICE" = '$(HOME) $$5' && test "$SECRET" = s3cret || exit 9
env | grep -q TOKEN && exit 8
test -k /tmp || test "$OBSERVING" || exit 7
while test -e /driver/hold && grep -qs requested /var/lib/wattsweep/*.journal; do sleep 1; done
exec {sys.executable} -IS /driver/job.py /driver/libnvidia-ml.so.1 --work 0.3
"""
VALUES = {
    "cluster": {"enabled": True},
    "restorer": {"enabled": True},
    "sweep": {
        "enabled": True,
        "env": [{"name": "SECRET", "value": "s3cret"}],
        "plan": {
            "command": ["sh", "-c", CHECKED_JOB],
            "env": ["PRICE=$(HOME) $$5", "SECRET"],
            "preset": "quick",
            "max_time": "1s",
            "lease": "60s",
        },
    },
}


@pytest.fixture
def install(tmp_path):
    if reason := obstacle():
        skip_or_fail_in_ci(reason)
    with ExitStack() as stack:

        def install(namespace, changes, nodes, **properties):
            objects = render(merged(VALUES, changes), namespace=namespace)
            return stack.enter_context(closing(Kubelet(tmp_path, objects, nodes, properties)))

        yield install


def run_folders(kubelet):
    return sorted(kubelet.claim("wattsweep-results").iterdir())


def sockets(pod):
    """(own port, peer's address) of each TCP socket. A listener's peer is None."""
    for table in ("tcp", "tcp6"):
        for row in Path(f"/proc/{pod.host.pid}/net/{table}").read_text().splitlines()[1:]:
            _, own, peer, state = row.split()[:4]
            address = socket.inet_ntoa(bytes.fromhex(peer.partition(":")[0][-8:])[::-1])
            yield int(own.partition(":")[2], 16), None if state == "0A" else address


def check_the_network_policies_fit_the_traffic(kubelet):
    by_address = {pod.address: pod for pod in kubelet.pods}
    seen = set()
    for pod in kubelet.pods:
        table = list(sockets(pod))
        listening = {port for port, peer in table if peer is None}
        for port, peer in table:
            if port in listening and peer in by_address and peer != pod.address:
                assert kubelet.objects.admit(by_address[peer].template, pod.template, port)
                seen.add((by_address[peer].name[:4], pod.name[:4]))
        exposed = {port for port in listening if kubelet.objects.admit(None, pod.template, port)}
        assert exposed == {"head": set(), "swee": {9411}}.get(pod.name[:4], {9410})
    assert {("agen", "head"), ("swee", "head"), ("swee", "agen"), ("head", "swee")} <= seen


def test_a_sweep_survives_the_loss_of_every_pod_and_leaves_the_gpus_as_found(install):
    clocks_mhz = [900, 1500]
    agents = {"nodes": 2, "siteConfig": "[baseline.all]\ncore_lock_mhz = [345, 1755]\n"}
    changes = {"agents": agents, "sweep": {"plan": {"core": clocks_mhz}}}
    kubelet = install("sweep", changes, ["gpu-a", "gpu-b"], core_lock_low=345, core_lock_high=1755)
    a, b = kubelet.nodes
    holds = [node.gpus.folder / "hold" for node in kubelet.nodes]
    for hold in holds:
        hold.touch()

    # In the worst order: the head's name does not even resolve yet.
    job, monitor = kubelet.start("sweep", a), kubelet.start("monitor", b)
    evicted, crashed = kubelet.start("agent", a), kubelet.start("agent", b)
    evicted.wait_for(lambda: "Waiting" in evicted.log)
    assert not evicted.passes("readinessProbe")
    head = kubelet.start("head", a)
    for pod in (monitor, head, evicted, crashed):
        pod.wait_until_ready()

    job.wait_for(lambda: not (a.is_as_found or b.is_as_found))
    assert Scrape(text=job.get()).value("run_points_done_total") == 2
    check_the_network_policies_fit_the_traffic(kubelet)
    for pod in (monitor, crashed):
        assert Scrape(text=pod.get()).value("gpu_changed", node="gpu-b", source="nvml") == 1

    crashed.kill()
    evicted.terminate()
    assert a.is_as_found, evicted.log
    assert not b.is_as_found
    assert Scrape(text=monitor.get()).value("gpu_left_changed", node="gpu-b") == 1
    job.kill()
    head.kill()
    for hold in holds:
        hold.unlink()
    (folder,) = run_folders(kubelet)
    kept = {point.trial_id for point in open_run(folder).points if point.status is Status.OK}
    assert len(kept) == 2

    crashed.start()
    crashed.wait_for(lambda: b.is_as_found)
    kubelet.start("head", b)
    kubelet.start("agent", a)
    job = kubelet.start("sweep", b)
    job.finish()

    assert run_folders(kubelet) == [folder]
    assert f"/results/{folder.name}" in job.log
    points = open_run(folder).points
    assert {point.status for point in points} == {Status.OK}
    assert kept < {point.trial_id for point in points}
    assert Counter(p.core_mhz for p in points if not p.is_default) == Counter(clocks_mhz)
    assert {point.node for point in points} == {"gpu-a", "gpu-b"}
    assert a.is_as_found
    assert b.is_as_found
    assert Scrape(text=monitor.get()).value("gpu_changed") == 0

    # As after an upgrade that changes the Job but not its plan.
    calls = len(a.gpus.setter_calls())
    again = kubelet.start("sweep", a)
    again.finish()
    assert "already complete" in again.log
    assert len(a.gpus.setter_calls()) == calls


def test_agents_without_privilege_observe(install):
    plan = {"observe": True, "env": [*VALUES["sweep"]["plan"]["env"], "OBSERVING=yes"]}
    changes = {"agents": {"setClocks": False}, "sweep": {"plan": plan}}
    kubelet = install("observe", changes, ["gpu-a"])
    (node,) = kubelet.nodes
    kubelet.start("head", node)
    kubelet.start("agent", node)
    kubelet.start("sweep", node).finish()
    (folder,) = run_folders(kubelet)
    (point,) = open_run(folder).points
    assert point.power_w > 100
    assert node.gpus.setter_calls() == []


def test_the_restorer_puts_back_what_a_vanished_agent_left(install, monkeypatch):
    kubelet = install("restorer", {"restorer": {"periodSeconds": 1}}, ["gpu-a"])
    (node,) = kubelet.nodes
    restorer = kubelet.start("restorer", node)
    monkeypatch.setenv("WATTSWEEP_STATE_DIR", str(node.folder / "var/lib/wattsweep"))
    with changing_agent(node.gpus):
        restorer.wait_for(lambda: "held" in restorer.log)
        assert not node.is_as_found
        restorer.wait_until_ready()
        node.gpus.fail(SETTERS, 999)
    restorer.wait_for(lambda: not restorer.passes("readinessProbe"))
    assert node.gpus.uuids[0] in restorer.log
    node.gpus.heal()
    restorer.wait_until_ready()
    assert node.is_as_found
    restorer.terminate()


@pytest.mark.parametrize("mode", ["cdi", "nri"])
def test_the_pods_get_a_driver_in_each_mode_of_the_gpu_operator(install, mode):
    kubelet = install(f"pods-{mode}", {"gpuOperator": mode}, ["gpu-a"])
    kubelet.runtime = mode
    monitor, restorer = (kubelet.start(name, kubelet.nodes[0]) for name in ("monitor", "restorer"))
    restorer.wait_until_ready()
    monitor.wait_until_ready()
    assert Scrape(text=monitor.get()).value("gpu_changed", node="gpu-a", source="nvml") == 0


def test_a_pod_without_a_driver_ends_and_says_why(install):
    kubelet = install("no-driver", {}, ["gpu-a"])
    kubelet.runtime = "without NVIDIA's toolkit"
    pods = [kubelet.start(name, kubelet.nodes[0]) for name in ("monitor", "restorer", "agent")]
    for pod in pods:
        assert pod.process.wait(120) == 1
        # The kubelet then shows the log's last 2,048 bytes in `kubectl describe pod`.
        assert container(pod.template)["terminationMessagePolicy"] == "FallbackToLogsOnError"
        for words in ("no NVIDIA driver", "gpuOperator", "runtimeClassName", "NRI_MANAGEMENT"):
            assert words in pod.log[-2048:]
        assert "docker" not in pod.log


def test_the_daemon_sets_a_gpu_for_an_admitted_user_until_its_pod_ends(install, monkeypatch):
    values = {"daemon": {"enabled": True}, "agents": {"siteConfig": "[access]\nusers = [0]"}}
    kubelet = install("daemon", values, ["gpu-a"])
    (node,) = kubelet.nodes
    daemon = kubelet.start("daemon", node)
    daemon.wait_for(lambda: "Admitted: 0" in daemon.log)
    monkeypatch.chdir(node.folder)  # the socket's whole path would be too long
    monkeypatch.setattr(client, "daemon_socket", lambda: Path("var/lib/wattsweep/daemon.sock"))
    with node.gpus.activate():
        gpu = hardware.open_reader(node.gpus.uuids[0]).info
    guard = client.DaemonGuard(gpu, lease_s=600, owner="test")
    guard.apply(Setting(900))
    assert node.gpus.state(0).core_lock == (900, 900)
    daemon.terminate()
    guard.close()
    assert node.is_as_found
