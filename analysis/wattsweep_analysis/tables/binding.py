"""Decides which of a sheet's columns is which column of a point."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from wattsweep_analysis.tables.fields import (
    ALIASES,
    KNOBS,
    LAYOUTS,
    MEAN_CLOCKS,
    QUANTITIES,
    READING_OF,
    REQUESTED,
    RESULTS,
    TRACE_COLUMNS,
    VAGUE_WORKLOAD_NAMES,
    WORK_COLUMNS,
    Layout,
    latency_named,
    quantity_for,
    telling_unit,
)
from wattsweep_analysis.tables.sheet import Sheet, column_option, quoted
from wattsweep_analysis.tables.units import CLOCK, TIME, key_of, quantity_of, split_header
from wattsweep_analysis.tables.work_names import rate_named, unit_time_named
from wattsweep_core.errors import InputError
from wattsweep_core.latency import split_latency_column
from wattsweep_core.schema import FEATURE_PREFIX, POINT_SCHEMA
from wattsweep_core.suggestions import suggest

OWN_LAYOUT = "wattsweep"
GENERIC_LAYOUT = "generic"

_OWN_NAMES = {key_of(name): name for name in POINT_SCHEMA.names}
_TARGETS = (*POINT_SCHEMA.names, *WORK_COLUMNS, *TRACE_COLUMNS)
_TARGET_STEMS = {split_header(name).key: name for name in _TARGETS}
_KNOWN_KEYS = frozenset(_TARGET_STEMS).union(
    ("metric", "unit", "powerdraw", "timestamp"),
    VAGUE_WORKLOAD_NAMES,
    *ALIASES.values(),
    *REQUESTED.values(),
    (split_header(header).key for layout in LAYOUTS for header in layout.headers),
)
_UNIT_WORDS = frozenset({"seconds", "watts", "joules", "mhz"})


class Bound(NamedTuple):
    column: int
    unit: str = ""  # of the cells that name none


@dataclass
class Binding:
    layout: str
    fields: dict[str, Bound] = field(default_factory=dict)
    name_parts: list[int] = field(default_factory=list)  # follow the workload's name
    qualifiers: list[int] = field(default_factory=list)
    told: set[str] = field(default_factory=set)  # the fields that the user named
    per: str | None = None
    is_verbatim: bool = False  # a program's own records: no totals, no slips of the pen

    def columns(self, *names: str) -> list[int]:
        return [self.fields[name].column for name in names if name in self.fields]

    @property
    def used(self) -> set[int]:
        return {*(b.column for b in self.fields.values()), *self.name_parts, *self.qualifiers}

    def override(self, sheet: Sheet, columns: Mapping[str, str]) -> None:
        """Bind the columns that the user names."""
        for target, header in columns.items():
            _bind_as_told(sheet, self, target, header)


def is_known_header(header: str) -> bool:
    heading = split_header(header)
    has_unit = quantity_of(heading.unit) is not None and not heading.key.isdigit()
    return heading.key in _KNOWN_KEYS or has_unit


def bind(sheet: Sheet, columns: Mapping[str, str]) -> Binding:
    """The user's word comes first, then a known layout, our own names, and other usual names."""
    binding = Binding(OWN_LAYOUT)
    binding.override(sheet, columns)
    if layout := known_layout(sheet):
        _bind_layout(sheet, binding, layout)
        return binding
    if columns:
        binding.layout = GENERIC_LAYOUT
    own_names = [_OWN_NAMES.get(key_of(header)) for header in sheet.headers]
    binding.is_verbatim = {"trial_id", "source"} <= {*own_names, *binding.fields}
    if not binding.is_verbatim and _bind_requested(sheet, binding):
        binding.layout = GENERIC_LAYOUT
    for name in POINT_SCHEMA.names:
        unit = QUANTITIES[name].unit.lower() if name in QUANTITIES else ""
        _take(sheet, binding, name, [i for i, own in enumerate(own_names) if own == name], unit)
    named_as_ours = len(binding.fields)
    for name, keys in (*ALIASES.items(), ("workload", VAGUE_WORKLOAD_NAMES)):
        matches = named(sheet, name, keys)
        if name in (*KNOBS, *RESULTS):
            _take(sheet, binding, name, matches)
        elif name not in binding.fields:
            _take(sheet, binding, name, matches[:1])
            if name == "workload":  # such as both application and kernel
                binding.qualifiers = matches[1:]
    unit_times = [i for i, header in enumerate(sheet.headers) if unit_time_named(header)]
    _take(sheet, binding, "time_s", unit_times)
    if binding.columns(*KNOBS):
        _take(sheet, binding, "achieved_core_mhz", named(sheet, "core_mhz", MEAN_CLOCKS)[:1])
    _bind_by_units(sheet, binding)
    if len(binding.fields) > named_as_ours:
        binding.layout = GENERIC_LAYOUT
    _bind_latencies(sheet, binding)
    return binding


def named(sheet: Sheet, name: str, keys: frozenset[str]) -> list[int]:
    return [i for i, header in enumerate(sheet.headers) if fits(header, name, keys)]


def _bind_requested(sheet: Sheet, binding: Binding) -> bool:
    before = len(binding.fields)
    for knob, keys in REQUESTED.items():
        if knob in binding.fields or not (matches := named(sheet, knob, keys)):
            continue
        _take(sheet, binding, knob, matches)
        reading = READING_OF[knob]
        if sheet.find(reading) is None and not named(
            sheet, knob, ALIASES.get(reading, frozenset())
        ):
            _take(sheet, binding, reading, named(sheet, knob, ALIASES[knob])[:1])
    return len(binding.fields) > before


def _bind_latencies(sheet: Sheet, binding: Binding) -> None:
    """One without a unit stays a feature."""
    for column, header in enumerate(sheet.headers):
        own = None if header.startswith(FEATURE_PREFIX) else split_latency_column(header)
        if own and (binding.is_verbatim or (own[1] != "mean" and not latency_named(header))):
            _take(sheet, binding, header, [column])
        elif (name := latency_named(header)) and split_header(header).unit in TIME.factors:
            _take(sheet, binding, name, [column])


def known_layout(sheet: Sheet) -> Layout | None:
    keys = {split_header(header).key for header in sheet.headers}
    for layout in LAYOUTS:
        needed = (layout.workload, *layout.name_parts[:1], *layout.required.values())
        if all(split_header(header).key in keys for header in needed):
            return layout
    return None


def fits(header: str, name: str, keys: frozenset[str]) -> bool:
    """Whether a header is one of a field's usual names, and in a unit that suits it."""
    key, unit = split_header(header)
    quantity = quantity_for(name)
    if key not in keys and key + unit not in keys:  # in target_mhz the unit is part of the name
        return False
    if quantity is None:
        return not unit
    if quantity is CLOCK and key in ("gpu", "mem", "memory"):
        return unit in CLOCK.factors  # on its own, memory is more likely a size
    return not unit or unit in quantity.factors


def target_field(target: str) -> tuple[str, str]:
    """The field and the unit that the left side of `--column time_ms=runtime` names."""
    key, unit = split_header(target)
    exact = next((name for name in _TARGETS if key_of(name) == key_of(target)), None)
    latency = f"{target.rpartition('_')[0]}_s"
    name = exact or _TARGET_STEMS.get(key) or (latency if split_latency_column(latency) else None)
    if name is None:
        raise InputError(f"A point has no column {target!r}.", suggest(target, _TARGETS))
    quantity = quantity_for(name)
    if quantity and exact:
        return name, quantity.unit.lower()
    if unit and (quantity is None or unit not in quantity.factors):
        raise InputError(f"--column {target}: {unit!r} is no unit for {name}.", f"Write {name}.")
    return name, unit


def _bind_as_told(sheet: Sheet, binding: Binding, target: str, header: str) -> None:
    name, unit = target_field(target)
    if name in binding.fields:
        raise InputError(f"--column names {name} twice.", "Keep one of them.")
    joined = name == "workload" and header not in sheet.headers
    first, *others = (
        only(sheet, name, columns_called(sheet, part))
        for part in (header.split("+") if joined else [header])
    )
    own_unit = split_header(sheet.headers[first]).unit
    # time_s is only the column's name, but time_ms states a unit.
    if unit and key_of(target) != key_of(name) and quantity_of(own_unit) and own_unit != unit:
        cause = f"--column {target} contradicts the unit in {quoted(sheet.headers[first])}."
        raise sheet.error(None, cause, f"Write {name} to go by the header, or correct the header.")
    if name == "time_s" and rate_named(sheet.headers[first]):
        raise sheet.error(
            None,
            f"{quoted(sheet.headers[first])} is a rate, not a time.",
            f"Write {column_option('throughput', sheet.headers[first])}.",
        )
    if name == "time_s" and (per_unit := unit_time_named(sheet.headers[first])):
        own_unit = per_unit.unit
    binding.fields[name] = Bound(first, own_unit if quantity_of(own_unit) else unit)
    binding.name_parts += others
    binding.told.add(name)


def columns_called(sheet: Sheet, header: str) -> list[int]:
    """The columns that a user means by a header: exactly, in any case, or without its unit."""
    for matches in (
        [i for i, each in enumerate(sheet.headers) if each == header],
        [i for i, each in enumerate(sheet.headers) if key_of(each) == key_of(header)],
        _columns_like(sheet, header),
    ):
        if matches:
            return matches
    raise sheet.error(None, f"there is no column {quoted(header)}.", suggest(header, sheet.headers))


def _columns_like(sheet: Sheet, header: str) -> list[int]:
    key = split_header(header).key
    return [i for i, each in enumerate(sheet.headers) if split_header(each).key == key]


def _bind_by_units(sheet: Sheet, binding: Binding) -> None:
    """What no name has supplied is the only column in a unit that suits it: `Dauer [ms]`."""
    bound = binding.fields.keys()
    wanted = [] if bound & set(KNOBS) else ["core_mhz"]
    wanted += [] if bound >= {"power_w", "energy_j"} else ["time_s"]
    wanted += [] if bound & {"power_w", "energy_j"} else ["power_w", "energy_j"]
    used = binding.used
    if "throughput" in bound or any(map(rate_named, sheet.headers)):
        used |= {i for i, header in enumerate(sheet.headers) if latency_named(header)}
    units = {i: telling_unit(header) for i, header in enumerate(sheet.headers) if i not in used}
    for name in wanted:
        matches = [i for i, unit in units.items() if unit in QUANTITIES[name].factors]
        if len(matches) == 1:
            _take(sheet, binding, name, matches)


def _bind_layout(sheet: Sheet, binding: Binding, layout: Layout) -> None:
    binding.layout, binding.per = layout.name, layout.per
    if not layout.required.keys() & set(KNOBS):  # a log of some library, to which users add theirs
        _bind_requested(sheet, binding)
        for knob in KNOBS:
            _take(sheet, binding, knob, named(sheet, knob, ALIASES[knob]))
    if "workload" not in binding.fields:
        _take(sheet, binding, "workload", _columns_like(sheet, layout.workload))
        binding.name_parts = [i for part in layout.name_parts for i in _columns_like(sheet, part)]
        binding.qualifiers = [i for part in layout.qualifiers for i in _columns_like(sheet, part)]
    for name, header in {**layout.required, **layout.optional}.items():
        _take(sheet, binding, name, _columns_like(sheet, header), split_header(header).unit)
    for name in ("trial_id", "gpu_uuid", "gpu_model", "node", "is_default"):
        _take(sheet, binding, name, [i for i, each in enumerate(sheet.headers) if each == name])


def _take(sheet: Sheet, binding: Binding, name: str, matches: list[int], unit: str = "") -> None:
    matches = [column for column in matches if column not in binding.used]
    if matches and name not in binding.fields:
        column = only(sheet, name, matches)
        key, own_unit = split_header(sheet.headers[column])
        if name == "time_s" and (per_unit := unit_time_named(sheet.headers[column])):
            own_unit = per_unit.unit
        binding.fields[name] = Bound(
            column, own_unit or unit or (key if key in _UNIT_WORDS else "")
        )


def only(sheet: Sheet, name: str, matches: list[int]) -> int:
    first = matches[0]
    for other in matches[1:]:
        if sheet.columns[other] != sheet.columns[first]:
            one, two = sheet.headers[first], sheet.headers[other]
            choose = f"Choose one: run `wattsweep import` with {column_option(name, one)}."
            raise sheet.error(
                None,
                f"both {quoted(one)} and {quoted(two)} could be {name}, and they differ.",
                "Rename or remove one of them." if one == two else choose,
            )
    return first
