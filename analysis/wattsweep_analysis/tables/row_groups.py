"""Groups the rows of long columns without a Python object for each row."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

Rows = NDArray[np.int64]
Column = Sequence[Any] | NDArray[Any]


def group_ids(first: Column, *others: Column) -> Rows:
    """Rows that agree in every column get one number. Numbers go by first appearance."""
    ids = _numbered(first)
    for column in others:
        ids = _numbered(ids * len(ids) + _numbered(column))
    return ids


def _numbered(column: Column) -> Rows:
    encoded = pa.array(column).dictionary_encode(null_encoding="encode")
    return np.array(encoded.indices.fill_null(0), np.int64)


def rows_of(ids: Rows) -> list[Rows]:
    """The rows of each group, in their order."""
    order = np.argsort(ids, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(ids[order])) + 1) if len(ids) else []
