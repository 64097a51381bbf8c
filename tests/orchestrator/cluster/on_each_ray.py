"""Two nodes on the Ray that `make rays` has put first on the path. CI leaves this out."""

import os
from importlib.metadata import version

import pytest

from tests.support.altered_ray import WITHOUT_OPTIONAL_HOOKS, altered_ray_env
from tests.support.cluster import Cluster, job
from tests.support.network import ConnectionTrace
from wattsweep_core.point import Status
from wattsweep_core.store.reader import open_run


def test_the_ray_is_the_one_that_was_asked_for():
    assert version("ray") == os.environ["WATTSWEEP_TEST_RAY"]


@pytest.mark.parametrize("optional_hooks", [True, False], ids=["all hooks", "required hooks"])
def test_two_nodes_ask_for_the_token_share_a_sweep_and_contact_nobody_else(optional_hooks):
    with Cluster() as cluster:
        if not optional_hooks:
            cluster.env |= altered_ray_env(cluster.folder / "ray", WITHOUT_OPTIONAL_HOOKS)
        traces = {name: ConnectionTrace(cluster.folder / f"{name}.trace") for name in "abc"}
        for name in "ab":
            cluster.add_node(name, "--run-as", "nobody").wrapper = traces[name].wrapper
        cluster.start()

        out = cluster.folder / "run"
        plan = ("--core", "600:max:6", "--preset", "quick", "--max-time", "0.5s", "--out", out)
        sweep = ("sweep", "--address", cluster.address, *plan, "--", *job(work=0.1))
        refused = cluster.run(*sweep, env={"WATTSWEEP_TOKEN": "w" * 32}, expect=2)
        assert "refused the token" in refused.stderr
        cluster.run(*sweep, wrapper=traces["c"].wrapper)

        points = open_run(out).points
        assert all(point.status is Status.OK for point in points)
        assert len({point.core_mhz for point in points if not point.is_default}) == 6
        assert {point.node for point in points} == {"a", "b"}
        assert all(node.is_as_found for node in cluster.nodes)
        hosts = [cluster.login.address, *(node.host.address for node in cluster.nodes)]
        for trace in traces.values():
            trace.assert_reached_only(*hosts)
        assert traces["a"].started("/dashboard.py") != optional_hooks
