"""A curve whose rows have no intervals, with each point judged by its neighbours."""

from dataclasses import replace
from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from wattsweep_analysis.curves.curve import Curve, Noise
from wattsweep_analysis.curves.estimate import Z_95
from wattsweep_analysis.curves.points import CurvePoint, Estimates, Floats, PointArrays
from wattsweep_analysis.curves.smoothing import smooth

FEWEST_IN_A_LINE = 8  # with fewer, noise cannot be told from shape
_MOST_IN_A_LINE = 400  # the work grows with the square; no GPU has more clocks
_LEAST_NOISE = 5e-4  # below this the rows come from a formula, or might as well
# A limit is held against the fitted time, raised where the true time might be well above that.
_TOLERANCE, _STANDARD_ERRORS = 0.015, 1.645  # one-sided 95%
# Real curves have steps that are too small to see through the noise. As a share of that noise:
_UNSEEN_SHAPE = 0.4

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
    time = _fit(log_times, lines, raw.default_row, is_time=True)
    power = _fit(log_powers, lines, raw.default_row, is_time=False)
    if max(time.noise, power.noise) < _LEAST_NOISE or _repeats_know_better(raw, time, power):
        return None
    arrays = _with_fit(raw, time, power)
    return replace(curve, points=arrays, noise=Noise(time.noise, power.noise))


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


def _fit(logs: Floats, lines: list[Line], default: int, *, is_time: bool) -> _Fitted:
    """A point outside the lines keeps its value, and is as noisy as a row of the lines."""
    smoothed = [(rows, smooth(x, logs[rows])) for rows, x in lines]
    noise = float(np.sqrt(sum(own.noise**2 for _, own in smoothed) / len(smoothed)))
    values, variances = logs.copy(), np.full(len(logs), noise**2)
    with_default = np.zeros(len(logs))  # covariances
    for rows, own in smoothed:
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
