"""`apply` and `revert` on a selection of a real Ray cluster."""

import pytest

pytestmark = pytest.mark.slow


def test_each_node_is_set_from_its_own_site_config_or_none_is(empty_cluster):
    cluster = empty_cluster
    for name, gpus, mhz in (("n1", 1, 1200), ("n2", 2, 9000)):
        config = cluster.folder / f"{name}.toml"
        config.write_text(f"[profiles.eco.all]\ncore_mhz = {mhz}")
        cluster.add_node(name, gpus=gpus, env={"WATTSWEEP_SITE_CONFIG": str(config)})
    cluster.start()
    n1, n2 = cluster.nodes
    at = ("--address", cluster.address)

    assert "On n2: " in cluster.run("apply", "--profile", "eco", *at, expect=2).stderr
    assert n1.gpus.setter_calls() == n2.gpus.setter_calls() == []

    config.write_text("[profiles.eco.all]\ncore_mhz = 900")
    n2.gpus.fail("nvmlDeviceSetGpuLockedClocks", 999, gpu=1)
    assert n2.gpus.uuids[1] in cluster.run("apply", "--profile", "eco", *at, expect=3).stderr
    locks = [state.core_lock for node in cluster.nodes for state in node.states()]
    assert locks == [(1200, 1200), (900, 900), None]

    cluster.run("revert", *at, "--nodes", "n2")
    assert n2.states() == n2.found
    assert n1.gpus.state(0).core_lock == (1200, 1200)
