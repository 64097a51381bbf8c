"""How pods that request no GPU ask for the driver, on a real API server.

The server itself refuses a pod whose runtime class does not exist.
"""

import json

import pytest

from tests.deploy.api_server import as_list
from tests.deploy.chart import CHART, render

pytestmark = pytest.mark.slow

VALUES = {"cluster": {"enabled": True}, "restorer": {"enabled": True}}
NRI = {"cdi": {"nriPluginEnabled": True}}
ALL_GPUS = "management.nvidia.com/gpu=all"
BY_CLASS = {"monitor": "nvidia", "restorer": "nvidia"}
BY_ANNOTATION = {"monitor": ALL_GPUS, "restorer": ALL_GPUS}


def requests(objects):
    """The runtime class or CDI device that each pod asks for, if any."""
    asked = {}
    for name, pod in objects.pods.items():
        annotations = pod["metadata"].get("annotations", {})
        device = annotations.pop(f"nvidia.cdi.k8s.io/container.{name}", None)
        assert not any("cdi" in key for key in annotations)
        ways = filter(None, [pod["spec"].get("runtimeClassName"), device])
        asked[name] = " and ".join(ways)
    return {name: way for name, way in asked.items() if way}


def admit(kubernetes, namespace, objects, **options):
    pods = (
        {"apiVersion": "v1", "kind": "Pod", "metadata": {"generateName": "p"}, "spec": pod["spec"]}
        for pod in objects.pods.values()
    )
    flags = ("--filename=-", f"--namespace={namespace}", "--dry-run=server")
    return kubernetes.kubectl("create", *flags, stdin=as_list(pods), **options)


def set_monitors_ready(kubernetes, namespace, ready):
    status = json.dumps({"status": {"desiredNumberScheduled": 2, "numberReady": ready}})
    target = ("daemonset", "wattsweep-monitor", f"--namespace={namespace}", "--subresource=status")
    kubernetes.kubectl("patch", *target, "--type=merge", "--patch", status)


def test_an_upgrade_follows_the_operator_through_its_modes(kubernetes, gpu_operator):
    earlier = None
    for policy, expected in [
        ({"cdi": {"enabled": False}}, {}),  # under CRI-O its class then has no handler
        ({"operator": {"runtimeClass": "gpu"}}, {"monitor": "gpu", "restorer": "gpu"}),
        (NRI, BY_ANNOTATION),
    ]:
        gpu_operator(policy)
        if policy is NRI:
            assert "not found" in admit(kubernetes, "modes", earlier, succeeds=False)
        earlier = kubernetes.deploy("modes", VALUES)
        assert requests(earlier) == expected
        assert admit(kubernetes, "modes", earlier).count("created") == 4
    # Agents get their GPUs from the device plug-in, so no sweep was interrupted.
    assert [each["metadata"]["generation"] for each in earlier.all("Deployment")] == [1, 1]


def test_a_namespace_that_nri_bars_is_told_so(kubernetes, gpu_operator):
    allowed = {"name": "NRI_MANAGEMENT_CDI_DEVICE_NAMESPACES", "value": "other, allowed"}
    gpu_operator({**NRI, "toolkit": {"env": [{"name": "EMPTY"}, allowed]}})
    for namespace, is_barred in (("allow", True), ("allowed", False), ("gpu-operator", False)):
        output = kubernetes.helm("install", "w", CHART, "-n", namespace, "--dry-run=server")
        assert (f"Add {namespace} to NRI_MANAGEMENT" in output) == is_barred


def test_a_release_that_works_needs_no_rights_beyond_its_namespace(kubernetes, gpu_operator):
    assert requests(kubernetes.deploy("team", VALUES)) == {}
    gpu_operator({})
    role = ("--clusterrole=cluster-admin", "--user=alice", "--namespace=team")
    kubernetes.kubectl("create", "rolebinding", "alice", *role)
    upgrade = (
        "upgrade",
        "wattsweep",
        CHART,
        "-n",
        "team",
        "--reuse-values",
        "--kube-as-user=alice",
    )
    set_monitors_ready(kubernetes, "team", 2)
    kubernetes.helm(*upgrade)
    assert requests(kubernetes.objects("team")) == {}

    set_monitors_ready(kubernetes, "team", 1)
    assert "set gpuOperator to cdi, nri or none" in kubernetes.helm(*upgrade, succeeds=False)
    kubernetes.helm(*upgrade, "--set=gpuOperator=cdi")
    assert requests(kubernetes.objects("team")) == BY_CLASS

    # Monitors that work because of the class must keep it.
    set_monitors_ready(kubernetes, "team", 2)
    assert requests(kubernetes.deploy("team", VALUES)) == BY_CLASS


def test_what_the_values_name_wins_over_the_operator(kubernetes, gpu_operator):
    gpu_operator(NRI)
    objects = kubernetes.deploy("named", {**VALUES, "runtimeClassName": "mine"})
    assert requests(objects) == dict.fromkeys(["monitor", "restorer", "agent"], "mine")

    gpu_operator({})
    by_hand = {"podAnnotations": {"nvidia.cdi.k8s.io/container.monitor": ALL_GPUS}}
    assert requests(kubernetes.deploy("named", by_hand)) == {"monitor": ALL_GPUS}


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ({}, {}),
        ({"gpuOperator": None}, {}),
        ({"gpuOperator": "none"}, {}),
        ({"gpuOperator": "cdi"}, BY_CLASS),
        ({"gpuOperator": "nri", "podAnnotations": {"team": "a"}}, BY_ANNOTATION),
        ({"gpuOperator": "nri", "monitor": {"simulate": "t4"}}, {"restorer": ALL_GPUS}),
        ({"gpuOperator": "cdi", "monitor": {"simulate": "t4"}}, {"restorer": "nvidia"}),
    ],
)
def test_without_a_cluster_to_ask_the_value_decides(values, expected):
    assert requests(render({**VALUES, **values})) == expected
