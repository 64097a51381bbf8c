"""The fix for a mistyped name."""

from collections.abc import Iterable, Sequence
from difflib import get_close_matches

from wattsweep_core.errors import InputError
from wattsweep_core.text import some_of

_MOST_LISTED = 20


def suggest(typed: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest known name, or else lists them."""
    names = list(known)
    by_lower_case = {name.lower(): name for name in names}
    if close := get_close_matches(typed.lower(), by_lower_case, n=1):
        return f"Did you mean {by_lower_case[close[0]]!r}?"
    return f"Choose from {some_of(names, _MOST_LISTED)}."


def one_of(typed: str, known: Sequence[str], noun: str) -> str:
    """The known name that was typed, in any case."""
    name = str(typed).strip().lower()
    if name not in known:
        raise InputError(f"There is no {noun} {typed!r}.", suggest(str(typed), known))
    return name
