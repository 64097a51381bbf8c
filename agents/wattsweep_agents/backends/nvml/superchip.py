"""What the energy counter of a superchip covers. NVML does not say, so it has to be watched."""

import time
from statistics import fmean

from wattsweep_agents.backends.nvml.calls import Getters
from wattsweep_agents.backends.nvml.inventory import from_milli, power_mw

_WATCH_S = 1.0
_POLL_S = 0.005


def counter_covers_module(gpu: Getters) -> bool:
    """Whether it follows the module's power, CPU included, as on a GH200, and not the GPU's."""
    if not power_mw(gpu, "module"):
        return False
    first_seen_s: dict[float, float] = {}  # by the counter's value
    halfway_w = []
    end_s = time.monotonic() + _WATCH_S
    while time.monotonic() < end_s:
        energy_j = from_milli(gpu.get("TotalEnergyConsumption"))
        if energy_j and energy_j not in first_seen_s:
            first_seen_s[energy_j] = time.monotonic()
            gpu_mw, module_mw = power_mw(gpu, "gpu"), power_mw(gpu, "module")
            if gpu_mw and module_mw and module_mw > gpu_mw:
                halfway_w.append((gpu_mw + module_mw) / 2000)
        time.sleep(_POLL_S)
    if len(first_seen_s) < 3 or not halfway_w:
        return False
    # The first value was there before we looked.
    _, (first_j, first_s), *_, (last_j, last_s) = first_seen_s.items()
    return (last_j - first_j) / (last_s - first_s) > fmean(halfway_w)
