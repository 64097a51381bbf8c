"""What values render to, and which are refused. It needs Helm alone."""

import itertools
import json
import re
import tomllib

import pytest
import yaml

from tests.deploy.chart import (
    CHART,
    EVERYTHING,
    GOVERN,
    ROOT,
    SWEEP,
    container,
    merged,
    refusal,
    render,
    run_tool,
    selects,
)
from tests.deploy.image import DOCKERFILE
from tests.support.scraping import promtool
from wattsweep.plans.plan import make_plan, options_of
from wattsweep.plans.plan_file import read_plan
from wattsweep_core.version import VERSION

SCHEMA = json.loads((CHART / "values.schema.json").read_text())
VALUES_TEXT = (CHART / "values.yaml").read_text()
DEFAULTS = yaml.safe_load(VALUES_TEXT)


def capabilities(pod):
    return container(pod)["securityContext"]["capabilities"].get("add", [])


def test_by_default_nothing_can_change_or_take_a_gpu():
    objects = render()
    assert sorted(each["kind"] for each in objects) == ["DaemonSet", "NetworkPolicy"]
    monitor = container(objects.pods["monitor"])
    assert monitor["securityContext"]["runAsNonRoot"]
    assert capabilities(objects.pods["monitor"]) == []
    assert all(mount["readOnly"] for mount in monitor["volumeMounts"])
    assert set(monitor["resources"]["limits"]) == {"memory"}


@pytest.mark.parametrize(
    ("agents", "privileged"),
    [({}, {"agent"}), ({"setClocks": False}, set()), ({"gpusPerNode": 0}, set())],
)
def test_sys_admin_is_only_where_clocks_are_set(agents, privileged):
    pods = render(merged(SWEEP, {"agents": agents, "sweep": {"plan": {"simulate": "t4"}}})).pods
    assert {name for name, pod in pods.items() if "SYS_ADMIN" in capabilities(pod)} == privileged
    for name in set(pods) - privileged:
        assert container(pods[name])["securityContext"]["runAsNonRoot"]


def test_agents_see_only_the_gpus_that_they_request():
    changes = {"agents": {"gpusPerNode": 8, "resources": {"limits": None}}}
    pods = render(merged(SWEEP, {**changes, "runtimeClassName": "nvidia"})).pods
    assert container(pods["agent"])["resources"]["limits"] == {"nvidia.com/gpu": 8}
    shown = {
        name: variable["value"]
        for name, pod in pods.items()
        for variable in container(pod)["env"]
        if variable["name"] == "NVIDIA_VISIBLE_DEVICES"
    }
    assert shown == {"monitor": "all", "head": "void", "sweep": "void"}
    assert "NVIDIA_VISIBLE_DEVICES=" not in DOCKERFILE
    assert {name for name in pods if "runtimeClassName" in pods[name]["spec"]} == {
        "monitor",
        "agent",
    }


def test_ray_is_closed_to_other_releases_and_metrics_can_be_closed_to_all():
    ours = render(merged(SWEEP, {"networkPolicy": {"metricsFrom": []}}))
    pods = ours.pods
    assert ours.admit(pods["sweep"], pods["head"], 6379)
    assert not ours.admit(render(SWEEP, "other").pods["sweep"], pods["head"], 6379)
    assert not ours.admit(pods["monitor"], pods["head"], 6379)
    assert not ours.admit(None, pods["monitor"], 9410)


def test_a_governed_server_is_reachable_and_gains_no_privilege():
    objects = render(merged(GOVERN, {"gpuOperator": "nri", "networkPolicy": {"metricsFrom": []}}))
    pod = objects.pods["server"]
    server, governor = pod["spec"]["containers"]
    assert server == {"name": "server", **GOVERN["govern"]["server"]}
    assert not any(key.endswith("Probe") for key in governor)
    assert list(pod["metadata"]["annotations"]) == ["nvidia.cdi.k8s.io/container.govern"]
    assert objects.admit(None, pod, 8000)
    assert not objects.admit(None, pod, 9411)


def test_the_plan_arrives_as_it_was_written(tmp_path):
    plan = {
        "command": ["python", "train.py", "--note", "no: {{ x }} ü\n#", 1000000, "010"],
        "core": "10:30:12",
        "power": [300, 412.5],
        "seed": 123456789012,
        "each_gpu": True,
    }
    files = {"mine.cu": "  // indented\n\tcode\n\n"}
    values = {**SWEEP, "sweep": {"enabled": True, "plan": plan, "files": files}}
    data = render(values).one("ConfigMap", "-plan")["data"]
    assert data["mine.cu"] == files["mine.cu"]
    (tmp_path / "plan.yaml").write_text(data["plan.yaml"])
    expected = make_plan({**plan, "command": list(map(str, plan["command"]))})
    assert read_plan(tmp_path / "plan.yaml", {}) == expected


def test_a_packaged_chart_carries_the_dashboards_and_alerts(tmp_path):
    run_tool("helm", "lint", "--strict", CHART, "--values=-", stdin=EVERYTHING)
    run_tool("helm", "package", CHART, "--destination", tmp_path)
    values = merged(EVERYTHING, {"prometheus": {"labels": {"release": "kps"}}})
    objects = render(values, chart=tmp_path / f"wattsweep-{VERSION}.tgz")
    boards = [m for m in objects.all("ConfigMap") if "grafana_dashboard" in m["metadata"]["labels"]]
    assert {name: text for board in boards for name, text in board["data"].items()} == {
        f"wattsweep-{path.name}": path.read_text() for path in (ROOT / "dashboards/json").iterdir()
    }
    alerts = (ROOT / "dashboards/alerts.yaml").read_text()
    assert objects.one("ConfigMap", "-alerts")["data"] == {"alerts.yaml": alerts}
    assert objects.one("PrometheusRule")["spec"] == yaml.safe_load(alerts)
    (tmp_path / "rules.json").write_text(json.dumps(objects.one("PrometheusRule")["spec"]))
    assert "SUCCESS" in promtool("check", "rules", tmp_path / "rules.json")

    scraper = objects.one("PodMonitor")
    assert scraper["metadata"]["labels"]["release"] == "kps"
    (endpoint,) = scraper["spec"]["podMetricsEndpoints"]
    scraped = {
        n: pod for n, pod in objects.pods.items() if selects(scraper["spec"]["selector"], pod)
    }
    assert set(scraped) == {"monitor", "agent", "sweep"}
    for pod in scraped.values():
        ports = {port["name"]: port["containerPort"] for port in container(pod)["ports"]}
        assert objects.admit(None, pod, ports[endpoint["port"]])


def test_an_unknown_key_is_refused_at_every_level():
    sections = [name for name, value in DEFAULTS.items() if value and isinstance(value, dict)]
    values = {"typo": 1, **{name: {f"typo_{name}": 1} for name in sections}}
    values["sweep"]["plan"] = {"typo_plan": 1}
    values["agents"]["resources"] = {"typo_resources": 1, "limits": {"typo_limits": 1}}
    named = set(re.findall(r"typo\w*", refusal(values)))
    assert named == {"typo", *(f"typo_{n}" for n in (*sections, "plan", "resources", "limits"))}


@pytest.mark.parametrize(
    ("changes", "advice"),
    [
        ({"cluster": {"enabled": False}}, "cluster.enabled=true"),
        ({"sweep": {"plan": {"workloads": []}}}, "sweep.plan.workloads"),
        ({"sweep": {"plan": {"command": "true"}}}, "either"),
        ({"sweep": {"minNodes": 2}}, "Raise agents.nodes"),
        ({"sweep": {"name": "../elsewhere"}}, "/sweep/name"),
        ({"sweep": {"files": {"plan.yaml": ""}}}, "plan.yaml"),
        ({"agents": {"gpusPerNode": 0}}, "sweep.plan.simulate"),
        ({"agents": {"gpusPerNode": 0}, "cluster": {"kuberay": True}}, "cluster.kuberay=false"),
        ({"agents": {"setClocks": False}}, "sweep.plan.observe=true"),
        ({"agents": {"runAs": 0}}, "/agents/runAs"),
        ({"image": {"repository": "localhost:5000/wattsweep:0.2"}}, "image.tag"),
        ({"agents": {"resources": {"limits": {"nvidia.com/gpu": 4}}}}, "agents.gpusPerNode"),
        ({"monitor": {"owners": True, "simulate": "t4"}}, "monitor.owners=false"),
        ({"govern": {"enabled": True, "slo": ["ttft:p99=1s"]}}, "govern.server.image"),
        ({"govern": {"enabled": True, "server": {"image": "vllm"}}}, "govern.slo"),
        ({"gpuOperator": "yes"}, "/gpuOperator"),
        ({"journalHostPath": "/"}, "/journalHostPath"),
    ],
)
@pytest.mark.slow
def test_what_cannot_work_is_refused_before_anything_starts(changes, advice):
    assert advice in refusal(merged(SWEEP, changes))


@pytest.mark.parametrize(("tag", "ending"), [("0.2", ":0.2"), ("sha256:0f1e", "@sha256:0f1e")])
def test_an_image_is_named_by_tag_or_digest(tag, ending):
    pods = render({"image": {"repository": "localhost:5000/wattsweep", "tag": tag}}).pods
    assert container(pods["monitor"])["image"] == f"localhost:5000/wattsweep{ending}"


def test_the_schema_knows_every_key_of_a_plan_that_a_job_can_use():
    set_by_the_chart = {"address", "slurm", "min_nodes", "token_file", "metrics", "engine"}
    need_a_local_file_or_gpu = {"replay", "profile"}
    known = SCHEMA["properties"]["sweep"]["properties"]["plan"]["properties"]
    assert set(known) == set(options_of("sweep")) - set_by_the_chart - need_a_local_file_or_gpu


def test_every_value_has_a_default_and_a_comment():
    sections = {name: own for name, own in SCHEMA["properties"].items() if name != "global"}
    assert set(sections) == set(DEFAULTS)
    for name, own in sections.items():
        assert "properties" not in own or set(own["properties"]) == set(DEFAULTS[name])
    lines = VALUES_TEXT.splitlines()
    for above, line in itertools.pairwise(lines):
        if re.match(r"  \w+:|\w+: ", line):
            assert above.lstrip().startswith("#"), line


def test_the_chart_and_the_image_keep_up_with_the_package():
    chart = yaml.safe_load((CHART / "Chart.yaml").read_text())
    assert chart["version"] == chart["appVersion"] == VERSION
    (ray,) = re.findall(r"^ray==(\d+\.\d+)", (ROOT / "constraints.txt").read_text(), re.MULTILINE)
    cluster = render({"cluster": {"enabled": True, "kuberay": True}}).one("RayCluster")
    assert cluster["spec"]["rayVersion"].startswith(f"{ray}.")

    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    packages = project["tool"]["hatch"]["build"]["targets"]["wheel"]["packages"]
    needed = {path.partition("/")[0] for path in packages} | {project["project"]["readme"]}
    copies = re.findall(r"^COPY (?!--from)(.*) \S+$", DOCKERFILE, re.MULTILINE)
    sent = re.findall(r"^!(.*)", (ROOT / ".dockerignore").read_text(), re.MULTILINE)
    assert needed <= set(" ".join(copies).split()) == set(sent)
