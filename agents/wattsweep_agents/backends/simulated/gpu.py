"""The simulated back end."""

import random
import re
import socket
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

from wattsweep_agents.backends.simulated.board import Board, BoardJob, Heating
from wattsweep_agents.backends.simulated.chips import CHIPS
from wattsweep_agents.backends.simulated.physics import Kernel, idle
from wattsweep_agents.backends.simulated.progress import IterationCounter
from wattsweep_agents.backends.simulated.sensors import SensorTraits
from wattsweep_agents.guard import InProcessGuard
from wattsweep_core.clock import Clock, RealClock, VirtualClock
from wattsweep_core.device import Guard
from wattsweep_core.errors import InputError
from wattsweep_core.gpu import GpuInfo, Source
from wattsweep_core.specs import KernelSpec, WorkloadSpec
from wattsweep_core.suggestions import suggest
from wattsweep_workloads.catalogue import stated_work

MOST_GPUS = 1024

_FULL_LOAD_RISE_C = 42.0
_GAIN_ERROR = 0.03


@dataclass(frozen=True)
class OpenBoard:
    """An OpenGpu for a board that exists only in this process."""

    reader: Board
    clock: Clock
    make_job: Callable[[KernelSpec], BoardJob]

    def open_guard(self, owner: str, lease_s: float) -> Guard:
        return InProcessGuard(self.reader)

    def open_job(self, spec: WorkloadSpec, gpu_uuids: Sequence[str]) -> BoardJob:
        self.check_can_run(spec)
        assert isinstance(spec, KernelSpec)
        return self.make_job(spec)

    def check_can_run(self, spec: WorkloadSpec) -> None:
        if not isinstance(spec, KernelSpec):
            raise InputError(
                f"A {self.reader.info.source} GPU cannot run {spec.name}.",
                "Choose a workload with -w, or use a real GPU.",
            )


@dataclass(frozen=True)
class SimulatedGpu:
    """A GpuSpec. The seed decides the noise; the board's gain error goes with its UUID."""

    info: GpuInfo
    chip: str
    seed: int
    virtual_time: bool = True

    def open(self) -> OpenBoard:
        chip = CHIPS[self.chip]
        clock = VirtualClock() if self.virtual_time else RealClock()
        traits = SensorTraits(
            window_s=chip.sensor_window_s,
            gain=1 + random.Random(self.info.uuid).uniform(-_GAIN_ERROR, _GAIN_ERROR),
            noise=0.004,
            noise_correlation=0.3,
        )
        heating = Heating(_FULL_LOAD_RISE_C / chip.power_limit_range_w[1], time_constant_s=40.0)
        rng = random.Random(f"{self.seed} {self.info.uuid}")
        board = Board(self.info, clock, partial(idle, chip), traits, heating, rng)

        def make_job(spec: KernelSpec) -> BoardJob:
            work = stated_work(spec, self.info)
            return BoardJob(board, Kernel(chip, work), IterationCounter(), work)

        return OpenBoard(board, clock, make_job)


def simulated_gpus(text: str, *, seed: int, realtime: bool = False) -> list[SimulatedGpu]:
    """The GPUs that text such as "a100x4" or "h100x2,t4" stands for."""
    chips: list[str] = []
    for part in text.lower().replace(" ", "").split(","):
        name, count = re.fullmatch(r"(.*?)(?:x(\d{1,9}))?", part, re.S).groups("1")  # type: ignore[union-attr]
        if name not in CHIPS:
            raise InputError(f"There is no simulated GPU {name!r}.", suggest(name, CHIPS))
        if not 1 <= int(count) <= MOST_GPUS - len(chips):
            raise InputError(
                f"--simulate {text} asks for {int(count)} {name} GPUs.",
                f"Ask for 1 to {MOST_GPUS} in all.",
            )
        chips += [name] * int(count)
    return [
        SimulatedGpu(_inventory(name, index), name, seed, virtual_time=not realtime)
        for index, name in enumerate(chips)
    ]


def _inventory(chip_name: str, index: int) -> GpuInfo:
    chip = CHIPS[chip_name]
    return GpuInfo(
        uuid=f"SIM-{chip_name}-{index:04d}",
        index=index,
        model=f"Simulated {chip.name}",
        node=socket.gethostname(),
        source=Source.SIMULATED,
        core_mhz_by_mem=chip.core_mhz_by_mem,
        power_limit_range_w=chip.power_limit_range_w,
        found_power_limit_w=chip.power_limit_range_w[1],
        factory_power_limit_w=chip.power_limit_range_w[1],
        memory_bytes=chip.memory_bytes,
        compute_capability=chip.sheet.compute_capability,
    )
