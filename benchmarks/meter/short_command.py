"""The energy of one execution of a short command, by `wattsweep measure` and by Zeus."""

import logging
import random
import subprocess
import time
from pathlib import Path
from statistics import mean

from tests.support.cli import run_json

_REST_S = 0.6  # about what `wattsweep measure` leaves the GPU idle for as it starts


class ShortCommand:
    def __init__(self, gpus, duration_s):
        self._gpus = gpus
        self._record = gpus.folder / "life"
        program, source = gpus.folder / "command", Path(__file__).with_name("command.c")
        subprocess.run(["cc", "-O1", "-o", program, source, "-ldl"], check=True)
        words = (program, gpus.path, self._record, duration_s, len(gpus.uuids))
        self.argv = [str(word) for word in words]

    def true_energy_j(self, gpu=0, last=1):
        """The mean over the lives of the last executions."""
        lives = self._record.read_text().splitlines()[-last:]
        return mean(self._gpus.energy_j(*map(float, life.split()), gpu) for life in lives)

    def error(self, measured_j):
        return measured_j / self.true_energy_j() - 1


def by_wattsweep(command, trials):
    for _ in range(trials):
        (point,) = run_json("measure", "--repeat", 1, "--", *command.argv)["points"]
        yield command.error(point["energy_j"])


def by_zeus(command, trials):
    import zeus.device.gpu
    from zeus.monitor import ZeusMonitor

    logging.getLogger("zeus").setLevel(logging.ERROR)
    zeus.device.gpu._gpus = None  # it would keep the handles of the last stand-in
    monitor = ZeusMonitor(gpu_indices=[0], cpu_indices=[])
    phases = random.Random(0)
    for _ in range(trials):
        time.sleep(_REST_S + phases.uniform(0, 0.1))
        monitor.begin_window("command", sync_execution=False)
        subprocess.run(command.argv, check=True)
        yield command.error(monitor.end_window("command", sync_execution=False).total_energy)
