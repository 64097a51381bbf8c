"""Joins kernels with the cost table that suits each, and says what the advice rests on."""

from collections.abc import Sequence
from dataclasses import replace

from wattsweep_analysis.advice.costs import CostTable
from wattsweep_analysis.advice.gains import advise_kernel
from wattsweep_analysis.advice.kernels import Kernel
from wattsweep_analysis.advice.result import Advice
from wattsweep_analysis.advice.textbook import textbook_costs
from wattsweep_core.gpu_models import chip_name


def advise_kernels(kernels: Sequence[Kernel], tables: Sequence[CostTable] = ()) -> Advice:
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
        stand_in = f"; the profile {origin}" * (not fits(costs))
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
