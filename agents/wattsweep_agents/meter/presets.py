"""How long and how carefully to measure."""

from dataclasses import dataclass


@dataclass(frozen=True)
class MeterConfig:
    precision: float = 0.01  # half-width of the 95% interval, as a share of the value
    max_time_s: float = 15.0  # for the measuring itself, after the warm-up
    settle_timeout_s: float = 1.0
    warm_up_s: float = 2.0
    min_window_s: float = 2.4
    # A load that could alias is restarted this often, each time at another phase of the sensor.
    min_phases: int = 6
    temperature_timeout_s: float = 0.0  # how long to wait for a steady temperature
    sharp_ticks: bool = False  # costs more CPU, and lets four ticks be enough
    min_load_s: float = 3.0  # of a kernel before its first restart, or of a command's executions
    steps_if_noisy: int = 16  # of a job, for the sake of which `max_time_s` may be passed
    # For commands, which are measured an execution at a time:
    min_executions: int = 3
    repeats: int | None = None  # exactly this many, and no warm-up

    @property
    def typical_s(self) -> float:
        """About how long a point of a steady kernel takes."""
        pauses_s = 0.15 * self.min_phases
        return self.warm_up_s + self.min_window_s + pauses_s + self.temperature_timeout_s / 4


PRESETS = {
    "quick": MeterConfig(
        max_time_s=3.0,
        settle_timeout_s=0.5,
        warm_up_s=0.05,
        min_window_s=0.4,
        min_phases=1,
        sharp_ticks=True,
        steps_if_noisy=0,
        min_executions=2,
        min_load_s=0.0,
    ),
    "default": MeterConfig(),
    "publication": MeterConfig(
        max_time_s=90.0,
        settle_timeout_s=2.0,
        warm_up_s=5.0,
        min_window_s=12.0,
        min_phases=8,
        temperature_timeout_s=240.0,
        min_executions=5,
        min_load_s=12.0,
    ),
}
