"""Fit a model to measured sweeps, score it on workloads that it never saw, and predict from it."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from wattsweep.api.export import format_for, save_table
from wattsweep.plans.options import pairs, texts
from wattsweep.plans.plan import PathLike
from wattsweep_analysis.curves import parse_baseline
from wattsweep_analysis.models.analytical.constants import (
    BUILT_IN,
    Constants,
    built_in_name,
    holds_probes,
    measured_constants,
)
from wattsweep_analysis.models.evaluation import Evaluation, evaluate
from wattsweep_analysis.models.file import model_bytes, read_model
from wattsweep_analysis.models.kinds import Kind, ModelSpec
from wattsweep_analysis.models.loading import LoadedSweeps, load_inputs, load_sweeps
from wattsweep_analysis.models.model import fit
from wattsweep_analysis.models.prediction import PredictedCurve, predict_curves
from wattsweep_analysis.models.sweeps import Sweeps
from wattsweep_analysis.tables import load_points
from wattsweep_core.errors import InputError
from wattsweep_core.gpu import Source
from wattsweep_core.plain import to_plain
from wattsweep_core.schema import POINT_SCHEMA
from wattsweep_core.setting import Setting
from wattsweep_core.store.writer import new_file

_TYPES = {"pareto": pa.bool_(), "bottleneck": pa.string()} | {f.name: f.type for f in POINT_SCHEMA}


@dataclass(frozen=True, kw_only=True)
class FittedModel:
    """What `fit_model` wrote. The errors are in percent, from cross-validation."""

    out: Path
    kind: str
    variant: str  # the learner, constants or hyper-parameters that were chosen
    gpu_model: str | None
    workloads: int
    settings: int
    reference: Setting  # where an input should be measured
    time_mape: float | None
    power_mape: float | None
    notes: tuple[str, ...]


def fit_model(
    kind: str,
    table: PathLike,
    *,
    out: PathLike,
    learner: str | None = None,
    constants: PathLike | None = None,
    baseline: str | None = None,
    gpu_model: str | None = None,
) -> FittedModel:
    """Fit a model to the sweeps in a Run, a run folder or a table, and write it to a new file.

    Args:
        kind: what the model predicts from: "onerun" (one measurement), "analytical" (a profile,
            by equations), "crossbench" (a profile, by regression), "static" (CUDA source) or
            "median" (nothing: the median training curve).
        out: the new model file.
        learner: the regression method: "xgboost", "svr-rbf" or "svr-poly" for crossbench, and
            "neighbours" or "published" for static.
        constants: for analytical, a GPU with published constants, or a run of `characterize`.
        baseline: the setting to predict from instead of the default, such as "1312".
        gpu_model: the GPU model to use if the table has several, or a name if it has none.
    """
    model_kind = Kind.named(kind)
    loaded = _load(table, baseline, gpu_model)
    model = fit(_model_spec(model_kind, learner, constants, loaded), loaded.sweeps)
    with new_file(Path(out)) as file:
        file.write(model_bytes(model))
    notes = list(loaded.notes)
    if np.isnan(model.half_widths).all():
        notes.append("It gives no intervals: those need five workloads that it can be checked on.")
    return FittedModel(
        out=Path(out),
        kind=model.kind.value,
        variant=model.variant,
        gpu_model=model.training.gpu_model,
        workloads=len(model.training.observations),
        settings=len(model.training.settings),
        reference=model.training.reference,
        time_mape=model.time_mape,
        power_mape=model.power_mape,
        notes=tuple(notes),
    )


def evaluate_model(
    kind: str,
    table: PathLike,
    *,
    test: PathLike | None = None,
    learner: str | None = None,
    constants: PathLike | None = None,
    baseline: str | None = None,
    gpu_model: str | None = None,
) -> Evaluation:
    """Score a kind of model on the workloads of `test`, or else by cross-validation on `table`.

    A held-out workload gives the model only its row at the setting to predict from, and that row
    is not scored. The other arguments are those of `fit_model`.
    """
    model_kind = Kind.named(kind)
    loaded = _load(table, baseline, gpu_model)
    tested = None if test is None else _load(test, baseline, gpu_model, loaded.sweeps.reference)
    spec = _model_spec(model_kind, learner, constants, loaded)
    result = evaluate(spec, loaded.sweeps, tested.sweeps if tested else None)
    notes = [*loaded.notes, *(tested.notes if tested else ()), *result.notes]
    return replace(result, notes=tuple(dict.fromkeys(notes)))


def _load(
    table: PathLike,
    baseline: str | None,
    gpu: str | None,
    preferred: Setting | None = None,
) -> LoadedSweeps:
    reference = None if baseline is None else parse_baseline(baseline)
    loaded = load_sweeps(table, baseline=reference, preferred=preferred, gpu_model=gpu)
    return loaded._replace(notes=[*loaded.notes, *_caveats(loaded.sweeps)])


def _caveats(sweeps: Sweeps) -> list[str]:
    caveats = []
    if any(seen.source is Source.SIMULATED for seen in sweeps.observations):
        caveats.append("The sweeps are simulated, so the figures say nothing about a real GPU.")
    if len(sweeps.settings) > 1 and np.isnan(sweeps.log_power).all():
        caveats.append("The table has no power, so only time is predicted.")
    return caveats


def _model_spec(
    kind: Kind, learner: str | None, constants: PathLike | None, loaded: LoadedSweeps
) -> ModelSpec:
    if constants is None and kind is Kind.ANALYTICAL and holds_probes(loaded.points):
        return ModelSpec(kind, learner, measured_constants(loaded.points, "The table"))
    return ModelSpec(
        kind, learner, None if constants is None else _constants(constants, loaded.notes)
    )


def _constants(given: PathLike, notes: list[str]) -> Constants | str:
    if os.path.exists(given):
        loaded = load_points(given)
        points = loaded.points
        notes += [f"{given}: {note}" for note in loaded.notes]
        if any(point.source is Source.SIMULATED for point in points):
            notes.append(f"The constants in {given} are SIMULATED, not those of a real GPU.")
        return measured_constants(points, str(given))
    if name := built_in_name(str(given)):
        return name
    raise InputError(
        f"--constants {given} is neither a run nor a GPU with published constants.",
        f"Name a run from `wattsweep characterize`, or one of {', '.join(BUILT_IN)}.",
    )


@dataclass(frozen=True, kw_only=True)
class Prediction:
    kind: str
    gpu_model: str | None  # that the model was trained on
    curves: tuple[PredictedCurve, ...]
    notes: tuple[str, ...]  # on the input; each curve has its own warnings

    def rows(self) -> list[dict[str, Any]]:
        """One for each workload and setting, under the names that `export` writes."""
        return [
            {"workload": curve.workload, "gpu_model": self.gpu_model, "source": "predicted"}
            | to_plain(point)
            | {"per": curve.per}
            for curve in self.curves
            for point in curve.points
        ]

    def to_table(self) -> pa.Table:
        rows = self.rows()
        schema = pa.schema([(name, _TYPES.get(name, pa.float64())) for name in rows[0]])
        return pa.Table.from_pylist(rows, schema)


def predict(
    model: PathLike,
    input: PathLike,
    *,
    out: PathLike | None = None,
    format: str | None = None,
    define: Mapping[str, str] | Sequence[str] | str | None = None,
    include: Sequence[PathLike] | PathLike | None = None,
) -> Prediction:
    """Predict time, power and energy at every setting that a model was trained on.

    Args:
        model: a model file from `fit_model`.
        input: a Run or its folder, a table with one row for each workload, an export from Nsight
            Compute or nvprof, or a .cu or .ptx file. Of a whole sweep, only the rows at the setting
            that the model predicts from are used.
        out: a new file to write the predicted rows to.
        format: "csv", "json" or "parquet". By default, the extension of `out`, or else CSV.
        define: the macros for a .cu file, as {"TILE": "16"}, "TILE=16" or "USE_HALF".
        include: the folders in which a .cu file's headers are, beside its own.
    """
    format = format_for(out, format)
    fitted = read_model(model)
    defines = {name: str(value) for name, value in pairs(define, _split_define, "--define").items()}
    folders = texts(include or (), "--include")
    observations, notes = load_inputs(input, fitted.training.reference, defines, folders)
    result = Prediction(
        kind=fitted.kind.value,
        gpu_model=fitted.training.gpu_model,
        curves=tuple(predict_curves(fitted, observations)),
        notes=tuple(notes),
    )
    if out is not None:
        save_table(result.to_table(), Path(out), format=format)
    return result


def _split_define(text: str) -> tuple[str, str]:
    name, sign, value = text.partition("=")
    return name, value if sign else "1"
