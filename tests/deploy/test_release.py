"""Install, upgrade and uninstall on a real API server, which refuses what `helm lint` passes.

It also refuses a pod whose runtime class does not exist. The server takes long to start, and a
worker starts one for each file, so the tests of the GPU Operator's modes are here too.
"""

import json

import pytest

from tests.deploy.api_server import as_list, definition
from tests.deploy.chart import CHART, EVERYTHING, GOVERN, SWEEP, container, merged, render
from tests.support.waiting import wait_until

pytestmark = pytest.mark.slow

CUSTOM_KINDS = {
    "PodMonitor": "monitoring.coreos.com",
    "PrometheusRule": "monitoring.coreos.com",
    "RayCluster": "ray.io",
}
# What the Operator's chart has made by default since 25.10.
_POLICY = {"operator": {"runtimeClass": "nvidia"}, "cdi": {"enabled": True}}
VALUES = {"cluster": {"enabled": True}, "restorer": {"enabled": True}}
NRI = {"cdi": {"nriPluginEnabled": True}}
ALL_GPUS = "management.nvidia.com/gpu=all"
BY_CLASS = {"monitor": "nvidia", "restorer": "nvidia"}
BY_ANNOTATION = {"monitor": ALL_GPUS, "restorer": ALL_GPUS}


@pytest.fixture(scope="module")
def _operators(kubernetes):
    definitions = as_list(definition(*entry) for entry in CUSTOM_KINDS.items())
    kubernetes.kubectl("create", "--filename=-", stdin=definitions)
    wait_until(lambda: kubernetes.kubectl("api-resources").count("ray.io") == 1)
    wait_until(lambda: kubernetes.kubectl("api-resources").count("coreos.com") == 2)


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


def token(objects):
    return objects.one("Secret")["data"]["auth_token"]


def generations(objects):
    return [each["metadata"]["generation"] for each in objects.all("Deployment")]


def job_and_run(objects):
    job = objects.one("Job")
    (run,) = (e["value"] for e in container(job["spec"]["template"])["env"] if e["name"] == "RUN")
    return job["metadata"]["uid"], run


@pytest.mark.usefixtures("_operators")
def test_the_life_of_a_release(kubernetes):
    assert set(kubernetes.deploy("life").pods) == {"monitor"}

    first = kubernetes.deploy("life", EVERYTHING)
    assert set(first.pods) == {"monitor", "restorer", "head", "agent", "sweep"}
    assert len(kubernetes.objects("life", "podmonitors,prometheusrules")) == 2
    job, run = job_and_run(first)

    # Nothing is restarted, and nothing is measured again.
    same = kubernetes.deploy("life", EVERYTHING)
    assert (token(same), generations(same)) == (token(first), [1, 1])
    assert job_and_run(same) == (job, run)

    # The server refuses to edit a Job, so another one takes over the run.
    newer = kubernetes.deploy("life", merged(EVERYTHING, {"image": {"tag": "next"}}))
    assert token(newer) == token(first)
    assert job_and_run(newer)[0] != job
    assert job_and_run(newer)[1] == run

    other = kubernetes.deploy("life", merged(EVERYTHING, {"sweep": {"plan": {"core": 900}}}))
    assert job_and_run(other)[1] != run

    kubernetes.kubectl("delete", "secret", "wattsweep-token", "--namespace=life")
    rotated = kubernetes.deploy("life", EVERYTHING)
    assert token(rotated) != token(first)
    assert generations(rotated) == [generation + 1 for generation in generations(other)]

    kubernetes.helm("uninstall", "wattsweep", "--namespace=life")
    (left,) = kubernetes.objects("life")
    assert left["kind"] == "PersistentVolumeClaim"
    adopted = kubernetes.deploy("life", SWEEP).one("PersistentVolumeClaim")
    assert adopted["metadata"]["uid"] == left["metadata"]["uid"]


@pytest.mark.usefixtures("_operators")
def test_kuberay_takes_the_place_of_the_deployments_under_the_longest_name(kubernetes):
    values = merged(EVERYTHING, {"cluster": {"kuberay": True, "existingSecret": "mine"}})
    release = "1." + "x" * 51
    objects = kubernetes.deploy("kuberay", values, release, "rayclusters,deployments,secrets")
    (cluster,) = objects
    assert len(cluster["metadata"]["name"]) <= 53  # KubeRay's limit
    assert cluster["metadata"]["annotations"]["ray.io/overwrite-container-cmd"] == "true"
    assert cluster["spec"]["authOptions"]["secretName"] == "mine"
    plain = render(merged(values, {"cluster": {"kuberay": False}}), release)
    for component, pod in objects.pods.items():
        # Or the operator would add its own, which ask a dashboard that does not run.
        assert {"livenessProbe", "readinessProbe"} <= set(container(pod))
        assert container(pod)["command"] == container(plain.pods[component])["command"]
        assert container(pod)["env"] == container(plain.pods[component])["env"]


def test_the_server_takes_the_other_pods_too(kubernetes):
    agents = {"setClocks": False, "siteConfig": "[access]\nusers = [0]"}
    values = {"monitor": {"owners": True, "hostPower": True}, "agents": agents}
    values |= {"daemon": {"enabled": True}, "cluster": {"enabled": True}}
    objects = kubernetes.deploy("others", merged(GOVERN, values))
    assert set(objects.pods) == {"monitor", "daemon", "server", "head", "agent"}


def test_pod_security_objects_only_to_what_the_docs_name(kubernetes):
    labels = {"pod-security.kubernetes.io/enforce": "restricted"}
    namespace = {"kind": "Namespace", "metadata": {"name": "strict", "labels": labels}}
    kubernetes.kubectl("create", "--filename=-", stdin={"apiVersion": "v1", **namespace})

    def create(templates, **options):
        pods = (
            {"apiVersion": "v1", "kind": "Pod", **template, "metadata": {"generateName": "p"}}
            for template in templates
        )
        flags = ("--filename=-", "--namespace=strict", "--dry-run=server")
        return kubernetes.kubectl("create", *flags, stdin=as_list(pods), **options)

    simulated = {
        "monitor": {"simulate": "a100x4"},
        "agents": {"gpusPerNode": 0},
        "sweep": {"plan": {"simulate": "a100x4"}},
    }
    assert create(render(merged(SWEEP, simulated)).pods.values()).count("created") == 4
    real = render(SWEEP).pods
    objection = create([real["monitor"]], succeeds=False).partition('"restricted:latest": ')[2]
    assert objection.startswith("restricted volume types")
    assert "), " not in objection
    assert "SYS_ADMIN" in create([real["agent"]], succeeds=False)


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
    assert requests(kubernetes.deploy("alices", VALUES)) == {}
    gpu_operator({})
    role = ("--clusterrole=cluster-admin", "--user=alice", "--namespace=alices")
    kubernetes.kubectl("create", "rolebinding", "alice", *role)
    upgrade = (
        "upgrade",
        "wattsweep",
        CHART,
        "-n",
        "alices",
        "--reuse-values",
        "--kube-as-user=alice",
    )
    set_monitors_ready(kubernetes, "alices", 2)
    kubernetes.helm(*upgrade)
    assert requests(kubernetes.objects("alices")) == {}

    set_monitors_ready(kubernetes, "alices", 1)
    assert "set gpuOperator to cdi, nri or none" in kubernetes.helm(*upgrade, succeeds=False)
    kubernetes.helm(*upgrade, "--set=gpuOperator=cdi")
    assert requests(kubernetes.objects("alices")) == BY_CLASS

    # Monitors that work because of the class must keep it.
    set_monitors_ready(kubernetes, "alices", 2)
    assert requests(kubernetes.deploy("alices", VALUES)) == BY_CLASS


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
