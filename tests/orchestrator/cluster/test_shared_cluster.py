"""A cluster that Ray's own `ray start` has made, in namespaces with no route out."""

import json
import subprocess
import sys

import pytest

from tests.support.cluster import job
from tests.support.waiting import wait_until
from wattsweep.engines.ray.internals import ray_environment
from wattsweep_core.store.reader import open_run

pytestmark = pytest.mark.slow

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
    kept = ("HOME", "RAY_TMPDIR", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "RAY_USAGE", "RAY_AUTH")
    env = node.env | {name: value for name, value in careful.items() if name.startswith(kept)}
    env["PYTHONPATH"] = careful["PYTHONPATH"]
    flags = ["--head", f"--node-ip-address={node.host.address}", "--include-dashboard=false"]
    flags += ["--num-gpus=3", "--num-cpus=0", "--object-store-memory=100000000"]
    # With the variable at 0, `ray start` would take loopback in place of the given address.
    start = (
        "import sys, ray._private.services as services, ray.scripts.scripts as scripts\n"
        f"services.node_ip_address_from_perspective = lambda *_: {node.host.address!r}\n"
        "scripts.main()"
    )
    argv = node.host.argv(sys.executable, "-c", start, "start", *flags, "--block")
    with node.log.open("w") as log:
        node.process = subprocess.Popen(argv, env=env, stdout=log, stderr=log)
    wait_until(lambda: "--block" in node.log.read_text() or node.process.poll() is not None, 180)
    assert node.process.poll() is None, node.log.read_text()
    return env


def test_a_sweep_reserves_the_free_gpus_that_it_uses_and_leaves_the_others(empty_cluster):
    cluster, out = empty_cluster, empty_cluster.folder / "run"
    node = cluster.add_node("stock", gpus=3)
    env = start_stock_head(cluster, node) | {"PYTHONUNBUFFERED": "1"}
    argv = node.host.argv(sys.executable, "-c", OTHER_USER, node.host.address)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(argv, env=env, **pipes) as other:

        def free_gpus():
            print(file=other.stdin, flush=True)
            return int(other.stdout.readline())

        held = int(other.stdout.readline())
        wanted = [node.gpus.uuids[gpu] for gpu in range(3) if gpu != held][-1]
        go_on = cluster.folder / "go-on"
        command = job(f"until [ -e {go_on} ]; do sleep 0.1; done", work=0.6)
        flags = ("--gpus", wanted, "--core", 900, "--preset", "quick", "--max-time", "0.5s")
        sweep = ("sweep", "--address", cluster.address, *flags, "--lease", "60s", "--json")
        with cluster.running(*sweep, "--out", out, "--", *command) as running:
            running.wait_for((out / "manifest.json").exists)
            wait_until(lambda: free_gpus() == 1)
            go_on.touch()
            done = running.finish()
        wait_until(lambda: free_gpus() == 2)
    assert json.loads(done.stdout)["state"] == "complete"
    assert "Ray's tasks hold 1 GPU" in done.stderr
    points = open_run(out).points
    assert [(p.gpu_uuid, p.achieved_core_mhz) for p in points] == [(wanted, 1980), (wanted, 900)]
    assert not node.gpus.setter_calls(held)
    assert node.is_as_found
