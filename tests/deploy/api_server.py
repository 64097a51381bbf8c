"""A real kube-apiserver and etcd on loopback. There are no controllers, so no pods."""

import json
import secrets
import ssl
import subprocess
import time
import urllib.request
from contextlib import ExitStack, contextmanager

from tests.deploy.chart import CHART, Objects, run_tool
from tests.support.programs import program
from tests.support.scraping import free_address
from tests.support.waiting import wait_until

_KINDS = "daemonsets,deployments,jobs,services,configmaps,secrets,pvc,networkpolicies"


def as_list(items):
    return {"apiVersion": "v1", "kind": "List", "items": list(items)}


def definition(kind, group, scope="Namespaced"):
    """The operator's kind without its schema."""
    plural = f"{kind.lower()}s".replace("policys", "policies")
    schema = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
    version = {"name": "v1", "served": True, "storage": True, "schema": {"openAPIV3Schema": schema}}
    names = {"kind": kind, "plural": plural}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{plural}.{group}"},
        "spec": {"group": group, "names": names, "scope": scope, "versions": [version]},
    }


class ApiServer:
    def __init__(self, kubeconfig):
        self._kubeconfig = kubeconfig
        cluster = json.loads(kubeconfig.read_text())["clusters"][0]["cluster"]
        self.host, self.port = cluster["server"].removeprefix("https://").split(":")
        self.certificate = cluster["certificate-authority"]

    def kubectl(self, *arguments, **options):
        return run_tool("kubectl", *arguments, kubeconfig=self._kubeconfig, **options)

    def helm(self, *arguments, **options):
        return run_tool("helm", *arguments, kubeconfig=self._kubeconfig, **options)

    def deploy(self, namespace, values=None, release="wattsweep", kinds=_KINDS):
        """Installs or upgrades, and returns what the server then holds."""
        place = ("--namespace", namespace, "--create-namespace")
        self.helm("upgrade", "--install", release, CHART, *place, "--values=-", stdin=values)
        return self.objects(namespace, kinds)

    def objects(self, namespace, kinds=_KINDS):
        ours = "--selector=app.kubernetes.io/name=wattsweep"
        listed = self.kubectl("get", kinds, "--namespace", namespace, ours, "--output=json")
        return Objects(json.loads(listed)["items"])


@contextmanager
def api_server(folder):
    address, store, peers = free_address(), f"http://{free_address()}", f"http://{free_address()}"
    token, key, log = secrets.token_hex(16), folder / "accounts.key", folder / "log"
    (folder / "tokens").write_text(f"{token},admin,admin,system:masters\n")
    curve = ("ecparam", "-name", "prime256v1", "-genkey", "-noout")
    subprocess.run(["openssl", *curve, "-out", key], check=True)
    certificate = folder / "apiserver.crt"  # it signs its own
    flags = {
        "etcd": {
            "data-dir": folder / "etcd",
            "listen-client-urls": store,
            "advertise-client-urls": store,
            "listen-peer-urls": peers,
            "initial-advertise-peer-urls": peers,
            "initial-cluster": f"default={peers}",
        },
        "kube-apiserver": {
            "etcd-servers": store,
            "bind-address": "127.0.0.1",
            "advertise-address": "127.0.0.1",
            "secure-port": address.partition(":")[2],
            "endpoint-reconciler-type": "none",
            "cert-dir": folder,
            "token-auth-file": folder / "tokens",
            "authorization-mode": "RBAC",
            "service-account-issuer": f"https://{address}",
            "service-account-key-file": key,
            "service-account-signing-key-file": key,
            "service-cluster-ip-range": "10.96.0.0/24",
            # These wait for controllers.
            "disable-admission-plugins": "ServiceAccount,StorageObjectInUseProtection",
        },
    }
    cluster = {"server": f"https://{address}", "certificate-authority": str(certificate)}
    config = {
        "current-context": "test",
        "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
        "clusters": [{"name": "test", "cluster": cluster}],
        "users": [{"name": "test", "user": {"token": token}}],
    }
    (folder / "kubeconfig").write_text(json.dumps(config))
    with ExitStack() as stack:
        output, children = stack.enter_context(log.open("w")), []
        for name, own in flags.items():
            argv = [program(name), *(f"--{flag}={value}" for flag, value in own.items())]
            child = subprocess.Popen(argv, env={}, stdout=output, stderr=output)
            children.append(stack.enter_context(child))
            stack.callback(child.kill)

        def is_ready():
            assert all(child.poll() is None for child in children), log.read_text()[-3000:]
            time.sleep(0.2)
            return _answers(f"https://{address}/readyz", certificate, token)

        wait_until(is_ready, 180)
        yield ApiServer(folder / "kubeconfig")


def _answers(url, certificate, token):
    try:
        https = urllib.request.HTTPSHandler(context=ssl.create_default_context(cafile=certificate))
        opener = urllib.request.build_opener(https, urllib.request.ProxyHandler({}))
        request = urllib.request.Request(url, headers={"Authorization": f"Bearer {token}"})
        opener.open(request, timeout=10).close()
    except OSError:
        return False
    return True
