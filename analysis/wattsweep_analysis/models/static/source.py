"""Instruction counts from CUDA or PTX source. NVRTC compiles it; no GPU is needed."""

import re
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path

from wattsweep_analysis.models.observation import Observation
from wattsweep_analysis.models.static.model import PTX_FEATURES, language_of
from wattsweep_analysis.tables.text import read_text
from wattsweep_core.errors import InputError
from wattsweep_core.gpu import Source
from wattsweep_core.specs import KernelSpec
from wattsweep_core.text import some_of
from wattsweep_workloads.catalogue import source_of
from wattsweep_workloads.nvrtc import compile_ptx
from wattsweep_workloads.own.device_code import device_code

_COMMENT_OR_STRING = re.compile(r'//[^\n]*|/\*.*?(?:\*/|\Z)|"[^"\n]*"', re.S)
_LINE_DIRECTIVE = re.compile(r"^[ \t]*\.(?:loc|file)\b.*", re.M)  # these end in no semicolon
_NAME = r"[A-Za-z_$%][\w$]*"
_FUNCTION = re.compile(
    rf"\.(entry|func)\s*(?:\.attribute\s*\(.*?\)\s*)?(?:\([^()]*\)\s*)?({_NAME})"
)
# Braces, labels and a predicate may come before the opcode.
_INSTRUCTION = re.compile(rf"(?:[\s{{}}]|{_NAME}\s*:(?!:))*(?:@!?{_NAME}\s+)?([a-z][\w.:]*)")
_SPACES = ("global", "shared", "local", "const", "param")
_TYPE = re.compile(r"[subf]\d+(?:x2)?|bf16(?:x2)?|pred")


def count_kernels(ptx: str) -> dict[str, Counter[str]]:
    """By kernel name. Each function that a kernel calls is counted once, as if inlined.

    An instruction counts for its opcode, for its first state space and for its last type.
    """
    text = _LINE_DIRECTIVE.sub("", _COMMENT_OR_STRING.sub(" ", ptx))
    functions = list(_functions(text))
    bodies = {name: body for _, name, body in functions}
    return {
        name: Counter(word for part in _reachable(name, bodies) for word in _words(bodies[part]))
        for directive, name, _ in functions
        if directive == "entry"
    }


def _functions(text: str) -> Iterator[tuple[str, str, str]]:
    headers = list(_FUNCTION.finditer(text))
    ends = [header.start() for header in headers[1:]] + [len(text)]
    for header, end in zip(headers, ends, strict=False):
        signature, brace, body = text[header.end() : end].partition("{")
        if brace and ";" not in signature:  # otherwise it is only declared
            yield header[1], header[2], body.rpartition("}")[0]


def _reachable(kernel: str, bodies: dict[str, str]) -> list[str]:
    found = [kernel]
    for name in found:
        for call in re.findall(r"\bcall\b[^;]*", bodies[name]):
            named = dict.fromkeys(re.findall(_NAME, call))
            found += [word for word in named if word in bodies and word not in found]
    return found


def _words(body: str) -> Iterator[str]:
    for statement in body.split(";"):
        if match := _INSTRUCTION.match(statement):
            opcode, *modifiers = (part.partition("::")[0] for part in match[1].split("."))
            yield opcode
            yield from [word for word in modifiers if word in _SPACES][:1]
            yield from [word for word in modifiers if _TYPE.fullmatch(word)][-1:]


_START = re.compile(r"_Z(N?)")
_LENGTH = re.compile(r"L?(\d{1,4})")


def source_names(symbols: Collection[str]) -> dict[str, str]:
    """Overloads and instances of one template are told apart by their symbols."""
    names = {symbol: _qualified_name(symbol) for symbol in symbols}
    uses = Counter(names.values())
    return {
        symbol: name if uses[name] == 1 or name == symbol else f"{name} ({symbol})"
        for symbol, name in names.items()
    }


def _qualified_name(symbol: str) -> str:
    """Each part follows its length: `_ZN4blas5saxpyEfPf` is `blas::saxpy`."""
    if not (start := _START.match(symbol)):
        return symbol
    parts: list[str] = []
    position, is_nested = start.end(), bool(start[1])
    while (is_nested or not parts) and (length := _LENGTH.match(symbol, position)):
        position = length.end() + int(length[1])
        parts.append(symbol[length.end() : position])
    # The compiler gives an anonymous namespace a name of its own.
    return "::".join(part for part in parts if not part.startswith("_GLOBAL__N")) or symbol


SOURCE_SUFFIXES = (".cu", ".cuh", ".ptx")
_MAX_BYTES = 64 * 2**20


def observe_source(
    path: Path,
    defines: Mapping[str, str] | None = None,
    folders: Sequence[str] = (),
    notes: list[str] | None = None,
) -> list[Observation]:
    """One observation for each kernel in the file. Headers are also looked for in `folders`."""
    if path.suffix.lower() == ".ptx":
        text = _read(str(path))
    else:
        code = device_code(str(path), _read, defines=defines, folders=folders)
        text = compile_ptx(code.text, name=path.name, include_dirs=[path.parent, *folders])
        if code.missing and notes is not None:
            notes.append(
                f"Compiled without {some_of(code.missing)}. If a kernel depends on one, name its "
                "folder with -I."
            )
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


def _read(path: str) -> str:
    return read_text(path, max_bytes=_MAX_BYTES)


def with_catalogue_counts(seen: Observation) -> Observation:
    """A run holds no code, but the catalogue has that of its own kernels.

    In somebody else's table, "histogram" is another program of the same name.
    """
    is_ours = seen.source is Source.SIMULATED or (seen.source and seen.source.is_measured)
    if language_of(seen) or not is_ours:
        return seen
    try:
        source = source_of(KernelSpec(seen.workload))
    except InputError:
        return seen
    kernels = count_kernels(compile_ptx(source, name=seen.workload))
    return seen.with_features(seen.features | _features(sum(kernels.values(), Counter())))


def _features(counts: Mapping[str, int]) -> dict[str, float]:
    return {word: float(counts.get(word, 0)) for word in sorted(PTX_FEATURES)}
