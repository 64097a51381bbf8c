"""Time, power and energy at every setting, from one run or from source."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa

from wattsweep.api.export import format_for, save_table
from wattsweep.plans.plan import PathLike
from wattsweep_analysis.models.file import read_model
from wattsweep_analysis.models.loading import load_inputs
from wattsweep_analysis.models.prediction import PredictedCurve, PredictedPoint, predict_curves
from wattsweep_core.plain import to_plain
from wattsweep_core.schema import POINT_SCHEMA

__all__ = ["PredictedCurve", "PredictedPoint", "Prediction", "predict"]

_TYPES = {"pareto": pa.bool_(), "bottleneck": pa.string()} | {f.name: f.type for f in POINT_SCHEMA}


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
    model: PathLike, input: PathLike, *, out: PathLike | None = None, format: str | None = None
) -> Prediction:
    """Predict time, power and energy at every setting that a model was trained on.

    Args:
        model: a model file from `fit_model`.
        input: a Run or its folder, a table with one row for each workload, an export from Nsight
            Compute or nvprof, or a .cu or .ptx file. Of a whole sweep, only the rows at the setting
            that the model predicts from are used.
        out: a new file to write the predicted rows to.
        format: "csv", "json" or "parquet". By default, the extension of `out`, or else CSV.
    """
    format = format_for(out, format)
    fitted = read_model(model)
    observations, notes = load_inputs(input, fitted.training.reference)
    result = Prediction(
        kind=fitted.kind.value,
        gpu_model=fitted.training.gpu_model,
        curves=tuple(predict_curves(fitted, observations)),
        notes=tuple(notes),
    )
    if out is not None:
        save_table(result.to_table(), Path(out), format=format)
    return result
