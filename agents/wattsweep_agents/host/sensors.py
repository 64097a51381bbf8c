"""The host's sensors in sysfs: RAPL's counters, Grace's power meters, and a whole-node meter."""

import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple, Protocol

SYSFS_VARIABLE = "WATTSWEEP_SYSFS"
WHOLE_NODE = "node"  # the one scope that includes the GPUs

_MOST_ZONE_W = 2000.0
_COUNTER_SLACK_S = 2.0  # a virtual machine's counter may move only now and then
_MOST_METER_W = 200_000.0  # firmware that does not know says 0xFFFFFFFF mW
_LONGEST_BRIDGED_S = 10.0  # between two readings of a power meter
_USUAL_AVERAGING_S = 1.0


def sysfs() -> Path:
    return Path(os.environ.get(SYSFS_VARIABLE) or "/sys")


class Advance(NamedTuple):
    """What was drawn since the last good read."""

    duration_s: float
    energy_j: float


class Sensor(Protocol):
    """Some files that together cover `scope`, and nothing twice."""

    name: str  # rapl, grace or node
    scope: str
    averaging_s: float  # how far back a reading reaches

    def read(self, now_s: float) -> Advance | None:
        """None at the first read, and whenever the advance is unknown. Never raises."""


class Zone(NamedTuple):
    counter: Path
    range_uj: int


class RaplCounters:
    name = "rapl"
    averaging_s = 0.0

    def __init__(self, zones: Sequence[Zone], scope: str) -> None:
        self.scope = scope
        self._zones = zones
        self._last: tuple[float, list[int]] | None = None

    def read(self, now_s: float) -> Advance | None:
        counts_uj = _numbers([zone.counter for zone in self._zones])
        if counts_uj is None:
            return None  # the next good read makes up for it
        last, self._last = self._last, (now_s, counts_uj)
        if last is None:
            return None
        duration_s, total_uj = now_s - last[0], 0
        most_uj = _MOST_ZONE_W * 1e6 * (duration_s + _COUNTER_SLACK_S)
        for zone, before_uj, after_uj in zip(self._zones, last[1], counts_uj, strict=True):
            advance_uj = after_uj - before_uj + (zone.range_uj if after_uj < before_uj else 0)
            was_reset = not 0 <= advance_uj <= most_uj
            may_have_gone_round = duration_s > _COUNTER_SLACK_S and most_uj > zone.range_uj > 0
            if was_reset or may_have_gone_round:
                return None
            total_uj += advance_uj
        return Advance(duration_s, total_uj / 1e6)


class PowerMeters:
    """hwmon folders whose readings add up."""

    def __init__(self, name: str, scope: str, folders: Sequence[Path]) -> None:
        self.name, self.scope = name, scope
        self._files = [folder / "power1_average" for folder in folders]
        intervals_ms = _numbers([folder / "power1_average_interval" for folder in folders]) or [0]
        self.averaging_s = max(intervals_ms) / 1000 or _USUAL_AVERAGING_S
        self._last: tuple[float, float] | None = None

    def power_w(self) -> float | None:
        powers_uw = _numbers(self._files)
        if powers_uw is None or not all(0 < uw < _MOST_METER_W * 1e6 for uw in powers_uw):
            return None
        return sum(powers_uw) / 1e6

    def read(self, now_s: float) -> Advance | None:
        if (power_w := self.power_w()) is None:
            return None
        last, self._last = self._last, (now_s, power_w)
        if last is None or (duration_s := now_s - last[0]) > _LONGEST_BRIDGED_S:
            return None
        return Advance(duration_s, duration_s * (last[1] + power_w) / 2)


class Obstacle(NamedTuple):
    """Why a sensor that is there is not used."""

    cause: str
    fix: str
    needs_root: bool = False


class HostSensors(NamedTuple):
    sensors: list[Sensor]  # they overlap, and the one that is sharpest in time comes first
    obstacles: list[Obstacle]


def find_sensors() -> HostSensors:
    """Never raises: a node without sensors has an empty list."""
    meters = _labelled_meters()
    found = HostSensors([], [])
    for outcome in (_find_rapl() or _find_grace(meters), _find_node_meter(meters)):
        if isinstance(outcome, Obstacle):
            found.obstacles.append(outcome)
        elif outcome is not None:
            found.sensors.append(outcome)
    return found


def count_gpus() -> int:
    """Those bound to NVIDIA's driver, whether or not a cgroup or a container hides them."""
    return len(_listing(sysfs() / "bus/pci/drivers/nvidia", r"[0-9a-f]+:.*"))


def _find_rapl() -> Sensor | Obstacle | None:
    """Packages and their memory. `core` and `uncore` lie inside a package, and `psys` holds
    whatever the board's maker wired to it, which may be GPUs.
    """
    powercap = sysfs() / "class/powercap"
    folders: dict[tuple[str, str], Path] = {}
    # The same zones may be offered a second time, through memory-mapped registers.
    for control in ("intel-rapl", "intel-rapl-mmio"):
        for package in _listing(powercap, rf"{control}:[0-9a-f]+"):
            if (name := _text(package / "name")).startswith("package"):
                folders.setdefault((name, "cpu"), package)
                inside = rf"{package.name}:[0-9a-f]+"
                for part in (*_listing(powercap, inside), *_listing(package, inside)):
                    if _text(part / "name") == "dram":
                        folders.setdefault((name, "dram"), part)
    zones, parts = [], set()
    first_dies_uj: dict[tuple[str, str], int] = {}
    for (name, part_name), folder in folders.items():
        counter = folder / "energy_uj"
        try:
            count_uj = int(counter.read_bytes())
        except (OSError, ValueError) as error:
            return _unreadable(counter, error)
        # Some kernels list each die of an AMD package, and give each the package's counter.
        key = (name.partition("-die-")[0], part_name)
        if key in first_dies_uj and _is_same_count(first_dies_uj[key], count_uj):
            continue
        first_dies_uj.setdefault(key, count_uj)
        zones.append(Zone(counter, (_numbers([folder / "max_energy_range_uj"]) or [0])[0]))
        parts.add(part_name)
    return RaplCounters(zones, "+".join(sorted(parts))) if zones else None


def _is_same_count(first_uj: int, second_uj: int) -> bool:
    return abs(first_uj - second_uj) < min(20e6, first_uj / 100)


def _unreadable(file: Path, error: Exception) -> Obstacle:
    if isinstance(error, PermissionError):
        return Obstacle(
            f"Only root may read {file}.",
            "Use sudo, or ask the administrator for `wattsweep daemon`.",
            needs_root=True,
        )
    reason = error.strerror if isinstance(error, OSError) else "it holds no number"
    return Obstacle(f"{file} cannot be read: {reason}.", "Look for the cause in `dmesg`.")


def _labelled_meters() -> dict[Path, str]:
    """ACPI's power meters, each with the firmware's word on what it measures."""
    meters = {}
    for hwmon in _listing(sysfs() / "class/hwmon", r"hwmon\d+"):
        for folder in (hwmon, hwmon / "device"):  # the driver has kept its files in either
            label = _text(folder / "power1_oem_info")
            is_acpi = label or "power_meter" in (_text(hwmon / "name"), _text(folder / "name"))
            if is_acpi and os.path.lexists(folder / "power1_average"):
                if _text(folder / "power1_is_battery") != "1":
                    meters[Path(os.path.realpath(folder))] = label
                break
    return meters


def _find_grace(meters: dict[Path, str]) -> Sensor | Obstacle | None:
    """A socket's total holds its two rails and its memory. A module's holds the GPUs too."""
    for pattern, scope in (("Grace", "cpu+dram"), ("(CPU|SysIO)", "cpu")):
        folders = {
            label: folder
            for folder, label in meters.items()
            if re.fullmatch(rf"{pattern} Power Socket \d+", label)
        }
        if folders:
            return _if_readable(PowerMeters("grace", scope, list(folders.values())), "Grace's")
    return None


def _find_node_meter(meters: dict[Path, str]) -> Sensor | Obstacle | None:
    folders = [folder for folder, label in meters.items() if "socket" not in label.lower()]
    if len(folders) > 1:
        return Obstacle(
            f"The firmware offers {len(folders)} power meters, and does not say if they overlap.",
            "Give the host's power with --host-watts.",
        )
    if not folders:
        return None
    return _if_readable(PowerMeters(WHOLE_NODE, WHOLE_NODE, folders), "The node's")


def _if_readable(meters: PowerMeters, whose: str) -> Sensor | Obstacle:
    if any(meters.power_w() is not None for _ in range(3)):
        return meters
    return Obstacle(f"{whose} power meter gives no reading.", "Look for ACPI errors in `dmesg`.")


def _listing(folder: Path, pattern: str) -> list[Path]:
    try:
        return [folder / name for name in sorted(os.listdir(folder)) if re.fullmatch(pattern, name)]
    except OSError:
        return []


def _text(file: Path) -> str:
    try:
        return file.read_text(errors="replace").strip()
    except OSError:
        return ""


def _numbers(files: Sequence[Path]) -> list[int] | None:
    """All of them or none, since a part of a sum would pass for the whole."""
    try:
        return [int(file.read_bytes()) for file in files]
    except (OSError, ValueError):
        return None
