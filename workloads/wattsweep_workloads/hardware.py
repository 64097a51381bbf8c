"""What a workload must know of a GPU to size itself."""

from dataclasses import dataclass, replace

from wattsweep_core.gpu import GpuInfo
from wattsweep_core.gpu_models import CAPACITIES, DATA_SHEETS, TYPICAL_CHIP, chip_name

KIB, MIB, GIB = 2**10, 2**20, 2**30


def power_of_two_at_most(limit: float) -> int:
    return 1 << (max(int(limit), 1).bit_length() - 1)


@dataclass(frozen=True)
class Hardware:
    compute_capability: tuple[int, int]
    sm_count: int
    threads_per_sm: int
    shared_bytes_per_sm: int
    l2_bytes: int
    memory_bytes: int

    @property
    def dram_array_bytes(self) -> int:
        """The size of an array that L2 cannot hold, and of which several fit in memory."""
        return power_of_two_at_most(min(16 * self.l2_bytes, self.memory_bytes / 16))

    @property
    def has_fast_fp64(self) -> bool:
        """Other GPUs run fp64 at 1/32 of the fp32 rate or less."""
        return self.compute_capability in {(6, 0), (7, 0), (8, 0), (9, 0), (10, 0)}


def _of_chip(chip: str) -> Hardware:
    sheet, capacities = DATA_SHEETS[chip], CAPACITIES[chip]
    return Hardware(
        compute_capability=sheet.compute_capability,
        sm_count=sheet.sm_count,
        threads_per_sm=capacities.threads_per_sm,
        shared_bytes_per_sm=capacities.shared_kib_per_sm * KIB,
        l2_bytes=capacities.l2_mib * MIB,
        memory_bytes=capacities.memory_gib * GIB,
    )


_MODELS = {chip: _of_chip(chip) for chip in CAPACITIES}
# For whatever is not about one GPU: a listing, or a workload's source.
TYPICAL = _MODELS[TYPICAL_CHIP]


def nominal_hardware(gpu: GpuInfo) -> Hardware:
    """For a GPU that CUDA cannot be asked about: the figures of its model, or of the nearest."""
    named = _MODELS.get(chip_name(gpu.model))
    capability = gpu.compute_capability or (named or TYPICAL).compute_capability
    older = [model for model in _MODELS.values() if model.compute_capability <= capability]
    like = named or (older[-1] if older else _MODELS["V100"])
    memory_bytes = gpu.memory_bytes or like.memory_bytes
    return replace(like, compute_capability=capability, memory_bytes=memory_bytes)
