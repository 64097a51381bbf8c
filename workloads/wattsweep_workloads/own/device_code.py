"""The part of an ordinary CUDA file that NVRTC can compile: kernels, and what they refer to."""

import re
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from wattsweep_core.errors import InputError
from wattsweep_workloads.own.declarations import (
    DIRECTIVE,
    Declaration,
    blank,
    code_of,
    declarations,
    is_function,
    macros_of,
    names_in,
    outline,
    words_of,
)
from wattsweep_workloads.own.includes import Includes, line_directive
from wattsweep_workloads.own.standard_names import standard_definitions

_DEVICE_MARKS = {"__global__", "__device__", "__constant__", "__shared__", "__managed__"}
_USABLE_ON_DEVICE = {"const", "constexpr", "struct", "class", "union", "enum", "typedef", "using"}
_DEVICE_NAMESPACES = {"cuda", "nvcuda", "cooperative_groups", "cub", "cg", "wmma"}
_NAMESPACE_USE = re.compile(r"\s*(?:using\s+namespace|namespace\s+\w+\s*=)\s*(?:::)?(\w+)")
_LAUNCHED_INSTANCE = re.compile(r"([\w:]+)\s*<([^<>;{}]+)>\s*<<<")
_TYPE_WORDS = words_of(
    "float double int unsigned signed long short char bool true false half __half __nv_bfloat16 "
    "float2 float4 double2 int2 int4 size_t"
) | {f"{sign}int{bits}_t" for sign in ("", "u") for bits in (8, 16, 32, 64)}


class DeviceCode(NamedTuple):
    text: str
    missing: list[str]  # headers in quotes that were not found


def device_code(
    path: str,
    read: Callable[[str], str],
    *,
    defines: Mapping[str, str] | None = None,
    folders: Sequence[str] = (),
) -> DeviceCode:
    """A file that holds only device code, and stands alone, comes back as it is."""
    includes = Includes(read, folders)
    text = includes.splice(path, read(path))
    if defines:
        lines = [_definition(name, value) for name, value in defines.items()]
        text = "\n".join([*lines, line_directive(path, 1), text])
    code = code_of(text)
    found, macros = list(declarations(code)), macros_of(code)
    kept = {each for each in found if _is_for_device(each, macros, code)}
    if not includes.left_out and not any(_is_host_function(each) for each in set(found) - kept):
        return DeviceCode(text, [])
    known = _TYPE_WORDS.union(macros, *(names_in(d.text) for d in found if _is_usable(d)))
    instances = {each: _instances(each, known) for each in found if each not in kept}
    used = _keep_what_is_used(found, kept, macros, " ".join(instances.values()))
    for each in reversed(found):
        if each not in kept:
            left = _directives_only(text[each.start : each.end], code[each.start : each.end])
            text = text[: each.start] + left + instances[each] + text[each.end :]
    declared = set(macros).union(*(names_in(each.text) for each in kept))
    prelude = standard_definitions(used - declared, code_of(text))
    missing = [name for name in includes.left_out if name.startswith('"')]
    return DeviceCode("\n".join([*prelude, line_directive(path, 1), text]), missing)


def _definition(name: str, value: str) -> str:
    if not re.fullmatch(r"[A-Za-z_]\w*(?:\([\w, .]*\))?", name) or not value.isprintable():
        raise InputError(f"{name!r} cannot be defined as {value!r}.", "Write it like TILE=16.")
    return f"#define {name} {value}"


def _expanded(words: set[str], macros: Mapping[str, set[str]]) -> set[str]:
    while more := set().union(*(macros[word] for word in words & macros.keys())) - words:
        words = words | more
    return words


def _is_for_device(declaration: Declaration, macros: Mapping[str, set[str]], code: str) -> bool:
    if use := _NAMESPACE_USE.match(declaration.text):
        is_own = re.search(rf"\bnamespace\s+{use[1]}\s*[{{:]", code) is not None
        return use[1] in _DEVICE_NAMESPACES or is_own
    # A host function may hold a lambda for the device.
    text = outline(declaration.text) if _is_host_function(declaration) else declaration.text
    return not _DEVICE_MARKS.isdisjoint(_expanded(words_of(text), macros))


def _is_host_function(declaration: Declaration) -> bool:
    """Unless it turns out to be marked for the device."""
    text = declaration.text
    return text.endswith("}") and "constexpr" not in words_of(outline(text))


def _is_usable(declaration: Declaration) -> bool:
    """Types and constants. A host's variable may have the name of a kernel's argument."""
    words = words_of(outline(declaration.text))
    if is_function(declaration.text):
        return "constexpr" in words
    return not _USABLE_ON_DEVICE.isdisjoint(words) and "namespace" not in words


def _keep_what_is_used(
    found: list[Declaration], kept: set[Declaration], macros: Mapping[str, set[str]], more: str
) -> set[str]:
    """Adds to `kept`, and returns all the words in it."""
    offered = {each: names_in(each.text) for each in found if each not in kept and _is_usable(each)}
    used, new = words_of(more), set(kept)
    while new:
        kept |= new
        used = _expanded(used.union(*(words_of(each.text) for each in new)), macros)
        new = {each for each, names in offered.items() if each not in kept and names & used}
    return used


def _instances(declaration: Declaration, known: set[str]) -> str:
    """A template is compiled only for the arguments that the host launches it with."""
    launched = dict.fromkeys(_LAUNCHED_INSTANCE.findall(declaration.text))
    return "".join(
        f" __device__ auto *launched_{declaration.start}_{number} = "
        f"&{name}<{' '.join(arguments.split())}>;"
        for number, (name, arguments) in enumerate(launched)
        if words_of(arguments) <= known
    )


def _directives_only(text: str, code: str) -> str:
    """An #if may open inside a function and close after it."""
    pieces, done = [], 0
    for match in DIRECTIVE.finditer(code):
        pieces += [blank(text[done : match.start()]), _restored(text, code, *match.span())]
        done = match.end()
    return "".join([*pieces, blank(text[done:])])


def _restored(text: str, code: str, start: int, end: int) -> str:
    """A directive with its strings, unless a comment that begins in it would stay open."""
    own = text[start:end]
    return code[start:end] if own.count("/*") != own.count("*/") else own
