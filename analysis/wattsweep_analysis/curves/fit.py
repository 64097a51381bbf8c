"""A curve whose rows have no intervals, with each point judged by its neighbours."""

import math
from dataclasses import replace
from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from wattsweep_analysis.curves.curve import Curve, Noise
from wattsweep_analysis.curves.estimate import Z_95
from wattsweep_analysis.curves.odd_default import OddDefault, odd_default
from wattsweep_analysis.curves.points import CurvePoint, Estimates, Floats, PointArrays
from wattsweep_analysis.curves.smoothing import Smoothed, smooth

FEWEST_IN_A_LINE = 8  # with fewer, noise cannot be told from shape
_MOST_IN_A_LINE = 400  # the work grows with the square; no GPU has more clocks
_LEAST_NOISE = 5e-4  # below this the rows come from a formula, or might as well
# A limit is held against the fitted time, raised where the true time might be well above that.
_TOLERANCE, _STANDARD_ERRORS = 0.015, 1.645  # one-sided 95%
# Real curves have steps that are too small to see through the noise. As a share of that noise:
_UNSEEN_SHAPE = 0.4
_STAIR = 0.015  # of the knob: how far the clock that counts may be from the one that was asked for
_PER_CORRELATION = 8.0  # of the noise's variance, chosen on seeded staircases

Line = tuple[NDArray[np.intp], tuple[float, ...]]  # its rows, and log(knob) at each


class _Fitted(NamedTuple):
    """One quantity at each point, as the logarithm of its ratio to the default's."""

    logs: Floats
    errors: Floats  # standard errors
    residuals: Floats
    noise: float


def fitted(curve: Curve) -> Curve | None:
    """None if the curve is too short to fit, or if a fit would add nothing."""
    if len(curve.points) < FEWEST_IN_A_LINE:
        return None
    raw = PointArrays.of(curve.points)
    lines = _lines(np.fmax(raw.positions, 0).tobytes(), np.isnan(raw.energy.values).tobytes())
    if not lines or raw.default.energy_j is None:
        return None
    log_times = np.log(raw.time.values)
    log_powers = np.log(raw.energy.values) - log_times
    time, power, odd = _fit_both(log_times, log_powers, lines, raw.default_row)
    if max(time.noise, power.noise) < _LEAST_NOISE or _repeats_know_better(raw, time, power):
        return None
    arrays = _with_fit(raw, time, power)
    notes = (*curve.notes, odd.note) if odd else curve.notes
    return replace(curve, points=arrays, noise=Noise(time.noise, power.noise), notes=notes)


@lru_cache(maxsize=16)  # the workloads of a table mostly share their settings
def _lines(packed_positions: bytes, packed_lacks: bytes) -> list[Line]:
    """Along the knob with the most values, for each value of the others."""
    lacks_energy = np.frombuffer(packed_lacks, np.bool_)
    positions = np.frombuffer(packed_positions).reshape(len(lacks_energy), -1)
    along = int(np.argmax([len(set(column)) for column in positions.T.tolist()]))
    x, others = positions[:, along], np.delete(positions, along, axis=1)
    rows = np.lexsort((x, *others.T))
    rows = rows[(x[rows] > 0) & ~lacks_energy[rows]]
    starts = np.flatnonzero((others[rows[1:]] != others[rows[:-1]]).any(axis=1)) + 1
    return [
        (part, tuple(np.log(x[part]).tolist()))
        for line in np.split(rows, starts)
        if len(line) >= FEWEST_IN_A_LINE
        for part in np.array_split(line, -(-len(line) // _MOST_IN_A_LINE))
    ]


def _fit_both(
    log_times: Floats, log_powers: Floats, lines: list[Line], default: int
) -> tuple[_Fitted, _Fitted, OddDefault | None]:
    times, powers = ([smooth(x, y[rows]) for rows, x in lines] for y in (log_times, log_powers))
    odd = None
    own = next((number for number, (rows, _) in enumerate(lines) if rows[-1] == default), None)
    if own is not None:
        rows, x = lines[own]
        if odd := odd_default(x, log_times[rows], log_powers[rows], (times[own], powers[own])):
            times[own], powers[own] = (
                smooth(x, logs[rows] - flattery * (rows == default))
                for logs, flattery in zip((log_times, log_powers), odd.flattery, strict=True)
            )
    time = _fit(log_times, lines, times, default, is_time=True)
    power = _fit(log_powers, lines, powers, default, is_time=False)
    if odd is None:
        return time, power if own is None else _with_stairs(power, lines[own]), None
    time, power = (
        fit._replace(errors=np.hypot(fit.errors, error))
        for fit, error in zip((time, power), odd.errors, strict=True)
    )
    return time, power, odd


def _fit(
    logs: Floats, lines: list[Line], smoothed: list[Smoothed], default: int, *, is_time: bool
) -> _Fitted:
    """A point outside the lines keeps its value, and is as noisy as a row of the lines."""
    noise = math.sqrt(sum(own.noise**2 for own in smoothed) / len(smoothed))
    values, variances = logs.copy(), np.full(len(logs), noise**2)
    with_default = np.zeros(len(logs))  # covariances
    for (rows, _), own in zip(lines, smoothed, strict=True):
        values[rows], variances[rows] = _without_dips(own.values), own.variances
        for place in np.flatnonzero(rows == default).tolist():
            with_default[rows] = own.covariances_with(place)
            # A default that is slower or hungrier than both its neighbours would flatter them all.
            if 0 < place < len(rows) - 1:
                values[default] = np.median(own.values[place - 1 : place + 2])
            elif is_time and place:  # as would the highest setting, if it met a warm-up
                values[default] = own.values[-2:].min()
    of_ratios = np.maximum(variances + variances[default] - 2 * with_default, 0)
    errors = np.sqrt(of_ratios + (_UNSEEN_SHAPE * noise) ** 2)
    residuals = np.where(np.isnan(logs), 0.0, logs - values)
    return _Fitted(values - values[default], errors, residuals, noise)


def _with_stairs(power: _Fitted, line: Line) -> _Fitted:
    """Power climbs in stairs, and the default, the last row, tells where on its stair it stands.

    Stairs are larger where the curve is steep, and where neighbouring residuals go together.
    """
    (rows, x), noise = line, power.noise
    default = rows[-1]
    slope = (power.logs[default] - power.logs[rows[-2]]) / (x[-1] - x[-2])
    residuals = power.residuals[rows[:-1]].clip(-3 * noise, 3 * noise)
    together = max(residuals[1:] @ residuals[:-1] / (residuals @ residuals or 1.0), 0.0)
    variance = min(abs(slope) * _STAIR, noise) ** 2 + _PER_CORRELATION * together * noise**2
    share = variance / (variance + noise**2 or 1.0)
    move = share * min(max(power.residuals[default], -2 * noise), 2 * noise)
    logs, residuals = power.logs - move, power.residuals.copy()
    logs[default], residuals[default] = 0.0, residuals[default] - move
    return _Fitted(logs, np.sqrt(power.errors**2 + variance * (1 - share)), residuals, noise)


def _without_dips(values: Floats) -> Floats:
    """One row below both its neighbours is luck or a fault. One above them is left as a warning."""
    raised = values.copy()
    raised[1:-1] = np.maximum(values[1:-1], np.minimum(values[:-2], values[2:]))
    return raised


def _repeats_know_better(raw: PointArrays, time: _Fitted, power: _Fitted) -> bool:
    """Whether repeats agree so well that what looks like noise must be the curve's true shape."""
    margins = raw.energy.margins[~np.isnan(raw.energy.margins)]
    apparent = np.hypot(time.noise, power.noise)
    return len(margins) > 0 and bool(np.median(margins) / Z_95 < apparent / 2)


def _with_fit(raw: PointArrays, time: _Fitted, power: _Fitted) -> PointArrays:
    sizes = np.sqrt((time.residuals @ time.residuals) * (power.residuals @ power.residuals))
    correlation = max(float(time.residuals @ power.residuals / (sizes or 1.0)), -0.9)
    cross = 2 * correlation * time.errors * power.errors
    energy_errors = np.sqrt(time.errors**2 + power.errors**2 + cross)
    times = Estimates(np.exp(time.logs), Z_95 * time.errors)
    energies = Estimates(np.exp(time.logs + power.logs), Z_95 * energy_errors)
    times.margins[raw.default_row] = energies.margins[raw.default_row] = np.nan
    # The default's own row is as noisy as any, so its figures are the fitted ones too.
    time_s = raw.default.time_s * np.exp(time.logs - time.residuals[raw.default_row])
    power_factors = np.exp(-power.residuals)
    doubt = np.maximum(_STANDARD_ERRORS * time.errors - _TOLERANCE, 0.0)
    doubt[raw.default_row] = 0.0
    return replace(
        raw,
        time=times,
        energy=energies,
        limited={
            "time_s": time_s * np.exp(doubt),
            "power_w": raw.limited["power_w"] * power_factors,
        },
        point_at=partial(_fitted_point, raw, times, energies, time_s, power_factors),
    )


def _fitted_point(
    raw: PointArrays,
    times: Estimates,
    energies: Estimates,
    times_s: Floats,
    power_factors: Floats,
    row: int,
) -> CurvePoint:
    point = raw.default if row == raw.default_row else raw.point_at(row)
    time_s, factor = float(times_s[row]), float(power_factors[row])
    return replace(
        point,
        time_ratio=times.at(row),
        energy_ratio=point.energy_ratio and energies.at(row),
        time_s=time_s,
        energy_j=point.power_w and point.power_w * factor * time_s,
        power_w=point.power_w and point.power_w * factor,
        gpu_power_w=point.gpu_power_w and point.gpu_power_w * factor,
    )
