"""Cuts C++ text into its declarations at namespace scope, without expanding macros."""

import re
from collections.abc import Iterator
from typing import NamedTuple

_NO_CODE = re.compile(
    r'//(?:\\\n|[^\n])*|/\*.*?\*/|\bR"([^\s()]*)\(.*?\)\1"|"(?:\\.|[^"\\\n])*"'
    r"|(?<![\da-fA-F])'(?:\\.|[^'\\\n])+'",
    re.S,
)
DIRECTIVE = re.compile(r"^[ \t]*#(?:\\\n|[^\n])*", re.M)
_MACRO = re.compile(r"#\s*define\s+(\w+)(.*)", re.S)
_SCOPE = re.compile(r"\s*(?:(?:inline\s+)?namespace[\s\w:]*|extern\s*)")  # "C" is blank by then
_MACRO_CALL = re.compile(r"\s*[A-Z_][A-Z\d_]*\s*\(")
_GOES_ON = re.compile(r"\s*[{;:]")
_TEMPLATE = re.compile(r"\btemplate\s*<(?:[^<>]|<[^<>]*>)*>")
_ATTRIBUTE = re.compile(r"\b(?:__align__|alignas|__attribute__|__launch_bounds__)\s*\(\s*\)")
_INNERMOST = re.compile(r"\([^()]*\)|\{[^{}]*\}|\[[^\[\]]*\]")
_WORD = re.compile(r"\b[A-Za-z_]\w*")


class Declaration(NamedTuple):
    start: int
    end: int
    text: str  # without comments, strings and directives


def blank(text: str) -> str:
    return re.sub(r"[^\n]", " ", text)


def code_of(text: str) -> str:
    """With spaces for comments and literals, so that every position stays."""
    return _NO_CODE.sub(lambda match: blank(match[0]), text)


def words_of(code: str) -> set[str]:
    return set(_WORD.findall(code))


def macros_of(code: str) -> dict[str, set[str]]:
    """The words in each macro's definitions."""
    macros: dict[str, set[str]] = {}
    for match in filter(None, map(_MACRO.search, DIRECTIVE.findall(code))):
        macros.setdefault(match[1], set()).update(words_of(match[2]))
    return macros


def declarations(code: str) -> Iterator[Declaration]:
    code = DIRECTIVE.sub(lambda match: blank(match[0]), code)
    start = depth = 0
    for match in re.finditer(r"[{}();]", code):
        mark, end = match[0], match.end()
        if not depth and (mark == "}" or (mark == "{" and _SCOPE.fullmatch(code, start, end - 1))):
            start = end
            continue
        depth += (mark in "{(") - (mark in "})")
        if depth:
            continue
        text = code[start:end]
        is_macro_call = _MACRO_CALL.match(text) and not _GOES_ON.match(code, end)
        if mark == ";" or (is_function(text) if mark == "}" else is_macro_call):
            yield Declaration(start, end, text)
            start = end


def outline(text: str) -> str:
    """Without templates' parameters and attributes, and with nothing inside any bracket."""
    empty = {"(": "\1", "{": "\2", "[": "\3"}
    text, count = _TEMPLATE.sub(" ", text), 1
    while count:
        text, count = _INNERMOST.subn(lambda match: empty[match[0][0]], text)
    return _ATTRIBUTE.sub(" ", text.translate({1: "()", 2: "{}", 3: "[]"}))


def is_function(text: str) -> bool:
    """Its first parenthesis comes before any brace or initial value."""
    head = re.match(r"(?:operator\s*[^\w\s(]+|[^={(])*\(", outline(text))
    return head is not None and not re.search(r"\b(?:typedef|using)\b", head[0])


def names_in(text: str) -> set[str]:
    """What a declaration declares, and now and then a word more."""
    bare = outline(text)
    if re.search(r"\benum\b", bare):
        return words_of(text) - {"enum", "typedef", "class", "int", "unsigned"}
    types = re.findall(r"\b(?:struct|class|union)\s+(\w+)", bare)
    pointers = re.findall(r"\(\s*\*\s*(\w+)\s*\)", text) if "typedef" in bare else []
    bare = re.sub(r"=[^,;]*", "=", bare)
    return {*types, *pointers, *re.findall(r"(\w+)\s*[=,;\[({]", bare)}
