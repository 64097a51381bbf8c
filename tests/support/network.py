"""Network namespaces joined by a bridge, with no route out.

A namespace has no name: it lasts as long as a process is in it, so nothing can be left behind.
"""

import os
import re
import shutil
import signal
import subprocess
from contextlib import suppress
from ipaddress import ip_address
from pathlib import Path

from tests.support.waiting import wait_until

SUBNET = "10.77.0"


def obstacle():
    """Why namespaces cannot be made here, or None."""
    if os.geteuid() != 0:
        return "network namespaces need root"
    for program in ("ip", "unshare", "nsenter", "setpriv"):
        if shutil.which(program) is None:
            return f"network namespaces need `{program}`"
    probe = ["unshare", "--net", "ip", "link", "add", "type", "veth"]
    done = subprocess.run(probe, capture_output=True, text=True)
    return f"network namespaces are refused: {done.stderr.strip()}" if done.returncode else None


class ConnectionTrace:
    """What strace sees a command and all its descendants do."""

    def __init__(self, file):
        self._file = file
        calls = "trace=execve,bind,connect,sendto,sendmsg,sendmmsg"
        self.wrapper = ["strace", "-f", "-qq", "--seccomp-bpf", "-s200", "-e", calls, "-o", file]

    def _addresses(self, calls):
        pattern = rf'^\d+ +(?:{calls})\(.*?(?:inet_addr\(|AF_INET6, )"([^"]+)"'
        texts = re.findall(pattern, self._file.read_text(), re.MULTILINE)
        return {ip_address(text.removeprefix("::ffff:")) for text in texts}

    @property
    def contacted(self):
        return self._addresses("connect|sendto|sendmsg|sendmmsg")

    @property
    def bound(self):
        return self._addresses("bind")

    def started(self, program):
        return re.search(rf"execve\(.*{re.escape(program)}\"", self._file.read_text()) is not None

    def assert_reached_only(self, *hosts):
        """Those, and loopback. A name server counts as another host even on loopback."""
        assert self.contacted
        assert {str(address) for address in self.contacted if not address.is_loopback} <= {*hosts}
        assert "htons(53)" not in self._file.read_text()


class Namespace:
    """It has loopback alone, until a Network plugs it in."""

    def __init__(self):
        self.address = None
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        self._holder = subprocess.Popen(["unshare", "--net", "sh", "-c", "echo; exec cat"], **pipes)
        self._holder.stdout.readline()
        self.pid = self._holder.pid
        self._identity = os.readlink(f"/proc/{self.pid}/ns/net")
        assert self._identity != os.readlink("/proc/self/ns/net")
        self.ip("link set lo up")

    def argv(self, *command):
        """The command inside the namespace. It dies if the thread that started it does."""
        entry = ["nsenter", f"--net=/proc/{self.pid}/ns/net", "setpriv", "--pdeathsig", "KILL"]
        return [*entry, *map(str, command)]

    def ip(self, *lines):
        subprocess.run(self.argv("ip", "-batch", "-"), input="\n".join(lines).encode(), check=True)

    def pids(self, program=""):
        """The processes in it whose command line starts with `program`, or a path to it."""
        found = []
        for folder in Path("/proc").glob("[0-9]*"):
            with suppress(OSError):
                if os.readlink(folder / "ns/net") == self._identity:
                    first = (folder / "cmdline").read_bytes().partition(b"\0")[0].decode()
                    if os.path.basename(first).startswith(program):
                        found.append(int(folder.name))
        return [pid for pid in found if pid != self.pid]

    def kill(self, program=""):
        """Those processes at once: all are stopped first, so that none can clean up."""
        pids = self.pids(program)
        for number in (signal.SIGSTOP, signal.SIGKILL):
            for pid in pids:
                with suppress(ProcessLookupError):
                    os.kill(pid, number)
        return pids

    def close(self):
        wait_until(lambda: not self.kill())
        self._holder.communicate()


class Network:
    def __init__(self):
        self._hub = Namespace()
        self._hub.ip("link add bridge0 type bridge", "link set bridge0 up")
        self._ports = {}

    def add_host(self):
        host = Namespace()
        number = len(self._ports) + 1
        port = self._ports[host] = f"port{number}"
        host.address = f"{SUBNET}.{number}"
        self._hub.ip(f"link add {port} type veth peer name eth0 netns {host.pid}")
        self.reconnect(host)
        host.ip(f"address add {host.address}/24 dev eth0", "link set eth0 up")
        return host

    def cut_off(self, host):
        """Its link stays up and its packets vanish, so that nobody is told."""
        self._hub.ip(f"link set {self._ports[host]} nomaster")

    def reconnect(self, host):
        self._hub.ip(f"link set {self._ports[host]} master bridge0 up")

    def close(self):
        for namespace in (*self._ports, self._hub):
            namespace.close()
