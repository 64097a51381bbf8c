"""Install, upgrade and uninstall on a real API server, which refuses what `helm lint` passes."""

import pytest

from tests.deploy.api_server import as_list, definition
from tests.deploy.chart import EVERYTHING, SWEEP, container, merged, render
from tests.support.waiting import wait_until

pytestmark = pytest.mark.slow

CUSTOM_KINDS = {
    "PodMonitor": "monitoring.coreos.com",
    "PrometheusRule": "monitoring.coreos.com",
    "RayCluster": "ray.io",
}


@pytest.fixture(scope="module")
def _operators(kubernetes):
    definitions = as_list(definition(*entry) for entry in CUSTOM_KINDS.items())
    kubernetes.kubectl("create", "--filename=-", stdin=definitions)
    wait_until(lambda: kubernetes.kubectl("api-resources").count("ray.io") == 1)
    wait_until(lambda: kubernetes.kubectl("api-resources").count("coreos.com") == 2)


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
