"""Real torchrun on two nodes under `tune`, and the truth about it."""

import json
import shlex
import statistics
import time
from itertools import pairwise

from tests.support.real_training import RealTraining
from tests.support.spanning import StepCost
from tests.support.waiting import wait_until

_TORCHRUN = "-m torch.distributed.run --nnodes 2 --nproc-per-node 1"


class TwoNodeTraining(RealTraining):
    """`gpus` are those of the first node. Each node finds its own stand-in library."""

    def __init__(self, gpus, folder, work):
        super().__init__(gpus, folder, "ddp.py", work=work, batches=20)
        self._gpus, self._work = gpus, work
        self.folder.chmod(0o777)
        options = json.loads(self.env["JOB_OPTIONS"]) | {"library": "NVML/libnvidia-ml.so.1"}
        script = f"""
            cd {self.folder}
            driver=${{LD_LIBRARY_PATH:-/run/driver}}
            options={shlex.quote(json.dumps(options))}
            export JOB_OPTIONS="$(echo "$options" | sed s,NVML,${{driver%%:*}},)"
            export OMP_NUM_THREADS=1 GLOO_SOCKET_IFNAME=eth0
            exec {self.argv[0]} {_TORCHRUN} --node-rank $NODE_RANK \\
                --master-addr $MASTER_ADDR --master-port $MASTER_PORT ddp.py
        """
        (self.folder / "node.sh").write_text(script)
        self.argv = ["sh", str(self.folder / "node.sh")]

    def tune_under_slurm(self, slurm, *flags):
        """`tune -- srun ...` in a batch job of root's. Returns its document."""
        for node in slurm.nodes:  # an unbuffered srun gives each task a pseudo-terminal
            terminals = "mkdir -p /dev/pts; mount -t devpts -o newinstance none /dev/pts"
            node.run(f"{terminals}; ln -sf pts/ptmx /dev/ptmx", user="root")
        first = slurm.nodes[0].address
        task = (
            f"NODE_RANK=$SLURM_NODEID MASTER_ADDR={first} MASTER_PORT=29500 {' '.join(self.argv)}"
        )
        tune = [
            "wattsweep",
            "tune",
            "--keep-running",
            "--json",
            *flags,
            "--",
            "srun",
            "sh",
            "-c",
            task,
        ]
        answer, log = self.folder / "answer.json", self.folder / "log.txt"
        log.touch()
        line = f"{shlex.join(tune)} >{answer} 2>{log}"
        batch = slurm.submit(line, "--nodes=2", "--gres=gpu:1", user="root")
        wait_until(lambda: "runs on" in log.read_text() or answer_is_there(answer), 900)
        self.stop()
        wait_until(lambda: answer_is_there(answer), 300)
        document = json.loads(answer.read_text())
        assert document.get("exit_code") == 0, log.read_text()[-3000:]
        slurm.wait_for(batch, "COMPLETED")
        return document

    def step_cost(self, core_mhz=None):
        """On both nodes, with the time between two batches as it really was, at idle power."""
        # Both nodes log each step, under the same local rank.
        spans = sorted(self.spans("train"), key=lambda span: span.start_s)[10::2]
        between_s = statistics.fmean(b.start_s - a.end_s for a, b in pairwise(spans))
        unit = self._gpus.truth(core_mhz)
        energy_j = self._work * unit.energy_j + between_s * self._gpus.get("idle_w")
        return StepCost(self._work * unit.time_s + between_s, 2 * energy_j)


def answer_is_there(file):
    time.sleep(0.2)
    return file.exists() and file.read_text().rstrip().endswith("\n}")
