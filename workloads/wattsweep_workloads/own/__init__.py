"""The user's own workloads: a function in a Python file, or a kernel in a CUDA file."""

import codecs
import os
import re
from pathlib import Path

from wattsweep_core.account import as_invoking_user
from wattsweep_core.errors import InputError
from wattsweep_workloads.hardware import TYPICAL, Hardware
from wattsweep_workloads.names import join_pairs, split_pairs
from wattsweep_workloads.own.cuda_file import DEFINE, CudaFile
from wattsweep_workloads.own.device_code import device_code
from wattsweep_workloads.own.python_file import PythonFile

_ENTRY = re.compile(r"(?P<path>[^=]+?\.(?:py|cu))(?::(?P<rest>.*))?", re.S | re.I)
_FUNCTION_AND_PAIRS = re.compile(r"(?:([^=,:]+)(?:[,:]|\Z))?(.*)", re.S)
_LARGEST_FILE_BYTES = 4 * 2**20


def names_a_file(entry: str) -> bool:
    return _ENTRY.fullmatch(entry) is not None


def resolve_file(entry: str) -> tuple[str, str]:
    """The canonical name, and the file's text. The file is parsed and never run."""
    path, _, pairs = _split(entry)
    text = _device_code(path, pairs) if path.lower().endswith(".cu") else _read(path)
    function = from_file(entry, text, TYPICAL).function
    parts = filter(None, [function, join_pairs(sorted(pairs.items()))])
    return f"{path}:{','.join(parts)}", text


def from_file(entry: str, text: str, hardware: Hardware) -> PythonFile | CudaFile:
    path, function, pairs = _split(entry)
    kind = PythonFile if path.lower().endswith(".py") else CudaFile
    return kind(hardware, path, text, function, pairs)


def _split(entry: str) -> tuple[str, str, dict[str, str]]:
    match = _ENTRY.fullmatch(entry)
    rest = _FUNCTION_AND_PAIRS.fullmatch(match["rest"] or "") if match else None
    if match is None or rest is None:
        raise InputError(f"{entry!r} names no file.", "Write it like my_file.py:function.")
    path = os.path.normpath(match["path"])
    return path, (rest[1] or "").strip(), split_pairs(path, rest[2])


def _device_code(path: str, pairs: dict[str, str]) -> str:
    defines = {k.removeprefix(DEFINE): v for k, v in pairs.items() if k.startswith(DEFINE)}
    return device_code(os.path.expanduser(path), _read, defines=defines).text


def _read(path: str) -> str:
    try:
        with as_invoking_user(), Path(os.path.expanduser(path)).open("rb") as file:
            data = file.read(_LARGEST_FILE_BYTES + 1)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.", "Check the path.") from error
    except ValueError as error:
        raise InputError(f"{path!r} is not a path.", "Check it for stray characters.") from error
    if len(data) > _LARGEST_FILE_BYTES:
        raise InputError(f"{path} is over 4 MiB.", "Keep data out of the source file.")
    is_wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        text = data.decode("utf-16" if is_wide else "utf-8-sig")
    except UnicodeDecodeError:
        text = data.decode("latin-1")
    return re.sub(r"\r\n?", "\n", text)
