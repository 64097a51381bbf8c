"""The one place where pynvml is called. No vendor error gets past it."""

import time
from collections.abc import Sequence
from typing import Any

import pynvml

from wattsweep_agents.backends.nvml.codes import GONE_FOR_GOOD, LOST, Code, lost_error

_ATTEMPTS = 3
_NOT_READY_PAUSE_S = 0.002
_MEMBER_BY_VALUE_TYPE = dict(
    enumerate(("dVal", "uiVal", "ulVal", "ullVal", "sllVal", "siVal", "usVal"))
)

Field = tuple[int, int]  # id, scope


def call(function: str, *arguments: object) -> tuple[int, Any]:
    """The return code and result. Functions go by name, since bindings add and drop them."""
    bound = getattr(pynvml, function, None)
    if bound is None:
        return Code.FUNCTION_NOT_FOUND, None
    for attempt in range(_ATTEMPTS):
        if attempt:
            time.sleep(_NOT_READY_PAUSE_S)
        try:
            return Code.SUCCESS, bound(*arguments)
        except pynvml.NVMLError as error:
            if error.value != Code.NOT_READY:
                return error.value, None
        except UnicodeDecodeError:  # the binding decodes whatever bytes the driver left
            return Code.UNKNOWN, None
    return Code.NOT_READY, None


def field(name: str, scope: int = 0) -> Field | None:
    """By name, because some numbers have moved between releases. None if the binding lacks it."""
    number = getattr(pynvml, f"NVML_FI_DEV_{name}", None)
    return None if number is None else (number, scope)


class Getters:
    """Asks one GPU. A failure is None, unless the GPU is lost."""

    def __init__(self, handle: object, label: str) -> None:
        self._handle = handle
        self._label = label
        self._absent: set[str] = set()

    def get(self, name: str, *arguments: object, when_not_found: object = None) -> Any:
        """What nvmlDeviceGet<name> returns."""
        if name in self._absent:
            return None
        code, result = call(f"nvmlDeviceGet{name}", self._handle, *arguments)
        if code in GONE_FOR_GOOD:
            self._absent.add(name)
        self._raise_if_lost(code)
        return when_not_found if code == Code.NOT_FOUND else result

    def newest(self, names: Sequence[str], *arguments: object) -> Any:
        """The first answer from a call and its forerunners."""
        for name in names:
            if (result := self.get(name, *arguments)) is not None:
                return result
        return None

    def insist(self, name: str, *arguments: object) -> Any:
        """For what is asked only once, where a stray failure or zero would last."""
        for _ in range(_ATTEMPTS):
            if result := self.get(name, *arguments):
                break
        return result

    def fields(self, wanted: Sequence[Field]) -> dict[Field | None, float]:
        """The fields that answered, from one call."""
        values: dict[Field | None, float] = {}
        for key, entry in zip(wanted, self.get("FieldValues", wanted) or (), strict=False):
            if code := entry.nvmlReturn:
                self._raise_if_lost(code)
            elif member := _MEMBER_BY_VALUE_TYPE.get(entry.valueType):
                values[key] = getattr(entry.value, member)
        return values

    def answering(self, *candidates: Field | None) -> dict[Field | None, float]:
        """The fields that answer at all, each with its highest value over a few tries."""
        wanted = [key for key in candidates if key]
        values: dict[Field | None, float] = {}
        for _ in range(_ATTEMPTS if wanted else 0):
            for key, value in self.fields(wanted).items():
                values[key] = max(value, values.get(key, 0))
        return values

    def _raise_if_lost(self, code: int) -> None:
        if code in LOST:
            raise lost_error(code, self._label)
