"""A steady 2 ms kernel at one clock after another, by wattsweep's agent and by Kernel Tuner."""

import os
import time
from contextlib import ExitStack, closing
from dataclasses import dataclass
from types import SimpleNamespace

from wattsweep_agents.agent import Agent
from wattsweep_agents.backends.hardware import discover
from wattsweep_agents.backends.real import RealGpu
from wattsweep_agents.messages import Acquire, Release, RunTrial
from wattsweep_agents.meter.presets import PRESETS
from wattsweep_core.jobs import ProgressEvent
from wattsweep_core.setting import Setting
from wattsweep_core.specs import KernelSpec

KERNEL_WORK = 0.002
KERNELS_PER_MARK = 4


@dataclass(frozen=True)
class Result:
    """Of one point. `covered` is None where there is no interval."""

    gpu_time_s: float
    error: float
    half_width: float | None = None
    covered: bool | None = None


class KernelLoop:
    """A LoopingJob on the stand-in, which reports after each batch as the real runner does."""

    work = None

    def __init__(self, gpus):
        self._context = gpus.context()
        self._events = []
        self._done = 0.0
        self._running = False

    def start(self):
        self._context.start()
        self._start_work, self._start_done = self._context.done, self._done
        self._start_work -= (self._context.now_s - self._context.started_s) * self._context.rate
        self._events.append(ProgressEvent(self._context.started_s, self._done))
        self._last_s, self._running = self._context.started_s, True

    def stop(self):
        self._catch_up()
        self._context.stop()
        self._running = False

    def take_progress(self):
        self._catch_up()
        events, self._events = self._events, []
        return events

    def process_ids(self):
        return frozenset([os.getpid()])

    def close(self):
        self._context.close()

    def _catch_up(self):
        now = self._context.refresh()
        while self._running:
            kernels = self._done + KERNELS_PER_MARK - self._start_done
            beyond = now.done - self._start_work - kernels * KERNEL_WORK
            if beyond < 0:
                return
            self._done += KERNELS_PER_MARK
            self._last_s = max(self._last_s, now.now_s - beyond / now.rate)
            self._events.append(ProgressEvent(self._last_s, self._done))


def true_energy_j(gpus, core_mhz):
    return gpus.truth(core_mhz).energy_j * KERNEL_WORK


def by_wattsweep(gpus, clocks_mhz):
    """The real agent, guard, sampler and meter. Only the kernel is replaced."""
    (info,) = discover()
    gpu = RealGpu(info).open()
    gpu.open_job = lambda spec, uuids: KernelLoop(gpus)
    gpu_spec = SimpleNamespace(info=info, virtual_time=False, open=lambda: gpu)
    agent = Agent(gpu_spec)
    with closing(agent.local_gpu.clock), ExitStack() as held:

        def perform(request):
            finished = agent.perform(request, [], lambda event: None)
            if finished.error:
                raise finished.error
            return finished.batch()

        perform(Acquire("bench_meter", lease_s=600))
        held.callback(perform, Release())
        for seed, core_mhz in enumerate(clocks_mhz):
            settings = {info.uuid: Setting(core_mhz)}
            trial = RunTrial(str(seed), KernelSpec("steady"), settings, PRESETS["quick"], seed)
            (point,) = perform(trial).to_pylist()
            low_j, high_j = point["energy_j_low"], point["energy_j_high"]
            truth_j = true_energy_j(gpus, core_mhz)
            yield Result(
                point["gpu_time_s"],
                point["energy_j"] / truth_j - 1,
                (high_j - low_j) / 2 / truth_j,
                low_j <= truth_j <= high_j,
            )


class TunerDevice:
    """What Kernel Tuner asks of CUDA: a queue of kernels between two events."""

    def __init__(self, context):
        self._context = context
        self._queued = 0

    def start_event(self):
        self._queued = 0

    def run_kernel(self, *arguments):
        self._queued += 1

    def stop_event(self):
        self._context.start(self._queued * KERNEL_WORK)

    def kernel_finished(self):
        return self._context.refresh().left_s <= 0

    def synchronize(self):
        self._context.wait()


def by_kernel_tuner(gpus, clocks_mhz):
    """Its own NVMLObserver and its own measuring loops, with their defaults."""
    from kernel_tuner.core import DeviceInterface
    from kernel_tuner.observers.nvml import NVMLObserver

    observer = NVMLObserver(["nvml_energy"], device=0)
    observer.register_device(None)
    # Or it would set the limit when collected, by when pynvml may be on a real library.
    observer.nvml.pwr_limit_default = None
    power = observer.continuous_observer
    with closing(gpus.context()) as context:
        tuner = SimpleNamespace(
            dev=TunerDevice(context),
            iterations=7,
            benchmark_observers=[observer],
            continuous_observers=[power],
        )
        kernel = (None,) * 4
        for core_mhz in clocks_mhz:
            began_s = time.monotonic()
            gpus.set(core_lock_low=core_mhz, core_lock_high=core_mhz)
            power.results = result = {}
            DeviceInterface.benchmark_default(tuner, *kernel, result)
            # In its favour, it gets the true time, and clocks that arrive at once.
            result["time"] = gpus.truth(core_mhz).time_s * KERNEL_WORK * 1000
            DeviceInterface.benchmark_continuous(tuner, *kernel, result, power.continuous_duration)
            error = result["nvml_energy"] / true_energy_j(gpus, core_mhz) - 1
            yield Result(time.monotonic() - began_s, error)
