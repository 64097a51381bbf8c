"""A kernel in the user's CUDA file, launched as the parameters say."""

import math
from collections.abc import Mapping

import numpy as np

from wattsweep_core.errors import InputError
from wattsweep_core.suggestions import suggest
from wattsweep_core.work import Work
from wattsweep_workloads.device import Array, Device
from wattsweep_workloads.hardware import Hardware
from wattsweep_workloads.own.signature import Argument, kernel_declarations, parse_arguments
from wattsweep_workloads.own.statement import WORK_KEYS, parse_work
from wattsweep_workloads.parameters import parse_count
from wattsweep_workloads.workload import Built, Workload

DEFINE = "define."  # as in define.TILE=16, which is in the text by now
_RESERVED_KEYS = ("grid", "block", "shared", *WORK_KEYS)
_MOST_THREADS_PER_BLOCK = 1024


def _key(argument: Argument) -> str:
    return f"arg.{argument.name}" if argument.name in _RESERVED_KEYS else argument.name


class CudaFile(Workload):
    """Each argument is given by name: an array as its length, a number as its value."""

    def __init__(
        self, hardware: Hardware, path: str, text: str, function: str, pairs: Mapping[str, str]
    ) -> None:
        super().__init__(hardware)
        self._text = text
        self.function, declaration = _find_kernel(path, text, function)
        self._owner = f"{path}:{self.function}"
        self._arguments = parse_arguments(self._owner, text, declaration)
        self._check_keys(pairs)
        self._grid = self._dimensions("grid", pairs["grid"])
        self._block = self._dimensions("block", pairs["block"])
        if math.prod(self._block) > _MOST_THREADS_PER_BLOCK:
            raise InputError(
                f"block of {self._owner} cannot be {pairs['block']}.",
                f"A block has at most {_MOST_THREADS_PER_BLOCK} threads.",
            )
        self._shared_bytes = parse_count(pairs.get("shared", "0"), f"shared of {self._owner}")
        self._work = parse_work(self._owner, {k: v for k, v in pairs.items() if k in WORK_KEYS})
        self._lengths = {
            a: math.prod(self._dimensions(_key(a), pairs[_key(a)]))
            for a in self._arguments
            if a.is_array
        }
        self._scalars = {
            a: self._scalar(a, pairs[_key(a)]) for a in self._arguments if not a.is_array
        }

    def _check_keys(self, pairs: Mapping[str, str]) -> None:
        wanted = {"grid": "BLOCKS", "block": "THREADS"}
        wanted |= {_key(a): "LENGTH" if a.is_array else "VALUE" for a in self._arguments}
        for key in pairs:
            if key not in wanted and key not in _RESERVED_KEYS and not key.startswith(DEFINE):
                fix = suggest(key, {*wanted, *_RESERVED_KEYS})
                raise InputError(f"{self._owner} has no parameter {key!r}.", fix)
        if missing := [key for key in wanted if key not in pairs]:
            form = ",".join(f"{key}={pairs.get(key, blank)}" for key, blank in wanted.items())
            raise InputError(
                f"{self._owner} needs {', '.join(missing)}.", f"Write {self._owner},{form}"
            )

    def _dimensions(self, key: str, text: str) -> tuple[int, ...]:
        what = f"{key} of {self._owner}"
        sizes = tuple(parse_count(size, what) for size in text.lower().split("x"))
        if len(sizes) > 3 or 0 in sizes:
            fix = "Write one to three sizes above zero, like 256 or 16x16."
            raise InputError(f"{what} cannot be {text}.", fix)
        return sizes

    def _scalar(self, argument: Argument, text: str) -> object:
        what, dtype = f"{argument.name} of {self._owner}", argument.dtype
        digits = {"true": "1", "false": "0"}.get(text.lower(), text).removeprefix("-")
        try:
            with np.errstate(over="raise"):
                if dtype.kind == "f":
                    return dtype.type(float(text.removesuffix("f")))
                return dtype.type(parse_count(digits, what) * (-1 if text[0] == "-" else 1))
        except (ValueError, ArithmeticError) as error:
            raise InputError(f"{what} cannot be {text!r}.", f"It is a {dtype.name}.") from error

    def work(self) -> Work:
        return self._work

    def memory_bytes(self) -> int:
        return sum(length * a.lanes * a.dtype.itemsize for a, length in self._lengths.items())

    def source(self) -> str:
        return self._text

    def build(self, device: Device) -> Built:
        values = [
            self._array(device, a) if a.is_array else self._scalars[a] for a in self._arguments
        ]
        launch = (self._text, self.function, self._grid, self._block)
        return Built(device.bind(*launch, *values, shared_bytes=self._shared_bytes))

    def _array(self, device: Device, argument: Argument) -> Array:
        size, dtype = self._lengths[argument] * argument.lanes, argument.dtype
        if dtype.kind == "f":
            return device.uniform(size, dtype, low=0.0)
        # Integers may be indices, so each is a valid one into every array.
        most = 1 if dtype.kind == "b" else int(np.iinfo(dtype).max)
        return device.integers(size, min(most + 1, *self._lengths.values()), dtype)


def _find_kernel(path: str, text: str, name: str) -> tuple[str, str]:
    kernels = kernel_declarations(text)
    if not kernels:
        raise InputError(f"{path} defines no kernel.", "A kernel is a __global__ function.")
    if name in kernels or (not name and len(kernels) == 1):
        name = name or next(iter(kernels))
        return name, kernels[name]
    if not name:
        fix = f"Write {path}:KERNEL. {suggest('', kernels)}"
        raise InputError(f"{path} defines several kernels.", fix)
    raise InputError(f"{path} defines no kernel {name!r}.", suggest(name, kernels))
