"""Time and energy at each setting from ten instruction shares: as published, and improved."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Literal

import numpy as np

from wattsweep_analysis.models.learners import SupportVectors, by_setting, log_of_ratios
from wattsweep_analysis.models.observation import Array, Floats, Observation, Stored
from wattsweep_analysis.models.predictor import Candidates
from wattsweep_analysis.models.sweeps import Ratios, Sweeps
from wattsweep_core.errors import InputError
from wattsweep_core.setting import Knob
from wattsweep_core.suggestions import one_of

# The two count different things (in LLVM IR a fused multiply-add is a special function).
Language = Literal["LLVM IR", "PTX"]

CLASSES = (
    "int_add",
    "int_mul",
    "int_div",
    "int_bw",
    "flt_add",
    "flt_mul",
    "flt_div",
    "sp_fun",
    "mem_gl",
    "mem_loc",
)
_PTX = {
    "add": ("add", "sub", "addc", "subc"),
    "multiply": ("mul",),
    "divide": ("div",),
    "int_multiply": ("mad", "madc", "mul24", "mad24", "dp2a", "dp4a"),
    "remainder": ("rem",),
    "fused": ("fma", "mma", "wmma", "wgmma"),
    "bitwise": ("and", "or", "xor", "not", "lop3", "shl", "shr", "shf", "bfe", "bfi"),
    "special": ("sin", "cos", "ex2", "lg2", "sqrt", "rsqrt", "rcp", "tanh"),
    "global": ("global",),
    "address": ("cvta",),
    "texture": ("tex",),
    "shared": ("shared",),
    "floats": ("f16", "f16x2", "bf16", "bf16x2", "f32", "f64"),
    "integers": ("s16", "s32", "s64", "u16", "u32", "u64"),
}
PTX_FEATURES = frozenset().union(*_PTX.values())
STATIC_FEATURES = PTX_FEATURES | frozenset(CLASSES)


def language_of(seen: Observation) -> Language | None:
    if any(name in seen.features for name in CLASSES):
        return "LLVM IR"
    return "PTX" if any(name in seen.features for name in PTX_FEATURES) else None


def shares(observations: Sequence[Observation], language: Language) -> Floats:
    """(workloads, classes). Each row adds up to 1, unless no instruction falls in any class."""
    rows = []
    for seen in observations:
        _require(seen, language)
        by_class = [seen.features.get(name, 0.0) for name in CLASSES]
        rows.append(_from_ptx(seen.features) if language == "PTX" else by_class)
    counts = np.array(rows)
    normalised: Floats = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1e-9)
    return normalised


def _require(seen: Observation, language: Language) -> None:
    own = language_of(seen)
    if own is None:
        raise InputError(
            f"A static model needs instruction counts, and {seen.workload} has none.",
            "Give it a .cu or .ptx file, a run of kernels from the catalogue, or a table with a "
            "column for each PTX opcode.",
        )
    if own != language:
        raise InputError(
            f"The model counts {language} instructions, and {seen.workload} is counted in {own}.",
            f"The two do not mix. Fit a model to a table of {own} counts.",
        )


def _from_ptx(counts: Mapping[str, float]) -> list[float]:
    """Tables count opcodes and types apart, so the types' shares split add, mul and div."""
    n = {group: sum(counts.get(word, 0.0) for word in words) for group, words in _PTX.items()}
    floats = n["floats"] / max(n["floats"] + n["integers"], 1e-9)
    integers = 1 - floats
    return [
        n["add"] * integers,
        n["multiply"] * integers + n["int_multiply"],
        n["divide"] * integers + n["remainder"],
        n["bitwise"],
        n["add"] * floats,
        n["multiply"] * floats + n["fused"],
        n["divide"] * floats,
        n["special"],
        # cvta.to.global names the space, and accesses nothing.
        max(n["global"] - n["address"], 0) + n["texture"],
        n["shared"],
    ]


_LEARNERS = ("neighbours", "published")
# Squared distances between shares run from 0 to 2. Narrower widths win among microbenchmarks,
# which have near twins, and lose on applications: see docs/validation.md.
_BANDWIDTHS = (0.5, 1.5)
# With the published C, more rows take minutes. Evenly spaced settings then stand for all.
_MOST_SVR_ROWS = 1500


class Published(Stored):
    """Speedup by linear and energy by RBF support vector regression."""

    form: Literal["static-published"] = "static-published"
    language: Language
    knobs: Array  # (settings, knobs), scaled to run from 0 to 1
    speedup: SupportVectors
    energy: SupportVectors | None

    def predict(self, observations: Sequence[Observation]) -> Ratios:
        inputs = by_setting(shares(observations, self.language), self.knobs)
        log_time = -log_of_ratios(self.speedup.predict(inputs), len(observations))
        if self.energy is None:
            return Ratios(log_time, np.full_like(log_time, np.nan))
        log_energy = log_of_ratios(self.energy.predict(inputs), len(observations))
        return Ratios(log_time, log_energy - log_time)


class Neighbours(Stored):
    """Kernel regression: at each setting, a weighted median over workloads of a like mix.

    It never leaves the range of the measured curves, where the published learners extrapolate.
    """

    form: Literal["static-neighbours"] = "static-neighbours"
    language: Language
    bandwidth: float
    shares: Array
    log_time: Array
    log_energy: Array

    def predict(self, observations: Sequence[Observation]) -> Ratios:
        own = shares(observations, self.language)
        weights = np.exp(-((own[:, None] - self.shares) ** 2).sum(axis=2) / self.bandwidth)
        log_time, log_energy = (
            np.array([_least_relative_error(curves, row) for row in weights])
            for curves in (self.log_time, self.log_energy)
        )
        return Ratios(log_time, log_energy - log_time)


def candidates(training: Sweeps, learner: str | None) -> Candidates:
    language: Language = language_of(training.observations[0]) or "PTX"
    if learner is not None and one_of(learner, _LEARNERS, "learner") == "published":
        return {"published": partial(_fit_published, language)}
    return {
        f"neighbours, bandwidth {width:g}": partial(_fit_neighbours, language, width)
        for width in _BANDWIDTHS
    }


def _fit_published(language: Language, training: Sweeps) -> Published:
    levels = np.nan_to_num(np.column_stack([training.levels(knob) for knob in Knob]))
    knobs = (levels - levels.min(axis=0)) / np.maximum(np.ptp(levels, axis=0), 1e-9)
    inputs = by_setting(shares(training.observations, language), knobs)
    speedups = np.exp(-training.ratios.log_time).ravel()
    energies = np.exp(training.ratios.log_energy).ravel()
    workloads, settings = training.log_time.shape
    spread = np.linspace(0, settings - 1, max(_MOST_SVR_ROWS // workloads, 2)).round()
    sampled = np.tile(np.isin(np.arange(settings), spread), workloads)
    timed, metered = sampled & np.isfinite(speedups), sampled & np.isfinite(energies)
    svr = partial(SupportVectors.fit, c=1000, epsilon=0.1)
    return Published(
        language=language,
        knobs=knobs,
        speedup=svr(inputs[timed], speedups[timed], kernel="linear"),
        energy=svr(inputs[metered], energies[metered], kernel="rbf", gamma=0.1)
        if metered.any()
        else None,
    )


def _fit_neighbours(language: Language, bandwidth: float, training: Sweeps) -> Neighbours:
    measured = training.ratios
    return Neighbours(
        language=language,
        bandwidth=bandwidth,
        shares=shares(training.observations, language),
        log_time=measured.log_time,
        log_energy=measured.log_energy,
    )


def _least_relative_error(log_curves: Floats, weights: Floats) -> Floats:
    """By column, the median in which each value weighs its row's weight over itself."""
    order = np.argsort(log_curves, axis=0)  # NaN comes last
    ascending = np.take_along_axis(log_curves, order, axis=0)
    cumulative = np.nancumsum(weights[order] * np.exp(-ascending), axis=0)
    middle = (cumulative < cumulative[-1] / 2).sum(axis=0, keepdims=True)
    return np.take_along_axis(ascending, middle, axis=0).ravel()
