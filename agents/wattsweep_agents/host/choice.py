"""Which of the host's sensors to use, so that nothing is counted twice."""

import os
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from wattsweep_agents.backends import hardware
from wattsweep_agents.daemon.host_sensor import rapl_through_daemon
from wattsweep_agents.host.sensors import (
    WHOLE_NODE,
    HostSensors,
    Obstacle,
    Sensor,
    count_gpus,
    find_sensors,
)
from wattsweep_core.errors import WattsweepError
from wattsweep_core.gpu import GpuInfo

SENSOR_VARIABLE = "WATTSWEEP_HOST_SENSOR"


class Choice(NamedTuple):
    sensor: Sensor | None
    unused: list[Sensor]
    obstacles: list[Obstacle]
    gpus: list[GpuInfo]  # those of the node that can be read
    hidden_gpus: int


def is_switched_off() -> bool:
    return _wanted() == "none"


def usable_sensors() -> HostSensors:
    """With RAPL through the daemon, where only root may read it. Never raises."""
    if is_switched_off():
        return HostSensors([], [])
    sensors, obstacles = found = find_sensors()
    if not any(sensor.name == "rapl" for sensor in sensors) and (rapl := rapl_through_daemon()):
        return HostSensors([rapl, *sensors], [o for o in obstacles if not o.needs_root])
    return found


def gpus_include_cpus(gpus: Sequence[GpuInfo]) -> bool:
    return any(gpu.power_scope != "gpu" for gpu in gpus)


def choose_sensor() -> Choice:
    """What a run on this node measures its host with. Never raises."""
    sensors, obstacles = usable_sensors()
    gpus: list[GpuInfo] = []
    hidden = 0
    if sensors:
        with suppress(WattsweepError):
            gpus, unopened = hardware.survey()
            hidden = len(unopened)
        hidden = max(hidden, count_gpus() - len(gpus))
    if gpus_include_cpus(gpus):
        cause = "The GPUs' figures are those of whole modules, and so hold the CPUs already."
        return Choice(None, [], [Obstacle(cause, "Do not add the CPUs again.")], gpus, hidden)
    if hidden and any(sensor.scope == WHOLE_NODE for sensor in sensors):
        sensors = [sensor for sensor in sensors if sensor.scope != WHOLE_NODE]
        cause = f"The node's meter includes GPUs that cannot be read from here ({hidden})."
        obstacles.append(Obstacle(cause, "It can be used where all GPUs are in sight."))
    chosen = next((sensor for sensor in sensors if _wanted() in ("", sensor.name)), None)
    if chosen is None and sensors:
        names = " or ".join(sensor.name for sensor in sensors)
        cause = f"{SENSOR_VARIABLE} asks for {_wanted()!r}, which cannot be read here."
        obstacles.append(Obstacle(cause, f"Unset it, or set it to {names}."))
    return Choice(chosen, [s for s in sensors if s is not chosen], obstacles, gpus, hidden)


def _wanted() -> str:
    return os.environ.get(SENSOR_VARIABLE, "").strip().lower()
