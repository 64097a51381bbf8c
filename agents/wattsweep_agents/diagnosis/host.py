"""Whether the host's energy can be measured, and what the figure covers."""

import time

from wattsweep_agents.diagnosis.finding import Finding, ok, warning, within
from wattsweep_agents.host.choice import SENSOR_VARIABLE, choose_sensor, is_switched_off
from wattsweep_agents.host.sensors import WHOLE_NODE, Sensor, sysfs
from wattsweep_core.errors import WattsweepError
from wattsweep_core.quantities import quantity

_CHECK = "host energy"
_NAMES = {"rapl": "RAPL", "grace": "Grace's meters", WHOLE_NODE: "the node's meter"}
_COVERS = {
    "cpu": "the CPUs, but no memory, fans, network or supplies",
    "cpu+dram": "the CPUs and memory, but no fans, network or supplies",
    WHOLE_NODE: "the whole node, from which the GPUs are subtracted",
}
_READ_INTERVAL_S, _MOST_READS = 0.25, 10


def check_host(timeout_s: float) -> Finding:
    """At worst a warning, since every command works without it."""
    if is_switched_off():
        return ok(_CHECK, f"not measured, since {SENSOR_VARIABLE}=none")
    try:
        return within(timeout_s, _check)
    except WattsweepError:
        return warning(_CHECK, "A sensor or the driver hangs.", "Look for the cause in `dmesg`.")


def _check() -> Finding:
    sensor, unused, obstacles, *_ = choose_sensor()
    if sensor is None and obstacles:
        causes, fixes, _ = zip(*obstacles, strict=True)
        return warning(_CHECK, f"Not measured. {' '.join(causes)}", " ".join(fixes))
    if sensor is None:
        return warning(
            _CHECK,
            f"Not measured: {sysfs()} shows neither RAPL nor a power meter.",
            "Virtual machines seldom have one; a container needs the host's /sys, named in "
            "WATTSWEEP_SYSFS. Or give the power yourself with --host-watts.",
        )
    if (power_w := _power_w(sensor)) is None:
        return warning(
            _CHECK,
            f"Not measured: the counters of {_NAMES[sensor.name]} stand still.",
            "That is usual in a virtual machine. Give the power yourself with --host-watts.",
        )
    detail = f"{quantity(power_w, 'W')} by {_NAMES[sensor.name]}: {_COVERS[sensor.scope]}"
    for other in unused:
        detail += f". {SENSOR_VARIABLE}={other.name} would use {_NAMES[other.name]}"
    return ok(_CHECK, detail)


def _power_w(sensor: Sensor) -> float | None:
    for _ in range(_MOST_READS):
        if (advance := sensor.read(time.monotonic())) and advance.energy_j > 0:
            return advance.energy_j / advance.duration_s
        time.sleep(_READ_INTERVAL_S)
    return None
