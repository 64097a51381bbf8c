"""Estimates what each fix would gain for a kernel, by the cost table that suits it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from wattsweep_analysis.advice.costs import CostTable, Fault, textbook_costs
from wattsweep_analysis.advice.demand import Demand, demand_of, duration_s
from wattsweep_analysis.advice.findings import (
    IDLE_SMS,
    KernelFault,
    busy_share,
    find_faults,
    occupancy_of,
    unchecked,
)
from wattsweep_analysis.advice.kernels import KernelCounters
from wattsweep_core.gpu import Source
from wattsweep_core.gpu_models import chip_name


@dataclass(frozen=True)
class Fix:
    """Gains are estimated fractions of the kernel's figure, for this fix alone; a loss is < 0."""

    name: str
    action: str
    evidence: str
    time_gain: float
    power_gain: float
    energy_gain: float


@dataclass(frozen=True, kw_only=True)
class KernelAdvice:
    kernel: str
    gpu_model: str | None
    invocations: int
    time_s: float | None  # of one invocation, as profiled
    busiest: str | None  # global loads, global stores, shared memory or arithmetic
    # The time that its counters account for, over the measured time; near 1 is good.
    explained_share: float | None
    fixes: tuple[Fix, ...]  # the largest gain in energy first
    # For "time", "power" and "energy": the names of the fixes that help, the best first.
    rankings: dict[str, tuple[str, ...]]
    unchecked: dict[str, str]  # a check that could not be made -> the counter that it lacks


@dataclass(frozen=True, kw_only=True)
class Advice:
    kernels: tuple[KernelAdvice, ...]  # the one that takes the most time in all comes first
    cost_source: Source | None  # of the characterization; None for textbook figures
    notes: tuple[str, ...]


_LAUNCH_S = 3e-6  # about what a profiler shows for an empty kernel
_SHORT_S = 5 * _LAUNCH_S
# A kernel may take this many times as long as its counters explain, and still be held up by them.
_MOST_STRETCH = 2.0
_LEAST_GAIN = 0.03  # the estimates are too rough to tell less from nothing
_GOALS = ("time", "power", "energy")


def advise_kernel(kernel: KernelCounters, costs: CostTable, *, is_same_gpu: bool) -> KernelAdvice:
    """Only on the same GPU can the kernel's measured time be set against the table's rates."""
    demand = demand_of(kernel.counters, costs)
    estimator = _Estimator(kernel, demand, costs, is_same_gpu)
    findings = find_faults(kernel.counters, demand, costs) if duration_s(demand) else ()
    fixes = [*map(estimator.fix, findings), *estimator.fewer_launches()]
    rankings = {goal: _ranked(fixes, f"{goal}_gain") for goal in _GOALS}
    helpful = {name for names in rankings.values() for name in names}
    busiest = max(demand, key=lambda activity: demand[activity].time_s)
    return KernelAdvice(
        kernel=kernel.name,
        gpu_model=kernel.gpu_model,
        invocations=kernel.invocations,
        time_s=kernel.time_s,
        busiest=busiest.value if demand[busiest].time_s else None,
        explained_share=estimator.explained_share,
        fixes=tuple(sorted((f for f in fixes if f.name in helpful), key=lambda f: -f.energy_gain)),
        rankings=rankings,
        unchecked=unchecked(kernel.counters),
    )


def _ranked(fixes: list[Fix], gain: str) -> tuple[str, ...]:
    ordered = sorted(fixes, key=lambda fix: -getattr(fix, gain))
    return tuple(fix.name for fix in ordered if getattr(fix, gain) >= _LEAST_GAIN)


class _Estimator:
    def __init__(
        self, kernel: KernelCounters, demand: Demand, costs: CostTable, is_same_gpu: bool
    ) -> None:
        self._demand = demand
        self._waiting_w = costs.waiting_power_w or 0.0
        self._measured_s = kernel.time_s
        occupancy = occupancy_of(kernel.counters)
        self._starved = max(costs.slowdown(Fault.OCCUPANCY, occupancy.level), 1) if occupancy else 1
        self._busy_share = busy_share(kernel.counters)
        self._modelled_s = duration_s(demand, self._starved) / self._busy_share
        self.explained_share = (
            (self._modelled_s + _LAUNCH_S) / kernel.time_s
            if is_same_gpu and kernel.time_s
            else None
        )
        # The time in all, and the part of it that shrinks in proportion with the modelled time.
        self._total_s = self._movable_s = self._modelled_s
        if kernel.time_s:
            running_s = max(kernel.time_s - _LAUNCH_S, 0.1 * kernel.time_s)
            if is_same_gpu:
                self._total_s = kernel.time_s
                self._movable_s = min(running_s, _MOST_STRETCH * self._modelled_s)
            else:
                self._total_s *= kernel.time_s / running_s

    def fix(self, finding: KernelFault) -> Fix:
        fixed = self._demand | finding.fixed
        starved = 1.0 if finding.name == Fault.OCCUPANCY else self._starved
        busy = 1.0 if finding.name == IDLE_SMS else self._busy_share
        saved_s = self._movable_s * (1 - duration_s(fixed, starved) / busy / self._modelled_s)
        floor_s = duration_s(fixed | finding.floor)
        if self.explained_share:
            # A kernel that beats the table's rates would beat them after the fix as well.
            floor_s *= min(self._total_s / duration_s(self._demand), 1)
            saved_s = min(saved_s, max(self._total_s - floor_s, 0))
        gains = self._gains(saved_s / self._total_s, fixed)
        return Fix(finding.name, finding.action, finding.evidence, *gains)

    def fewer_launches(self) -> list[Fix]:
        if not self._measured_s or self._measured_s > _SHORT_S:
            return []
        action = "Fuse it with its neighbours, or give each launch more work."
        evidence = (
            f"It runs for {self._measured_s * 1e6:.1f} µs, and an empty kernel for about "
            f"{_LAUNCH_S * 1e6:.0f}."
        )
        gains = self._gains(min(_LAUNCH_S / self._measured_s, 0.9), self._demand)
        return [Fix("short-kernel", action, evidence, *gains)]

    def _gains(self, time_gain: float, fixed: Demand) -> tuple[float, float, float]:
        before_j = self._energy_j(self._demand, self._total_s)
        after_j = self._energy_j(fixed, self._total_s * (1 - time_gain))
        energy_share = after_j / before_j if before_j else 1 - time_gain
        return time_gain, 1 - energy_share / (1 - time_gain), 1 - energy_share

    def _energy_j(self, demand: Demand, time_s: float) -> float:
        return self._waiting_w * time_s + sum(cost.energy_j for cost in demand.values())


def advise_kernels(kernels: Sequence[KernelCounters], tables: Sequence[CostTable] = ()) -> Advice:
    """Of `tables`, a kernel gets the first for its GPU model, or else the first of all."""
    notes: list[str] = []
    answers = []
    models = dict.fromkeys(kernel.gpu_model for kernel in kernels)
    chosen = {model: _choose(model, tables, notes) for model in models}
    for kernel in sorted(kernels, key=lambda each: -(each.time_s or 0) * each.invocations):
        costs, is_same_gpu = chosen[kernel.gpu_model]
        answers.append(advise_kernel(kernel, costs, is_same_gpu=is_same_gpu))
    if any(kernel.time_s is None for kernel in kernels):
        notes.append(
            "Where the profile has no time, gains are not checked against the GPU's peak rates. "
            "With nvprof, name its timing export as well."
        )
    source = tables[0].source if tables else None
    return Advice(kernels=tuple(answers), cost_source=source, notes=tuple(dict.fromkeys(notes)))


def _choose(
    model: str | None, tables: Sequence[CostTable], notes: list[str]
) -> tuple[CostTable, bool]:
    """The costs, and whether they are this GPU's."""

    def fits(table: CostTable) -> bool:
        return model is not None and chip_name(table.gpu_model) == chip_name(model)

    if not tables:
        costs = textbook_costs(model)
        origin = f"is from {model}" if model else "names no GPU: see --gpu-model"
        stand_in = "" if fits(costs) else f"; the profile {origin}"
        notes.append(
            f"Without a characterization, the costs are textbook figures ({costs.gpu_model}"
            f"{stand_in}), and power and energy are the roughest. For this GPU's own, run "
            "`wattsweep characterize` and pass its run with --characterization."
        )
        return costs, fits(costs)
    costs = next(filter(fits, tables), tables[0])
    if not (costs.source and costs.source.is_measured):
        notes.append(f"The characterization is {str(costs.source).upper()}, not measured.")
    if model is None:
        notes.append(f"The profile names no GPU, so it is taken to be from {costs.gpu_model}.")
    elif not fits(costs):
        notes.append(
            f"The characterization is of another GPU: {costs.gpu_model}, and the profile is from "
            f"{model}. The order of the fixes can differ between GPUs."
        )
    return _completed(costs, notes), model is None or fits(costs)


def _completed(costs: CostTable, notes: list[str]) -> CostTable:
    textbook = textbook_costs(costs.gpu_model)
    components = {name: cost for name, cost in costs.components.items() if cost.power_w}
    curves = {f: grades for f, grades in costs.curves.items() if all(g.power_w for g in grades)}
    lacking = [name for name in textbook.components if name not in components]
    lacking += [fault.value for fault in textbook.curves if fault not in curves]
    if lacking:
        notes.append(
            f"The characterization lacks the time or power of {', '.join(lacking)}, so textbook "
            f"figures ({textbook.gpu_model}) stand in."
        )
    return replace(
        costs,
        idle_power_w=costs.idle_power_w or textbook.idle_power_w,
        components=textbook.components | components,
        curves=textbook.curves | curves,
    )
