"""The ten instruction shares of Fan et al., from their LLVM IR counts or from PTX counts."""

from collections.abc import Mapping, Sequence
from typing import Literal

import numpy as np

from wattsweep_analysis.models.observation import Floats, Observation
from wattsweep_core.errors import InputError

# The two count different things (in LLVM IR a fused multiply-add is a special function).
Language = Literal["LLVM IR", "PTX"]

CLASSES = (
    "int_add",
    "int_mul",
    "int_div",
    "int_bw",
    "flt_add",
    "flt_mul",
    "flt_div",
    "sp_fun",
    "mem_gl",
    "mem_loc",
)
_PTX = {
    "add": ("add", "sub", "addc", "subc"),
    "multiply": ("mul",),
    "divide": ("div",),
    "int_multiply": ("mad", "madc", "mul24", "mad24", "dp2a", "dp4a"),
    "remainder": ("rem",),
    "fused": ("fma", "mma", "wmma", "wgmma"),
    "bitwise": ("and", "or", "xor", "not", "lop3", "shl", "shr", "shf", "bfe", "bfi"),
    "special": ("sin", "cos", "ex2", "lg2", "sqrt", "rsqrt", "rcp", "tanh"),
    "global": ("global",),
    "address": ("cvta",),
    "texture": ("tex",),
    "shared": ("shared",),
    "floats": ("f16", "f16x2", "bf16", "bf16x2", "f32", "f64"),
    "integers": ("s16", "s32", "s64", "u16", "u32", "u64"),
}
PTX_FEATURES = frozenset().union(*_PTX.values())
STATIC_FEATURES = PTX_FEATURES | frozenset(CLASSES)


def language_of(seen: Observation) -> Language | None:
    if any(name in seen.features for name in CLASSES):
        return "LLVM IR"
    return "PTX" if any(name in seen.features for name in PTX_FEATURES) else None


def shares(observations: Sequence[Observation], language: Language) -> Floats:
    """(workloads, classes). Each row adds up to 1, unless no instruction falls in any class."""
    rows = []
    for seen in observations:
        _require(seen, language)
        by_class = [seen.features.get(name, 0.0) for name in CLASSES]
        rows.append(_from_ptx(seen.features) if language == "PTX" else by_class)
    counts = np.array(rows)
    normalised: Floats = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1e-9)
    return normalised


def _require(seen: Observation, language: Language) -> None:
    own = language_of(seen)
    if own is None:
        raise InputError(
            f"A static model needs instruction counts, and {seen.workload} has none.",
            "Give it a .cu or .ptx file, a run of kernels from the catalogue, or a table with a "
            "column for each PTX opcode.",
        )
    if own != language:
        raise InputError(
            f"The model counts {language} instructions, and {seen.workload} is counted in {own}.",
            f"The two do not mix. Fit a model to a table of {own} counts.",
        )


def _from_ptx(counts: Mapping[str, float]) -> list[float]:
    """Tables count opcodes and types apart, so the types' shares split add, mul and div."""
    n = {group: sum(counts.get(word, 0.0) for word in words) for group, words in _PTX.items()}
    floats = n["floats"] / max(n["floats"] + n["integers"], 1e-9)
    integers = 1 - floats
    return [
        n["add"] * integers,
        n["multiply"] * integers + n["int_multiply"],
        n["divide"] * integers + n["remainder"],
        n["bitwise"],
        n["add"] * floats,
        n["multiply"] * floats + n["fused"],
        n["divide"] * floats,
        n["special"],
        # cvta.to.global names the space, and accesses nothing.
        max(n["global"] - n["address"], 0) + n["texture"],
        n["shared"],
    ]
