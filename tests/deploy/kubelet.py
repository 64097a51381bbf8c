"""Runs a chart's pod templates as local processes, as nearly as it can like a kubelet.

A pod has its own network with no route out, its own host name and process ids, a read-only root,
its volumes at their real paths, and the user and capabilities that it asks for.
"""

import base64
import ctypes
import json
import os
import re
import signal
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from http.client import HTTPConnection, HTTPException
from pathlib import Path

from tests.deploy import image
from tests.deploy.chart import container, selects
from tests.support.network import Network
from tests.support.programs import program
from tests.support.standin import StandIn
from tests.support.waiting import wait_until

_TIMEOUT_S = 300


def in_network_of(host, call):
    """Only one thread enters it. A program for each probe would keep a core busy."""

    def enter():
        with open(f"/proc/{host.pid}/ns/net") as namespace:
            assert ctypes.CDLL(None).setns(namespace.fileno(), 0) == 0

    with ThreadPoolExecutor(1, initializer=enter) as thread:
        return thread.submit(call).result()


class Node:
    def __init__(self, folder, name, seed, properties):
        self.name, self.folder = name, folder / name
        # In a container, NVML shows the host's process ids.
        self.gpus = StandIn(self.folder / "nvml", seed=seed, pid_offset=1_000_000, **properties)
        self._found = self.gpus.state(0)

    @property
    def is_as_found(self):
        return self.gpus.state(0) == self._found


class Kubelet:
    """For every node at once. `objects` are the release's, and `properties` the StandIn's."""

    def __init__(self, folder, objects, nodes, properties):
        self.folder, self.objects, self.pods = folder, objects, []
        self.nodes = [Node(folder, name, seed, properties) for seed, name in enumerate(nodes)]
        self.runtime = "legacy"  # see Pod._gets_the_driver
        self.image = image.image_mounts(folder / "image")
        self.hosts = folder / "hosts"
        self.network = Network()
        self.outsider = self.network.add_host()

    def close(self):
        self.network.close()
        for pod in self.pods:
            pod.process.wait()

    def create(self, component, node):
        self.pods.append(pod := Pod(self, component, node))
        self._publish_names()
        return pod

    def start(self, component, node):
        (pod := self.create(component, node)).start()
        return pod

    def claim(self, name):
        return _folder(self.folder / "claims" / name, 0o755)

    def _publish_names(self):
        """A headless Service resolves to its newest pod."""
        lines = ["127.0.0.1 localhost", *(f"{pod.address} {pod.name}" for pod in self.pods)]
        for service in self.objects.all("Service"):
            if service["spec"].get("clusterIP") != "None":
                continue
            selector = {"matchLabels": service["spec"]["selector"]}
            chosen = [pod for pod in self.pods if selects(selector, pod.template)]
            name = "{name}.{namespace}.svc".format(**service["metadata"])
            lines += [f"{pod.address} {name}" for pod in chosen[-1:]]
        self.hosts.write_text("\n".join(lines) + "\n")


class Pod:
    def __init__(self, kubelet, component, node):
        self.name, self.node = f"{component}-{len(kubelet.pods)}", node
        self.template = kubelet.objects.pods[component]
        self.host = kubelet.network.add_host()
        self.address = self.host.address
        self._kubelet, self._container = kubelet, container(self.template)
        self._folder = _folder(kubelet.folder / self.name, 0o755)
        self._volumes = {v["name"]: self._volume(v) for v in self.template["spec"]["volumes"]}

    @property
    def log(self):
        return (self._folder / "log").read_text()

    def start(self):
        """Also after it has ended: a restarted container keeps its address and its volumes."""
        env = self._environment()
        words = [*self._container["command"], *self._container.get("args", [])]
        command = [_expand(word, env) for word in words]
        reading, writing = os.pipe()
        sandbox = [program("bwrap"), "--info-fd", writing, *self._sandbox(env)]
        variables = [f"{name}={value}" for name, value in env.items()]
        argv = self.host.argv(*sandbox, *self._credentials(), "env", "-i", *variables, *command)
        with (self._folder / "log").open("w") as log:
            self.process = subprocess.Popen(
                argv, stdin=subprocess.DEVNULL, stdout=log, stderr=log, pass_fds=[writing]
            )
        os.close(writing)
        with open(reading) as info:
            text = info.read()
        assert text, self.log
        self._pid = json.loads(text)["child-pid"]

    def passes(self, probe):
        action = self._container[probe]
        if "exec" in action:
            entry = ["nsenter", f"--target={self._pid}", "--mount", "--root"]
            argv = [*entry, *self._credentials(), *action["exec"]["command"]]
            return subprocess.run(argv, capture_output=True).returncode == 0
        if "httpGet" in action:
            return self.get(action["httpGet"]["path"], action["httpGet"]["port"]) is not None
        return self._ask(action["tcpSocket"]["port"], lambda _: True) is not None

    def get(self, path="/metrics", port="metrics"):
        """From another host, as a probe or Prometheus comes. None if it does not answer."""

        def read(connection):
            connection.request("GET", path)
            response = connection.getresponse()
            return response.read().decode() if response.status == 200 else None

        return self._ask(port, read)

    def wait_for(self, condition):
        def holds():
            assert self.process.poll() is None, self.log
            return condition() or time.sleep(0.1)

        return wait_until(holds, _TIMEOUT_S)

    def wait_until_ready(self):
        for probe in ("readinessProbe", "startupProbe", "livenessProbe"):
            if probe in self._container:
                self.wait_for(lambda probe=probe: self.passes(probe))

    def finish(self):
        assert self.process.wait(_TIMEOUT_S) == 0, self.log

    def terminate(self):
        """Only the first process is told. When it ends, the kernel kills all others."""
        os.kill(self._pid, signal.SIGTERM)
        self.process.wait(self.template["spec"].get("terminationGracePeriodSeconds", 30))

    def kill(self):
        wait_until(lambda: not self.host.kill())
        self.process.wait()

    def _ask(self, port, talk):
        def call():
            connection = HTTPConnection(self.address, self._port(port), timeout=30)
            with suppress(OSError, HTTPException), closing(connection):
                connection.connect()
                return talk(connection)
            return None

        return in_network_of(self._kubelet.outsider, call)

    def _port(self, port):
        return next(p["containerPort"] for p in self._container["ports"] if p["name"] == port)

    def _environment(self):
        fields = {"spec.nodeName": self.node.name, "status.podIP": self.address}
        fields["metadata.name"] = self.name
        env = {**image.ENV, "LD_LIBRARY_PATH": "/driver", "KUBERNETES_SERVICE_HOST": "10.96.0.1"}
        for entry in self._container["env"]:
            match entry.get("valueFrom"):
                case {"fieldRef": {"fieldPath": path}}:
                    value = fields[path]
                case {"secretKeyRef": {"name": name, "key": key}}:
                    secret = self._kubelet.objects.one("Secret", name)
                    value = base64.b64decode(secret["data"][key]).decode()
                case None:
                    value = _expand(entry["value"], env)
            env[entry["name"]] = value
        return env

    def _volume(self, volume):
        own = self._folder / volume["name"]
        match volume:
            case {"emptyDir": _}:
                return _folder(own, 0o777)
            case {"hostPath": {"path": path, "type": "DirectoryOrCreate"}}:
                return _folder(self.node.folder / path.lstrip("/"), 0o755)
            case {"hostPath": {"path": path, "type": "Directory"}}:
                return (self.node.folder / path.lstrip("/")).resolve(strict=True)
            case {"configMap": {"name": name}}:
                for key, text in self._kubelet.objects.one("ConfigMap", name)["data"].items():
                    (_folder(own, 0o777) / key).write_text(text)
                return own
            case {"persistentVolumeClaim": {"claimName": name}}:
                claim = self._kubelet.claim(name)
                os.chown(claim, 0, self.template["spec"]["securityContext"]["fsGroup"])
                claim.chmod(0o2775)
                return claim

    def _gets_the_driver(self, env):
        """As the GPU Operator's manual has it, for each of its modes."""
        if self._container["resources"]["limits"].get("nvidia.com/gpu"):
            return self._kubelet.runtime != "without NVIDIA's toolkit"
        asks = env.get("NVIDIA_VISIBLE_DEVICES", "void") != "void"
        annotations = self.template["metadata"].get("annotations", {})
        device = annotations.get(f"nvidia.cdi.k8s.io/container.{self._container['name']}")
        return {
            "legacy": asks,
            "cdi": asks and self.template["spec"].get("runtimeClassName") == "nvidia",
            "nri": device == "management.nvidia.com/gpu=all",
            "without NVIDIA's toolkit": False,
        }[self._kubelet.runtime]

    def _sandbox(self, env):
        mounts = [
            (m["mountPath"], self._volumes[m["name"]] / m.get("subPath", ""), m.get("readOnly"))
            for m in self._container["volumeMounts"]
        ]
        shared = {**self._kubelet.image, "/etc/hosts": self._kubelet.hosts}
        mounts += [(inside, outside, True) for inside, outside in shared.items()]
        if self._gets_the_driver(env):
            mounts.append(("/driver", self.node.gpus.folder, False))
        flags = ["--unshare-pid", "--as-pid-1", "--unshare-uts", "--hostname", self.name]
        flags += ["--cap-add", "ALL", "--proc", "/proc", "--dev", "/dev", "--dir", "/tmp"]
        for inside, outside, is_read_only in mounts:
            for parent in reversed(Path(inside).parents[:-1]):
                flags += ["--dir", parent]
            flags += ["--ro-bind" if is_read_only else "--bind", outside, inside]
        assert self._container["securityContext"]["readOnlyRootFilesystem"]
        workdir = self._container.get("workingDir", image.WORKDIR)
        return [*flags, "--remount-ro", "/", "--chdir", workdir, "--"]

    def _credentials(self):
        context = self._container["securityContext"]
        assert context["capabilities"]["drop"] == ["ALL"]
        added = "".join(f",+{name.lower()}" for name in context["capabilities"].get("add", []))
        group = self.template["spec"].get("securityContext", {}).get("fsGroup")
        return [
            *("setpriv", "--no-new-privs", "--pdeathsig=KILL", "--inh-caps=-all"),
            f"--bounding-set=-all{added}",
            f"--reuid={context['runAsUser']}",
            f"--regid={context['runAsGroup']}",
            f"--groups={group or context['runAsGroup']}",
        ]


def _expand(text, env):
    """$(NAME) is a variable if there is one of that name, and $$ is a dollar."""
    return re.sub(r"\$\$|\$\((\w+)\)", lambda m: env.get(m[1], m[0]) if m[1] else "$", text)


def _folder(path, mode):
    if not path.exists():
        path.mkdir(parents=True)
        path.chmod(mode)
    return path
