"""What an option consists of, and the parsers of its values. `plan.py` states the options.

A parser takes what the user gave and the name to call it by in an error.
"""

import inspect
import os
import re
import shlex
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar, get_args

from wattsweep_core.errors import InputError
from wattsweep_core.latency import LatencyTarget
from wattsweep_core.quantities import parse_duration_s, parse_fraction

Parser = Callable[[Any, str], Any]
_Function = TypeVar("_Function", bound=Callable[..., Any])

_YES = ("true", "yes", "on", "1", "t", "y")
_NO = ("false", "no", "off", "0", "f", "n")


@dataclass(frozen=True)
class Option:
    """What is said of a field of `Plan` besides its name, type and default."""

    panel: str  # its heading in --help
    parse: Parser
    usage: str  # what stands for its value in --help, after its flags if the name does not tell
    help: str
    needs: tuple[str, ...] = ()  # it has no effect without one of these options
    help_for: Mapping[str, str] = field(default_factory=dict)  # by command, where it differs


@dataclass(frozen=True)
class Section:
    """Options that --help lists under one heading. Its methods make fields of `Plan`."""

    title: str

    def option(self, parse: Parser, usage: str, help: str, default: Any = None, **more: Any) -> Any:
        return field(
            default=default, metadata={"option": Option(self.title, parse, usage, help, **more)}
        )

    def switch(self, help: str, **more: Any) -> Any:
        return self.option(_yes_or_no, "", help, False, **more)


def with_keywords(function: _Function) -> _Function:
    """Spells out `**options: Unpack[...]` in the signature that help() and notebooks show."""
    signature = inspect.signature(function)
    *named, options = signature.parameters.values()
    named += [
        inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=hint)
        for name, hint in get_args(options.annotation)[0].__annotations__.items()
    ]
    function.__signature__ = signature.replace(parameters=named)  # type: ignore[attr-defined]
    return function


def _refusal(value: Any, name: str, fix: str) -> InputError:
    return InputError(f"{name} cannot be {value!r}.", fix)


def _items(value: Any) -> Sequence[Any]:
    value = value.tolist() if hasattr(value, "tolist") else value
    return value if isinstance(value, Sequence) and not isinstance(value, str) else [value]


def _yes_or_no(value: Any, name: str) -> bool:
    word = str(value).strip().lower()
    if word not in _YES + _NO:
        raise _refusal(value, name, "Write true or false.")
    return word in _YES


def text(value: Any, name: str) -> str:
    """A list is joined by commas, as it would be typed after a flag."""
    if not all(isinstance(item, str | int | float) for item in _items(value)):
        raise _refusal(value, name, "Give text, a number, or a list of them.")
    return ",".join(map(str, _items(value)))


def path(value: Any, name: str) -> str:
    if not isinstance(value, str | os.PathLike):
        raise _refusal(value, name, "Give text or a path.")
    return os.fsdecode(value)


def texts(value: Any, name: str) -> tuple[str, ...]:
    is_many = hasattr(value, "__iter__") and not isinstance(value, str | Mapping)
    return tuple(path(item, name) for item in (value if is_many else [value]))


def latency_targets(value: Any, name: str) -> tuple[str, ...]:
    typed = [part for own in texts(value, name) for part in own.split(",")]
    columns = [LatencyTarget.parse(part).column for part in typed]
    if len(set(columns)) < len(columns):
        raise _refusal(value, name, "Give one limit for each signal and statistic.")
    return tuple(part.strip() for part in typed)


def argv(value: Any, name: str) -> tuple[str, ...]:
    try:
        return texts(shlex.split(value) if isinstance(value, str) else value, name)
    except ValueError as error:
        raise _refusal(value, name, f"{error}.") from None


def one_of(*choices: str) -> Parser:
    def parse(value: Any, name: str) -> str:
        if (word := str(value).strip().lower()) not in choices:
            raise _refusal(value, name, f"Choose from {', '.join(choices)}.")
        return word

    return parse


def whole_number(lowest: int) -> Parser:
    def parse(value: Any, name: str) -> int:
        match = re.fullmatch(r"\s*\+?(\d{1,19})(\.0*)?\s*", str(value).replace("_", ""))
        if match is None or not lowest <= int(match[1]) < 2**63:
            raise _refusal(value, name, f"Give a whole number, {lowest} or more.")
        return int(match[1])

    return parse


def precision(value: Any, name: str) -> float:
    if not 0 < (fraction := parse_fraction(value, name)) < 1:
        raise _refusal(value, name, "Give more than 0% and less than 100%.")
    return fraction


def lease_s(value: Any, name: str) -> float:
    if not 1 <= (duration_s := parse_duration_s(value, name)) <= 3600:
        raise _refusal(value, name, "Give between 1s and 1h.")
    return duration_s


def pairs(value: Any, split: Callable[[str], tuple[str, str]], name: str) -> dict[str, str]:
    """A mapping, from one or from the KEY=VALUE texts of a flag that may be repeated."""
    if isinstance(value, Mapping):
        return dict(value)
    found: dict[str, str] = {}
    for key, own in map(split, texts(value or (), name)):
        if found.setdefault(key, own) != own:
            raise InputError(f"{name} names {key} twice.", "Keep one of them.")
    return found
