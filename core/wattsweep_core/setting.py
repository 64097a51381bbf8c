"""What is asked of a GPU."""

from dataclasses import dataclass
from enum import StrEnum
from math import inf


class Knob(StrEnum):
    """One thing that can be set. The value is its field and column name."""

    CORE = "core_mhz"
    MEM = "mem_mhz"
    POWER = "power_limit_w"

    @property
    def noun(self) -> str:
        return {"CORE": "core clock", "MEM": "memory clock", "POWER": "power limit"}[self.name]

    @property
    def unit(self) -> str:
        return "W" if self is Knob.POWER else "MHz"

    @property
    def flag(self) -> str:
        return f"--{self.name.lower()}"


@dataclass(frozen=True, slots=True)
class Setting:
    """Requested clocks and power limit. None leaves that knob as it was found."""

    core_mhz: int | None = None
    mem_mhz: int | None = None
    power_limit_w: float | None = None

    def get(self, knob: Knob) -> float | None:
        value: float | None = getattr(self, knob)
        return value

    @property
    def knobs(self) -> tuple[Knob, ...]:
        """The knobs that this setting changes."""
        return tuple(knob for knob in Knob if self.get(knob) is not None)

    @property
    def height(self) -> tuple[float, ...]:
        """A sort key: higher settings come later, and a knob left as found is highest."""
        return self.core_mhz or inf, self.mem_mhz or inf, self.power_limit_w or inf

    def __str__(self) -> str:
        parts = [f"{knob.name.lower()} {self.get(knob):g} {knob.unit}" for knob in self.knobs]
        return ", ".join(parts) or "default"


DEFAULT = Setting()
