"""The published equations: one profile gives the shape, and its measured time the scale."""

from collections.abc import Sequence
from functools import partial
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import least_squares

from wattsweep_analysis.models.analytical.constants import BUILT_IN, Constants, built_in_name
from wattsweep_analysis.models.observation import Array, Floats, Observation, Stored
from wattsweep_analysis.models.predictor import Candidates, PowerCurve
from wattsweep_analysis.models.signals import (
    WARPS_PER_SM,
    Counters,
    LoadScale,
    implied_sm_count,
)
from wattsweep_analysis.models.sweeps import Ratios, Sweeps
from wattsweep_core.errors import InputError
from wattsweep_core.gpu_models import THREADS_PER_WARP
from wattsweep_core.setting import Knob

# Above this occupancy, other warps hide a warp's latency.
_ENOUGH_OCCUPANCY = 0.30
_FEWEST_ACCESSES = 1e-9  # per warp; keeps a kernel that never reaches L2 from dividing by zero


class Kernels(NamedTuple):
    """Per warp. Each field is a column with a row for each kernel."""

    accesses: Floats  # of L2
    miss_rate: Floats
    shared_accesses: Floats
    fp64_instructions: Floats
    instructions: Floats  # those that are no access
    occupancy: Floats

    @classmethod
    def of(cls, counters: Counters) -> "Kernels":
        accesses = np.maximum(counters.transactions_per_warp("l2"), _FEWEST_ACCESSES)
        loads = counters.per_warp("shared_load_transactions")
        stores = counters.per_warp("shared_store_transactions")
        others = counters.total("inst_per_warp") - (accesses + loads + stores / 4)
        return cls(
            accesses=accesses,
            miss_rate=np.minimum(counters.transactions_per_warp("dram") / accesses, 1),
            shared_accesses=loads + stores,
            fp64_instructions=counters.per_warp("inst_fp_64") / THREADS_PER_WARP,
            instructions=np.maximum(others, 0),
            occupancy=counters.occupancy,
        )


class Round:
    """One round of resident warps on one SM, for each kernel at each pair of clocks."""

    def __init__(self, kernels: Kernels, gpu: Constants, core_mhz: Floats, mem_mhz: Floats) -> None:
        accesses, misses, hits = kernels.accesses, kernels.miss_rate, 1 - kernels.miss_rate
        warps = WARPS_PER_SM * kernels.occupancy
        ratio = core_mhz / mem_mhz
        dram_latency = gpu.dram_latency_slope * ratio + gpu.dram_latency_base
        dram_delay = (gpu.dram_delay_slope / mem_mhz + gpu.dram_delay_base) * ratio
        latency = misses * (dram_latency + dram_delay) + hits * gpu.l2_latency
        delay = misses * dram_delay + hits * gpu.l2_delay
        issues = kernels.instructions * warps * THREADS_PER_WARP / gpu.cores_per_sm
        self._memory = {
            "dram": accesses * warps * misses * dram_delay,
            "l2": accesses * warps * hits * gpu.l2_delay,
        }
        self._sm = {
            "compute": gpu.instruction_delay * issues + gpu.instruction_latency,
            "shared": gpu.shared_delay * kernels.shared_accesses * warps + gpu.shared_latency,
            "fp64": gpu.fp64_delay * kernels.fp64_instructions * warps,
        }
        sm_cycles, memory_cycles = sum(self._sm.values()), sum(self._memory.values())
        self._is_memory_bound = memory_cycles > sm_cycles
        self._is_hidden = kernels.occupancy > _ENOUGH_OCCUPANCY
        compute = gpu.instruction_latency * kernels.instructions / accesses
        exposed = np.maximum(
            latency + compute + delay * warps + (compute + latency) * (accesses - 1) / 4,
            compute * (warps - 1) + (compute + latency) * accesses / 4,
        )
        hidden = np.maximum(sm_cycles, memory_cycles) + dram_latency
        self.cycles: Floats = np.where(self._is_hidden, hidden, exposed)

    @property
    def bottlenecks(self) -> NDArray[np.str_]:
        """The largest part of the side that takes longer, or "latency" with too few warps."""
        busier = np.where(self._is_memory_bound, _largest(self._memory), _largest(self._sm))
        return np.where(self._is_hidden, busier, "latency")


def _largest(parts: dict[str, Floats]) -> NDArray[np.str_]:
    largest = np.argmax(np.broadcast_arrays(*parts.values()), axis=0)
    names: NDArray[np.str_] = np.array(list(parts))[largest]
    return names


_FITTED = [name for name in Constants.model_fields if "latency" in name or "delay" in name]
_SMALL_ERROR = 0.02
# Moving a constant by a factor of e costs as much as this error on one workload.
_PULL_OF_START = 0.02


class Clocks(Stored):
    core_mhz: Array
    mem_mhz: Array  # NaN where the table does not give it
    reference_column: int

    def round(self, kernels: Kernels, constants: Constants) -> Round:
        mem_mhz = np.nan_to_num(self.mem_mhz, nan=constants.mem_mhz)
        return Round(kernels, constants, self.core_mhz, mem_mhz)

    def log_time(self, kernels: Kernels, constants: Constants) -> Floats:
        log_time: Floats = np.log(self.round(kernels, constants).cycles / self.core_mhz)
        return log_time - log_time[:, [self.reference_column]]


class Analytical(Stored):
    form: Literal["analytical"] = "analytical"
    constants: Constants
    clocks: Clocks
    gauge: LoadScale
    power: PowerCurve

    def predict(self, observations: Sequence[Observation]) -> Ratios:
        log_time = self.clocks.log_time(_kernels(observations), self.constants)
        return Ratios(log_time, self.power.predict(self.gauge.loads(observations), log_time))

    def bottlenecks(self, seen: Observation) -> list[str]:
        return [*map(str, self.clocks.round(_kernels([seen]), self.constants).bottlenecks[0])]


def candidates(training: Sweeps, constants: Constants | str | None) -> Candidates:
    """`constants` are measured ones, or a key of BUILT_IN. Without, the GPU's name may give one."""
    if np.isnan(training.levels(Knob.CORE)).any() or training.depths(Knob.POWER).any():
        raise InputError(
            "The analytical model is one of clocks, and this is a sweep of power limits.",
            "Use a sweep of --core or --mem alone, or an onerun model.",
        )
    constants = constants or built_in_name(training.gpu_model or "")
    if isinstance(constants, str):
        return {f"published constants ({constants})": partial(_with, BUILT_IN[constants])}
    if constants is not None:
        return {"constants from characterize": partial(_with, constants)}
    return {"fitted constants": lambda sweeps: _with(_fitted_constants(sweeps), sweeps)}


def _kernels(observations: Sequence[Observation]) -> Kernels:
    return Kernels.of(Counters(observations, also_needed=["inst_per_warp"]))


def _clocks(training: Sweeps) -> Clocks:
    return Clocks(
        core_mhz=training.levels(Knob.CORE),
        mem_mhz=training.levels(Knob.MEM),
        reference_column=training.reference_column,
    )


def _with(constants: Constants, training: Sweeps) -> Analytical:
    """The paper has no power model, so ours follows its times."""
    gauge, measured = LoadScale.fit(training.observations), training.ratios
    log_time = np.nan_to_num(measured.log_time)
    power = PowerCurve.fit(gauge.loads(training.observations), log_time, measured.log_power)
    return Analytical(constants=constants, clocks=_clocks(training), gauge=gauge, power=power)


def _fitted_constants(training: Sweeps) -> Constants:
    """From each published GPU in turn, since the equations have corners; the best fit is kept."""
    kernels, clocks = _kernels(training.observations), _clocks(training)
    measured = training.ratios.log_time
    known = np.isfinite(measured)
    weight = 1 / np.sqrt(measured.shape[1])

    def scaled(start: Constants, log_factors: Floats) -> Constants:
        factors = zip(_FITTED, np.exp(log_factors).tolist(), strict=True)
        return start.model_copy(update={name: getattr(start, name) * by for name, by in factors})

    def residuals(log_factors: Floats, start: Constants) -> Floats:
        errors = (clocks.log_time(kernels, scaled(start, log_factors)) - measured)[known]
        # Squared, these grow like the error itself, so that one odd kernel does not rule the fit.
        softened = errors / np.sqrt(np.hypot(1, errors / _SMALL_ERROR))
        return np.concatenate([weight * softened, _PULL_OF_START * log_factors])

    zeros = np.zeros(len(_FITTED))
    fits = [
        (least_squares(residuals, zeros, args=(start,), ftol=1e-3, max_nfev=30), start)
        for start in BUILT_IN.values()
    ]
    best, start = min(fits, key=lambda fit: fit[0].cost)
    reference_mhz = float(clocks.core_mhz[clocks.reference_column])
    sm_count = implied_sm_count(training.observations, reference_mhz) or start.sm_count
    return scaled(start, best.x).model_copy(update={"sm_count": sm_count})
