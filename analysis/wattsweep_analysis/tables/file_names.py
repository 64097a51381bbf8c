"""What a file's name says of its rows: gemm_1200MHz_run2.csv, pl250/resnet.csv, default.txt."""

import re
from pathlib import PurePosixPath

from wattsweep_analysis.tables.binding import target_field
from wattsweep_analysis.tables.fields import KNOBS, QUANTITIES
from wattsweep_core.errors import InputError

Labels = dict[str, str]  # workload, repeat, is_default and the knobs, each as a cell

_START, _END = r"(?<![a-z])", r"(?![a-z]|\.?\d)"
_GAP = "[ _=:-]?"
_NUMBER = r"(?P<number>\d+(?:\.\d+)?)"
_CLOCK = rf"(?:{_GAP}(?:clock|clk|freq(?:uency)?))"
_HERTZ = rf"(?:{_GAP}(?P<unit>[mg]hz))"
# Each takes its part out of the name, so the order matters.
_PARTS = [
    (name, re.compile(pattern, re.I))
    for name, pattern in (
        ("mem_mhz", rf"{_START}(?:mem(?:ory)?{_CLOCK}?|mclk|lmc){_GAP}{_NUMBER}{_HERTZ}?{_END}"),
        (
            "core_mhz",
            rf"{_START}(?:(?:core|sm|gr|graphics){_CLOCK}?|(?:gpu)?{_CLOCK}|lgc|gclk|f){_GAP}"
            rf"(?=\d{{3}}|[\d.]+{_GAP}ghz){_NUMBER}{_HERTZ}?{_END}",
        ),
        ("core_mhz", rf"(?<![\d.]){_NUMBER}{_HERTZ}{_END}"),
        (
            "power_limit_w",
            rf"{_START}(?:pl|tdp|(?:power{_GAP})?(?:limit|cap)|power){_GAP}(?=\d\d){_NUMBER}"
            rf"(?:{_GAP}(?P<unit>w))?{_END}",
        ),
        ("power_limit_w", rf"(?<![\d.])(?=\d\d){_NUMBER}{_GAP}(?P<unit>w)(?:atts?)?{_END}"),
        ("repeat", rf"{_START}(?:run|rep(?:eat)?|trial|seed){_GAP}{_NUMBER}{_END}"),
        ("is_default", rf"{_START}(?:default|baseline|stock|unlocked){_END}"),
    )
]
_SUFFIX = re.compile(r"(\.[a-z]\w{0,6})?(\.gz)?$", re.I)
_PLACEHOLDER = re.compile(r"\{(\w*)\}|\*")
_BARE_NUMBER = re.compile(r"(?<![\d.])\d{3,4}(?!\d)")


def labels_in(name: str) -> Labels:
    """What is left of the name, once settings and repeats are taken out, is the workload."""
    rest, labels = _SUFFIX.sub("", name, 1), {}
    for label, pattern in _PARTS:
        if label not in labels and (match := pattern.search(rest)):
            found = match.groupdict()
            labels[label] = f"{found.get('number', 'true')} {found.get('unit') or ''}".strip()
            rest = rest[: match.start()].rstrip(" _-=,.@") + rest[match.end() :]
    parts = (part.strip(" _-=,.@") for part in PurePosixPath(rest).parts)
    return labels | {"workload": "/".join(part for part in parts if part.strip("/"))}


def labels_by(pattern: str, name: str) -> Labels | None:
    """By a pattern such as {workload}_{core_mhz}.csv. None if the name does not match."""
    texts, targets = _PLACEHOLDER.split(pattern)[::2], _PLACEHOLDER.findall(pattern)
    fields = [(t, "") if t in ("", "workload", "repeat") else target_field(t) for t in targets]
    if unknown := {field for field, _ in fields} - {"", "workload", "repeat", *KNOBS}:
        raise InputError(
            f"--names cannot give {unknown.pop()}.",
            f"Use {{workload}}, {{repeat}}, {', '.join(f'{{{knob}}}' for knob in KNOBS)} and *.",
        )
    groups = [r"(\d+(?:\.\d+)?|default)" if field in KNOBS else "([^/]*)" for field, _ in fields]
    pieces = (re.escape(text) + group for text, group in zip(texts, [*groups, ""], strict=True))
    if (match := re.fullmatch("".join(pieces), name)) is None:
        return None
    labels: Labels = {}
    for (field, unit), cell in zip(fields, match.groups(), strict=True):
        if cell == "default" and field in KNOBS:
            labels["is_default"] = "true"
        elif field in KNOBS:
            labels[field] = f"{cell} {unit or QUANTITIES[field].unit}"
        elif field:
            labels[field] = f"{labels[field]}/{cell}" if field in labels else cell
    return {"workload": ""} | labels


def pattern_for(names: list[str]) -> str | None:
    """A pattern that takes a bare number as the clock, if the names differ in one."""
    found = [matches[-1] for name in names if (matches := list(_BARE_NUMBER.finditer(name)))]
    if len({match[0] for match in found}) < 2:
        return None
    starts = {match.string[: match.start()] for match in found}
    ends = {match.string[match.end() :] for match in found}
    start, end = min(starts), min(ends)
    if len(starts) > 1:
        start = "/".join(["{workload}"] * (start.rstrip("/").count("/") + 1)) + start[-1:]
    if len(ends) > 1:
        rest = "{workload}" if len(starts) == 1 else "{repeat}"
        end = end[:1] + rest + PurePosixPath(end).suffix
    return f"{start}{{core_mhz}}{end}"
