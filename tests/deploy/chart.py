"""The chart, and Helm without a cluster."""

import json
import os
import subprocess
import tempfile
from pathlib import Path

import yaml

from tests.support.programs import program

ROOT = Path(__file__).parents[2]
CHART = ROOT / "helm" / "wattsweep"

SWEEP = {
    "cluster": {"enabled": True},
    "sweep": {"enabled": True, "plan": {"workloads": ["gemm"], "core": "600:max:12"}},
}
GOVERN = {
    "govern": {
        "enabled": True,
        "server": {"image": "vllm", "resources": {"limits": {"nvidia.com/gpu": 1}}},
        "slo": ["ttft:p99=1s"],
    }
}
EVERYTHING = {
    **SWEEP,
    "agents": {"siteConfig": "[baseline.all]\ncore_lock_mhz = [345, 1755]\n"},
    "restorer": {"enabled": True},
    "prometheus": {"podMonitor": True, "prometheusRule": True, "rulesConfigMap": True},
    "grafana": {"dashboards": True},
}


def merged(values, changes):
    both = {**values, **changes}
    for key, change in changes.items():
        if isinstance(change, dict) and isinstance(values.get(key), dict):
            both[key] = merged(values[key], change)
    return both


def run_tool(name, *arguments, stdin=None, kubeconfig=os.devnull, succeeds=True):
    """Its output, or its complaint. It gets none of the caller's settings, so no real cluster."""
    with tempfile.TemporaryDirectory() as home:
        done = subprocess.run(
            [program(name), *map(str, arguments)],
            input=json.dumps(stdin or {}),
            env={"KUBECONFIG": str(kubeconfig), "HOME": home},
            capture_output=True,
            text=True,
            timeout=180,
        )
    assert (done.returncode == 0) == succeeds, done.stdout + done.stderr
    return done.stdout if succeeds else done.stderr


def render(values=None, release="wattsweep", chart=CHART, namespace="default"):
    flags = (f"--namespace={namespace}", "--values=-")
    text = run_tool("helm", "template", release, chart, *flags, stdin=values)
    return Objects(filter(None, yaml.load_all(text, yaml.CSafeLoader)))


def refusal(values):
    return run_tool("helm", "template", CHART, "--values=-", stdin=values, succeeds=False)


class Objects(list):
    def all(self, kind):
        return [each for each in self if each["kind"] == kind]

    def one(self, kind, name_end=""):
        (found,) = (each for each in self.all(kind) if each["metadata"]["name"].endswith(name_end))
        return found

    @property
    def pods(self):
        """The pod templates, by component."""
        specs = [each.get("spec", {}) for each in self]
        for cluster in self.all("RayCluster"):
            specs += [cluster["spec"]["headGroupSpec"], *cluster["spec"]["workerGroupSpecs"]]
        templates = [spec["template"] for spec in specs if "template" in spec]
        return {t["metadata"]["labels"]["app.kubernetes.io/component"]: t for t in templates}

    def admit(self, source, target, port):
        """Whether the NetworkPolicies let TCP through. None is a pod in another namespace."""

        def fits(peer):
            if source is None:
                return peer == {"namespaceSelector": {}}
            return selects(peer.get("podSelector", {}), source)

        specs = [policy["spec"] for policy in self.all("NetworkPolicy")]
        applying = [spec for spec in specs if selects(spec["podSelector"], target)]
        return not applying or any(
            (not rule.get("from") or any(map(fits, rule["from"])))
            and any(entry.get("port", port) == port for entry in rule.get("ports") or [{}])
            for spec in applying
            for rule in spec.get("ingress", [])
        )


def selects(selector, pod):
    labels = pod["metadata"]["labels"]
    expressions = selector.get("matchExpressions", [])
    assert all(each["operator"] == "In" for each in expressions)
    return selector.get("matchLabels", {}).items() <= labels.items() and all(
        labels.get(each["key"]) in each["values"] for each in expressions
    )


def container(pod):
    """Ours. Only a governed server's pod has another, which comes first."""
    return pod["spec"]["containers"][-1]
