"""The file in a run folder that keeps each GPU's idle power."""

import json
import math
from collections.abc import Mapping
from pathlib import Path

from wattsweep_core.account import as_invoking_user
from wattsweep_core.errors import InputError, StoreError

_NAME = "idle.json"
_KEY = "idle_power_w"


def write_idle_powers_w(folder: Path, powers_w: Mapping[str, float]) -> None:
    try:
        with as_invoking_user(), (folder / _NAME).open("x", encoding="utf-8") as file:
            json.dump({_KEY: dict(powers_w)}, file, indent=1)
    except OSError as error:
        raise StoreError(
            f"{folder / _NAME} cannot be written: {error.strerror}.",
            "The points are kept, but the part above idle will be unknown.",
        ) from error


def read_idle_powers_w(folder: Path) -> dict[str, float]:
    """By GPU UUID. Empty for a run that has no such reading, such as a plain sweep."""
    path = folder / _NAME
    try:
        stored = {uuid: float(w) for uuid, w in json.loads(path.read_bytes())[_KEY].items()}
    except FileNotFoundError:
        return {}
    except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
        raise InputError(
            f"{path} cannot be read ({type(error).__name__}: {error}).",
            "Restore it from a copy, or remove it to do without the idle power.",
        ) from error
    return {uuid: power_w for uuid, power_w in stored.items() if 0 < power_w < math.inf}
