import pytest

from tests.deploy.api_server import api_server, as_list, definition
from tests.deploy.chart import merged
from tests.support.waiting import wait_until

# What the Operator's chart has made by default since 25.10.
_POLICY = {"operator": {"runtimeClass": "nvidia"}, "cdi": {"enabled": True}}


@pytest.fixture(scope="package")
def kubernetes(tmp_path_factory):
    with api_server(tmp_path_factory.mktemp("kubernetes")) as server:
        yield server


@pytest.fixture
def gpu_operator(kubernetes):
    """Call it with changes to the ClusterPolicy's spec. It leaves the objects that NVIDIA's GPU
    Operator would: the policy, and the runtime class unless it is in NRI mode."""

    def apply(changes):
        spec = merged(_POLICY, changes)
        kubernetes.kubectl("delete", "clusterpolicies,runtimeclasses", "--all")
        status = {"namespace": "gpu-operator"}
        policy = {"apiVersion": "nvidia.com/v1", "kind": "ClusterPolicy", "status": status}
        items = [{**policy, "metadata": {"name": "cluster-policy"}, "spec": spec}]
        if not spec["cdi"].get("nriPluginEnabled"):
            name = spec["operator"]["runtimeClass"]
            kind = {"apiVersion": "node.k8s.io/v1", "kind": "RuntimeClass"}
            items.append({**kind, "metadata": {"name": name}, "handler": name})
        kubernetes.kubectl("create", "--filename=-", stdin=as_list(items))

    kind = definition("ClusterPolicy", "nvidia.com", "Cluster")
    kubernetes.kubectl("apply", "--filename=-", stdin=kind)
    wait_until(lambda: "nvidia.com" in kubernetes.kubectl("api-resources"))
    yield apply
    kubernetes.kubectl("delete", "clusterpolicies,runtimeclasses", "--all")
