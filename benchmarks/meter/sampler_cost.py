"""The CPU time that sampling one GPU takes."""

import time
from contextlib import closing

from wattsweep_agents.backends.hardware import open_reader
from wattsweep_agents.sampling.probe import probe_sensors
from wattsweep_agents.sampling.sampler import Sampler, ThreadedClock
from wattsweep_core.clock import RealClock

_COUNTER = "nvmlDeviceGetTotalEnergyConsumption"


def sampler_cost(gpus, duration_s):
    """Its share of a core, the stand-in's own work included, and its counter reads a second."""
    reader, clock = open_reader(gpus.uuids[0]), RealClock()
    with closing(ThreadedClock(Sampler(reader, clock, probe_sensors(reader, clock)))):
        time.sleep(1)  # while it finds the rhythm of the ticks
        cpu_s, wall_s, reads = time.process_time(), time.monotonic(), gpus.calls(_COUNTER)
        time.sleep(duration_s)
        wall_s = time.monotonic() - wall_s
        return (time.process_time() - cpu_s) / wall_s, (gpus.calls(_COUNTER) - reads) / wall_s
