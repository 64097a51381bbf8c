"""The power that each trial drew over time, for as many trials as a small page can hold."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from wattsweep_analysis.curves import Trial
from wattsweep_analysis.grouping import positions_of
from wattsweep_analysis.report.chart import Chart, Column, Floats, Frame, Guide, Series, Style
from wattsweep_analysis.report.wording import mark_of
from wattsweep_core.flags import Flag
from wattsweep_core.point import Point
from wattsweep_core.quantities import quantity
from wattsweep_core.setting import Setting
from wattsweep_core.text import short_uuid

MOST_TRACES = 3_000
_BUCKETS = 100
_NUMBERS = ("elapsed_s", "power_w", "average_power_w", "energy_counter_j")

Key = tuple[str, str | None]  # trial and GPU


@dataclass(frozen=True)
class PowerTrace:
    label: str
    setting: str | None  # as the curve's frame names it; None if the trial was left out
    chart: Chart


def trials_to_trace(curves: Sequence[tuple[Sequence[Trial], Setting]]) -> list[list[Trial]]:
    """Each curve, given with its recommended setting, gets a turn until the page is full."""
    queues = [_by_interest(trials, best) for trials, best in curves]
    chosen: list[list[Trial]] = [[] for _ in queues]
    room = MOST_TRACES
    for turn in range(max(map(len, queues), default=0)):
        for queue, own in zip(queues, chosen, strict=True):
            if turn < len(queue):
                room -= len(queue[turn].rows)
                if room < 0:
                    return chosen
                own.append(queue[turn])
    return chosen


def _by_interest(trials: Sequence[Trial], best: Setting) -> list[Trial]:
    """The recommended setting, the default, flagged trials, each other setting, then repeats."""
    seen: set[Setting] = set()

    def rank(trial: Trial) -> int:
        setting, is_flagged = trial.setting, any(row.flags for row in trial.rows)
        if setting in seen or not trial.usable:
            return 2 if is_flagged else 4
        seen.add(setting)
        return 0 if setting == best else 1 if trial.is_default else 2 if is_flagged else 3

    return sorted(trials, key=rank)


def read_readings(samples: Iterable[pa.RecordBatch], trials: Iterable[Trial]) -> dict[Key, Floats]:
    """A row of `_NUMBERS` for each sample. Those of other trials are never held in memory."""
    wanted = pa.array({trial.rows[0].trial_id for trial in trials}, pa.string())
    parts: dict[Key, list[Floats]] = defaultdict(list)
    for batch in samples:
        own = batch.filter(pc.is_in(batch["trial_id"], wanted))
        numbers = np.column_stack([own[name].to_numpy(zero_copy_only=False) for name in _NUMBERS])
        keys = zip(own["trial_id"].to_pylist(), own["gpu_uuid"].to_pylist(), strict=True)
        for key, positions in positions_of(keys).items():
            parts[key].append(numbers[positions])
    return {key: np.concatenate(arrays) for key, arrays in parts.items()}


def traces_of(trials: Sequence[Trial], readings: Mapping[Key, Floats]) -> Iterator[PowerTrace]:
    """A setting's first trace is the one that a click shows, so confirmations lead."""
    for trial in sorted(trials, key=lambda t: (t.setting.height, not t.confirms, t.started_s or 0)):
        first = trial.rows[0]
        powers = {
            row.gpu_uuid or "": _thinned(*power)
            for row in trial.rows
            if (power := _power_over_time(readings.get((row.trial_id, row.gpu_uuid))))
        }
        if not powers:
            continue
        times_s, powers_w = (np.concatenate(part) for part in zip(*powers.values(), strict=True))
        ends = pairwise(accumulate((len(own) for own, _ in powers.values()), initial=0))
        alone = len(trial.rows) == 1
        setting = " | ".join(map(str, dict.fromkeys(trial.settings)))
        chart = Chart(
            name="trace",
            title=f"Power trace at {'the default' if setting == 'default' else setting}"
            + ("" if trial.usable else ", left out"),
            frame=Frame(
                columns={"t": Column("Time", "s", times_s), "w": Column("Power", "W", powers_w)}
            ),
            x="t",
            y="w",
            series=[
                Series("" if alone else uuid, range(*span), Style.LINE)
                for uuid, span in zip(powers, ends, strict=True)
            ],
            guides=list(_guides(first)) if alone else [],
            mark=mark_of([first.source]),
            caption="The trace includes settling, warm-up and pauses; the reported mean does not.",
        )
        details = [
            setting,
            short_uuid(first.gpu_uuid) if alone else "",
            f"trial {first.trial_id}",
            "confirmation" if trial.confirms else "",
            ", ".join(sorted(trial.flags)) if trial.usable else f"left out: {trial.fault}",
        ]
        label = " · ".join(filter(None, details))
        yield PowerTrace(label, setting if trial.usable else None, chart)


def _guides(row: Point) -> Iterator[Guide]:
    if row.power_w:
        source = " (energy counter)" if Flag.SENSORS_DISAGREE in row.flags else ""
        yield Guide("y", row.power_w, f"reported{source}: {quantity(row.power_w, 'W')}")


def _power_over_time(readings: Floats | None) -> tuple[Floats, Floats] | None:
    """From the fastest sensor that the GPU has."""
    if readings is None:
        return None
    times_s, *sensors_w, counter_j = readings[np.argsort(readings[:, 0], kind="stable")].T
    for power_w in sensors_w:
        if (known := np.isfinite(power_w)).sum() > 1:
            return times_s[known], power_w[known]
    # A counter rises in ticks, and reads the same between them.
    known = np.isfinite(counter_j)
    ticks = np.flatnonzero(known)[np.diff(counter_j[known], prepend=np.inf) > 0]
    if len(ticks) < 3:
        return None
    return times_s[ticks[1:]], np.diff(counter_j[ticks]) / np.diff(times_s[ticks])


def _thinned(times_s: Floats, power_w: Floats) -> tuple[Floats, Floats]:
    """Keeps the lowest and highest reading of each bucket, so that no spike is lost."""
    if len(times_s) <= 2 * _BUCKETS:
        return times_s, power_w
    edges = np.linspace(0, len(times_s), _BUCKETS + 1).astype(int)
    kept = {0, len(times_s) - 1}
    for start, end in pairwise(edges):
        kept |= {start + power_w[start:end].argmin(), start + power_w[start:end].argmax()}
    return times_s[sorted(kept)], power_w[sorted(kept)]
