"""The last check of any data: results that no GPU can give, and their likely causes."""

from typing import NamedTuple

import numpy as np

from wattsweep_analysis.curves import Curve
from wattsweep_analysis.curves.points import PointArrays
from wattsweep_core.gpu import Source

# The same work in the same time saves only what the lower voltage and the idle clock save.
_LOW_CLOCK, _NO_SLOWDOWN, _IMPOSSIBLE_ENERGY = 0.4, 1.05, 0.3
# In the public tables, noise and throttling make a lower setting up to 23% faster, though never
# step by step all the way down.
_MUCH_FASTER, _STEADILY_FASTER = 0.7, 0.85
# A workload that waits for memory or the host has a level time too. In the public tables, none
# of those saves over 39%.
_LEVEL_TIME, _WIDE_SWEEP = 1.02, 0.75
_SUSPECT_ENERGY, _UNLIKELY_ENERGY = 0.9, 0.55


def impossibility(curve: Curve) -> str | None:
    """What is impossible and why it may have come about, or None if nothing is."""
    if len(curve.points) < 2:
        return None
    points = PointArrays.of(curve.points)
    positions = points.positions
    is_placed = np.fmax(positions, 0).sum(axis=1) > 0
    # A default whose clock is unknown may be below any lock, so the highest setting stands in.
    top = points.default_row if is_placed[points.default_row] else np.flatnonzero(is_placed)[-1]
    times = points.time.values / points.time.values[top]
    energies = points.energy.values / points.energy.values[top]
    is_free = (times < _NO_SLOWDOWN) & (energies <= _IMPOSSIBLE_ENERGY)
    if times.min() >= _STEADILY_FASTER and not is_free.any():
        return None
    positions = np.where(np.isnan(positions), np.fmax(positions, 1.0).max(axis=0), positions)
    shares = positions / positions[top].clip(min=1.0)
    is_lower = is_placed & (shares <= 1).all(axis=1) & (shares < 1).any(axis=1)
    longest = np.where(
        is_lower, times * np.exp(np.fmax(points.time.margins, 0).clip(max=9)), np.inf
    )
    fastest, is_table = int(longest.argmin()), curve.source in (Source.IMPORTED, Source.REPLAYED)
    is_steady = is_lower.sum() > 1 and (np.diff([*times[is_lower], 1.0]) > 0).all()
    if longest[fastest] < (_STEADILY_FASTER if is_steady else _MUCH_FASTER):
        finding = (
            f"At {points[fastest].setting} the work seems to take {1 - times[fastest]:.0%} less "
            f"time than at {points[top].setting}, and a lower setting cannot do that."
        )
        return f"{finding} {_cause_of_speed(is_table, is_steady=bool(is_steady))}"
    is_free &= (longest < _NO_SLOWDOWN) & (shares.min(axis=1) <= _LOW_CLOCK)
    if (suspects := np.flatnonzero(is_free)).size:
        row = int(suspects[0])
        finding = (
            f"At {points[row].setting} the work seems to take no longer than at "
            f"{points[top].setting} and {1 - energies[row]:.0%} less energy, which no GPU can do."
        )
        return f"{finding} {_cause_of_free_saving(is_table)}"
    return None


class LevelTime(NamedTuple):
    """The time is the same at every setting, as that of a fixed window is."""

    warning: str
    is_unlikely: bool  # to be the work's, by the size of the saving


def level_time(curve: Curve) -> LevelTime | None:
    """Counted steps and launches are the same work, but a row or an execution may not be."""
    is_table = curve.source is Source.IMPORTED
    if len(curve.points) < 2 or curve.cycle or not (is_table or curve.per == "execution"):
        return None
    points = PointArrays.of(curve.points)
    if points.time.values.max() > _LEVEL_TIME * points.time.values.min():
        return None
    knobs = points.positions
    is_wide = (np.fmin.reduce(knobs) <= _WIDE_SWEEP * np.fmax.reduce(knobs)).any()
    energy = np.fmin.reduce(points.energy.values)
    if not (is_wide and energy < _SUSPECT_ENERGY):
        return None
    finding = f"The time is the same at every setting, while the energy falls by {1 - energy:.0%}."
    if is_table and energy < _UNLIKELY_ENERGY:
        return LevelTime(
            f"{finding} {_cause_of_free_saving(is_table)} If the work was the same, pass --raw.",
            is_unlikely=True,
        )
    return LevelTime(
        f"{finding} If it is a fixed time, in which less work was done, the saving is not real.",
        is_unlikely=False,
    )


def _cause_of_speed(is_table: bool, *, is_steady: bool) -> str:
    if not is_table:
        return (
            "The workload probably did less work there, or the higher setting met a warm-up or "
            "other load. Check the workload's output, and measure again."
        )
    if is_steady:
        return (
            "The time is probably a rate, or a count of work, or the time since a log began. "
            "Name the right column with `wattsweep import --column`."
        )
    return (
        "The rows are probably of different amounts of work, or one is of a failed or a warm-up "
        "run. Correct or remove them."
    )


def _cause_of_free_saving(is_table: bool) -> str:
    if is_table:
        return (
            "The time is probably a fixed measuring window, in which less work was done. Name the "
            "time of one piece of work, or the work of each row, with `wattsweep import --column`."
        )
    return (
        "The workload probably runs for a fixed time, and does less work in it. Give it a fixed "
        "amount of work, or let it report its steps."
    )
