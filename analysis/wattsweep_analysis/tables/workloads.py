"""The workload's name in each row."""

from collections import Counter
from collections.abc import Collection
from unicodedata import normalize

from wattsweep_analysis.tables.binding import Binding
from wattsweep_analysis.tables.numbers import NumberReader
from wattsweep_analysis.tables.row_groups import Rows, group_ids, rows_of
from wattsweep_analysis.tables.sheet import Sheet, quoted
from wattsweep_analysis.tables.units import key_of
from wattsweep_analysis.tables.values import texts


def workload_names(sheet: Sheet, numbers: NumberReader, binding: Binding) -> list[str]:
    if "workload" not in binding.fields:
        return [sheet.name] * len(sheet.lines)
    column = binding.fields["workload"].column
    if "" in (names := texts(sheet, column)):
        raise sheet.error(
            names.index(""),
            f"{quoted(sheet.headers[column])} is empty.",
            "Name the workload in every row; merged cells fill only their first.",
        )
    for column in (*binding.name_parts, *binding.qualifiers):
        pairs = list(zip(names, _name_parts(sheet, numbers, column), strict=True))
        variants = Counter(name for name, _ in set(pairs))
        always = column in binding.name_parts
        names = [
            f"{name}/{part}" if part and (always or variants[name] > 1) else name
            for name, part in pairs
        ]
    return names


def _name_parts(sheet: Sheet, numbers: NumberReader, column: int) -> list[str]:
    """A batch size is the same whether it was saved as 1024, 1024.0 or 1,024."""
    parts = texts(sheet, column)
    if not all(part[:1].isdigit() for part in parts) or all(map(str.isdigit, parts)):
        return parts
    values, units = numbers.read(column, whole="," in "".join(parts) or sheet.delimiter == ";")
    if any(units) or not all(isinstance(v, float) and v.is_integer() for v in values):
        return parts
    return [f"{value:.0f}" for value in values]


def folded(name: str) -> str:
    return " ".join(normalize("NFKC", name).casefold().split())


def unify_spellings(names: list[str], settings: Rows, notes: list[str]) -> list[str]:
    """GEMM among rows of gemm is a slip, unless both were measured at the same setting."""
    rows = {names[own[0]]: own for own in rows_of(group_ids(names))}
    usual: dict[str, str] = {}
    renamed = {}
    for name in sorted(rows, key=lambda name: -len(rows[name])):
        first = usual.setdefault(folded(name), name)
        is_slip = first != name and set(settings[rows[first]]).isdisjoint(settings[rows[name]])
        renamed[name] = normalize("NFC", first if is_slip else name)
        if renamed[name] != normalize("NFC", name):
            notes.append(f"Read {quoted(name)} as another spelling of {quoted(first)}.")
    return [renamed[name] for name in names]


_TOTALS = frozenset({"total", "totals", "grandtotal"})
# A kernel may well be called "sum", so these count only in a row without a setting.
_SUMMARIES = _TOTALS | {"sum", "average", "mean", "avg"}


def without_totals(sheet: Sheet, labels: Collection[int], knobs: Collection[int]) -> Sheet:
    """Totals would pass for a workload. `labels` and `knobs` are its and the setting's columns."""
    last = len(sheet.lines) - 1
    totals = set()
    for cells in (sheet.columns[column] for column in {0, *labels, *knobs}):
        words = {cell for cell in set(cells) if not cell[-1:].isdigit()}
        words = {word for word in words if key_of(word) in _SUMMARIES}
        for row in (row for row, cell in enumerate(cells if words else ()) if cell in words):
            setting = "".join(sheet.columns[knob][row] for knob in knobs)
            lacks_setting = knobs and not any(map(str.isdigit, setting))
            is_footer = row == last and key_of(cells[row]) in _TOTALS
            if (lacks_setting or is_footer) and cells.count(cells[row]) == 1 and last > 0:
                totals.add(row)
    if not totals:
        return sheet
    note = f"Left out as a total or a mean of other rows: {sheet.place(sorted(totals))}."
    return sheet.select([row for row in range(last + 1) if row not in totals], note)
