"""The simulated GPU models.

Clock tables and power limits are those of real boards. The A100's power parameters and saturation
clock are fitted to measurements (`make bench ONLY=simulator`); the rest are estimates.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

from wattsweep_core.gpu_models import CAPACITIES, DATA_SHEETS, DataSheet, chip_name
from wattsweep_core.work import Level, Pipe


@dataclass(frozen=True)
class Chip:
    name: str
    core_mhz_by_mem: Mapping[int, tuple[int, ...]]
    power_limit_range_w: tuple[float, float]
    per_sm_cycle: Mapping[Pipe | Level, float]  # operations or bytes
    dram_saturation_mhz: float  # below this core clock the SMs cannot fill the memory bus
    idle_w: float
    static_w: float
    clock_w: float  # the clock tree, at the top clock
    core_w: float  # the SMs flat out, at the top clock
    dram_w: float  # the memory flat out
    knee_mhz: float  # voltage rises only above this clock
    low_voltage: float  # as a share of the top clock's
    sensor_window_s: float  # the part of each sensor period that a power reading mostly covers

    @cached_property
    def sheet(self) -> DataSheet:
        return DATA_SHEETS[chip_name(self.name)]

    @property
    def memory_bytes(self) -> int:
        return CAPACITIES[chip_name(self.name)].memory_gib * 2**30

    @property
    def top_mem_mhz(self) -> int:
        return max(self.core_mhz_by_mem)

    @property
    def top_core_mhz(self) -> int:
        return self.core_mhz_by_mem[self.top_mem_mhz][-1]


def _clocks(low_mhz: int, high_mhz: int, step_mhz: float = 15) -> tuple[int, ...]:
    count = round((high_mhz - low_mhz) / step_mhz) + 1
    return tuple(int(low_mhz + index * step_mhz) for index in range(count))


def _rates(fp32: int, fp16: int, fp64: int, tensor: int, l1: int) -> dict[Pipe | Level, float]:
    return {
        Pipe.INT32: 128,
        Pipe.FP16: fp16,
        Pipe.FP32: fp32,
        Pipe.FP64: fp64,
        Pipe.SPECIAL: 16,
        Pipe.TENSOR: tensor,
        Level.SHARED: l1,
        Level.CONSTANT: 64,
        Level.L1: l1,
        Level.L2: 32,
    }


CHIPS = {
    "a100": Chip(
        name="A100-SXM4-40GB",
        core_mhz_by_mem={1215: _clocks(210, 1410)},
        power_limit_range_w=(100, 400),
        per_sm_cycle=_rates(fp32=128, fp16=512, fp64=64, tensor=2048, l1=128),
        dram_saturation_mhz=863,
        idle_w=50,
        static_w=72.6,
        clock_w=35.5,
        core_w=225,
        dram_w=143,
        knee_mhz=1102,
        low_voltage=0.742,
        sensor_window_s=0.025,
    ),
    "h100": Chip(
        name="H100 80GB HBM3",
        core_mhz_by_mem={2619: _clocks(345, 1980), 1593: _clocks(345, 1980)},
        power_limit_range_w=(200, 700),
        per_sm_cycle=_rates(fp32=256, fp16=512, fp64=128, tensor=4096, l1=128),
        dram_saturation_mhz=1200,
        idle_w=69,
        static_w=100,
        clock_w=60,
        core_w=520,
        dram_w=170,
        knee_mhz=1320,
        low_voltage=0.72,
        sensor_window_s=0.025,
    ),
    "b200": Chip(
        name="B200",
        core_mhz_by_mem={3996: _clocks(120, 1965, 7.5), 3402: _clocks(120, 1965, 7.5)},
        power_limit_range_w=(200, 1000),
        per_sm_cycle=_rates(fp32=256, fp16=512, fp64=128, tensor=8192, l1=128),
        dram_saturation_mhz=1250,
        idle_w=196,
        static_w=220,
        clock_w=90,
        core_w=900,
        dram_w=300,
        knee_mhz=1260,
        low_voltage=0.72,
        sensor_window_s=0.025,
    ),
    "l40s": Chip(
        name="L40S",
        core_mhz_by_mem={9001: _clocks(210, 2520), 405: _clocks(210, 405)},
        power_limit_range_w=(100, 350),
        per_sm_cycle=_rates(fp32=256, fp16=256, fp64=4, tensor=1024, l1=128),
        dram_saturation_mhz=900,
        idle_w=66,
        static_w=70,
        clock_w=35,
        core_w=290,
        dram_w=90,
        knee_mhz=1800,
        low_voltage=0.8,
        sensor_window_s=0.1,
    ),
    "t4": Chip(
        name="Tesla T4",
        core_mhz_by_mem={5001: _clocks(300, 1590), 405: _clocks(300, 645)},
        power_limit_range_w=(60, 70),
        per_sm_cycle=_rates(fp32=128, fp16=256, fp64=4, tensor=1024, l1=64),
        dram_saturation_mhz=700,
        idle_w=34,
        static_w=30,
        clock_w=10,
        core_w=85,
        dram_w=22,
        knee_mhz=900,
        low_voltage=0.7,
        sensor_window_s=0.1,
    ),
}
