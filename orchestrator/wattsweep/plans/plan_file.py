"""Reads a YAML plan."""

import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import yaml

from wattsweep.plans.plan import ALIASES, Plan, plan_for
from wattsweep_analysis.tables.text import read_text
from wattsweep_core.errors import InputError

MOST_BYTES = 1 << 20

_KEY = re.compile(r"([A-Za-z][\w -]{0,40})[:=]\s*")
_CURLY_QUOTED = re.compile("^[\u201c\u2018](.*)[\u201d\u2019]$")
_NULLS = frozenset({"", "~", "null"})
_SYNONYMS = {
    **ALIASES,
    "workload": "workloads",
    "core_mhz": "core",
    "mem_mhz": "mem",
    "power_limit_w": "power",
}
_EXAMPLE = "A plan is lines of `key: value`, such as `workloads: [gemm]` and `core: 600:max:12`."


def read_plan(
    path: Path, overrides: Mapping[str, Any], note: Callable[[str], None] = lambda text: None
) -> Plan:
    """The file's plan, with each override that is not None in place of the file's value."""
    values, places = _entries(path)
    if isinstance(values.get("replay"), str):
        values["replay"] = str(path.parent / values["replay"])
    given = {ALIASES.get(key, key): v for key, v in overrides.items() if v is not None}
    # What the flags ask to run replaces what the file does, in whichever form.
    if "workloads" in given or "command" in given:
        values = {key: v for key, v in values.items() if key not in ("workloads", "command")}
    places = {key: place for key, place in places.items() if key not in given}
    return plan_for("sweep", values | given, note, places=places)


def _entries(path: Path) -> tuple[dict[str, Any], dict[str, str]]:
    """Values stay text, so that YAML cannot read 10:30:12 as a number or `no` as false."""
    text = "\n".join(map(_respaced, read_text(path, max_bytes=MOST_BYTES).split("\n")))
    try:
        _refuse_depth(path, text)
        root = yaml.compose(text, Loader=yaml.BaseLoader)
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        problem = getattr(error, "problem", None) or str(error).splitlines()[0]
        place = f"{path}, line {mark.line + 1}" if mark else path
        hint = "Use spaces, not tabs." if "\\t" in problem else _EXAMPLE
        raise InputError(f"{place} is not valid YAML: {problem}.", hint) from None
    if not isinstance(root, yaml.MappingNode):
        raise InputError(f"{path} is not a plan.", _EXAMPLE)
    values: dict[str, Any] = {}
    places: dict[str, str] = {}
    for key_node, value_node in root.value:
        key = "_".join(str(key_node.value).lower().replace("-", " ").split())
        key = _SYNONYMS.get(key, key)
        place = f"{path}, line {key_node.start_mark.line + 1}"
        if key in values:
            raise InputError(f"{place}: {key} is given a second time.", "Keep one of the two.")
        values[key], places[key] = _value(value_node, place), place
    return values, places


def _respaced(line: str) -> str:
    """YAML takes only plain spaces around a key or a dash, and wants one after the colon."""
    line = line.rstrip()
    if entry := _KEY.match(line):
        return f"{entry[1]}: {line[entry.end() :]}"
    content = line.lstrip()
    return " " * (len(line) - len(content)) + re.sub(r"^-\s", "- ", content)


def _refuse_depth(path: Path, text: str) -> None:
    """Before anything is built, so that no file can exhaust the stack."""
    depth = 0
    for event in yaml.parse(text, Loader=yaml.BaseLoader):
        depth += isinstance(event, yaml.CollectionStartEvent)
        depth -= isinstance(event, yaml.CollectionEndEvent)
        if depth > 2:
            assert event.start_mark is not None
            raise _nested(f"{path}, line {event.start_mark.line + 1}")


def _value(node: yaml.Node, place: str) -> str | list[str] | None:
    if isinstance(node, yaml.ScalarNode):
        return None if node.value.strip().lower() in _NULLS else _text(node)
    if all(isinstance(item, yaml.ScalarNode) for item in node.value):
        return [_text(item) for item in node.value]
    raise _nested(place)


def _text(node: yaml.ScalarNode) -> str:
    return _CURLY_QUOTED.sub(r"\1", node.value)


def _nested(place: str) -> InputError:
    return InputError(
        f"{place}: a plan's values are words, numbers and lists of them, with nothing nested.",
        "Write parameters without a space after the colon, as in gemm:dtype=fp16,n=8192.",
    )
