"""Debian's real Slurm: a login host with the controller, and nodes with stand-in GPUs.

    with slurm_cluster(gpus=4) as slurm:
        n1, n2 = slurm.nodes
        job = slurm.submit(gpu_job(seconds=5), "--gres=gpu:2", "--nodelist=n1", user="bob")
        slurm.wait_for(job, "COMPLETED")
        n1.run("wattsweep status", user="root")
        assert n1.gpus.jobs()

Each host has its own network, with no route out, and its own name. Each node also has its own
cgroups, device files, /var/lib/wattsweep and stand-in library, which is installed as a driver would
be. Where there are cgroups (HAS_CGROUPS), it shows a job only its own GPUs, numbered from 0. /etc,
/usr and the users' folder `home` are shared. All are in one process namespace, so nothing outlives
the block, and nothing is written to this machine's own folders.
"""

import os
import secrets
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path

from tests.support.cli import cli_argv
from tests.support.cluster import with_python_for_all
from tests.support.network import Network, obstacle
from tests.support.programs import program, unpacked_package
from tests.support.skipping import skip_or_fail_in_ci
from tests.support.standin import StandIn
from tests.support.waiting import wait_until

USERS = {"alice": 54321, "bob": 54322}
_PACKAGES = (
    *("slurmctld", "slurmd", "slurm-client", "slurm-wlm-basic-plugins", "munge", "libmunge2"),
    *("libhwloc15", "liblua5.1-0", "libnuma1", "libjson-c5", "libyaml-0-2", "libdbus-1-3"),
)
_PATH = "/usr/local/bin:/usr/bin:/usr/sbin:/bin:/sbin"
_DRIVER = "/run/driver"
# Slurm 22.05 needs systemd for version 2 of cgroups. With these it confines jobs to their GPUs.
_CGROUPS = [Path("/sys/fs/cgroup", name) for name in ("freezer", "devices")]
HAS_CGROUPS = all(os.access(folder / "tasks", os.W_OK) for folder in _CGROUPS)

_SETTINGS = {
    "ClusterName": "test",
    "SlurmctldHost": "login",
    "SlurmUser": "root",
    "StateSaveLocation": "/run/slurmctld",
    "SlurmdSpoolDir": "/run/slurmd",
    "SlurmdPidFile": "/run/slurmd/pid",
    "SlurmdParameters": "config_overrides",
    "SelectType": "select/cons_tres",
    "SelectTypeParameters": "CR_CPU",
    "SchedulerParameters": "batch_sched_delay=0,sched_min_interval=0,sched_interval=1",
    "GresTypes": "gpu,shard",
    "ProctrackType": "proctrack/cgroup" if HAS_CGROUPS else "proctrack/linuxproc",
    "TaskPlugin": "task/cgroup" if HAS_CGROUPS else "task/none",
    "MpiDefault": "none",
    "MailProg": "/bin/true",
    "ReturnToService": "2",
    "MessageTimeout": "30",
}

_SET_UP = """
hostname login
mount -t tmpfs none layers
for name in etc usr var; do
    mkdir layers/$name layers/$name.work
    layers=lowerdir=/$name,upperdir=$PWD/layers/$name,workdir=$PWD/layers/$name.work
    mount -t overlay -o $layers none /$name
done
mount -t tmpfs -o mode=755 none /run
rm -rf /etc/slurm /etc/munge /etc/wattsweep /var/lib/wattsweep /usr/local/bin/wattsweep
for package in {packages}; do
    [ ! -d $package/lib ] || cp -an $package/lib /usr || true
    cp -an $package/usr / || true
done
for file in /usr/sbin/slurm*-wlm; do ln -sf $file ${{file%-wlm}}; done
cp -r root/etc root/usr /
{add_users}
mkdir -p /etc/munge /var/lib/munge /var/log/munge /run/munge /var/lib/wattsweep {driver}
ldconfig -X; mungekey; munged --force
slurmctld -D >login.log 2>&1 &
echo ready; exec cat
"""

# The node's own mounts, made by a shell that is already in its own cgroups.
_SET_UP_NODE = """
hostname {name}
mount --bind {folder}/state /var/lib/wattsweep
mkdir -p /run/slurmd; mount -t tmpfs -o mode=755 none /run/slurmd
mount --bind {folder}/nvml {driver}; ldconfig -X
mkdir {folder}/dev; mount -t tmpfs -o mode=755 none {folder}/dev
cp -a /dev/null /dev/zero /dev/random /dev/urandom /dev/tty /dev/fd /dev/std* {folder}/dev
for minor in {minors}; do mknod -m 666 {folder}/dev/nvidia$minor c 240 $minor; done
mkdir -m 1777 {folder}/dev/shm; mount --move {folder}/dev /dev
for cgroup in {cgroups}; do
    umount $cgroup; mount -t cgroup -o ${{cgroup##*/}} none $cgroup
done
slurmd -D >{folder}/slurmd.log 2>&1 &
echo ready; exec cat
"""


def gpu_job(**options):
    """Shell code for the stand-in's job, on the GPUs that Slurm gave it on whichever node."""
    flags = " ".join(f"--{name.replace('_', '-')} {value}" for name, value in options.items())
    script = f"{_DRIVER}/job.py {_DRIVER}/libnvidia-ml.so.1"
    return f"{shlex.quote(sys.executable)} -I -S {script} {flags}"


class Host:
    def __init__(self, name, network, home):
        self.name, self.network, self._home = name, network.add_host(), home
        self.address = self.network.address
        self.pid = None  # of a process in all its namespaces

    def argv(self, script, *, user="alice"):
        """Bash, with no more variables than a login gives."""
        spaces = ("--mount", "--net", "--uts", "--pid", "--cgroup")
        become = ("setpriv", f"--reuid={user}", f"--regid={user}", "--init-groups")
        login = ("env", "-i", f"--chdir={self._home}", f"HOME={self._home}", f"PATH={_PATH}")
        enter = ("nsenter", f"--target={self.pid}", *spaces)
        return [*enter, *become, *login, "LANG=C.UTF-8", "bash", "-ec", script]

    def run(self, script, *, user="alice", expect=0):
        """Its standard output. `expect` is an exit code, or None for any."""
        argv = self.argv(script, user=user)
        done = subprocess.run(
            argv, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=600
        )
        assert "Traceback" not in done.stderr, done.stderr
        assert expect in (None, done.returncode), f"{script}\n{done.stdout}{done.stderr}"
        return done.stdout


class Node(Host):
    def __init__(self, name, network, folder, gpus, **properties):
        super().__init__(name, network, folder / "home")
        self.folder = folder / name
        self.gpus = StandIn(self.folder / "nvml", gpus, confined=True, **properties)
        self.state_dir = self.folder / "state"
        self.state_dir.mkdir()
        self.cgroups = [
            root / f"wattsweep-test-{secrets.token_hex(6)}" for root in _CGROUPS if HAS_CGROUPS
        ]


class Slurm:
    def __init__(self, folder, network, nodes, gpus, properties):
        self.folder, self.home = folder, folder / "home"
        self.login = Host("login", network, self.home)
        self.nodes = [
            Node(f"n{number}", network, folder, gpus, seed=number, **properties)
            for number in range(1, nodes + 1)
        ]
        self._processes = []

    def submit(self, script, *flags, user="alice"):
        """The job's id. Its output goes to `home`/slurm-ID.out."""
        command = shlex.join(["sbatch", "--parsable", *flags, "--wrap", script])
        return self.login.run(command, user=user).strip()

    def state(self, job):
        asked = f"squeue --noheader --states=all --jobs={job} --format=%T"
        return self.login.run(asked, user="root").strip()

    def wait_for(self, job, state):
        def reached():
            now = self.state(job)
            assert now in (state, "PENDING", "RUNNING", "COMPLETING"), f"{now}\n{self.logs()}"
            return now == state or time.sleep(0.2)

        wait_until(reached, 180)

    def cancel_all(self):
        self.login.run("scancel --partition=main", user="root")
        wait_until(lambda: not self.login.run("sleep 0.2; squeue --noheader", user="root"))

    def start(self, host, script, *, user="alice", **options):
        """A process, which ends with the cluster at the latest. `options` are Popen's."""
        options = {"stdin": subprocess.DEVNULL, "text": True, **options}
        self._processes.append(subprocess.Popen(host.argv(script, user=user), **options))
        return self._processes[-1]

    def logs(self):
        files = [*self.folder.glob("*.log"), *self.folder.glob("*/*.log"), *self.home.glob("*.out")]
        return "\n".join(f"{file}:\n{file.read_text()[-1500:]}" for file in files)

    def _write_configuration(self, settings, files, shards):
        count = len(self.nodes[0].gpus.uuids)
        gres = f"gpu:h100:{count}" + (f",shard:{count * shards}" if shards else "")
        lines = [f"{key}={value}" for key, value in (_SETTINGS | settings).items()]
        lines += [f"NodeName={node.name} CPUs=16 Gres={gres}" for node in self.nodes]
        lines += ["PartitionName=main Nodes=ALL Default=YES State=UP"]
        gres_lines = [f"Name=gpu Type=h100 File=/dev/nvidia[0-{count - 1}]"]
        if shards:
            gres_lines.append(f"Name=shard Count={count * shards}")
        hosts = [f"{host.address} {host.name}" for host in (self.login, *self.nodes)]
        texts = {
            "/etc/slurm/slurm.conf": "\n".join(lines),
            "/etc/slurm/gres.conf": "\n".join(gres_lines),
            "/etc/slurm/cgroup.conf": "CgroupPlugin=cgroup/v1\nConstrainDevices=yes",
            "/etc/hosts": "\n".join(["127.0.0.1 localhost", *hosts]),
            "/etc/ld.so.conf.d/00-stand-in.conf": _DRIVER,
            "/usr/local/bin/wattsweep": f'#!/bin/sh\nexec {shlex.join(cli_argv())} "$@"',
            **files,
        }
        for name, text in texts.items():
            path = self.folder / "root" / name.lstrip("/")
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(f"{text}\n")
            path.chmod(0o755 if text.startswith("#!") else 0o644)

    def _hold(self, argv):
        """Starts a script that says `ready`, and ends when its input is closed."""
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        self._processes.append(holder := subprocess.Popen(argv, cwd=self.folder, **pipes))
        assert holder.stdout.readline() == "ready\n"
        return Path(f"/proc/{holder.pid}/task/{holder.pid}/children").read_text().split()[0]

    def _boot(self, packages):
        add_users = "\n".join(
            f"useradd --no-log-init --uid {uid} --home-dir {self.home} {name}"
            for name, uid in USERS.items()
        )
        script = _SET_UP.format(packages=packages, add_users=add_users, driver=_DRIVER)
        spaces = ["--mount", "--uts", "--pid", "--fork", "--kill-child", "--mount-proc"]
        init = [*with_python_for_all(self.folder / "mounts"), program("tini"), "--"]
        self.login.pid = self._hold(
            self.login.network.argv("unshare", *spaces, *init, "sh", "-ec", script)
        )
        for node in self.nodes:
            node.pid = self._hold(self._node_argv(node))

        def all_idle():
            states = self.login.run("sleep 0.2; sinfo --noheader --Node --format=%T", expect=None)
            return states.split() == ["idle"] * len(self.nodes)

        try:
            wait_until(all_idle, 120)
        except AssertionError:
            raise AssertionError(f"Slurm did not come up.\n{self.logs()}") from None

    def _node_argv(self, node):
        script = _SET_UP_NODE.format(
            name=node.name,
            folder=node.folder,
            driver=_DRIVER,
            minors=" ".join(map(str, range(len(node.gpus.uuids)))),
            cgroups=" ".join(str(cgroup.parent) for cgroup in node.cgroups),
        )
        join = "".join(f"mkdir {cgroup}; echo $$ >{cgroup}/tasks; " for cgroup in node.cgroups)
        enter = ["nsenter", f"--target={self.login.pid}", "--mount", "--pid"]
        own = ["unshare", "--mount", "--uts", "--cgroup", "env", "-i", f"PATH={_PATH}"]
        return node.network.argv(
            *enter, "sh", "-ec", f'{join}exec "$@"', "sh", *own, "sh", "-ec", script
        )

    def _shut_down(self):
        for process in self._processes:  # the first is the init, with which all others die
            with process:
                pass
        for cgroup in (cgroup for node in self.nodes for cgroup in node.cgroups):
            wait_until(lambda cgroup=cgroup: _remove_cgroup(cgroup))


def _remove_cgroup(cgroup):
    for folder, _, _ in os.walk(cgroup, topdown=False):
        with suppress(OSError):  # its last process is still ending
            os.rmdir(folder)
    return not cgroup.exists()


@contextmanager
def slurm_cluster(nodes=2, gpus=2, *, shards=0, settings=None, files=None, **properties):
    """`settings` go into slurm.conf, such as {"Epilog": "/etc/slurm/epilog.sh"}. `files` maps paths
    under /etc and /usr to their text. `shards` is for each GPU. `properties` are the StandIn's.
    """
    if reason := obstacle():
        skip_or_fail_in_ci(reason)
    packages = shlex.join(str(unpacked_package(name)) for name in _PACKAGES)
    folder = Path(tempfile.mkdtemp(prefix="w", dir="/tmp"))
    folder.chmod(0o755)
    for name in ("layers", "home"):
        (folder / name).mkdir()
    (folder / "home").chmod(0o1777)
    network = Network()
    try:
        slurm = Slurm(folder, network, nodes, gpus, properties)
        slurm._write_configuration(settings or {}, files or {}, shards)
        try:
            slurm._boot(packages)
            yield slurm
        finally:
            slurm._shut_down()
    finally:
        network.close()
        shutil.rmtree(folder)
