"""The cross-benchmarking models of Wang, Liu and Chu (GPGPU, 2020).

One gives the time at one pair of clocks, and one how time scales with the clocks. The features,
learners and hyper-parameters are the authors'.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Literal

import numpy as np

from wattsweep_analysis.models.learners import (
    BoostedTrees,
    SupportVectors,
    by_setting,
    log_of_ratios,
)
from wattsweep_analysis.models.observation import Array, Floats, Observation, Stored
from wattsweep_analysis.models.predictor import Candidates, PowerCurve
from wattsweep_analysis.models.signals import Counters, LoadScale, counted_time_s, implied_sm_count
from wattsweep_analysis.models.sweeps import Ratios, Sweeps
from wattsweep_core.gpu_models import THREADS_PER_WARP
from wattsweep_core.setting import Knob
from wattsweep_core.suggestions import one_of

Learned = BoostedTrees | SupportVectors
Learner = Callable[[Floats, Floats], Learned]

_XGBOOST = partial(BoostedTrees.fit, trees=1000, depth=4, rate=0.1, min_child=0.5)
_RBF = partial(SupportVectors.fit, kernel="rbf", c=10)
_POLY = partial(SupportVectors.fit, kernel="poly", c=10)

ONE_CLOCK_LEARNERS: dict[str, Learner] = {
    "xgboost": _XGBOOST,
    "svr-rbf": partial(_RBF, gamma=1.2, epsilon=0.4),
    "svr-poly": partial(_POLY, gamma=2, epsilon=2, degree=3),
}
SCALING_LEARNERS: dict[str, Learner] = {
    "xgboost": _XGBOOST,
    "svr-rbf": partial(_RBF, gamma=0.2, epsilon=0.1),
    "svr-poly": partial(_POLY, gamma=0.5, epsilon=0.1, degree=2),
}


def features_and_work(counters: Counters) -> tuple[Floats, Floats]:
    """Seven kinds of work per warp as shares of their sum, then occupancy; and that sum."""
    operations = ("flop_count_sp", "flop_count_dp", "inst_integer")
    kinds = np.hstack(
        [
            counters.transactions_per_warp("dram"),
            counters.transactions_per_warp("l2"),
            counters.per_warp("shared_load_transactions", "shared_store_transactions"),
            counters.per_warp("tex_cache_transactions"),
            *(counters.per_warp(name) / THREADS_PER_WARP for name in operations),
        ]
    )
    work = np.maximum(kinds.sum(axis=1, keepdims=True), 1e-9)
    return np.hstack([kinds / work, counters.occupancy]), work


# These two only scale the target, and cancel when predicting.
_ASSUMED_SM_COUNT = 80
_ASSUMED_CORE_MHZ = 1400.0


class Scaling(Stored):
    form: Literal["crossbench-scaling"] = "crossbench-scaling"
    knobs: Array  # (settings, knobs), as ratios to the reference
    learned: Learned
    gauge: LoadScale
    power: PowerCurve

    def predict(self, observations: Sequence[Observation]) -> Ratios:
        log_time = _log_time(self.learned, observations, self.knobs)
        return Ratios(log_time, self.power.predict(self.gauge.loads(observations), log_time))


class OneClock(Stored):
    """The only model that predicts a time without being given one."""

    form: Literal["crossbench-one-clock"] = "crossbench-one-clock"
    core_mhz: float
    sm_count: int
    learned: Learned
    fewest_cycles: float  # per unit of work, in training

    def predict(self, observations: Sequence[Observation]) -> Ratios:
        """The predicted time over one second."""
        features, cycle_s = _one_clock_inputs(observations, self.core_mhz, self.sm_count)
        cycles = np.maximum(self.learned.predict(features), self.fewest_cycles)
        log_time = np.log(cycles * cycle_s)[:, None]
        return Ratios(log_time, np.full_like(log_time, np.nan))


def candidates(training: Sweeps, learner: str | None) -> Candidates:
    """A table at one setting trains the one-clock model, and a sweep the scaling model."""
    names = list(SCALING_LEARNERS)
    learner = None if learner is None else one_of(learner, names, "learner")
    if len(training.settings) == 1:
        chosen = [learner] if learner else names
        return {name: partial(_fit_one_clock, ONE_CLOCK_LEARNERS[name]) for name in chosen}
    name = learner or "xgboost"
    return {name: partial(_fit_scaling, SCALING_LEARNERS[name])}


def _scaling_inputs(observations: Sequence[Observation], knobs: Floats) -> Floats:
    return by_setting(features_and_work(Counters(observations))[0], knobs)


def _log_time(learned: Learned, observations: Sequence[Observation], knobs: Floats) -> Floats:
    return log_of_ratios(learned.predict(_scaling_inputs(observations, knobs)), len(observations))


def _fit_scaling(learner: Learner, training: Sweeps) -> Scaling:
    """The paper has no power model, so ours follows its times."""
    used = [knob for knob in Knob if knob is not Knob.POWER or training.depths(knob).any()]
    knobs = np.exp(-np.column_stack([training.depths(knob) for knob in used]))
    observations, measured = training.observations, training.ratios
    targets = np.exp(measured.log_time).ravel()
    known = np.isfinite(targets)
    learned = learner(_scaling_inputs(observations, knobs)[known], targets[known])
    gauge = LoadScale.fit(observations)
    fitted = _log_time(learned, observations, knobs)
    power = PowerCurve.fit(gauge.loads(observations), fitted, measured.log_power)
    return Scaling(knobs=knobs, learned=learned, gauge=gauge, power=power)


def _one_clock_inputs(
    observations: Sequence[Observation], core_mhz: float, sm_count: int
) -> tuple[Floats, Floats]:
    """The features, and each kernel's time if a unit of work took one cycle."""
    counters = Counters(observations)
    features, work = features_and_work(counters)
    return features, (work * counters.rounds(sm_count) / (core_mhz * 1e6))[:, 0]


def _fit_one_clock(learner: Learner, training: Sweeps) -> OneClock:
    observations = training.observations
    core_mhz = float(np.nan_to_num(training.levels(Knob.CORE)[0], nan=_ASSUMED_CORE_MHZ))
    sm_count = implied_sm_count(observations, core_mhz) or _ASSUMED_SM_COUNT
    features, cycle_s = _one_clock_inputs(observations, core_mhz, sm_count)
    cycles = np.array([counted_time_s(seen) for seen in observations]) / cycle_s
    learned = learner(features, cycles)
    return OneClock(
        core_mhz=core_mhz, sm_count=sm_count, learned=learned, fewest_cycles=float(cycles.min())
    )
