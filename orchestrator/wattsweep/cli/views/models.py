"""A fitted model and a model's scores, for the terminal."""

import shlex

from wattsweep.api.model import FittedModel
from wattsweep.cli.output import console, new_table
from wattsweep_analysis.models.evaluation import Evaluation
from wattsweep_core.quantities import counted

# The label of each row, and its field in the scores.
_PERCENTAGES = {
    "Time: mean error (MAPE)": "time_mape",
    "Time: within the 95% interval": "time_coverage",
    "Power: mean error (MAPE)": "power_mape",
    "Power: within the 95% interval": "power_coverage",
    "Energy: mean error (MAPE)": "energy_mape",
    "Energy: within the 95% interval": "energy_coverage",
    "Energy regret of the predicted best": "energy_regret",
    "Worst energy regret": "worst_energy_regret",
}


def show_fitted(model: FittedModel) -> None:
    out = console()
    on_gpu = f" on {model.gpu_model}" if model.gpu_model else ""
    variant = "" if model.variant == model.kind else f" ({model.variant})"
    workloads = counted(model.workloads, "workload")
    settings = counted(model.settings, "setting")
    out.print(f"Fitted {model.kind}{variant} to {workloads} at {settings}{on_gpu}.")
    errors = {"time": model.time_mape, "power": model.power_mape}
    if known := [f"{name} {error:.1f}%" for name, error in errors.items() if error is not None]:
        out.print(f"Mean error in cross-validation: {', '.join(known)}.")
    out.print(f"Reference setting: {model.reference}.")
    out.print(f"Next: wattsweep predict {shlex.quote(str(model.out))} INPUT", soft_wrap=True)


def show_evaluation(result: Evaluation) -> None:
    out = console()
    columns = {result.kind: result} | ({"median": result.median} if result.median else {})
    table = new_table("", *columns)
    for label, field in _PERCENTAGES.items():
        values = [getattr(scores, field) for scores in columns.values()]
        if values[0] is not None:
            table.add_row(label, *("-" if value is None else f"{value:.1f}%" for value in values))
    if result.hypervolume_gap is not None:
        gaps = (f"{scores.hypervolume_gap or 0:.4f}" for scores in columns.values())
        table.add_row("Hypervolume gap of the Pareto set", *gaps)
    out.print(table, "")
    worst = {"time": result.worst_time, "power": result.worst_power, "energy": result.worst_energy}
    for quantity, case in worst.items():
        if case:
            out.print(
                f"Worst {quantity}: {case.error:+.1f}% for {case.workload} at {case.setting}."
            )
    out.print(f"{result.points:,} points of {len(result.workloads)} workloads, {result.method}.")
