"""Data sheets of GPU models, and their names as drivers, profilers and people write them."""

import re
from typing import NamedTuple

THREADS_PER_WARP = 32
SECTOR_BYTES = 32  # the unit of traffic in the caches and DRAM
WAVEFRONT_BYTES = 128  # one shared-memory transaction: 32 banks of 4 bytes


class Capacities(NamedTuple):
    threads_per_sm: int
    shared_kib_per_sm: int
    l2_mib: int
    memory_gib: int


class DataSheet(NamedTuple):
    compute_capability: tuple[int, int]
    sm_count: int
    boost_ghz: float
    fp32_lanes: int  # in one SM
    fp64_lanes: int
    dram_gb_per_s: float
    power_limit_w: float


DATA_SHEETS = {
    "P100": DataSheet((6, 0), 56, 1.48, 64, 32, 732, 300),
    "V100": DataSheet((7, 0), 80, 1.53, 64, 32, 900, 300),
    "V100S": DataSheet((7, 0), 80, 1.60, 64, 32, 1134, 250),
    "T4": DataSheet((7, 5), 40, 1.59, 64, 2, 320, 70),
    "A100": DataSheet((8, 0), 108, 1.41, 64, 32, 1555, 400),
    "A40": DataSheet((8, 6), 84, 1.74, 128, 2, 696, 300),
    "3090": DataSheet((8, 6), 82, 1.70, 128, 2, 936, 350),
    "L4": DataSheet((8, 9), 58, 2.04, 128, 2, 300, 72),
    "4090": DataSheet((8, 9), 128, 2.52, 128, 2, 1008, 450),
    "L40S": DataSheet((8, 9), 142, 2.52, 128, 2, 864, 350),
    "H100": DataSheet((9, 0), 132, 1.98, 128, 64, 3350, 700),
    "H200": DataSheet((9, 0), 132, 1.98, 128, 64, 4800, 700),
    "B200": DataSheet((10, 0), 148, 1.965, 128, 64, 7700, 1000),
}
# Of one model in each generation, oldest first. Workloads are sized by these.
CAPACITIES = {
    "V100": Capacities(2048, 96, 6, 16),
    "T4": Capacities(1024, 64, 4, 15),
    "A100": Capacities(2048, 164, 40, 40),
    "L40S": Capacities(1536, 100, 96, 45),
    "H100": Capacities(2048, 228, 50, 80),
    "B200": Capacities(2048, 228, 126, 180),
}
TYPICAL_CHIP = "A100"  # stands in where no GPU is named, or an unknown one

_CHIP = re.compile(r"\b(?:[A-Z]{1,2}\d{1,4}[A-Z]?|\d{3,4}(?: TI| SUPER)?|TITAN \w+)\b")
_NO_PART_OF_THE_MODEL = {"nvidia", "tesla", "geforce", "replay", "of"}
# A name without these is not a shorter way to write one that has them.
_EDITIONS = {"ti", "super", "ada"}


def chip_name(model: str) -> str:
    """What all names of one GPU share, and its key in the tables: A100 in NVIDIA A100-SXM4-40GB."""
    found: list[str] = _CHIP.findall(model.upper()) or [model.upper()]
    return next((chip for chip in found if chip in DATA_SHEETS), found[0])


def may_be_same_gpu(first: str, second: str) -> bool:
    """One name may leave out details: "A100" fits "NVIDIA A100-SXM4-40GB", and "A40" does not."""
    ours, theirs = _words(first), _words(second)
    return (ours <= theirs or theirs <= ours) and not (ours ^ theirs) & _EDITIONS


def _words(name: str) -> set[str]:
    spaced = re.sub(r"([gr]tx|titan|(?<=\d)ti\b)", r" \1 ", name.lower())
    return set(re.findall(r"[a-z0-9]+", spaced)) - _NO_PART_OF_THE_MODEL
