"""A stand-in that behaves like the board in a file from `wattsweep selftest`.

    gpus = from_selftest("wattsweep-selftest-20270104-091500.json", tmp_path / "nvml")

It takes on the tables, sensors, read costs, idle power, throttle totals and, after `--set`, the
latencies. Whatever was not checked keeps its default, and so does the curve of power under load.
"""

import json
from pathlib import Path

from tests.support.standin.controls import HARSH, StandIn
from wattsweep.selftests.result import FORMAT, FORMAT_VERSION
from wattsweep_agents.backends.nvml.calls import field

_VIRTUALIZATION = {None: 0, "passthrough": 1, "vgpu": 2, "vgpu host": 3, "vsga host": 4}
_PYTHON_CALL_S = 0.0002  # a quicker read shows the binding, not the driver
_NOT_SUPPORTED = 3


def from_selftest(file, folder, *, index=None, gpus=1, **overrides):
    """`gpus` copies of the file's GPU `index`, by default its first."""
    document = json.loads(Path(file).read_text())
    if (document.get("format"), document.get("format_version")) != (FORMAT, FORMAT_VERSION):
        raise ValueError(f"{file} is not a self-test of format version {FORMAT_VERSION}")
    chosen = [gpu for gpu in document["gpus"] if index in (None, gpu["index"])]
    if not chosen:
        raise ValueError(f"{file} holds no GPU {'at all' if index is None else index}")
    board = chosen[0]["board"]
    figures = {name: each["figures"] for name, each in chosen[0]["checks"].items()}
    inventory, idle, loaded = (figures.get(name, {}) for name in ("inventory", "idle", "loaded"))
    found = {
        **_inventory(board),
        **_sensors(figures.get("sensors")),
        **_idle(board, idle),
        **_counter_error(idle, loaded),
        **_superchip(inventory, idle),
        **_loaded(board, loaded),
        **_locks(board, figures.get("core lock"), figures.get("idle power")),
    }
    properties = {name: value for name, value in found.items() if value is not None}
    stand_in = StandIn(folder, gpus, name=f"Stand-in {board['model']}", **properties | overrides)
    for name, answers in inventory.get("fields", {}).items():
        if not answers and field(name):
            stand_in.fail(f"field:{field(name)[0]}", _NOT_SUPPORTED)
    if code := inventory.get("application_clocks_code"):
        stand_in.fail("*ApplicationsClock*", code)
    return stand_in


def _tables(board):
    return {int(mem_mhz): core_mhz for mem_mhz, core_mhz in board["core_mhz_by_mem"].items()}


def _inventory(board):
    tables, range_w = _tables(board), board["power_limit_range_w"]
    properties = {
        "clock_table": board["lists_core_clocks"],
        "power_limit": bool(range_w),
        "power_limit_w": board["found_power_limit_w"],
        "mig": board["mig_enabled"],
        "virtualization": _VIRTUALIZATION[board["virtualization"]],
    }
    if range_w:
        properties["limit_min_w"], properties["limit_max_w"] = range_w
    if tables and not board["lists_core_clocks"]:
        (core_mhz,) = tables.values()
        properties["core_max_mhz"] = properties["app_core"] = core_mhz[-1]
    elif tables:
        high, low = max(tables), min(tables)
        core_mhz = tables[high]
        step_mhz = (core_mhz[-1] - core_mhz[0]) / max(len(core_mhz) - 1, 1) or 1.0
        properties |= {
            "core_min_mhz": core_mhz[0],
            "core_max_mhz": core_mhz[-1],
            # The stand-in's steps are even, and rounding must not cost it the last one.
            "core_step_mhz": step_mhz if step_mhz.is_integer() else step_mhz - 1e-9,
            "mem_high_mhz": high,
            "mem_low_mhz": low if low < high else 0,
            "core_max_at_low_mem_mhz": tables[low][-1],
            "app_core": core_mhz[-1],
            "app_mem": high,
        }
    return properties


def _sensors(sensors):
    if not sensors:
        return {}
    single, counter_s = sensors["single_read"], sensors["counter_read"]["median_s"]
    properties = {
        "counter": bool(sensors["period_s"]),
        "tick_s": sensors["period_s"],
        "power_sensor": sensors["has_instant_power"] or sensors["has_average_power"],
        "instant_power": sensors["has_instant_power"],
        # The counter's own latency overlaps, on average, half of its turn under the lock.
        "read_latency_s": counter_s - single["median_s"] / 2,
    }
    if counter_s < 1.5 * single["median_s"]:
        properties["read_latency_s"] = 0
    if single["median_s"] > _PYTHON_CALL_S:
        properties["locked_read_min_s"] = single["min_s"]
        properties["locked_read_max_s"] = 2 * single["median_s"] - single["min_s"]
    return properties


def _idle(board, idle):
    if not idle:
        return {}
    idle_w, enforced_w = idle["power_w"] or idle["counter_power_w"], idle["enforced_power_limit_w"]
    properties = {
        "idle_w": idle_w,
        "temperature_c": idle["temperature_c"],
        "capped_creep": idle["throttle_s_per_s"]["power_capped_s"],
        "thermal_creep": idle["throttle_s_per_s"]["thermal_throttled_s"],
    }
    if idle["power_w"]:
        properties["power_noise"] = idle["power_deviation_w"] / idle_w
    if idle_w and board["power_scope"] == "module":  # how it divides cannot be known
        properties["idle_w"] = properties["module_power_w"] = idle_w / 2
    if enforced_w and enforced_w < (board["found_power_limit_w"] or 0):
        properties["out_of_band_limit_w"] = enforced_w
    return properties


def _counter_error(*states):
    """The counter as gain * sensor + extra. One state cannot tell the two apart."""
    pairs = [(state.get("power_w"), state.get("counter_power_w")) for state in states]
    known = [pair for pair in pairs if all(pair)]
    if not known:
        return {}
    (low_w, low_counter_w), (high_w, high_counter_w) = known[0], known[-1]
    gain = (high_counter_w - low_counter_w) / (high_w - low_w) if high_w > 1.2 * low_w else 1
    if (extra_w := low_counter_w - gain * low_w) > 0.2 * low_w:
        return {"counter_gain": gain, "counter_extra_w": extra_w}
    return {"counter_gain": high_counter_w / high_w}


def _superchip(inventory, idle):
    if not (inventory.get("counter_covers_module") and idle.get("power_w")):
        return {}
    return {"counter": True, "counter_extra_w": inventory["module_power_w"] - idle["power_w"]}


def _loaded(board, loaded):
    if not loaded:
        return {}
    properties = {"utilization_stuck": loaded["utilization"] == 0}
    if loaded["lists_own_pids"] is False:
        properties["pid_offset"] = HARSH["pid_offset"]
    if loaded["mem_mhz"] and board["lists_core_clocks"]:
        properties["mem_under_load_share"] = loaded["mem_mhz"] / max(_tables(board))
    return properties


def _locks(board, locks, idle_power):
    properties = {}
    if locks and (lock := locks["lock"])["latency_s"]:
        properties["setter_s"] = lock["setter_s"]
        # A request counts from somewhere within the call that makes it.
        properties["switch_s"] = lock["latency_s"] - lock["setter_s"] / 2
        top_mhz, achieved_mhz = list(locks["achieved_core_mhz"].items())[-1]
        has_reason = int(top_mhz) in locks["throttled_at_mhz"]
        if achieved_mhz and achieved_mhz < 0.98 * int(top_mhz) and not has_reason:
            properties["deliver_at_most_mhz"] = achieved_mhz
    if idle_power and idle_power["power_w"] and board["power_scope"] == "gpu":
        properties["idle_w_at_top_lock"] = list(idle_power["power_w"].values())[-1]
    return properties
