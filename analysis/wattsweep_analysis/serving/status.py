"""What the governor is doing, and how its targets stand."""

from dataclasses import dataclass
from enum import StrEnum


class State(StrEnum):
    LEARNING = "learning"
    SAVING = "saving"
    BUSY = "busy"
    SURGE = "surge"
    IDLE = "idle"
    HOLDOUT = "holdout"
    TARGET_MISSED = "target_missed"
    DEFAULT_MISSES = "default_misses"
    STALE = "stale"
    FAULT = "fault"


@dataclass(frozen=True)
class TargetStatus:
    """Over the last hour of traffic."""

    target: str
    latency_s: float
    limit_s: float
    default_latency_s: float  # forecast for the same traffic
    is_met: bool
