"""Instruction counts from CUDA or PTX source. NVRTC compiles it; no GPU is needed."""

from collections import Counter
from collections.abc import Mapping
from pathlib import Path

from wattsweep_analysis.models.observation import Observation
from wattsweep_analysis.models.static.features import PTX_FEATURES, language_of
from wattsweep_analysis.models.static.ptx import count_kernels, source_names
from wattsweep_analysis.tables.text import read_text
from wattsweep_core.errors import InputError
from wattsweep_core.gpu import Source
from wattsweep_core.specs import KernelSpec
from wattsweep_workloads.catalogue import source_of
from wattsweep_workloads.nvrtc import compile_ptx

SOURCE_SUFFIXES = (".cu", ".cuh", ".ptx")
_MAX_BYTES = 64 * 2**20


def observe_source(path: Path) -> list[Observation]:
    """One observation for each kernel in the file."""
    text = read_text(path, max_bytes=_MAX_BYTES)
    if path.suffix.lower() != ".ptx":
        text = compile_ptx(text, name=path.name, include_dirs=[path.parent])
    kernels = count_kernels(text)
    if not kernels:
        raise InputError(
            f"{path} defines no kernel.",
            "It needs a __global__ function (in PTX, an .entry); instantiate any template.",
        )
    names = source_names(kernels)
    return [
        Observation(workload=names[symbol], features=_features(counts))
        for symbol, counts in kernels.items()
    ]


def with_catalogue_counts(seen: Observation) -> Observation:
    """A run holds no code, but the catalogue has that of its own kernels.

    In somebody else's table, "histogram" is another program of the same name.
    """
    if language_of(seen) or seen.source not in (Source.NVML, Source.SIMULATED):
        return seen
    try:
        source = source_of(KernelSpec(seen.workload))
    except InputError:
        return seen
    kernels = count_kernels(compile_ptx(source, name=seen.workload))
    return seen.with_features(seen.features | _features(sum(kernels.values(), Counter())))


def _features(counts: Mapping[str, int]) -> dict[str, float]:
    return {word: float(counts.get(word, 0)) for word in sorted(PTX_FEATURES)}
