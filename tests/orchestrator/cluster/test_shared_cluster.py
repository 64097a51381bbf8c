"""A cluster that Ray's own `ray start` has made, in namespaces with no route out."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path
from types import SimpleNamespace

import pytest

from tests.support.cluster import job
from tests.support.waiting import wait_until
from wattsweep.engines.ray.internals import ray_environment
from wattsweep_core.store.reader import open_run

pytestmark = pytest.mark.slow

AS_NOBODY = ("setpriv", "--reuid=nobody", "--regid=nogroup", "--clear-groups")
# Somebody else's work. It holds one GPU, and then says how many are free whenever it is asked.
OTHER_USER = """
import os, sys, ray
ray.init(address=sys.argv[1] + ":6379", _node_ip_address=sys.argv[1], log_to_driver=False)

@ray.remote(num_gpus=1, num_cpus=0)
class Holder:
    def gpu(self):
        return os.environ["CUDA_VISIBLE_DEVICES"]

holder = Holder.remote()
print(ray.get(holder.gpu.remote()), flush=True)
for _ in sys.stdin:
    print(int(ray.available_resources().get("GPU", 0)), flush=True)
"""


def start_stock_head(cluster, node):
    """With the variables that keep Ray from looking for other hosts, and nothing else of ours."""
    (private := cluster.folder / "r").mkdir()
    careful = ray_environment(private, node.env, cluster.token)
    subprocess.run(["chown", "-R", "nobody", private], check=True)
    kept = ("HOME", "RAY_TMPDIR", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "RAY_USAGE", "RAY_AUTH")
    env = node.env | {name: value for name, value in careful.items() if name.startswith(kept)}
    env |= {"PYTHONPATH": careful["PYTHONPATH"], "TMPDIR": str(private)}
    flags = ["--head", f"--node-ip-address={node.host.address}", "--include-dashboard=false"]
    flags += ["--num-gpus=3", "--num-cpus=0", "--object-store-memory=100000000"]
    # With the variable at 0, `ray start` would take loopback in place of the given address.
    start = (
        "import sys, ray._private.services as services, ray.scripts.scripts as scripts\n"
        f"services.node_ip_address_from_perspective = lambda *_: {node.host.address!r}\n"
        "scripts.main()"
    )
    said = node.folder / "ray.log"
    argv = node.argv(*AS_NOBODY, sys.executable, "-c", start, "start", *flags, "--block")
    with said.open("w") as log:
        head = subprocess.Popen(argv, env=env, cwd="/", stdout=log, stderr=log)
    wait_until(lambda: "--block" in said.read_text() or head.poll() is not None, 180)
    assert head.poll() is None, said.read_text()
    return head, env


@pytest.fixture(scope="module")
def stock(empty_cluster):
    """A head without privilege, the GPU that another user holds, and a count of the rest."""
    node = empty_cluster.add_node("stock", "--run-as", "nobody", gpus=3)
    head, env = start_stock_head(empty_cluster, node)
    argv = node.argv(*AS_NOBODY, sys.executable, "-c", OTHER_USER, node.host.address)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(argv, env=env, cwd="/", **pipes) as other:

        def free_gpus():
            print(file=other.stdin, flush=True)
            return int(other.stdout.readline())

        yield SimpleNamespace(node=node, held=int(other.stdout.readline()), free_gpus=free_gpus)
    node.host.kill()
    head.wait()


def sweep_of_one_free_gpu(cluster, stock, *flags):
    """Its points. That GPU alone is kept from Ray's tasks, and only while the sweep lasts."""
    folder = Path(tempfile.mkdtemp(dir=cluster.folder))
    folder.chmod(0o755)
    wanted = [stock.node.gpus.uuids[gpu] for gpu in range(3) if gpu != stock.held][-1]
    command = job(f"until [ -e {folder}/go-on ]; do sleep 0.1; done", work=0.3)
    quick = ("--preset", "quick", "--max-time", "0.5s", "--lease", "60s", "--json")
    sweep = ("sweep", "--address", cluster.address, "--gpus", wanted, *flags, *quick)
    with cluster.running(*sweep, "--out", folder / "run", "--", *command) as running:
        running.wait_for((folder / "run" / "manifest.json").exists)
        wait_until(lambda: stock.free_gpus() == 1)
        (folder / "go-on").touch()
        done = running.finish(expect=None)  # it may be inconclusive
    wait_until(lambda: stock.free_gpus() == 2)
    assert json.loads(done.stdout)["state"] == "complete"
    assert "Ray's tasks hold 1 GPU" in done.stderr
    points = open_run(folder / "run").points
    assert {point.gpu_uuid for point in points} == {wanted}
    return points


def test_workers_without_privilege_observe_a_gpu_that_is_reserved(empty_cluster, stock):
    (point,) = sweep_of_one_free_gpu(empty_cluster, stock, "--observe")
    assert point.power_w > 100
    assert not stock.node.gpus.setter_calls()


def test_an_agent_beside_them_lends_its_privilege(empty_cluster, stock):
    node = stock.node
    node.launch(joins=True)
    node.wait_until_ready()
    points = sweep_of_one_free_gpu(empty_cluster, stock, "--core", 900)
    assert [point.achieved_core_mhz for point in points] == [1980, 900]
    assert not node.gpus.setter_calls(stock.held)
    assert node.is_as_found
