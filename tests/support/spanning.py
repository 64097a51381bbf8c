"""A job on several nodes of a test cluster, and the truth about it.

job = Lockstep(cluster.folder, works=[0.1, 0.08])
cluster.run("tune", "--address", cluster.address, "--launch", "each", "--", *job.argv)
"""

import shlex
import shutil
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

from tests.support.standin import job as standin_job
from wattsweep_workloads import step

_SCRIPT = Path(standin_job.__file__).with_name("lockstep.py")


class StepCost(NamedTuple):
    time_s: float
    energy_j: float


def set_apart(node, clock_lead_s):
    """Gives a node of a Cluster its own /dev/shm and monotonic clock, before it is launched."""
    shared_memory = node.folder / "shm"
    shared_memory.mkdir()
    shared_memory.chmod(0o1777)
    script = f'mount --bind {shlex.quote(str(shared_memory))} /dev/shm; exec "$@"'
    own_clock = ["unshare", "--time", f"--monotonic={clock_lead_s}", "--fork", "--kill-child"]
    node.wrapper = ["sh", "-ec", script, "sh", *own_clock]


class Lockstep:
    """The test's side of standin/lockstep.py. wattsweep is not installed for it."""

    def __init__(self, parent, works, steps="inf"):
        self.works = works
        self.folder = Path(tempfile.mkdtemp(dir=parent))
        self.folder.chmod(0o777)
        script = shutil.copy(_SCRIPT, self.folder)
        shutil.copy(standin_job.__file__, self.folder)
        shutil.copy(step.__file__, self.folder / "wattsweep.py")
        arguments = [str(self.folder), ",".join(map(str, works)), str(steps)]
        self.argv = [sys.executable, "-S", script, *arguments]

    def launched_on(self, nodes):
        """A launcher such as srun: it hands its variables to a process on each node."""
        lines = []
        for rank, node in enumerate(nodes):
            variables = {
                **node.gpus.env,
                "CUDA_VISIBLE_DEVICES": ",".join(node.gpus.uuids),
                "NODE_RANK": rank,
                "NNODES": len(nodes),
                "MASTER_ADDR": nodes[0].host.address,
                "MASTER_PORT": 29500,
            }
            settings = [f"{name}={value}" for name, value in variables.items()]
            lines.append(shlex.join(node.argv(*node.wrapper, "env", *settings, *self.argv)) + " &")
        (launcher := self.folder / "launch").write_text("\n".join([*lines, "wait"]))
        return ["sh", str(launcher)]

    def stop(self):
        (self.folder / "stop").touch()

    @property
    def logs(self):
        files = [self.folder / f"node{node}" for node in range(len(self.works))]
        return [file.read_text().split() if file.exists() else [] for file in files]

    @property
    def has_started(self):
        return all(self.logs)

    @property
    def ran_once_to_its_end(self):
        return all(log == ["start", "end"] for log in self.logs)

    def step_cost(self, nodes, clocks_mhz=None):
        """The truth for one step, with a core clock for each node. A GPU that waits is idle."""
        clocks_mhz = clocks_mhz or [None] * len(nodes)
        units = [node.gpus.truth(mhz) for node, mhz in zip(nodes, clocks_mhz, strict=True)]
        busy_s = [work * unit.time_s for work, unit in zip(self.works, units, strict=True)]
        energies_j = [
            len(node.gpus.uuids)
            * (own_s * unit.power_w + (max(busy_s) - own_s) * node.gpus.get("idle_w"))
            for node, unit, own_s in zip(nodes, units, busy_s, strict=True)
        ]
        return StepCost(max(busy_s), sum(energies_j))
