"""Points and samples as Arrow data."""

from collections.abc import Iterable, Sequence
from dataclasses import fields
from datetime import datetime
from typing import Any, get_args, get_origin

import pyarrow as pa

from wattsweep_core.flags import Flag
from wattsweep_core.gpu import Source
from wattsweep_core.latency import split_latency_column
from wattsweep_core.point import Phase, Point, Status
from wattsweep_core.reading import Reading

# A table of points may carry further numeric columns for models, named with this prefix.
FEATURE_PREFIX = "feature."

_ARROW_TYPES = {
    bool: pa.bool_(),
    int: pa.int64(),
    float: pa.float64(),
    str: pa.string(),
    datetime: pa.timestamp("us", tz="UTC"),
}


def _arrow_type(annotation: Any) -> pa.DataType:
    if get_origin(annotation) is tuple:
        return pa.list_(pa.string())
    plain = (get_args(annotation) or (annotation,))[0]
    return next(arrow for python, arrow in _ARROW_TYPES.items() if issubclass(plain, python))


POINT_SCHEMA = pa.schema(
    [(f.name, _arrow_type(f.type)) for f in fields(Point) if f.name != "latencies_s"]
)

SAMPLE_SCHEMA = pa.schema(
    [
        ("trial_id", pa.string()),
        ("gpu_uuid", pa.string()),
        ("source", pa.string()),
        ("elapsed_s", pa.float64()),
        ("energy_counter_j", pa.float64()),
        *((name, _arrow_type(kind)) for name, kind in Reading.__annotations__.items()),
    ]
)


def point_schema(latency_columns: Iterable[str]) -> pa.Schema:
    return pa.schema([*POINT_SCHEMA, *((name, pa.float64()) for name in latency_columns)])


def points_to_batch(
    points: Sequence[Point], latency_columns: Iterable[str] | None = None
) -> pa.RecordBatch:
    """Unless they are named, there is a column for each latency that a point has."""
    if latency_columns is None:
        latency_columns = (name for point in points for name in point.latencies_s)
    latencies = {n: [p.latencies_s.get(n) for p in points] for n in dict.fromkeys(latency_columns)}
    columns = {name: [getattr(point, name) for point in points] for name in POINT_SCHEMA.names}
    schema = point_schema(latencies) if latencies else POINT_SCHEMA
    return pa.RecordBatch.from_pydict(columns | latencies, schema=schema)


def points_to_table(points: Iterable[Point]) -> pa.Table:
    return pa.Table.from_batches([points_to_batch(list(points))])


def points_from_arrow(data: pa.Table | pa.RecordBatch) -> list[Point]:
    """The rows as Points. Columns that a Point does not have are left out."""
    names = data.schema.names
    known = [name for name in POINT_SCHEMA.names if name in names]
    latencies = [name for name in names if split_latency_column(name)]
    return [_point(row, latencies) for row in data.select(known + latencies).to_pylist()]


def _point(row: dict[str, Any], latencies: Sequence[str]) -> Point:
    row["latencies_s"] = {n: value for n in latencies if (value := row.pop(n)) is not None}
    row["source"] = Source(row["source"])
    row["status"] = Status(row.get("status") or Status.OK)
    row["phase"] = Phase(row["phase"]) if row.get("phase") else None
    row["flags"] = tuple(Flag(flag) for flag in row.get("flags") or ())
    row["is_default"] = bool(row.get("is_default"))
    return Point(**row)
