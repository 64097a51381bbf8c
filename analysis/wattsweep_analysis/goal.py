"""What "best" means: an objective, and the limits that a setting must keep."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from enum import StrEnum
from typing import Any

from wattsweep_core.errors import InputError
from wattsweep_core.latency import LatencyTarget, split_latency_column
from wattsweep_core.point import Point
from wattsweep_core.quantities import parse_fraction, parse_gpu_power_w, parse_power_w
from wattsweep_core.suggestions import one_of, suggest

# A setting that sits exactly on a limit keeps it, whatever rounding does.
_ROUNDING = 1e-9
_QUANTITIES = [field.name for field in fields(Point) if field.type in (float | None, int | None)]
_WORDING = {("time_s", True): "{} slowdown", ("power_w", False): "{} W per GPU"}
_MEASURED_HOST = re.compile(r"\s*auto\s*(?:\+(.+))?", re.I | re.S)


class Objective(StrEnum):
    ENERGY = "energy"
    EDP = "edp"  # energy x time
    ED2P = "ed2p"  # energy x time squared
    TIME = "time"  # for use under a ceiling on power

    @property
    def time_exponent(self) -> int:
        return {Objective.ENERGY: 0, Objective.ED2P: 2}.get(self, 1)

    @property
    def energy_exponent(self) -> int:
        return 0 if self is Objective.TIME else 1

    def cost(self, energy: float, time: float) -> float:
        return energy**self.energy_exponent * time**self.time_exponent

    @property
    def noun(self) -> str:
        return self.name if self in (Objective.EDP, Objective.ED2P) else self.value

    @classmethod
    def parse(cls, name: str) -> "Objective":
        return cls(one_of(name, list(cls), "objective"))


@dataclass(frozen=True)
class Limit:
    """The most that a measured quantity may be, on the GPU of the job where it is highest."""

    quantity: str  # any numeric column of a point
    most: float
    relative: bool = False  # `most` is a fraction above the default's value

    def __post_init__(self) -> None:
        if self.quantity not in _QUANTITIES and not split_latency_column(self.quantity):
            cause = f"There is no measured quantity {self.quantity!r}."
            raise InputError(cause, suggest(self.quantity, _QUANTITIES))
        _check_amount(self.most, f"The limit on {self.quantity}", "Give a number of 0 or more.")

    def ceiling(self, at_default: float) -> float:
        return at_default * (1 + self.most) if self.relative else self.most

    def allows(self, value: float | None, at_default: float | None) -> bool:
        """What was not measured cannot be said to keep a limit."""
        if value is None or at_default is None:
            return False
        return value <= self.highest_allowed(at_default)

    def highest_allowed(self, at_default: float) -> float:
        return self.ceiling(at_default) * (1 + _ROUNDING)

    @property
    def latency_target(self) -> LatencyTarget | None:
        """The limit as --slo writes it, if it is on a latency."""
        parts = split_latency_column(self.quantity)
        return LatencyTarget(*parts, self.most, self.relative) if parts else None

    def __str__(self) -> str:
        if target := self.latency_target:
            return str(target)
        amount = f"{self.most * 100:g}%" if self.relative else f"{self.most:g}"
        usual = "{} more {}" if self.relative else "{} in {}"
        return _WORDING.get((self.quantity, self.relative), usual).format(amount, self.quantity)


@dataclass(frozen=True)
class Goal:
    """`all_limits` is what a setting must keep. The two that have flags are fields of their own."""

    objective: Objective = Objective.ENERGY
    max_slowdown: float | None = None  # a fraction of the default's time
    max_power_w: float | None = None  # mean power of each GPU
    host_watts: float | None = None  # the rest of the node, drawn for as long as the job runs
    other_limits: tuple[Limit, ...] = ()
    host_is_measured: bool = False  # the host counts as measured, and `host_watts` on top of that

    def __post_init__(self) -> None:
        object.__setattr__(self, "objective", Objective.parse(self.objective))
        _check_amount(self.max_slowdown, "The slowdown limit", "Give a fraction such as 0.05.")
        _check_amount(self.host_watts, "The host's power", "Give watts, such as 600.")
        _check_amount(self.max_power_w, "The power ceiling", "Give watts per GPU, such as 300.")
        if self.max_power_w == 0:
            raise InputError("The power ceiling cannot be 0.", "Give watts per GPU, such as 300.")

    @classmethod
    def from_plain(cls, stored: Mapping[str, Any]) -> "Goal":
        """The goal that a run's manifest holds."""
        known = {f.name: stored[f.name] for f in fields(cls) if f.name in stored}
        known["other_limits"] = tuple(Limit(**limit) for limit in stored.get("other_limits") or ())
        return cls(**known)

    # This and the next two are for callers, who get a Goal with every answer.
    def with_typed(
        self,
        objective: str | None = None,
        max_slowdown: float | str | None = None,
        max_power_w: float | str | None = None,
        host_watts: float | str | None = None,
    ) -> "Goal":
        """This goal, with the parts that a user gave ("5%", "300W") in place of its own."""
        given: dict[str, Any] = {} if objective is None else {"objective": objective}
        if max_slowdown is not None:
            given["max_slowdown"] = parse_fraction(max_slowdown, "--max-slowdown")
        if max_power_w is not None:
            given["max_power_w"] = parse_gpu_power_w(max_power_w, "--max-power")
        if host_watts is not None:
            given["host_is_measured"], given["host_watts"] = _host(host_watts, "--host-watts")
        return replace(self, **given)

    def allows_slowdown(self, slowdown: float) -> bool:
        return self.max_slowdown is None or slowdown <= self.max_slowdown + _ROUNDING

    def allows_power(self, gpu_power_w: float) -> bool:
        return self.max_power_w is None or gpu_power_w <= self.max_power_w + _ROUNDING

    @property
    def counts_host(self) -> bool:
        return self.host_is_measured or bool(self.host_watts)

    @property
    def typed_host_watts(self) -> float | str | None:
        """As --host-watts takes it."""
        if not self.host_is_measured:
            return self.host_watts
        return f"auto+{self.host_watts:g}" if self.host_watts else "auto"

    def counted_host_w(self, measured_w: float | None) -> float:
        """The host's power as this goal counts it, given what its sensors read."""
        return (self.host_watts or 0.0) + ((measured_w or 0.0) if self.host_is_measured else 0.0)

    @property
    def latency_limits(self) -> list[Limit]:
        return [limit for limit in self.other_limits if limit.latency_target]

    @property
    def all_limits(self) -> list[Limit]:
        limits = []
        if self.max_slowdown is not None:
            limits.append(Limit("time_s", self.max_slowdown, relative=True))
        if self.max_power_w is not None:
            limits.append(Limit("power_w", self.max_power_w))
        return [*limits, *self.other_limits]

    @property
    def limits(self) -> str:
        """The limits in words; empty without any."""
        return " and ".join(map(str, self.all_limits))

    def __str__(self) -> str:
        within = f" within {self.limits}" if self.limits else ""
        host = f", counting {self.host_watts:g} W for the host" if self.host_watts else ""
        if self.host_is_measured:
            more = f" and {self.host_watts:g} W more" if self.host_watts else ""
            host = f", counting the host as measured{more}"
        return f"least {self.objective.noun}{within}{host}"


def parse_host_watts(value: float | str, what: str) -> float | str | None:
    """Watts, or the text auto or auto+WATTS."""
    is_measured, watts = _host(value, what)
    return Goal(host_watts=watts, host_is_measured=is_measured).typed_host_watts


def _host(value: float | str, what: str) -> tuple[bool, float | None]:
    """Whether the host counts as measured, and the constant watts."""
    try:
        if match := _MEASURED_HOST.fullmatch(str(value)):
            return True, parse_power_w(match[1], what) if match[1] else None
        return False, parse_power_w(value, what)
    except InputError:
        fix = "Write watts such as 600, auto for the measured power, or auto+150 for both."
        raise InputError(f"{what} cannot be {value!r}.", fix) from None


def _check_amount(value: object, what: str, fix: str) -> None:
    if value is None:
        return
    if isinstance(value, bool) or not isinstance(value, int | float) or not 0 <= value < math.inf:
        raise InputError(f"{what} cannot be {value!r}.", fix)
