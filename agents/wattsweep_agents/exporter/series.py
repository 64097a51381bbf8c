"""The per-GPU series, in base units. What is not known is left out, and never shown as 0."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from wattsweep_agents.exporter.page import label_text
from wattsweep_core.gpu import GpuInfo
from wattsweep_core.reading import Reading, Throttle
from wattsweep_core.setting import DEFAULT, Setting

_LABELS = ("node", "uuid", "index", "model", "source")


@dataclass(frozen=True)
class Sensed:
    reading: Reading
    energy_counter_j: float | None
    dropped_readings: int | None = None


@dataclass(frozen=True)
class Alteration:
    """What wattsweep has done to a GPU."""

    requested: Setting = DEFAULT
    left_behind: bool = False  # no live run will put it back

    @property
    def changed(self) -> bool:
        return self.left_behind or self.requested != DEFAULT


@dataclass(frozen=True)
class GpuState:
    info: GpuInfo
    sensed: Sensed | None  # None: it is lost, or does not answer
    alteration: Alteration | None  # None: the journals cannot be read


def _hertz(mhz: float | None) -> float | None:
    return None if mhz is None else mhz * 1e6


_SENSORS: dict[str, tuple[str, Callable[[Reading], float | None]]] = {
    "power_watts": (
        "Power of the whole board: a mean over one second where the GPU has one.",
        lambda now: now.average_power_w or now.power_w,
    ),
    "power_limit_watts": ("The power limit in force.", lambda now: now.enforced_power_limit_w),
    "core_clock_hertz": ("The core clock achieved.", lambda now: _hertz(now.core_mhz)),
    "memory_clock_hertz": ("The memory clock achieved.", lambda now: _hertz(now.mem_mhz)),
    "temperature_celsius": ("Temperature of the die.", lambda now: now.temperature_c),
    "memory_temperature_celsius": ("Temperature of the memory.", lambda now: now.mem_temperature_c),
    "utilization_ratio": ("Share of time in which a kernel ran.", lambda now: now.utilization),
    "memory_utilization_ratio": (
        "Share of time in which memory was read or written.",
        lambda now: now.mem_utilization,
    ),
}
_ALTERATIONS: dict[str, tuple[str, Callable[[Alteration], float | None]]] = {
    "requested_core_clock_hertz": (
        "The core clock that wattsweep has asked for.",
        lambda done: _hertz(done.requested.core_mhz),
    ),
    "requested_memory_clock_hertz": (
        "The memory clock that wattsweep has asked for.",
        lambda done: _hertz(done.requested.mem_mhz),
    ),
    "requested_power_limit_watts": (
        "The power limit that wattsweep has asked for.",
        lambda done: done.requested.power_limit_w,
    ),
    "changed": ("1 while a setting made by wattsweep is in place.", lambda done: done.changed),
    "left_changed": (
        "1 if no live run will put that setting back.",
        lambda done: done.left_behind,
    ),
}


def gpu_families(states: Sequence[GpuState]) -> list[Metric]:
    """Of a GPU that gives no reading nothing is left but a change that is still in place."""
    read = [(state.info, state.sensed) for state in states if state.sensed]
    altered = [
        (state.info, state.alteration)
        for state in states
        if state.alteration and (state.sensed or state.alteration.changed)
    ]
    families = [*_sensor_families(read), *_throttle_families(read)]
    for name, (text, value_of) in _ALTERATIONS.items():
        families.append(gpu_gauge(name, text))
        for gpu, alteration in altered:
            add_sample(families[-1], gpu, value_of(alteration))
    return [family for family in families if family.samples]


def _sensor_families(
    read: Sequence[tuple[GpuInfo, Sensed]],
) -> Iterator[GaugeMetricFamily | CounterMetricFamily]:
    for name, (text, value_of) in _SENSORS.items():
        family = gpu_gauge(name, text)
        for gpu, sensed in read:
            add_sample(family, gpu, value_of(sensed.reading))
        yield family
    energy = gpu_counter(
        "energy_joules", "The board's energy counter, since the driver was loaded."
    )
    dropped = gpu_counter("dropped_readings", "Readings that the board cannot have produced.")
    info = gpu_gauge("info", "Always 1.", "driver_version", "power_scope", "mig")
    for gpu, sensed in read:
        add_sample(energy, gpu, sensed.energy_counter_j)
        add_sample(dropped, gpu, sensed.dropped_readings)
        add_sample(
            info, gpu, 1, gpu.driver_version or "", gpu.power_scope, str(gpu.mig_enabled).lower()
        )
    yield from (energy, dropped, info)


def _throttle_families(
    read: Sequence[tuple[GpuInfo, Sensed]],
) -> Iterator[GaugeMetricFamily | CounterMetricFamily]:
    active = gpu_gauge("throttle_active", "1 while this reason holds the clock down.", "reason")
    totals = gpu_counter("throttled_seconds", "Time for which the clock was held down.", "reason")
    for gpu, sensed in read:
        reading = sensed.reading
        if (bits := reading.throttle_reasons) is not None:
            for name, reason in Throttle.__members__.items():
                add_sample(active, gpu, bool(bits & reason.value), name.lower())
        add_sample(totals, gpu, reading.power_capped_s, "power_cap")
        add_sample(totals, gpu, reading.thermal_throttled_s, "thermal")
        add_sample(totals, gpu, reading.power_braked_s, "power_brake")
    yield from (active, totals)


def gpu_gauge(name: str, text: str, *more_labels: str) -> GaugeMetricFamily:
    return GaugeMetricFamily(f"wattsweep_gpu_{name}", text, labels=(*_LABELS, *more_labels))


def gpu_counter(name: str, text: str, *more_labels: str) -> CounterMetricFamily:
    return CounterMetricFamily(f"wattsweep_gpu_{name}", text, labels=(*_LABELS, *more_labels))


def add_sample(
    family: GaugeMetricFamily | CounterMetricFamily, gpu: GpuInfo, value: float | None, *more: str
) -> None:
    if value is not None:
        index = str(gpu.index) if gpu.index >= 0 else ""
        labels = (gpu.node, gpu.uuid, index, gpu.model, gpu.source.value, *more)
        family.add_metric([label_text(label) for label in labels], float(value))
