"""Reads the names and types of a CUDA file's kernels and their arguments."""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np

from wattsweep_core.errors import InputError

_COMMENT = re.compile(r"//[^\n]*|/\*.*?\*/", re.S)
_LAUNCH_BOUNDS = re.compile(r"__launch_bounds__\s*\((?:[^()]|\([^()]*\))*\)")
_KERNEL = re.compile(r"__global__[\w\s]*?(\w+)\s*\(([^()]*)\)")
_ALIAS = re.compile(r"typedef\s+([\w ]+?)\s+(\w+)\s*;|using\s+(\w+)\s*=\s*([\w ]+?)\s*;")
_QUALIFIERS = {"const", "volatile", "__restrict__", "__restrict", "std", "cuda", "signed"}
_VECTOR = re.compile(r"(u?)(char|short|int|longlong|half|float|double)([234])")
_SCALARS = {
    "bool": "bool",
    "char": "int8",
    "short": "int16",
    "int": "int32",
    "long": "int64",
    "longlong": "int64",
    "size_t": "uint64",
    "uint": "uint32",
    "half": "float16",
    "__half": "float16",
    "float": "float32",
    "double": "float64",
} | {f"{u}int{bits}_t": f"{u}int{bits}" for u in ("", "u") for bits in (8, 16, 32, 64)}


@dataclass(frozen=True)
class Argument:
    name: str
    dtype: np.dtype[Any]
    lanes: int  # 4 for a float4
    is_array: bool


def kernel_declarations(text: str) -> dict[str, str]:
    """Each kernel's name, and the text between its parentheses."""
    return dict(_KERNEL.findall(_LAUNCH_BOUNDS.sub(" ", _COMMENT.sub(" ", text))))


def parse_arguments(owner: str, text: str, declaration: str) -> list[Argument]:
    aliases = {a or b: c or d for c, a, b, d in _ALIAS.findall(_COMMENT.sub(" ", text))}
    pieces = [piece.strip() for piece in declaration.split(",")]
    return [_argument(owner, piece, aliases) for piece in pieces if piece not in ("", "void")]


def _argument(owner: str, piece: str, aliases: dict[str, str]) -> Argument:
    bare = re.sub(r"\[.*?\]", "*", piece.partition("=")[0])
    *type_words, name = re.findall(r"\w+", bare) or [""]
    words = [w for word in type_words for w in aliases.get(word, word).split()]
    words = [word for word in words if word not in _QUALIFIERS]
    base = next((word for word in words if word not in ("unsigned", "int")), "int")
    is_unsigned, lanes = "unsigned" in words, 1
    if vector := _VECTOR.fullmatch(base):
        is_unsigned, base, lanes = bool(vector[1]), vector[2], int(vector[3])
    depth = bare.count("*")
    if not words or base not in _SCALARS or depth > 1 or (lanes > 1 and not depth) or "&" in bare:
        raise InputError(
            f"Cannot make the argument `{piece}` of {owner}.",
            "Only numbers and arrays of numbers can be made; launch it from a Python file instead.",
        )
    dtype = np.dtype(f"u{_SCALARS[base]}" if is_unsigned else _SCALARS[base])
    return Argument(name, dtype, lanes, depth == 1)
