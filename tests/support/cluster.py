"""A cluster of real `wattsweep agent` processes, each with its own network and stand-in GPUs.

with Cluster() as cluster:
    head, member = cluster.add_node("a", gpus=2), cluster.add_node("b", gpus=1)
    cluster.start()
    cluster.run("sweep", "--address", cluster.address, ...)
"""

import json
import os
import secrets
import shlex
import shutil
import stat
import subprocess
import sys
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

from tests.support.cli import cli_argv
from tests.support.network import Network
from tests.support.standin import StandIn
from tests.support.waiting import wait_until
from wattsweep_agents.guard.state_dir import GpuFiles

_START_TIMEOUT_S = 180


def job(before="", **options):
    """The stand-in's job, on whichever node it runs. `before` is shell code that comes first."""
    flags = " ".join(f"--{name.replace('_', '-')} {value}" for name, value in options.items())
    program = f'{shlex.quote(sys.executable)} -I -S "$nvml/job.py" "$nvml/libnvidia-ml.so.1"'
    return ["sh", "-c", f"{before or ':'}; nvml=${{LD_LIBRARY_PATH%%:*}}; exec {program} {flags}"]


def with_python_for_all(scratch):
    """A wrapper in whose own mounts any user can run this Python, even if it is in root's home."""
    needed = {
        Path(path).resolve() for path in (sys.base_prefix, sys.prefix, Path(__file__).parents[2])
    }
    first, closed, last = [], set(), []
    for number, path in enumerate(sorted(needed)):
        if shut := [str(p) for p in path.parents if not p.stat().st_mode & stat.S_IXOTH]:
            closed.add(shut[-1])
            held, place = shlex.quote(f"{scratch}/{number}"), shlex.quote(str(path))
            first.append(f"mkdir -p {held}; mount --rbind {place} {held}")
            last.append(f"mkdir -p {place}; mount --move {held} {place}")
    covers = [f"mount -t tmpfs -o mode=755 none {shlex.quote(folder)}" for folder in closed]
    script = "; ".join([*first, *covers, *last, 'exec "$@"'])
    return ["unshare", "--mount", "sh", "-ec", script, "sh"]


class Node:
    def __init__(self, cluster, name, gpus, options, env, properties):
        self.name, self.host = name, cluster.network.add_host()
        self.folder = cluster.folder / name
        self.gpus = StandIn(self.folder / "nvml", gpus, seed=len(cluster.nodes), **properties)
        self.found = self.states()
        self.log = self.folder / "agent.log"
        self.ready_file = self.folder / "ready"
        self.process = None
        self.wrapper = []  # a program that runs the agent, such as strace
        self._cluster, self._options = cluster, options
        state = {"WATTSWEEP_STATE_DIR": str(self.folder / "state")}
        self.own_env = {**self.gpus.env, **state, **env}
        self.env = {**cluster.env, **self.own_env}

    def argv(self, *command):
        return self.host.argv(*with_python_for_all(self.folder / "mounts"), *command)

    def states(self):
        return [self.gpus.state(index) for index in range(len(self.gpus.uuids))]

    @property
    def is_as_found(self):
        return self.states() == self.found

    @property
    def times_ready(self):
        return self.log.read_text().count("Ctrl-C ends it")

    def launch(self, *, joins=False):
        role = "--head" if self is self._cluster.nodes[0] and not joins else "--join"
        arguments = (role, self._cluster.address, "--name", self.name, "--metrics", "off")
        agent = cli_argv("agent", *arguments, "--ready-file", self.ready_file, *self._options)
        argv = self.argv(*self.wrapper, *agent)
        with self.log.open("w") as log:
            self.process = subprocess.Popen(
                argv, env=self.env, stdin=subprocess.DEVNULL, stdout=log, stderr=log
            )

    def wait_until_ready(self, times=1):
        wait_until(lambda: self.times_ready >= times or self.process.poll(), _START_TIMEOUT_S)
        assert self.process.poll() is None, self.log.read_text()

    def pid_of(self, role, gpu=0):
        """The `agent` or `guard` process that holds a GPU now."""
        owner = GpuFiles(self.folder / "state", self.gpus.uuids[gpu]).owner
        return json.loads(owner.read_text())[role]["pid"]

    def crash(self):
        """Every process of the node dies at once, its guards included."""
        wait_until(lambda: not self.host.kill())
        self.process.wait()


class Cluster:
    """The first node is the head. Coordinators run on a further host, which has no GPU."""

    def __init__(self):
        # Short enough for Ray's sockets, and open to the unprivileged user who runs jobs.
        self.folder = Path(tempfile.mkdtemp(prefix="w", dir="/tmp"))
        self.folder.chmod(0o755)
        self.token = secrets.token_hex(16)
        # Without bytecode, every process would take twice as long to start as an installed one.
        unwanted = ("SUDO_", "CUDA_", "PYTHONDONTWRITEBYTECODE")
        inherited = {k: v for k, v in os.environ.items() if not k.startswith(unwanted)}
        self.env = {
            **inherited,
            "WATTSWEEP_TOKEN": self.token,
            "WATTSWEEP_STATE_DIR": str(self.folder / "state"),
            "TMPDIR": str(self.folder),
        }
        self.network = Network()
        self.login = self.network.add_host()
        self.nodes = []

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.network.close()
        for node in self.nodes:
            if node.process:
                node.process.wait()
        shutil.rmtree(self.folder)

    @property
    def address(self):
        return self.nodes[0].host.address

    def add_node(self, name, *options, gpus=1, env=None, **properties):
        """`options` are flags of `wattsweep agent`, and `properties` those of the StandIn."""
        self.nodes.append(Node(self, name, gpus, options, env or {}, properties))
        return self.nodes[-1]

    def start(self):
        for node in self.nodes:
            node.launch()
        for node in self.nodes:
            node.wait_until_ready()

    @contextmanager
    def running(self, *arguments, env=None, wrapper=(), on=None):
        """A command of ours on the login host, or `on` a node, with its output in files."""
        host, base_env = (on.host, on.env) if on else (self.login, self.env)
        with tempfile.TemporaryDirectory(dir=self.folder) as folder:
            command = Running(
                host.argv(*wrapper, *cli_argv(*arguments)),
                {**base_env, **(env or {})},
                Path(folder),
            )
            try:
                yield command
            finally:
                command.process.kill()
                command.process.wait()

    def run(self, *arguments, expect=0, **options):
        with self.running(*arguments, **options) as command:
            return command.finish(expect)


class Running:
    def __init__(self, argv, env, folder):
        self._out, self._errors = folder / "out", folder / "errors"
        with self._out.open("w") as out, self._errors.open("w") as errors:
            self.process = subprocess.Popen(
                argv, env=env, cwd=folder, stdin=subprocess.DEVNULL, stdout=out, stderr=errors
            )

    @property
    def stderr(self):
        return self._errors.read_text()

    def wait_for(self, condition, timeout_s=_START_TIMEOUT_S):
        """Fails at once, with what the command said, if that ends first."""
        wait_until(lambda: condition() or self.process.poll() is not None, timeout_s)
        assert self.process.poll() is None, self.stderr[-3000:]

    def finish(self, expect=0, timeout_s=300):
        """`expect` is an exit code, or None for any."""
        with suppress(subprocess.TimeoutExpired):
            self.process.wait(timeout_s)
        code = self.process.returncode
        assert code is not None, f"still running\n{self.stderr}"
        assert "Traceback" not in self.stderr, self.stderr
        assert expect in (None, code), f"exit {code}\n{self.stderr}"
        return subprocess.CompletedProcess([], code, self._out.read_text(), self.stderr)
