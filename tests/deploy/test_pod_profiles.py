"""Profiles by annotation: the chart's command and its account's token, on a real API server.

The daemon is a local process, since the pods of `kubelet.py` have no route to the server.
"""

import json
import os
import shutil
import signal
import subprocess
import tempfile
from contextlib import ExitStack
from pathlib import Path

import pyarrow.parquet as pq
import pytest

import wattsweep
from tests.deploy.chart import container
from tests.support.cli import cli_argv
from tests.support.pod_resources import PodResources
from tests.support.standin import StandIn
from tests.support.waiting import wait_until

pytestmark = pytest.mark.slow

SITE = """
jobs = { holdout = 0, namespaces = { team = "eco", private = "eco" } }
profiles = { eco.all.core_mhz = 1200, slow.all.core_mhz = 900 }
"""


@pytest.fixture(scope="module")
def release(kubernetes):
    for namespace in ("team", "private"):
        kubernetes.kubectl("create", "namespace", namespace)
    values = {"enabled": True, "profileNamespaces": ["team"]}
    return kubernetes.deploy("profiles", {"daemon": values, "agents": {"siteConfig": SITE}})


class Node:
    def __init__(self, kubernetes, release, folder, stack):
        self.gpus, self.folder = StandIn(folder / "nvml", 4), folder
        self.kubelet = stack.enter_context(PodResources(folder / "kubelet.sock"))
        self._kubernetes, self._stack, self._template = kubernetes, stack, release.pods["daemon"]
        account = self._template["spec"]["serviceAccountName"]
        token = kubernetes.kubectl("create", "token", account, "--namespace=profiles")
        (folder / "token").write_text(token)
        shutil.copy(kubernetes.certificate, folder / "ca.crt")
        (folder / "site.toml").write_text(release.one("ConfigMap", "site")["data"]["site.toml"])

    def start_daemon(self):
        own = container(self._template)
        words = [*own["command"][own["command"].index("daemon") :], *own["args"]]
        argv = cli_argv(*(word.replace("$(NODE_NAME)", "gpu-a") for word in words))
        argv += [f"--kubelet-socket={self.kubelet.socket}", f"--service-account={self.folder}"]
        env = {
            "KUBERNETES_SERVICE_HOST": self._kubernetes.host,
            "KUBERNETES_SERVICE_PORT": self._kubernetes.port,
            "WATTSWEEP_STATE_DIR": str(self.folder / "state"),
            "WATTSWEEP_SITE_CONFIG": str(self.folder / "site.toml"),
        }
        log = self._stack.enter_context((self.folder / "log").open("a"))
        daemon = subprocess.Popen(
            argv, env=os.environ | self.gpus.env | env, stdout=log, stderr=log
        )
        self._stack.enter_context(daemon)
        self._stack.callback(daemon.kill)
        return daemon

    def run_pod(self, pod, device_id, profile=None):
        namespace, name = pod.split("/")
        annotations = {"wattsweep/profile": profile} if profile else {}
        document = {
            "apiVersion": "v1",
            "kind": "Pod",
            "metadata": {"name": name, "namespace": namespace, "annotations": annotations},
            "spec": {"restartPolicy": "Never", "containers": [{"name": "main", "image": "job"}]},
        }
        self._kubernetes.kubectl("create", "--filename=-", stdin=document)
        self.kubelet.add(pod, device_id)

    def end_pod(self, pod, phase):
        namespace, name = pod.split("/")
        self.kubelet.remove(pod)
        patch = ("--subresource=status", "--patch", json.dumps({"status": {"phase": phase}}))
        self._kubernetes.kubectl("patch", "pod", name, "--namespace", namespace, *patch)

    def wait_for(self, condition):
        def holds():
            assert "Traceback" not in self.log, self.log
            return condition()

        return wait_until(holds, 120)

    def wait_for_clocks(self, *clocks_mhz):
        locks = [mhz and (mhz, mhz) for mhz in clocks_mhz]
        self.wait_for(lambda: [self.gpus.state(gpu).core_lock for gpu in range(4)] == locks)

    def rows_of(self, name):
        files = self.folder.glob("state/ledger/*.parquet")
        rows = (row for file in files for row in pq.ParquetFile(file).read().to_pylist())
        return [row for row in rows if row["job_name"] == name]

    @property
    def log(self):
        return (self.folder / "log").read_text()


@pytest.fixture
def node(kubernetes, release):
    with ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory(dir="/tmp"))  # short, for sockets
        yield Node(kubernetes, release, Path(folder), stack)


def test_a_pod_has_its_profile_until_it_ends_and_is_then_in_savings(node):
    uuids = node.gpus.uuids
    node.run_pod("private/uninvited", uuids[2], "slow")
    node.run_pod("team/sharing", f"{uuids[3]}::0", "slow")
    node.run_pod("team/asks", uuids[0], "slow")
    node.run_pod("team/plain", uuids[1])
    node.start_daemon()
    node.wait_for_clocks(900, 1200, None, None)

    node.end_pod("team/asks", "Succeeded")
    node.wait_for_clocks(None, 1200, None, None)
    node.end_pod("team/plain", "Failed")
    node.run_pod("team/opts-out", uuids[1], "off")
    node.run_pod("team/misspelt", uuids[0], "sloww")
    node.wait_for(lambda: "has no profile 'sloww'" in node.log)
    node.wait_for_clocks(None, None, None, None)
    for name, outcome in (("asks", "completed"), ("plain", "failed")):
        (row,) = node.wait_for(lambda name=name: node.rows_of(name))
        assert (row["node"], row["outcome"], row["applied"]) == ("gpu-a", outcome, True)
        assert row["energy_j"] > 0
    (team,) = wattsweep.savings(node.folder / "state" / "ledger", by="namespace").rows
    assert (team.name, team.profile_jobs) == ("team", 2)
    assert not node.gpus.setter_calls(2)
    assert not node.gpus.setter_calls(3)


def test_no_profile_outlasts_its_pod_or_the_daemon(node):
    for gpu, name in enumerate(("goes", "stays")):
        node.run_pod(f"team/{name}", node.gpus.uuids[gpu])
    daemon = node.start_daemon()
    node.wait_for(lambda: node.log.count("has the profile eco") == 2)
    daemon.kill()
    daemon.wait()
    node.kubelet.remove("team/goes")
    daemon = node.start_daemon()
    node.wait_for(lambda: node.log.count("has the profile eco") == 3)
    node.wait_for_clocks(None, 1200, None, None)
    node.wait_for(lambda: node.log.count("ready") == 2)
    daemon.send_signal(signal.SIGTERM)
    daemon.wait(120)
    node.wait_for_clocks(None, None, None, None)
    assert [(row["outcome"], row["energy_j"]) for row in node.rows_of("goes")] == [
        ("partial", None)
    ]
    assert [row["outcome"] for row in node.rows_of("stays")] == ["partial", "partial"]


def test_the_daemon_may_only_get_pods_and_only_where_invited(kubernetes, release):
    def review(verb, resource, namespace):
        asked = {"verb": verb, "resource": resource, "namespace": namespace}
        user = "system:serviceaccount:profiles:wattsweep-daemon"
        document = {"apiVersion": "authorization.k8s.io/v1", "kind": "SubjectAccessReview"}
        document["spec"] = {"user": user, "resourceAttributes": asked}
        answer = kubernetes.kubectl("create", "--filename=-", "--output=json", stdin=document)
        return json.loads(answer)["status"]["allowed"]

    assert review("get", "pods", "team")
    assert not review("list", "pods", "team")
    assert not review("get", "pods", "private")
