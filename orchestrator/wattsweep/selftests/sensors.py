"""Checks of what a GPU reports: at rest, and under a load."""

import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict
from itertools import pairwise
from statistics import fmean, linear_regression, median, pstdev
from typing import Any

from wattsweep.selftests.gpu import GpuUnderTest, Sample
from wattsweep.selftests.result import CheckResult, verdict
from wattsweep_agents.backends.hardware import describe_driver, one_read
from wattsweep_agents.sampling.probe import probe_sensors
from wattsweep_core.clock import RealClock

_THROTTLE_TOTALS = ("power_capped_s", "thermal_throttled_s", "power_braked_s")
_AVERAGED = ("core_mhz", "mem_mhz", "utilization", "temperature_c", "enforced_power_limit_w")
_POLLS_S = (0.1, 0.02, 0.002)  # fast polling is said to bias the counter
_TIMED_READS = 20
# At idle, gaps of 40% have been reported on sound boards: that limit only catches a wrong unit.
_IDLE_RATIO, _LOADED_RATIO = 3.0, 1.1


def median_of(values: Iterable[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return median(known) if known else None


def mean_power_w(samples: Iterable[Sample]) -> float | None:
    """Over time, as the counter gives it: the samples may be taken at several rates."""
    known = [(sample.time_s, sample.power_w) for sample in samples if sample.power_w]
    if len(known) < 2 or known[-1][0] == known[0][0]:
        return known[0][1] if known else None
    energy_j = sum((b_s - a_s) * (a_w + b_w) / 2 for (a_s, a_w), (b_s, b_w) in pairwise(known))
    return energy_j / (known[-1][0] - known[0][0])


def check_inventory(gpu: GpuUnderTest) -> CheckResult:
    reading, limit_w = gpu.reader.read(), gpu.reader.power_limit_w()
    clocks_mhz, range_w = gpu.info.core_clocks_mhz(), gpu.info.power_limit_range_w
    figures, fault = describe_driver(gpu.info.uuid)
    figures["application_clocks_mhz"] = gpu.reader.application_clocks_mhz()
    fields = figures["fields"]
    core = f"Core {clocks_mhz[0]}-{clocks_mhz[-1]} MHz" if clocks_mhz else "No clock table"
    limit = f"power limit {limit_w:g} W" if limit_w else "no power limit"
    return verdict(
        f"{core}, {limit}; {sum(fields.values())} of {len(fields)} of the driver's fields answer.",
        figures,
        (
            not clocks_mhz or (reading.core_mhz or 0) <= 1.02 * clocks_mhz[-1],
            f"The core clock reads {reading.core_mhz} MHz, above its table.",
        ),
        (
            not (range_w and limit_w) or range_w[0] <= limit_w <= range_w[1],
            "The power limit lies outside its own range.",
        ),
        (
            reading.temperature_c is None or 5 < reading.temperature_c < 110,
            f"The temperature reads {reading.temperature_c} C.",
        ),
        (not fault, fault),
    )


def check_sensors(gpu: GpuUnderTest) -> CheckResult:
    profile = probe_sensors(gpu.reader, RealClock())
    costs = {
        "counter_read": _read_cost(gpu.reader.energy_j),
        "full_read": _read_cost(gpu.reader.read),
        "single_read": _read_cost(one_read(gpu.info.uuid)),
    }
    counter = "There is no energy counter for the GPU"
    if profile.period_s:
        counter = (
            f"The counter ticks every {profile.period_s * 1e3:.0f} ms and takes "
            f"{costs['counter_read']['mean_s'] * 1e3:.2f} ms to read"
        )
    return verdict(
        f"{counter}; the other sensors take {costs['full_read']['mean_s'] * 1e3:.2f} ms.",
        asdict(profile) | costs,
        (
            profile.period_s or profile.has_instant_power or profile.has_average_power,
            "This GPU reports neither energy nor power.",
        ),
    )


def check_idle(gpu: GpuUnderTest) -> CheckResult:
    gpu.require_free()
    figures = _steady_state(gpu)
    gpu.require_no_newcomer()
    return _counter_against_power(figures, _IDLE_RATIO)


def check_loaded(gpu: GpuUnderTest) -> CheckResult:
    before_w = mean_power_w(gpu.sample(0.1))
    with gpu.loaded("stream") as job:
        figures = _steady_state(gpu)
        listed = gpu.reader.process_ids()
        # In a container the driver may list the host's ids.
        figures["lists_own_pids"] = bool(listed & job.process_ids()) if listed else None
        gpu.require_no_newcomer()
    has_risen = (figures["power_w"] or 0) > 1.2 * (before_w or 0)
    shows_load = has_risen or (figures["utilization"] or 0) > 0.5
    return _counter_against_power(
        figures, _LOADED_RATIO, (shows_load, "Neither power nor utilisation shows the load.")
    )


def _read_cost(read: Callable[[], object]) -> dict[str, float]:
    cpu_s, moments_s = time.process_time(), [time.monotonic()]
    for _ in range(_TIMED_READS):
        read()
        moments_s.append(time.monotonic())
    times_s = sorted(later - earlier for earlier, later in pairwise(moments_s))
    return {
        "min_s": times_s[0],
        "median_s": median(times_s),
        "mean_s": fmean(times_s),
        "max_s": times_s[-1],
        "cpu_s": (time.process_time() - cpu_s) / _TIMED_READS,
    }


def _steady_state(gpu: GpuUnderTest) -> dict[str, Any]:
    time.sleep(gpu.window_s)
    windows = [gpu.sample(gpu.window_s, poll_s) for poll_s in _POLLS_S]
    samples = [sample for window in windows for sample in window]
    powers_w = [sample.power_w for sample in samples if sample.power_w]
    return {
        **_power(samples),
        "impossible_readings": gpu.reader.dropped_readings,
        "power_deviation_w": pstdev(powers_w) if powers_w else None,
        **{name: median_of(getattr(s.reading, name) for s in samples) for name in _AVERAGED},
        "throttle_s_per_s": {total: _growth(samples, total) for total in _THROTTLE_TOTALS},
        "by_poll_s": {poll_s: _power(own) for poll_s, own in zip(_POLLS_S, windows, strict=True)},
    }


def _power(samples: Sequence[Sample]) -> dict[str, float | None]:
    """Mean power by the sensor, and by a line through the counter's ticks."""
    counts = [(sample.time_s, sample.energy_j) for sample in samples if sample.energy_j]
    # A tick fell somewhere between two reads.
    ticks = [((a_s + b_s) / 2, b_j) for (a_s, a_j), (b_s, b_j) in pairwise(counts) if b_j > a_j]
    return {
        "power_w": mean_power_w(samples),
        "counter_power_w": _slope(ticks),
        "reads": len(samples),
        "failed_counter_reads": len(samples) - len(counts),
        "failed_power_reads": sum(not sample.power_w for sample in samples),
    }


def _slope(points: Sequence[tuple[float, float]]) -> float | None:
    if len(points) < 2:
        return None
    return linear_regression([x for x, _ in points], [y for _, y in points]).slope


def _growth(samples: Sequence[Sample], total: str) -> float | None:
    pairs = [(sample.time_s, getattr(sample.reading, total)) for sample in samples]
    known: list[tuple[float, float]] = [pair for pair in pairs if pair[1] is not None]
    return (known[-1][1] - known[0][1]) / (known[-1][0] - known[0][0]) if len(known) > 1 else None


def _counter_against_power(
    figures: dict[str, Any], limit: float, *requirements: tuple[object, str]
) -> CheckResult:
    counter_w, power_w = figures["counter_power_w"], figures["power_w"]
    sources = {"counter": counter_w, "power sensor": power_w}
    words = [f"{w:.1f} W by the {name}" if w else f"no {name}" for name, w in sources.items()]
    growing = [
        f"{total} by {rate:.2g}" for total, rate in figures["throttle_s_per_s"].items() if rate
    ]
    throttling = "No throttle total grows."
    if growing:
        throttling = f"Throttle totals grow, in seconds a second: {', '.join(growing)}."
    detail = f"Power: {', '.join(words)}. {throttling}"
    if dropped := figures["impossible_readings"]:
        detail += f" Readings that this board cannot produce, and that were dropped: {dropped}."
    # Under an uneven load, as a starved host gives, the reads' mean is itself uncertain.
    error_w = 2 * (figures["power_deviation_w"] or 0.0) / figures["reads"] ** 0.5
    return verdict(
        detail,
        figures,
        (
            not (counter_w and power_w)
            or (power_w - error_w) / limit < counter_w < (power_w + error_w) * limit,
            f"The counter and the power sensor differ by more than a factor of {limit:g}.",
        ),
        *requirements,
    )
