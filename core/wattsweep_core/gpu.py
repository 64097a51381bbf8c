"""What a GPU is and what it offers."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum

# Stands for the memory clock in a clock table, where the GPU or its data tell none.
UNKNOWN_MEM_MHZ = 0


class Source(StrEnum):
    """Where a number came from."""

    NVML = "nvml"
    SIMULATED = "simulated"
    REPLAYED = "replayed"
    IMPORTED = "imported"
    PREDICTED = "predicted"

    @property
    def is_measured(self) -> bool:
        """Whether wattsweep read it from a real GPU."""
        return self is Source.NVML


@dataclass(frozen=True)
class GpuInfo:
    """One GPU's inventory. Whatever its driver does not tell is None or empty."""

    uuid: str
    index: int
    model: str
    node: str
    source: Source
    # Memory clock -> ascending core clocks. Not rectangular, and not evenly spaced.
    core_mhz_by_mem: Mapping[int, tuple[int, ...]] = field(default_factory=dict)
    power_limit_range_w: tuple[float, float] | None = None
    found_power_limit_w: float | None = None
    factory_power_limit_w: float | None = None
    memory_bytes: int | None = None
    compute_capability: tuple[int, int] | None = None
    driver_version: str | None = None
    pci_bus_id: str | None = None
    mig_enabled: bool = False
    virtualization: str | None = None
    # "gpu", or "module" where only the whole superchip's power can be read.
    power_scope: str = "gpu"
    # False where the driver tells only the highest core clock, and the table is our own.
    lists_core_clocks: bool = True
    # The lowest and highest clock of the locks that site.toml declares.
    site_core_lock_mhz: tuple[int, int] | None = None
    site_mem_lock_mhz: tuple[int, int] | None = None

    @property
    def mem_clocks_mhz(self) -> tuple[int, ...]:
        return tuple(sorted(self.core_mhz_by_mem))

    def core_clocks_mhz(self, mem_mhz: int | None = None) -> tuple[int, ...]:
        """The core clocks on offer at a memory clock, by default the highest."""
        if not self.core_mhz_by_mem:
            return ()
        return self.core_mhz_by_mem[mem_mhz or max(self.core_mhz_by_mem)]

    @property
    def label(self) -> str:
        return f"GPU {self.index} on {self.node} ({self.uuid})"
