"""All that a model may know of a workload: one measurement, and what came with it."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from statistics import fmean
from typing import Annotated, Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, Field, PlainSerializer, PlainValidator

from wattsweep_analysis.curves import Curve, curve_of, split_by_curve, trials_of
from wattsweep_core.gpu import Source
from wattsweep_core.plain import to_plain
from wattsweep_core.point import Point
from wattsweep_core.schema import FEATURE_PREFIX
from wattsweep_core.setting import DEFAULT, Setting

Floats = NDArray[np.float64]


def _to_floats(value: Any) -> Floats:
    try:
        return np.asarray(value, dtype=np.float64)
    except TypeError as error:
        raise ValueError("not an array of numbers") from error


# In a file, null stands for NaN.
Array = Annotated[Floats, PlainValidator(_to_floats), PlainSerializer(to_plain)]


class Stored(BaseModel):
    """The base of everything that goes into a model file: numbers and words, never code."""

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)


_NVML_ACTIVITIES = ("utilization", "mem_utilization")
# Other tools' names for the same feature.
_ALIASES = {
    "sm_activity": "sm_efficiency",
    "executed_ipc": "ipc",
    "gract": "gr_engine_active",
    "smact": "sm_active",
    "smocc": "sm_occupancy",
    "drama": "dram_active",
    "fp16a": "fp16_active",
    "fp32a": "fp32_active",
    "fp64a": "fp64_active",
    "tenso": "tensor_active",
    "tensor_activity": "tensor_active",
}


class Observation(Stored):
    workload: str
    gpu_model: str | None = None
    source: Source | None = None  # None for kernel source, which was never run
    setting: Setting = DEFAULT
    achieved_core_mhz: float | None = None
    time_s: float | None = None
    power_w: float | None = None  # of all the job's GPUs
    gpus: int = 1
    per: str | None = None
    features: dict[str, float] = Field(default_factory=dict)

    def with_features(self, features: Mapping[str, float]) -> "Observation":
        return self.model_copy(update={"features": dict(features)})


def observe(
    points: Sequence[Point], table: pa.Table | None = None, baseline: Setting | None = None
) -> list[tuple[Observation | None, Curve]]:
    """Each workload's curve, and what its default rows alone say of it.

    `table` holds the points' feature columns, row for row. Without a usable trial there is no
    observation, and the curve names the problem.
    """
    row_of = {id(point): row for row, point in enumerate(points)}
    observed: list[tuple[Observation | None, Curve]] = []
    for trials in split_by_curve(trials_of(points)):
        curve = curve_of(trials, baseline)
        usable = [trial for trial in trials if trial.usable]
        if curve.problem and usable:
            curve = curve_of(trials, max((t.setting for t in usable), key=lambda s: s.height))
        default = curve.default
        if default is None:
            observed.append((None, curve))
            continue
        rows = [row for trial in usable if trial.setting == default.setting for row in trial.rows]
        readings = [(name, getattr(row, name)) for row in rows for name in _NVML_ACTIVITIES]
        if table is not None:
            own = table.take([row_of[id(row)] for row in rows])
            readings += [pair for features in features_by_row(own) for pair in features.items()]
        observation = Observation(
            workload=curve.workload,
            gpu_model=curve.gpu_model,
            source=curve.source,
            setting=default.setting,
            achieved_core_mhz=default.achieved_core_mhz,
            time_s=default.time_s,
            power_w=default.power_w,
            gpus=curve.gpus_per_job,
            per=curve.per,
            features=_means(readings),
        )
        observed.append((observation, curve))
    return observed


def features_by_row(table: pa.Table) -> list[dict[str, float]]:
    headers = [header for header in table.schema.names if header.startswith(FEATURE_PREFIX)]
    columns = [(_feature_name(header), table[header].to_pylist()) for header in headers]
    rows = range(table.num_rows)
    return [_means((name, values[row]) for name, values in columns) for row in rows]


def _feature_name(header: str) -> str:
    name = header.removeprefix(FEATURE_PREFIX).strip().lower()
    name = name.removeprefix("dcgm_fi_prof_").removeprefix("pipe_")
    return _ALIASES.get(name, name)


def _means(readings: Iterable[tuple[str, float | None]]) -> dict[str, float]:
    """Every feature is a count or a share, so a negative one is some tool's mark for a gap."""
    known = defaultdict(list)
    for name, value in readings:
        if value is not None and 0 <= value < math.inf:
            known[name].append(value)
    return {name: fmean(values) for name, values in known.items()}
