"""Time at each setting, from a roofline with rounded corners.

    t / t0 = fixed + (1 - fixed) * (sum over resources of share * slowdown ** p) ** (1 / p)

The resources are the cores, DRAM and the on-chip path between them. A setting slows each down by
about its clock's ratio; a workload's shares, `fixed` and `p` follow from its loads. All of it is
fitted at once, from priors that physics supplies.
"""

from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize

from wattsweep_analysis.models.observation import Array, Floats, Stored
from wattsweep_analysis.models.signals import dram_load

# The logarithm of the share of a run for which a unit at full load is expected to hold the cores.
_CORE_UNITS = {
    "issue": -0.3,
    "shared": -0.5,
    "texture": -0.7,
    "fp64": -0.7,
    "l2": -1.0,
    "l2_write": -1.5,
    "fp32": -1.5,
    "integer": -1.5,
    "fp16_active": -0.3,
    "fp32_active": -0.3,
    "fp64_active": -0.3,
    "tensor_active": -0.3,
}
_UNKNOWN_DRAM_LOAD = 0.5
_SMALLEST_LOAD = 0.02


class TermGroup(NamedTuple):
    """Terms by workload, with a prior mean and a penalty for each term's coefficient."""

    terms: Floats
    prior: Floats
    penalty: Floats


class TermGroups(NamedTuple):
    units: (
        TermGroup  # loads on the core clock, as logarithms; their soft maximum is the cores' time
    )
    core: TermGroup  # adds up to the logarithm of the cores' time over DRAM's
    path: TermGroup  # the same for the on-chip path that memory traffic takes
    fixed: TermGroup  # the share of the run that no GPU clock changes
    sharpness: (
        TermGroup  # the logarithm of the exponent: 1 adds the times up, infinity overlaps them
    )


def blocks_of(loads: dict[str, Floats], typical: dict[str, float], workloads: int) -> TermGroups:
    ones = np.ones(workloads)
    measured = dram_load(loads)
    dram = _UNKNOWN_DRAM_LOAD * ones if measured is None else np.minimum(measured, 1.05)
    deviations = [loads[name] - typical[name] for name in loads if name != "pace"]

    def block(*terms: tuple[Floats, float, float], learned: float | None = None) -> TermGroup:
        free = [] if learned is None else [(deviation, 0.0, learned) for deviation in deviations]
        values, prior, penalty = zip(*terms, *free, strict=True)
        return TermGroup(np.column_stack(values), np.array(prior), np.array(penalty))

    units = [(loads[name], prior) for name, prior in _CORE_UNITS.items() if name in loads]
    if "occupancy" in loads and measured is not None:
        # Little's law: with few warps in flight, the same reads take more waiting.
        reads = np.maximum(dram - 0.6 * loads.get("dram_write", 0.0), 0)
        units.append((0.25 * reads / np.maximum(loads["occupancy"], 0.1), -0.5))
    # Whatever DRAM does not explain of the measured time was spent waiting on the core clock.
    units.append((np.maximum(1 - dram**2, _SMALLEST_LOAD), -0.3))
    if "power" in loads and loads.keys() <= {"power", "pace"}:
        # Low power is then the only sign of a GPU that waits for its host.
        idle = (1 - loads["power"], 0.5, 0.3)
    else:
        idle = (1 - loads.get("utilization", ones), 1, 10)
    # Counters are of one kernel, whose resources overlap. Other signals are means over a run, whose
    # phases take turns.
    sharpness = (ones, np.log(6), 0.1) if "dram" in loads else (ones, np.log(2), 10)
    return TermGroups(
        units=block(*((np.log(load + 1e-3), prior, 0.3) for load, prior in units)),
        core=block(
            (-np.log(dram + _SMALLEST_LOAD), 1, 3),
            (-(dram**4), 0, 3),
            # Writes saturate DRAM at a lower rate than reads.
            (loads.get("dram_write", 0 * ones) ** 2, -0.3, 1),
            learned=0.3,
        ),
        path=block((ones, -0.7, 0.3), learned=0.3),
        fixed=block((ones, 0, 10), idle, (loads.get("pace", ones), 0, 10), learned=100),
        sharpness=block(sharpness, learned=1),
    )


_UNIT_OVERLAP = 1.3  # the exponent of the soft maximum over the cores' units
_LOG_SHARPNESS = (0.0, 3.4)
_FIXED_SHARE = (-0.1, 0.98)
_SMALL_ERROR = 0.01  # below this the loss is smooth, and above it the absolute error
_ODD_WORKLOAD_ERROR = 0.05  # a workload that fits worse than this loses its say
_DATA_WEIGHT = 10.0
_SLOWDOWN_PENALTY = 3.0
# Larger tables are made of variants of few programs, which are no further evidence.
_MOST_WORKLOADS = 30


class Design(NamedTuple):
    blocks: TermGroups
    lag: Floats  # by workload: how far below the reference's core clock it was held, as a logarithm


class Roofline(Stored):
    coefficients: tuple[Array, ...]  # by block
    log_slowdowns: Array  # (resources, settings): cores, DRAM and, if modelled, the path

    @classmethod
    def fit(cls, design: Design, log_time: Floats, nominal: Floats, caution: float) -> "Roofline":
        """`nominal` holds the slowdowns that the clocks promise; `caution` scales the priors."""
        workloads, settings = log_time.shape
        prior = np.concatenate([*(block.prior for block in design.blocks), nominal.ravel()])
        penalty = np.concatenate(
            [
                *(caution * block.penalty for block in design.blocks),
                np.full(nominal.size, _SLOWDOWN_PENALTY / settings),
            ]
        )
        weight = _DATA_WEIGHT * min(1, _MOST_WORKLOADS / workloads)
        # Steps of like effect in every direction let the search converge in few of them.
        step = 1 / np.sqrt(
            2 * penalty
            + np.r_[[20.0] * (prior.size - nominal.size), [3000 / settings] * nominal.size]
        )
        ends = np.cumsum([block.prior.size for block in design.blocks])
        is_free = nominal.any(axis=0)

        def model(offsets: Floats) -> "Roofline":
            *coefficients, slowdowns = np.split(prior + step * offsets, ends)
            return cls.model_construct(
                coefficients=tuple(coefficients), log_slowdowns=slowdowns.reshape(nominal.shape)
            )

        def objective(offsets: Floats) -> tuple[float, Floats]:
            curves = _Curves(model(offsets), design)
            loss, slopes = _loss(curves.log_time - log_time)
            by_coefficient, by_slowdown = curves.gradient(weight * slopes)
            gradient = np.concatenate([*by_coefficient, (by_slowdown * is_free).ravel()])
            moved = step * offsets
            return weight * loss + penalty @ moved**2, step * (gradient + 2 * penalty * moved)

        options = {"maxiter": 200, "ftol": 1e-5}
        start = np.zeros_like(prior)
        return model(minimize(objective, start, jac=True, method="L-BFGS-B", options=options).x)

    def predict(self, design: Design) -> Floats:
        return _Curves(self, design).log_time


def _loss(errors: Floats) -> tuple[float, Floats]:
    """The loss, and its slope in each error. Errors that are NaN were not measured."""
    known = np.isfinite(errors)
    errors = np.where(known, errors, 0)
    sizes = np.sqrt(errors**2 + _SMALL_ERROR**2)
    counts = np.maximum(known.sum(axis=1), 1)
    oddness = (sizes * known).sum(axis=1) / counts / _ODD_WORKLOAD_ERROR
    loss = _ODD_WORKLOAD_ERROR * np.log1p(oddness).sum()
    return loss, errors / sizes / (counts * (1 + oddness))[:, None]


class _Curves:
    """The formula, with what its gradient needs. Axes are (resource, workload, setting)."""

    def __init__(self, model: Roofline, design: Design) -> None:
        self._blocks = blocks = design.blocks
        unit_weights, core, path, fixed, sharpness = model.coefficients
        self._units = np.exp(_UNIT_OVERLAP * (blocks.units.terms + unit_weights))
        log_core = np.log(self._units.sum(axis=1)) / _UNIT_OVERLAP + blocks.core.terms @ core
        demands = [log_core, np.zeros_like(log_core), blocks.path.terms @ path]
        self._demands = np.array(demands[: len(model.log_slowdowns)])[..., None]
        self._fixed, self._fixed_is_free = _clipped(blocks.fixed.terms @ fixed, _FIXED_SHARE)
        log_p, self._p_is_free = _clipped(blocks.sharpness.terms @ sharpness, _LOG_SHARPNESS)
        p = np.exp(log_p)
        # A workload that was already held below a clock does not feel a lock down to it.
        lag = np.multiply.outer([1, 0, 1][: len(self._demands)], design.lag)[..., None]
        slowdowns = model.log_slowdowns[:, None] - lag
        self._felt = (slowdowns > 0) | (lag == 0)
        self._slowdowns = slowdowns * self._felt
        weights = np.exp(p * (self._demands - self._demands.max(axis=0)))
        self._shares_before = weights / weights.sum(axis=0)
        stretched = self._shares_before * np.exp(p * self._slowdowns)
        total = stretched.sum(axis=0)
        self._shares = stretched / total
        self._log_busy = np.log(total) / p
        self._busy = np.exp(self._log_busy)
        self._time = np.maximum(self._fixed + (1 - self._fixed) * self._busy, 1e-3)
        self.log_time: Floats = np.log(self._time)

    def gradient(self, slopes: Floats) -> tuple[list[Floats], Floats]:
        """By each block's coefficients and by the slowdowns, given the slopes by `log_time`."""
        blocks = self._blocks
        by_fixed = (slopes * (1 - self._busy) / self._time).sum(axis=1)
        by_busy = slopes * (1 - self._fixed) * self._busy / self._time
        by_demand = (by_busy * (self._shares - self._shares_before)).sum(axis=2)
        spread = (self._shares * self._slowdowns).sum(axis=0) - self._log_busy
        by_log_p = (by_busy * spread).sum(axis=1) + (by_demand * self._demands[..., 0]).sum(axis=0)
        by_coefficient = [
            by_demand[0] @ (self._units / self._units.sum(axis=1, keepdims=True)),
            by_demand[0] @ blocks.core.terms,
            by_demand[2:].sum(axis=0) @ blocks.path.terms,
            (by_fixed * self._fixed_is_free) @ blocks.fixed.terms,
            (by_log_p * self._p_is_free) @ blocks.sharpness.terms,
        ]
        return by_coefficient, (by_busy * self._shares * self._felt).sum(axis=1)


def _clipped(values: Floats, bounds: tuple[float, float]) -> tuple[Floats, Floats]:
    """The values within bounds, as a column, and which of them needed no clipping."""
    clipped = np.clip(values, *bounds)
    return clipped[:, None], clipped == values
