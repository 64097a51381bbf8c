"""The test's side of the stand-in library."""

import contextlib
import ctypes
import math
import os
import random
import sys
import uuid
from ctypes import c_double as double
from pathlib import Path
from unittest import mock

from tests.support.standin import job
from tests.support.standin.build import library_bytes
from tests.support.standin.records import JobRecord, SetterCall, State, Truth

SETTERS = "nvmlDevice[SR]e[ts]*"
DEFAULTS = {
    "core_min_mhz": 345,
    "core_max_mhz": 1980,
    "core_step_mhz": 15,
    "mem_high_mhz": 2619,
    "mem_low_mhz": 1593,  # 0: there is one memory clock
    "core_max_at_low_mem_mhz": 1980,
    "limit_min_w": 200,
    "limit_max_w": 700,
    "power_limit_w": 700,  # lower: the site has capped the board
    "out_of_band_limit_w": 0,
    "app_core": 1980,
    "app_mem": 2619,
    "core_lock_low": 0,  # these four: a lock that somebody left
    "core_lock_high": 0,
    "mem_lock_low": 0,
    "mem_lock_high": 0,
    "idle_w": 70,
    "forced_power_w": 0,  # if set, it draws this whatever the load and the clocks
    "temperature_c": 45,
    "switch_s": 0.01,  # until a new clock arrives
    "fall_s": 0,  # the time constant with which power falls after load
    "cap_delay_s": 0,  # until the power limit bites
    "deliver_at_most_mhz": 0,  # whatever is requested, and with no reason given
    "thermal_throttle": False,  # halves the clock
    "tick_s": 0.1,  # of the counter and the power sensor
    "tick_jitter_s": 0.002,  # either way
    "read_latency_s": 0.0005,  # of the counter
    "power_window_s": 0.025,  # what instant power covers of each tick
    "power_noise": 0,  # relative standard deviation of instant power
    "counter_gain": 1,
    "counter": True,
    "power_sensor": True,
    "instant_power": True,  # False: only the one-second average
    "module_power_w": 0,  # the rest of a superchip; if set, only module scope can be read
    "mig": False,  # True: it has slices of 4, 2 and 1 sevenths
    "minor_shift": 0,  # by how much /dev/nvidiaN is ahead of the index, wrapping round
    "confined": False,  # True: hidden from a process whose cgroup denies it /dev/nvidiaN
    "virtualization": 0,  # NVML's number: 2 is a vGPU guest
    "pid_offset": 0,  # added to jobs' pids, as when NVML shows a container the host's
    "lost": False,
    "locked_read_min_s": 0,  # these two: every sensor read, under one lock for the node
    "locked_read_max_s": 0,
    "setter_s": 0,  # under the same lock
    "idle_w_at_top_lock": 0,  # 0: idle power does not depend on the locked clock
    "capped_creep": 0,  # these two: seconds a second by which a total grows whatever the load
    "thermal_creep": 0,
    "mem_under_load_share": 1,  # of the listed memory clock, as CUDA's performance state has it
    "utilization_stuck": False,  # at 0
    "counter_extra_w": 0,  # the rest of a superchip, which the counter covers and power does not
    "counter_offset_j": 0,  # these two: change them to make a sensor jump
    "power_offset_w": 0,
    "clock_table": True,  # False: no list of clocks and no memory clock, but locks work
    "power_limit": True,
    "process_utilization": True,
    "mps_pid": 0,  # the process to which all work is put down
}
HARSH = {
    "locked_read_min_s": 0.003,
    "locked_read_max_s": 0.02,
    "setter_s": 0.1,
    "switch_s": 1.0,
    "idle_w_at_top_lock": 105,
    "capped_creep": 2e-5,
    "thermal_creep": 2e-6,
    "mem_under_load_share": 0.974,
    "pid_offset": 4_200_000,
}
_ERROR, _HANG, _SKIP = range(3)


class StandIn:
    def __init__(self, folder, gpus=1, *, missing=(), seed=0, name="Stand-in H100", **properties):
        self.folder = Path(folder).absolute()
        self.folder.mkdir(parents=True, exist_ok=True)
        self.path = self.folder / "libnvidia-ml.so.1"
        self.path.touch(exist_ok=False)
        self.path.write_bytes(library_bytes(missing))
        (self.folder / "dev").mkdir()
        for file in ("state", "setters", "jobs", "dev/nvidia-uvm"):
            (self.folder / file).touch()
            (self.folder / file).chmod(0o666)
        (self.folder / "job.py").write_bytes(Path(job.__file__).read_bytes())
        names = random.Random(seed)
        self.uuids = [f"GPU-{uuid.UUID(bytes=names.randbytes(16))}" for _ in range(gpus)]
        (self.folder / "uuids").write_text("\n".join(self.uuids))

        self._library = ctypes.CDLL(str(self.path))
        self._library.standin_property.restype = self._library.standin_energy.restype = double
        self._library.standin_create(seed)
        for index, gpu_uuid in enumerate(self.uuids):
            self.set(gpu=index, **DEFAULTS | properties)
            self._library.standin_power_on(gpu_uuid.encode(), os.fsencode(name))

    @classmethod
    def harsh(cls, folder, gpus=8, **properties):
        return cls(folder, gpus, **HARSH | properties)

    @property
    def env(self):
        """Add this to a child's environment."""
        rest = os.environ.get("LD_LIBRARY_PATH")
        return {"LD_LIBRARY_PATH": f"{self.folder}:{rest}" if rest else str(self.folder)}

    @contextlib.contextmanager
    def activate(self):
        """Make pynvml in this process, and in its children, talk to this stand-in alone."""
        import pynvml

        library = ctypes.CDLL(str(self.path))
        with (
            mock.patch.multiple(pynvml, nvmlLib=library, _nvmlGetFunctionPointer_cache={}),
            mock.patch.dict(os.environ, self.env),
        ):
            os.environ.pop("CUDA_VISIBLE_DEVICES", None)
            yield self

    def set(self, gpu=None, **properties):
        """Change properties of one GPU, or of all."""
        for index in range(len(self.uuids)) if gpu is None else [gpu]:
            for name, value in properties.items():
                self._property(index, name, value)

    def get(self, name, gpu=0):
        """A property, or the true core_mhz, mem_mhz, power_w, or number of jobs `loading`."""
        return self._property(gpu, name, math.nan)

    def slice_uuid(self, gpu, sevenths):
        return f"MIG-{sevenths}{self.uuids[gpu][:4:-1]}"

    def state(self, gpu=0):
        def pair(*names):
            values = tuple(int(self.get(name, gpu)) for name in names)
            return values if any(values) else None

        return State(
            pair("core_lock_low", "core_lock_high"),
            pair("mem_lock_low", "mem_lock_high"),
            pair("app_core", "app_mem"),
            self.get("power_limit_w", gpu),
        )

    def setter_calls(self, gpu=None):
        """Every call to a setter so far, from any process, whether or not it was refused."""
        calls = []
        for name, *numbers, time_s in self._rows("setters"):
            index, first, second, code, pid = map(int, numbers)
            arguments = (first, second) if second else (first,) if first else ()
            calls.append(SetterCall(name, index, arguments, code, pid, float(time_s)))
        return [call for call in calls if gpu in (None, call.gpu)]

    def calls(self, pattern):
        """How often the functions that match have been called."""
        return self._library.standin_calls(pattern.encode())

    def fail(self, pattern, code, **when):
        self._inject(pattern, _ERROR, code, **when)

    def skip(self, pattern, **when):
        self._inject(pattern, _SKIP, **when)

    def hang(self, pattern, seconds=600, **when):
        self._inject(pattern, _HANG, hang_s=seconds, **when)

    def heal(self):
        """End every fault from `fail`, `skip` and `hang`."""
        self._library.standin_heal()

    def thermal_event(self, duration_s=0.03, gpu=0):
        """A slowdown that no poll sees: it shows only in the cumulative counter."""
        self._property(gpu, "thermal_s", duration_s, add=True)

    def add_process(self, pid, gpu=0, *, loading=False):
        """List somebody else's process, which need not exist."""
        slot = self._library.standin_attach(gpu, pid, double(0.3), double(1), None)
        self._library.standin_load(gpu, slot, double(math.inf), double(math.inf if loading else 0))
        return slot

    def wake_process(self, slot, gpu=0):
        """Let a process that `add_process` listed begin to work."""
        self._library.standin_load(gpu, slot, double(math.inf), double(math.inf))

    def remove_process(self, pid, gpu=0):
        self._library.standin_detach(gpu, pid)

    def context(self, gpu=0, **shape):
        """A job.Context, with which this process loads a GPU."""
        return job.Context(self._library, gpu, **shape)

    def job(self, **options):
        """The command line of a job, such as `job(work=0.05, steps=20, report="print")`."""
        isolated = [] if options.get("report") == "step" else ["-I", "-S"]
        flags = [(f"--{name.replace('_', '-')}", str(value)) for name, value in options.items()]
        script = [str(self.folder / "job.py"), str(self.path)]
        return [sys.executable, *isolated, *script, *(word for flag in flags for word in flag)]

    def jobs(self):
        """The jobs that have run to their end."""
        records = []
        for pid, gpu, *numbers in self._rows("jobs"):
            work, *times_s = map(float, numbers)
            energy_j = self.energy_j(times_s[0], times_s[-1], int(gpu))
            records.append(JobRecord(int(pid), int(gpu), work, *times_s, energy_j))
        return records

    def energy_j(self, start_s, end_s, gpu=0):
        """The true energy between two past moments."""
        at = self._library.standin_energy
        return at(gpu, double(end_s)) - at(gpu, double(start_s))

    def truth(
        self, core_mhz=None, mem_mhz=None, power_limit_w=None, *, memory_share=0.3, intensity=1
    ):
        """One unit of work on GPU 0 at a setting. By default: top clocks, the present limit."""
        numbers = (core_mhz or 0, mem_mhz or 0, power_limit_w or 0, memory_share, intensity)
        out = (double * 3)()
        self._library.standin_truth(0, *map(double, numbers), out)
        return Truth(*out)

    def _property(self, gpu, name, value, add=False):
        value = self._library.standin_property(gpu, name.encode(), double(value), add)
        if math.isnan(value):
            raise KeyError(f"the stand-in has no property {name}")
        return value

    def _inject(self, pattern, kind, code=0, gpu=-1, after=0, times=math.inf, share=1, hang_s=0):
        numbers = map(double, (after, times, share, hang_s))
        if not self._library.standin_fault(pattern.encode(), gpu, kind, code, *numbers):
            raise OverflowError("too many faults; heal() first")

    def _rows(self, name):
        return [line.split() for line in (self.folder / name).read_text().split("\n")[:-1]]
