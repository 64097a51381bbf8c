"""Results as plain data, ready for JSON."""

import dataclasses
import math
from collections.abc import Mapping
from datetime import datetime
from enum import Enum
from pathlib import PurePath
from typing import Any


def to_plain(value: Any) -> Any:
    """Turn dataclasses, enums, paths and arrays into dicts, lists and scalars. NaN becomes None."""
    if value is None or type(value) in (str, int, bool):  # most values, so they come first
        return value
    if isinstance(value, Enum):
        return value.value
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else None
    if dataclasses.is_dataclass(value):
        plain: dict[str, Any] = {}
        for field in dataclasses.fields(value):
            own = to_plain(getattr(value, field.name))
            plain.update(own if field.metadata.get("inline") else {field.name: own})
        return plain
    if isinstance(value, Mapping):
        return {str(to_plain(key)): to_plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple | set | frozenset):
        return [to_plain(item) for item in value]
    if isinstance(value, datetime):
        return value.isoformat()
    if isinstance(value, PurePath):
        return str(value)
    return to_plain(value.tolist()) if hasattr(value, "tolist") else value
