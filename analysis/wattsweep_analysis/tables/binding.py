"""Decides which of a sheet's columns is which column of a point."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from wattsweep_analysis.tables.fields import (
    ALIASES,
    KNOBS,
    LAYOUTS,
    QUANTITIES,
    RESULTS,
    VAGUE_WORKLOAD_NAMES,
    Layout,
    telling_unit,
)
from wattsweep_analysis.tables.sheet import Sheet, quoted
from wattsweep_analysis.tables.units import CLOCK, key_of, quantity_of, split_header
from wattsweep_core.errors import InputError
from wattsweep_core.schema import POINT_SCHEMA
from wattsweep_core.suggestions import suggest

OWN_LAYOUT = "wattsweep"
GENERIC_LAYOUT = "generic"

_OWN_NAMES = {key_of(name): name for name in POINT_SCHEMA.names}
_OWN_STEMS = {split_header(name).key: name for name in POINT_SCHEMA.names}
_KNOWN_KEYS = frozenset(_OWN_STEMS).union(
    ("metric", "unit", "powerdraw", "timestamp"),
    VAGUE_WORKLOAD_NAMES,
    *ALIASES.values(),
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
    for name in POINT_SCHEMA.names:
        unit = QUANTITIES[name].unit.lower() if name in QUANTITIES else ""
        _take(sheet, binding, name, [i for i, own in enumerate(own_names) if own == name], unit)
    binding.is_verbatim = {"trial_id", "source"} <= binding.fields.keys()
    named_as_ours = len(binding.fields)
    for name, keys in (*ALIASES.items(), ("workload", VAGUE_WORKLOAD_NAMES)):
        matches = [i for i, header in enumerate(sheet.headers) if fits(header, name, keys)]
        if name in (*KNOBS, *RESULTS):
            _take(sheet, binding, name, matches)
        elif name not in binding.fields:
            _take(sheet, binding, name, matches[:1])
            if name == "workload":  # such as both application and kernel
                binding.qualifiers = matches[1:]
    _bind_by_units(sheet, binding)
    if len(binding.fields) > named_as_ours:
        binding.layout = GENERIC_LAYOUT
    return binding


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
    quantity = QUANTITIES.get(name)
    if key not in keys:
        return False
    if quantity is None:
        return not unit
    if quantity is CLOCK and key in ("gpu", "mem", "memory"):
        return unit in CLOCK.factors  # on its own, memory is more likely a size
    return not unit or unit in quantity.factors


def target_field(target: str) -> tuple[str, str]:
    """The field and the unit that the left side of `--column time_ms=runtime` names."""
    key, unit = split_header(target)
    name = _OWN_NAMES.get(key_of(target)) or _OWN_STEMS.get(key)
    if name is None:
        raise InputError(f"A point has no column {target!r}.", suggest(target, POINT_SCHEMA.names))
    quantity = QUANTITIES.get(name)
    if quantity and key_of(target) in _OWN_NAMES:
        return name, quantity.unit.lower()
    if unit and (quantity is None or unit not in quantity.factors):
        raise InputError(f"--column {target}: {unit!r} is no unit for {name}.", f"Write {name}.")
    return name, unit


def _bind_as_told(sheet: Sheet, binding: Binding, target: str, header: str) -> None:
    name, unit = target_field(target)
    if name in binding.fields:
        raise InputError(f"--column names {name} twice.", "Keep one of them.")
    joined = name == "workload" and header not in sheet.headers
    first, *others = (_column(sheet, part) for part in (header.split("+") if joined else [header]))
    own_unit = split_header(sheet.headers[first]).unit
    # time_s is only the column's name, but time_ms states a unit.
    if unit and key_of(target) not in _OWN_NAMES and quantity_of(own_unit) and own_unit != unit:
        cause = f"--column {target} contradicts the unit in {quoted(sheet.headers[first])}."
        raise sheet.error(None, cause, f"Write {name} to go by the header, or correct the header.")
    binding.fields[name] = Bound(first, own_unit if quantity_of(own_unit) else unit)
    binding.name_parts += others


def _column(sheet: Sheet, header: str) -> int:
    for matches in (
        [i for i, each in enumerate(sheet.headers) if each == header],
        [i for i, each in enumerate(sheet.headers) if key_of(each) == key_of(header)],
        _columns_like(sheet, header),
    ):
        if matches:
            return _only(sheet, header, matches)
    raise sheet.error(None, f"there is no column {quoted(header)}.", suggest(header, sheet.headers))


def _columns_like(sheet: Sheet, header: str) -> list[int]:
    key = split_header(header).key
    return [i for i, each in enumerate(sheet.headers) if split_header(each).key == key]


def _bind_by_units(sheet: Sheet, binding: Binding) -> None:
    """What no name has supplied is the only column in a unit that suits it: `Dauer [ms]`."""
    named = binding.fields.keys()
    wanted = [] if named & set(KNOBS) else ["core_mhz"]
    wanted += [] if named >= {"power_w", "energy_j"} else ["time_s"]
    wanted += [] if named & {"power_w", "energy_j"} else ["power_w", "energy_j"]
    used = binding.used
    units = {i: telling_unit(header) for i, header in enumerate(sheet.headers) if i not in used}
    for name in wanted:
        matches = [i for i, unit in units.items() if unit in QUANTITIES[name].factors]
        if len(matches) == 1:
            _take(sheet, binding, name, matches)


def _bind_layout(sheet: Sheet, binding: Binding, layout: Layout) -> None:
    binding.layout, binding.per = layout.name, layout.per
    if "workload" not in binding.fields:
        _take(sheet, binding, "workload", _columns_like(sheet, layout.workload))
        binding.name_parts = [i for part in layout.name_parts for i in _columns_like(sheet, part)]
        binding.qualifiers = [i for part in layout.qualifiers for i in _columns_like(sheet, part)]
    for name, header in {**layout.required, **layout.optional}.items():
        _take(sheet, binding, name, _columns_like(sheet, header), split_header(header).unit)
    for name in ("gpu_uuid", "gpu_model", "node", "is_default"):
        _take(sheet, binding, name, [i for i, each in enumerate(sheet.headers) if each == name])


def _take(sheet: Sheet, binding: Binding, name: str, matches: list[int], unit: str = "") -> None:
    matches = [column for column in matches if column not in binding.used]
    if matches and name not in binding.fields:
        column = _only(sheet, name, matches)
        key, own_unit = split_header(sheet.headers[column])
        binding.fields[name] = Bound(
            column, own_unit or unit or (key if key in _UNIT_WORDS else "")
        )


def _only(sheet: Sheet, name: str, matches: list[int]) -> int:
    first = matches[0]
    for other in matches[1:]:
        if sheet.columns[other] != sheet.columns[first]:
            one, two = sheet.headers[first], sheet.headers[other]
            choose = f'Choose with `wattsweep import --column "{name}={one}"`.'
            raise sheet.error(
                None,
                f"both {quoted(one)} and {quoted(two)} could be {name}, and they differ.",
                "Rename or remove one of them." if one == two else choose,
            )
    return first
