"""The containers that ask the kubelet: the monitor with owners, and `govern` beside a server."""

import re
import tempfile
from contextlib import ExitStack, closing
from pathlib import Path

import pytest

from tests.deploy.chart import GOVERN, ROOT, container, merged, render
from tests.deploy.kubelet import Kubelet, in_network_of
from tests.support.llm_server import A100, LiveServer, Server
from tests.support.network import obstacle
from tests.support.pod_resources import PodResources
from tests.support.scraping import Scrape, promtool
from tests.support.skipping import skip_or_fail_in_ci
from tests.support.sysfs import StandInSysfs

pytestmark = pytest.mark.slow


@pytest.fixture
def stack():
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def install(tmp_path, stack):
    """Gives the kubelet of one node with two GPUs, and its socket, which only root may open."""
    if reason := obstacle():
        skip_or_fail_in_ci(reason)

    def install(namespace, values):
        objects = render(values, namespace=namespace)
        kubelet = Kubelet(tmp_path, objects, ["gpu-a"], {"gpus": 2, **A100})
        stack.enter_context(closing(kubelet))
        short = Path(stack.enter_context(tempfile.TemporaryDirectory(dir="/tmp")))
        link = kubelet.nodes[0].folder / "var/lib/kubelet/pod-resources"
        link.parent.mkdir(parents=True)
        link.symlink_to(short)
        return kubelet, stack.enter_context(PodResources(short / "kubelet.sock"))

    return install


def test_the_monitor_serves_pods_and_the_host_without_a_capability(install, stack):
    kubelet, pods = install("owners", {"monitor": {"owners": True, "hostPower": True}})
    (node,) = kubelet.nodes
    stack.enter_context(StandInSysfs(node.folder / "sys").with_rapl().running())
    pods.add("team/train", node.gpus.uuids[1])
    monitor = kubelet.start("monitor", node)
    assert container(monitor.template)["securityContext"]["capabilities"] == {"drop": ["ALL"]}
    monitor.wait_until_ready()
    for name, labels in (("gpu_owner", {"pod_name": "train", "index": "1"}), ("host", {})):
        monitor.wait_for(
            lambda name=name, labels=labels: Scrape(text=monitor.get()).value(
                f"{name}_energy_joules_total", node="gpu-a", **labels
            )
        )


def test_govern_changes_only_its_pods_gpu_and_puts_it_back(install, stack):
    kubelet, pods = install("govern", merged(GOVERN, {"govern": {"slo": ["ttft:p99=30s"]}}))
    (node,) = kubelet.nodes
    found = node.gpus.state(1)
    pod = kubelet.create("server", node)
    pods.add("team/train", node.gpus.uuids[0])
    pods.add(f"govern/{pod.name}", node.gpus.uuids[1])
    server = LiveServer(Server(), node.gpus, gpus=(1,))
    in_network_of(pod.host, lambda: stack.enter_context(server))
    arguments = container(pod.template)["args"]
    arguments[arguments.index("--metric-url=http://127.0.0.1:8000/metrics")] = (
        f"--metric-url={server.url}"
    )
    pod.start()

    def is_changed():
        assert "not governed" not in pod.log, pod.log
        return node.gpus.state(1) != found

    pod.wait_for(is_changed)
    page = Scrape(text=pod.get())
    assert sum(page.values("govern_state", source="nvml")) == 1
    assert promtool("check", "metrics", stdin=page.text) == ""
    documented = re.findall(r"`wattsweep_(\w+)", (ROOT / "docs/metrics.md").read_text())
    assert page.names() <= set(documented)
    pod.terminate()
    assert node.gpus.state(1) == found
    assert node.gpus.setter_calls(gpu=0) == []


def test_govern_leaves_a_shared_gpu_alone_and_its_container_stays_up(install):
    kubelet, pods = install("govern-shared", GOVERN)
    (node,) = kubelet.nodes
    pods.add("team/train", f"{node.gpus.uuids[0]}::0")
    pods.add("govern-shared/server-0", f"{node.gpus.uuids[0]}::1")
    pod = kubelet.start("server", node)
    pod.wait_for(lambda: "not governed" in pod.log)
    assert "one that other pods use" in pod.log
    pod.terminate()
    assert node.gpus.setter_calls() == []
