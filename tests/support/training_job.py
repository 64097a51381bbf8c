"""The test's side of standin/training.py, which lists what a shape can hold.

job = TrainingJob(gpus, steps=300, pauses=[{"name": "eval", "every": 30, "work": 2}])
run_cli("tune", "--keep-running", "--", *job.argv, env=gpus.env)
assert job.starts == 1 and job.has_ended and len(job.spans("step")) == 300
slowdown = job.cost(core_mhz=1500).time_s / job.cost().time_s - 1
"""

import json
import shutil
import sys
from typing import NamedTuple

from tests.support.standin import training


class Span(NamedTuple):
    name: str  # start, load, step, stall, a pause's name, SIGTERM or SIGUSR1 for a checkpoint, end
    step: int  # how many were done at its end
    start_s: float
    end_s: float
    work: float
    idle_s: float
    pid: int
    memory_share: float
    intensity: float
    totals_j: list[float]  # the true energy counter of each of its GPUs, at the end


class Cost(NamedTuple):
    time_s: float
    energy_j: float


class TrainingJob:
    def __init__(self, gpus, **shape):
        training.completed(shape, training.SHAPE)
        self._gpus = gpus
        self._log = gpus.folder / f"training-{len(list(gpus.folder.glob('training-*')))}"
        self._log.touch()
        self._log.chmod(0o666)
        script = shutil.copy(training.__file__, gpus.folder)
        text = json.dumps(shape | {"log": str(self._log)})
        self.argv = [sys.executable, script, str(gpus.path), text]

    def spans(self, name=None):
        """What it has finished so far, in all its executions."""
        spans = [Span(**json.loads(line)) for line in self._log.read_text().split("\n")[:-1]]
        return [span for span in spans if name in (None, span.name)]

    @property
    def starts(self):
        return len(self.spans("start"))

    @property
    def has_ended(self):
        """Whether it reached its own end, or saved and left on SIGTERM."""
        return bool(self.spans("end"))

    def used(self, gpu=0):
        """The true time and energy, from its start to the last thing that it finished."""
        spans = self.spans()
        first, last = spans[0], spans[-1]
        return Cost(last.end_s - first.end_s, last.totals_j[gpu] - first.totals_j[gpu])

    def cost(self, spans=None, **setting):
        """What the spans, or all, would take on one GPU at a setting such as `core_mhz=1500`.

        It is the stand-in's steady state, with idle time at the idle power of an unlocked GPU.
        """
        time_s = energy_j = 0.0
        idle_w = self._gpus.get("idle_w")
        for span in self.spans() if spans is None else spans:
            load = {"memory_share": span.memory_share, "intensity": span.intensity}
            unit = self._gpus.truth(**setting, **load)
            time_s += span.work * unit.time_s + span.idle_s
            energy_j += span.work * unit.energy_j + span.idle_s * idle_w
        return Cost(time_s, energy_j)
