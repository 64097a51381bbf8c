"""The real agent and meter on a simulated board whose load and sensors a test chooses."""

import random
from dataclasses import replace
from types import SimpleNamespace

from wattsweep_agents.agent import Agent
from wattsweep_agents.backends.simulated.board import Board, BoardJob, Operation
from wattsweep_agents.backends.simulated.gpu import OpenBoard, simulated_gpus
from wattsweep_agents.backends.simulated.progress import IterationCounter
from wattsweep_agents.backends.simulated.sensors import SensorTraits
from wattsweep_agents.messages import Acquire, RunTrial
from wattsweep_agents.meter.presets import PRESETS
from wattsweep_core.clock import VirtualClock
from wattsweep_core.schema import points_from_arrow
from wattsweep_core.setting import DEFAULT
from wattsweep_core.specs import KernelSpec

INFO = simulated_gpus("a100", seed=0)[0].info


def steady(power_w=300.0, iteration_s=0.002, throttle=0):
    """A load. Each figure is a number, or a function of the board's conditions."""

    def load(conditions):
        power, time, bits = (
            v(conditions) if callable(v) else v for v in (power_w, iteration_s, throttle)
        )
        return Operation(conditions.core_mhz or 1410, 1215, power, time, bits, 1.0, 0.0)

    return load


class Bench:
    def __init__(self, load, *, seed=0, idle_w=60.0, burst=None, heating=None, **traits):
        def idle(conditions):
            return Operation(conditions.core_mhz or 210, 1215, idle_w, None, 1, 0.0, 0.0)

        self.seed = seed
        self.clock = VirtualClock()
        rng = random.Random(seed)
        self.board = Board(INFO, self.clock, idle, SensorTraits(**traits), heating, rng)
        gpu = OpenBoard(
            self.board,
            self.clock,
            lambda spec: BoardJob(self.board, load, IterationCounter(burst=burst), None),
        )
        self.agent = Agent(SimpleNamespace(info=INFO, open=lambda: gpu))
        self.agent.perform(Acquire("test", 10), [], None)
        self.events = []

    def finish(self, setting=DEFAULT, preset="default", **config):
        self.seed += 1_000_003
        trial = RunTrial(
            "t",
            KernelSpec("load"),
            {INFO.uuid: setting},
            replace(PRESETS[preset], **config),
            self.seed,
        )
        return self.agent.perform(trial, [], self.events.append)

    def measure(self, *arguments, **options):
        finished = self.finish(*arguments, **options)
        assert finished.error is None, finished.error
        (point,) = points_from_arrow(finished.batch())
        return point
