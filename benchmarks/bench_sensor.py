"""Feeds the simulator's sensor an external meter's power, and compares it with nvidia-smi's log.

The traces are Zeyu Yang's (docs/validation.md). The ticks' period and phase come from the moments
at which the log changes. The board's gain and the offset between the two clocks are fitted on the
first half of a trace, for each model alike, and only the second half is scored.
"""

import csv
import random
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

import numpy as np

from tests.support.shared_data import DATA_DIR
from wattsweep_agents.backends.simulated.chips import CHIPS
from wattsweep_agents.backends.simulated.sensors import Sensors, SensorTraits

INSTANT, AVERAGE = "power.draw.instant [W]", "power.draw.average [W]"
CASES = (
    ("a100-square", INSTANT),
    ("a100-step", INSTANT),
    ("rtx3090-square", INSTANT),
    ("rtx3090-square", AVERAGE),
)
OFFSETS_S = np.linspace(-0.01, 0.01, 21)  # nvidia-smi stamps a row some milliseconds off its read
STEP_S = 0.001
FILLED_S = 1.2  # by then the one-second average holds nothing from before the trace


@dataclass(frozen=True)
class Trace:
    """Times count from the meter's first sample."""

    meter_s: np.ndarray
    meter_j: np.ndarray  # the energy so far
    log_s: np.ndarray
    log_w: dict[str, np.ndarray]
    period_s: float
    ticks_s: np.ndarray
    window_s: float  # what the simulator takes for such a board

    def mean_w(self, start_s, end_s):
        start_j, end_j = (np.interp(s, self.meter_s, self.meter_j) for s in (start_s, end_s))
        return (end_j - start_j) / (end_s - start_s)

    def logged_w(self, column: str) -> np.ndarray:
        """One value for each tick, from halfway to the next."""
        return self.log_w[column][np.searchsorted(self.log_s, self.ticks_s + self.period_s / 2)]


# From a trace, a column of its log and the moments of the ticks, to the readings at a gain of 1.
Model = Callable[[Trace, str, np.ndarray], np.ndarray]


def load(folder: Path, name: str) -> Trace:
    unix_us, power_w = np.loadtxt(folder / f"{name}-meter.csv", delimiter=",", skiprows=1).T
    meter_s = (unix_us - unix_us[0]) / 1e6
    meter_j = np.cumsum(power_w * np.diff(meter_s, prepend=0))
    with (folder / f"{name}-smi.csv").open() as file:
        rows = list(csv.DictReader(file, skipinitialspace=True))
    stamps = (f"{row['timestamp']} +0100" for row in rows)  # the logs are in British summer time
    unix_s = [datetime.strptime(stamp, "%Y/%m/%d %H:%M:%S.%f %z").timestamp() for stamp in stamps]
    log_s = np.array(unix_s) - unix_us[0] / 1e6
    columns = [column for column in (INSTANT, AVERAGE) if column in rows[0]]
    log_w = {column: np.array([float(row[column]) for row in rows]) for column in columns}
    period_s, phase_s = find_ticks(log_s, log_w[INSTANT])
    ticks_s = np.arange(phase_s + period_s, meter_s[-1] - period_s, period_s)
    window_s = CHIPS["a100"].sensor_window_s if name.startswith("a100") else period_s
    return Trace(meter_s, meter_j, log_s, log_w, period_s, ticks_s, window_s)


def find_ticks(log_s: np.ndarray, log_w: np.ndarray) -> tuple[float, float]:
    """The period at which the log's changes line up best, and their phase."""
    before = np.flatnonzero(np.diff(log_w))
    changes_s = (log_s[before] + log_s[before + 1]) / 2
    periods_s = np.arange(0.09, 0.11, 5e-6)
    sums = np.exp(2j * np.pi * changes_s / periods_s[:, None]).sum(axis=1)
    best = np.abs(sums).argmax()
    return periods_s[best], np.angle(sums[best]) / (2 * np.pi) % 1 * periods_s[best]


def simulator(trace: Trace, column: str, ticks_s: np.ndarray) -> np.ndarray:
    sensors = Sensors(SensorTraits(trace.period_s, trace.window_s), 0.0, random.Random(0))
    shift_s = ticks_s[0] - sensors.next_event_s  # its ticks begin at a random moment
    read = sensors.instant_power_w if column == INSTANT else sensors.average_power_w
    now_s, readings_w = 0.0, []
    for tick_s in ticks_s - shift_s:
        while (event_s := sensors.next_event_s) < tick_s + STEP_S:
            edges_s = np.linspace(now_s, event_s, int((event_s - now_s) / STEP_S) + 2)
            energies_j = np.diff(np.interp(edges_s + shift_s, trace.meter_s, trace.meter_j))
            for energy_j, duration_s in zip(energies_j, np.diff(edges_s), strict=True):
                sensors.absorb(energy_j, duration_s)
            sensors.on_event()
            now_s = event_s
        readings_w.append(read())
    return np.array(readings_w)


def power_at_tick(trace: Trace, column: str, ticks_s: np.ndarray) -> np.ndarray:
    return trace.mean_w(ticks_s - STEP_S, ticks_s)


def mean_of_window(trace: Trace, column: str, ticks_s: np.ndarray) -> np.ndarray:
    return trace.mean_w(ticks_s - (1.0 if column == AVERAGE else trace.window_s), ticks_s)


MODELS: dict[str, Model] = {
    "Simulator": simulator,
    "Plain mean of the window": mean_of_window,
    "Power at the tick": power_at_tick,
}


def errors_w(model: Model, trace: Trace, column: str) -> np.ndarray:
    """How far off each reading of the second half is."""
    logged_w = trace.logged_w(column)
    scored = trace.ticks_s > trace.meter_s[-1] / 2
    fitted = ~scored & (trace.ticks_s > (FILLED_S if column == AVERAGE else trace.period_s * 2))
    candidates = []
    for offset_s in OFFSETS_S:
        modelled_w = model(trace, column, trace.ticks_s + offset_s)
        gain = logged_w[fitted].sum() / modelled_w[fitted].sum()
        candidates.append(np.abs(gain * modelled_w - logged_w))
    return min(candidates, key=lambda errors: errors[fitted].mean())[scored]


def board_error(trace: Trace, lowest_w: float, highest_w: float) -> float:
    """The board's readings against the meter, where the power was steady and in this range.

    Steady means the same over the window and the last two periods, so no filter or delay enters.
    """
    ticks_s = trace.ticks_s[2:]
    meter_w = trace.mean_w(ticks_s - 0.1, ticks_s)
    others_w = [trace.mean_w(ticks_s - span_s, ticks_s) for span_s in (trace.window_s, 0.2)]
    steady = np.ptp([meter_w, *others_w], axis=0) < 0.05 * meter_w
    chosen = steady & (lowest_w < meter_w) & (meter_w < highest_w)
    return trace.logged_w(INSTANT)[2:][chosen].sum() / meter_w[chosen].sum() - 1


def main() -> None:
    folder = DATA_DIR / "traces"
    if not folder.exists():
        print(f"Skipped: the public traces are not in {folder}.")
        return
    traces = {name: load(folder, name) for name, _ in CASES}
    print("Mean (and worst) error of a reading, in W\n")
    print(f"| Trace | Reading | Tick | {' | '.join(MODELS)} |\n{'|---' * (len(MODELS) + 3)}|")
    for name, column in CASES:
        errors = [errors_w(model, traces[name], column) for model in MODELS.values()]
        cells = [f"{each.mean():.1f} ({each.max():.0f})" for each in errors]
        reading = "instant" if column == INSTANT else "average"
        tick = f"{traces[name].period_s * 1e3:.1f} ms"
        print(f"| {' | '.join([name, reading, tick, *cells])} |")
    print("\nThe board's reading against the meter\n\n| Trace | Idle | Loaded |\n|---|---|---|")
    for name in ("a100-step", "rtx3090-square"):
        idle, loaded = board_error(traces[name], 0, 180), board_error(traces[name], 180, np.inf)
        print(f"| {name} | {idle:+.1%} | {loaded:+.1%} |")


if __name__ == "__main__":
    main()
