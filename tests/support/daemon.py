"""A node in namespaces of its own, with `wattsweep daemon` and users who have no sudo.

    with daemon_node(gpus=2) as node:
        node.run("wattsweep run --core 900 --gpus 0 -- true", user="bob")
        assert node.gpus.setter_calls() and node.events("changing")

bob is admitted by name and carol by her group; dave is not. Root is, so that the test's own
process can be a client, with `node.activate()`. The daemon has only the capabilities of its unit.
"""

import json
import os
import re
import shlex
import signal
import subprocess
import sys
from contextlib import contextmanager, suppress
from pathlib import Path
from unittest import mock

from tests.support.cli import cli_argv, ended_as
from tests.support.network import obstacle
from tests.support.skipping import skip_or_fail_in_ci
from tests.support.sudo import sudo_host
from tests.support.waiting import wait_until
from wattsweep_core.interpreter import package_roots

UNIT = Path(__file__).parents[2] / "examples" / "systemd" / "wattsweep-daemon.service"
USERS = {"bob": 54322, "carol": 54323, "dave": 54324}
ACCESS = '[access]\nusers = ["root", "bob"]\ngroups = ["tuners"]\n'

# Takes orders on its input, one a line, and answers each with a line.
_CLIENT = """
import json, sys, threading, time
from wattsweep_agents.backends import hardware
from wattsweep_agents.daemon.client import open_guard
from wattsweep_core.errors import WattsweepError
from wattsweep_core.setting import Setting

def renew(guard, lease_s):
    while True:
        guard.renew()
        time.sleep(lease_s / 5)

for line in sys.stdin:
    order, *arguments = json.loads(line)
    try:
        if order == "claim":
            uuid, lease_s = arguments
            guard = open_guard(hardware.open_reader(uuid).info, lease_s=lease_s, owner="train.sh")
            threading.Thread(target=renew, args=[guard, lease_s], daemon=True).start()
        elif order == "apply":
            guard.apply(Setting(*arguments))
        elif order == "churn":
            while True:
                for setting in arguments:
                    guard.apply(Setting(*setting))
        else:
            getattr(guard, order)()
        print("ok", flush=True)
    except WattsweepError as error:
        print(f"{type(error).__name__}: {error}", flush=True)
"""


class Started:
    """A program in the node. `pid` is as this machine counts."""

    def __init__(self, argv, **options):
        self.popen = subprocess.Popen(argv, text=True, start_new_session=True, **options)
        children = Path(f"/proc/{self.popen.pid}/task/{self.popen.pid}/children")
        self.pid = int(wait_until(children.read_text))

    def send(self, number):
        if self.popen.poll() is None:
            with suppress(ProcessLookupError):
                os.kill(self.pid, number)
            if number != signal.SIGSTOP:
                self.popen.send_signal(signal.SIGCONT)  # nsenter stops when its child does

    def end(self, number=signal.SIGKILL):
        self.send(number)

        def has_ended():
            self.popen.send_signal(signal.SIGCONT)
            return self.popen.poll() is not None

        wait_until(has_ended)
        with self.popen:
            return self.popen.returncode


class Client(Started):
    def tell(self, *order):
        print(json.dumps(order), file=self.popen.stdin, flush=True)

    def ask(self, *order):
        """ "ok", or the error's class and text."""
        self.tell(*order)
        return self.popen.stdout.readline().strip()


class DaemonNode:
    def __init__(self, host):
        self._host, self.gpus, self.home = host, host.gpus, host.home
        self.state_dir, self.sysfs = host.folder / "state", host.folder / "sys"
        self.log = host.folder / "daemon.log"
        self.found = self.states()
        self.daemon = None
        self._started = []
        for folder in (self.state_dir, self.sysfs):
            folder.mkdir()
        self.home.chmod(0o1777)
        self.log.touch()
        launcher = f'#!/bin/sh\nexec {shlex.join(cli_argv())} "$@"\n'
        users = (f"useradd --no-log-init --uid {uid} {name}" for name, uid in USERS.items())
        self.run(
            f"{'; '.join(users)}; groupadd --users carol tuners; mkdir /var/lib/wattsweep\n"
            f"mount --bind {self.state_dir} /var/lib/wattsweep\n"
            f"printf %s {shlex.quote(launcher)} >/usr/local/bin/wattsweep\n"
            "chmod 755 /usr/local/bin/wattsweep"
        )
        self.configure(ACCESS)

    def argv(self, script, user="root"):
        become = f"setpriv --reuid={user} --regid={user} --init-groups"
        script = f"exec {become} env WATTSWEEP_SYSFS={self.sysfs} bash -ec {shlex.quote(script)}"
        return self._host.argv(script, as_root=True)

    def run(self, script, *, user="root", expect=0):
        """Its output and errors together."""
        done = subprocess.run(
            self.argv(script, user),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=600,
        )
        assert "Traceback" not in done.stdout, done.stdout
        assert ended_as(expect, done.returncode, done.stdout), f"{script}\n{done.stdout}"
        return done.stdout

    def start(self, command, *, user, kind=Started, **options):
        options = {"stdin": subprocess.DEVNULL, **options}
        self._started.append(kind(self.argv(f"exec {command}", user), **options))
        return self._started[-1]

    def client(self, user):
        code = f"import sys; sys.path[:0] = {package_roots()!r}\n{_CLIENT}"
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        return self.start(shlex.join([sys.executable, "-c", code]), user=user, kind=Client, **pipes)

    def holding(self, user, gpu=0, setting=(900, 1593, 300), lease_s=600):
        client = self.client(user)
        assert client.ask("claim", self.gpus.uuids[gpu], lease_s) == "ok"
        assert client.ask("apply", *setting) == "ok"
        return client

    def configure(self, text):
        path = "/etc/wattsweep/site.toml"
        self.run(f"printf %s {shlex.quote(text)} >{path}.new; mv {path}.new {path}")

    def start_daemon(self):
        (allowed,) = re.findall(r"^CapabilityBoundingSet=(.*)$", UNIT.read_text(), re.MULTILINE)
        kept = "".join(f",+{name.removeprefix('CAP_').lower()}" for name in allowed.split())
        confined = f"setpriv --no-new-privs --bounding-set=-all{kept}"
        times = len(self.events("ready"))
        with self.log.open("a") as log:
            command = f"{confined} wattsweep daemon --owners process --json"
            self.daemon = self.start(command, user="root", stdout=log, stderr=log)
        wait_until(lambda: len(self.events("ready")) > times or self.daemon.popen.poll(), 180)
        assert self.daemon.popen.poll() is None, self.log.read_text()

    def events(self, kind=None):
        lines = self.log.read_text().split("\n")[:-1]
        assert all(line.startswith("{") for line in lines), "\n".join(lines)
        return [event for event in map(json.loads, lines) if kind in (None, event["event"])]

    def states(self):
        return [self.gpus.state(gpu) for gpu in range(len(self.gpus.uuids))]

    def is_as_found(self):
        left = [path for path in self.state_dir.iterdir() if path.suffix in (".journal", ".owner")]
        return self.states() == self.found and not left

    def guard_pid(self, gpu=0):
        """As this machine counts."""
        record = json.loads((self.state_dir / f"{self.gpus.uuids[gpu]}.owner").read_text())["guard"]
        for folder in Path("/proc").glob("[0-9]*"):
            with suppress(OSError):
                is_inside = (folder / "ns/pid").stat().st_ino == record["namespace"]
                if is_inside and inner_pid(folder.name) == record["pid"]:
                    return int(folder.name)
        raise AssertionError(f"there is no process {record}")

    @contextmanager
    def activate(self):
        state = mock.patch.dict(os.environ, WATTSWEEP_STATE_DIR=str(self.state_dir))
        with self.gpus.activate(), state:
            yield

    def end_clients(self):
        for started in self._started:
            if started is not self.daemon:
                started.end()
        self._started = [self.daemon] if self.daemon else []


def inner_pid(pid):
    return int(re.search(r"^NSpid:.*\s(\d+)$", Path(f"/proc/{pid}/status").read_text(), re.M)[1])


@contextmanager
def daemon_node(gpus=2, *, prepare=lambda node: None):
    """`prepare` is called before the daemon starts."""
    if reason := obstacle():
        skip_or_fail_in_ci(reason)
    with sudo_host(gpus) as host:
        host.gpus.set(power_limit_w=500)
        node = DaemonNode(host)
        try:
            prepare(node)
            node.start_daemon()
            yield node
        finally:
            node.daemon = None
            node.end_clients()
