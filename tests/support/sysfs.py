"""A stand-in /sys with the host's sensors, laid out as the kernel does.

    with StandInSysfs(tmp_path / "sys").with_rapl().running() as host:
        run_cli("measure", ..., env=host.env)
        host.energy_j(start_s, end_s)  # the truth for packages and memory

Classes hold links into devices/. Zones that lie inside others are there too, and so is a second
copy of each package, so that whoever adds up everything gets too much.
"""

import bisect
import os
import threading
import time
from contextlib import contextmanager
from pathlib import Path

PACKAGE_RANGE_UJ, DRAM_RANGE_UJ = 262_143_328_850, 65_712_999_613  # a Xeon's
DRAM_SHARE, CORE_SHARE = 0.2, 0.6  # of `power_w`
_UPDATE_S = 0.01


class StandInSysfs:
    """`power_w` is what all CPUs and their memory draw."""

    def __init__(self, folder, power_w=200.0, now_s=time.monotonic):
        self.folder = Path(folder).absolute()
        self.folder.mkdir(parents=True)
        self.env = {"WATTSWEEP_SYSFS": str(self.folder)}
        self.counters = {}  # file -> share of the power, range, and value at the start
        self._meters = {}  # file -> the watts that it shows now
        self._now_s = now_s
        self._steps = [(now_s(), 0.0, power_w)]  # from when, the energy until then, the power

    def set_power(self, power_w):
        now_s = self._now_s()
        self._steps.append((now_s, self._total_j(now_s), power_w))

    def energy_j(self, start_s, end_s):
        return self._total_j(end_s) - self._total_j(start_s)

    def with_rapl(self, sockets=2, *, dram=True, wrap_j=None):
        """With `wrap_j`, counters wrap that early. Each starts just short of its wrap."""
        package_share = (1 - DRAM_SHARE * dram) / sockets
        package_uj, dram_uj = (wrap_j * 10**6,) * 2 if wrap_j else (PACKAGE_RANGE_UJ, DRAM_RANGE_UJ)
        for n in range(sockets):
            for control in ("intel-rapl", "intel-rapl-mmio"):
                self.add_zone(f"{control}:{n}", f"package-{n}", package_share, package_uj)
            self.add_zone(f"intel-rapl:{n}:0", "core", CORE_SHARE / sockets, package_uj)
            if dram:
                self.add_zone(f"intel-rapl:{n}:1", "dram", DRAM_SHARE / sockets, dram_uj)
        self.add_zone(f"intel-rapl:{sockets}", "psys", 1.7, package_uj)
        return self

    def add_zone(self, zone, name, share, range_uj=PACKAGE_RANGE_UJ, start_uj=None):
        control, *numbers = zone.split(":")
        levels = [":".join([control, *numbers[:depth]]) for depth in range(len(numbers) + 1)]
        folder = self._device("powercap", zone, Path("virtual/powercap", *levels))
        (folder / "name").write_text(f"{name}\n")
        (folder / "max_energy_range_uj").write_text(f"{range_uj}\n")
        if start_uj is None:
            start_uj = (range_uj - 30 * 10**6 * (1 + len(self.counters))) % range_uj
        self.counters[folder / "energy_uj"] = share, range_uj, start_uj
        self.update()

    def with_grace(self, sockets=2):
        """Only "Grace Power" is the total: the rails lie inside it, and it inside the module."""
        for n in range(sockets):
            for part, share in (("Module", 4), ("Grace", 1), ("CPU", 0.7), ("SysIO", 0.05)):
                self.add_meter(
                    f"{part} Power Socket {n}",
                    lambda share=share: self._steps[-1][2] * share / sockets,
                    averaging_s=0.05,
                )
        return self

    def with_node_meter(self, rest_j, averaging_s=0.5):
        """`rest_j(start_s, end_s)` is the energy of all but the CPUs and memory."""

        def mean_w():
            span_s = (now_s := self._now_s()) - averaging_s, now_s
            return (self.energy_j(*span_s) + rest_j(*span_s)) / averaging_s

        return self.add_meter("", mean_w, averaging_s)

    def add_meter(self, label, watts, averaging_s=1.0):
        number = len(self._meters)
        device = Path(f"LNXSYSTM:00/LNXSYBUS:00/ACPI000D:{number:02}")
        hwmon = self._device("hwmon", f"hwmon{number}", device / f"hwmon/hwmon{number}")
        (hwmon / "device").symlink_to("../..")
        for name, text in (
            ("name", "power_meter"),
            ("power1_oem_info", label),
            ("power1_is_battery", 0),
            ("power1_average_interval", round(averaging_s * 1000)),
        ):
            (hwmon / "device" / name).write_text(f"{text}\n")
        self._meters[hwmon / "device/power1_average"] = watts
        self.update()
        return self

    def with_gpus(self, count):
        """Those that the kernel knows of, whichever NVML shows."""
        for n in range(count):
            (self.folder / f"bus/pci/drivers/nvidia/0000:{n + 1:02x}:00.0").mkdir(parents=True)
        return self

    def update(self):
        for file, (share, range_uj, start_uj) in self.counters.items():
            _write(file, (start_uj + round(self._total_j(self._now_s()) * share * 1e6)) % range_uj)
        for file, watts in self._meters.items():
            _write(file, round(watts() * 1e6))

    @contextmanager
    def running(self):
        stop = threading.Event()

        def keep_updating():
            while not stop.wait(_UPDATE_S):
                self.update()

        thread = threading.Thread(target=keep_updating)
        thread.start()
        try:
            yield self
        finally:
            stop.set()
            thread.join()

    def _device(self, kind, name, path):
        folder, link = self.folder / "devices" / path, self.folder / "class" / kind / name
        folder.mkdir(parents=True, exist_ok=True)
        link.parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(os.path.relpath(folder, link.parent))
        return folder

    def _total_j(self, time_s):
        steps = self._steps
        since_s, energy_j, power_w = steps[max(bisect.bisect(steps, (time_s, 1e300)) - 1, 0)]
        return energy_j + power_w * (time_s - since_s)


def _write(file, number):
    """In place, at one width: renaming files a hundred times a second is slow on some disks."""
    descriptor = os.open(file, os.O_WRONLY | os.O_CREAT, 0o644)
    os.write(descriptor, f"{number:<20}\n".encode())
    os.close(descriptor)
