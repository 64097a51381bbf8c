"""A machine with Debian's real sudo and sudoers, and a user who may use it.

It is a set of namespaces with loopback alone. What is written to /etc, /usr, /var or /run stays
inside, and every process in it ends with it.
"""

import os
import shlex
import shutil
import signal
import subprocess
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

from tests.support.cli import ended_as
from tests.support.cluster import with_python_for_all
from tests.support.programs import program, unpacked_package
from tests.support.standin import StandIn

USER, UID = "alice", 54321
LOGIN_PATH = "/usr/local/bin:/usr/bin:/bin"

_SET_UP = """
hostname gpu-node; ip link set lo up
mount -t tmpfs none layers
for name in etc usr var; do
    mkdir layers/$name layers/$name.work
    layers=lowerdir=/$name,upperdir=$PWD/layers/$name,workdir=$PWD/layers/$name.work
    mount -t overlay -o $layers none /$name
done
mount -t tmpfs -o mode=755 none /run
rm -rf /etc/sudoers.d /etc/wattsweep /var/lib/wattsweep /usr/local/bin/wattsweep
cp -a {package}/etc {package}/usr /
chmod 440 /etc/sudoers
echo '127.0.0.1 localhost gpu-node' >/etc/hosts
useradd --no-log-init --uid {uid} --groups sudo --home-dir "$PWD/home" {user}
# The one addition to the default rules, since there is nobody to type a password.
echo '{user} ALL=(ALL:ALL) NOPASSWD: ALL' >/etc/sudoers.d/{user}
mkdir /etc/wattsweep
# sudo drops LD_LIBRARY_PATH, so the stand-in is installed as a driver would be.
echo "$PWD/nvml" >/etc/ld.so.conf.d/00-stand-in.conf; ldconfig -X
echo ready; exec cat
"""


def _children(pid):
    return Path(f"/proc/{pid}/task/{pid}/children").read_text().split()


class SudoHost:
    def __init__(self, folder, gpus, holder_pid):
        self.folder, self.home, self.gpus = folder, folder / "home", gpus
        (self._init_pid,) = _children(holder_pid)
        self._own_pids = [self._init_pid, *_children(self._init_pid)]

    def argv(self, script, *, as_root=False):
        """Bash, with no more variables than a login gives."""
        enter = ["nsenter", f"--target={self._init_pid}", "--mount", "--net", "--uts", "--pid"]
        become = (
            [] if as_root else ["setpriv", f"--reuid={UID}", f"--regid={USER}", "--init-groups"]
        )
        path = f"/usr/sbin:{LOGIN_PATH}" if as_root else LOGIN_PATH
        login = ["env", "-i", f"--chdir={self.home}", f"HOME={self.home}", f"PATH={path}"]
        return [*enter, *become, *login, "LANG=C.UTF-8", "bash", "-ec", script]

    def run(self, script, *, expect=0, as_root=False):
        """Its output and errors together. `expect` is an exit code, or None for any."""
        done = subprocess.run(
            self.argv(script, as_root=as_root),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=600,
            start_new_session=True,  # or sudo would take the terminal that pytest runs in
        )
        assert "Traceback" not in done.stdout, done.stdout
        assert ended_as(expect, done.returncode, done.stdout), f"{script}\n{done.stdout}"
        return done.stdout

    def crash(self):
        """Kills what was started in it, all at once: each is stopped first, so none cleans up."""
        own = os.readlink(f"/proc/{self._init_pid}/ns/pid")
        assert own != os.readlink("/proc/self/ns/pid")
        pids = []
        for folder in Path("/proc").glob("[0-9]*"):
            with suppress(OSError):
                if os.readlink(folder / "ns/pid") == own and folder.name not in self._own_pids:
                    pids.append(int(folder.name))
        for number in (signal.SIGSTOP, signal.SIGKILL):
            for pid in pids:
                with suppress(ProcessLookupError):
                    os.kill(pid, number)

    def write(self, path, text):
        """As root."""
        self.run(f"printf %s {shlex.quote(text)} >{path}", as_root=True)


@contextmanager
def sudo_host(gpus):
    package = shlex.quote(str(unpacked_package("sudo")))
    folder = Path(tempfile.mkdtemp(prefix="w", dir="/tmp"))
    try:
        folder.chmod(0o755)
        for name in ("layers", "home"):
            (folder / name).mkdir()
        os.chown(folder / "home", UID, UID)
        stand_in = StandIn(folder / "nvml", gpus)
        spaces = ["--net", "--mount", "--uts", "--pid", "--fork", "--kill-child", "--mount-proc"]
        script = _SET_UP.format(package=package, user=USER, uid=UID)
        init = [*with_python_for_all(folder / "mounts"), program("tini"), "--", "sh", "-ec", script]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        # Leaving the block closes its input, on which it ends.
        with subprocess.Popen(["unshare", *spaces, *init], cwd=folder, **pipes) as holder:
            assert holder.stdout.readline() == "ready\n"
            yield SudoHost(folder, stand_in, holder.pid)
    finally:
        shutil.rmtree(folder)
