"""The protocols that every GPU back end and guard implements."""

from typing import Protocol

from wattsweep_core.gpu import GpuInfo
from wattsweep_core.reading import Reading
from wattsweep_core.setting import Setting


class GpuReader(Protocol):
    """One GPU, read-only. A failed read is None; only GpuLostError is raised."""

    @property
    def info(self) -> GpuInfo: ...

    @property
    def dropped_readings(self) -> int:
        """How many values have been given as None because the board cannot produce them."""

    def energy_j(self) -> float | None:
        """The running energy counter. It advances in ticks."""

    def read(self) -> Reading: ...

    def power_limit_w(self) -> float | None:
        """The limit that is set now, which out-of-band caps do not alter."""

    def application_clocks_mhz(self) -> tuple[int, int] | None:
        """The application clocks that are set now, as (core, memory)."""

    def process_ids(self) -> frozenset[int] | None:
        """The compute processes on this GPU. In a container these may be the host's ids."""

    def busy_process_ids(self) -> frozenset[int] | None:
        """The processes that ran kernels in the last second or so. Some drivers leave out all."""


class GpuControl(GpuReader, Protocol):
    """One GPU with its setters, which raise a GpuError. Only a guard may hold one."""

    def lock_core_clock(self, low_mhz: int, high_mhz: int) -> None: ...

    def unlock_core_clock(self) -> None: ...

    def lock_mem_clock(self, low_mhz: int, high_mhz: int) -> None: ...

    def unlock_mem_clock(self) -> None: ...

    def set_application_clocks(self, core_mhz: int, mem_mhz: int) -> None: ...

    def reset_application_clocks(self) -> None: ...

    def set_power_limit(self, limit_w: float) -> None: ...


class Guard(Protocol):
    """The only way to change a GPU. It owns the GPU for one lease, and puts it back."""

    def apply(self, setting: Setting) -> None:
        """Move to `setting`; knobs that it leaves at None go back to how they were found.

        If one knob is refused, all are put back before the GpuError is raised.
        """

    def renew(self) -> None:
        """Extend a lease that still runs. Never raises or blocks; safe from any thread."""

    def check(self) -> None:
        """Raise LeaseExpiredError unless the last setting applied has held ever since."""

    def close(self) -> None:
        """Put the GPU back and give it up, or raise RestoreError. Harmless to repeat."""
