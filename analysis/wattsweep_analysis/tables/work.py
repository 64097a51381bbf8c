"""Makes time and energy those of the same work in every row.

Many benchmarks run each setting for a fixed time and count what got done. That time says nothing
about speed, so such rows are turned into the time and energy of one unit of the work.
"""

import re
import shlex
from collections.abc import Callable, Iterator
from typing import Literal, NamedTuple

import numpy as np

from wattsweep_analysis.tables.binding import Binding, Bound, only
from wattsweep_analysis.tables.fields import KNOBS
from wattsweep_analysis.tables.numbers import Floats, NumberReader
from wattsweep_analysis.tables.results import Fields
from wattsweep_analysis.tables.row_groups import Rows, group_ids
from wattsweep_analysis.tables.sheet import Sheet, column_option, quoted
from wattsweep_analysis.tables.units import TIME, quantity_of, split_header
from wattsweep_analysis.tables.values import INDEX_HEADER, read_quantity
from wattsweep_analysis.tables.work_names import (
    Work,
    count_named,
    is_per_unit,
    rate_named,
    unit_time_named,
)
from wattsweep_core.errors import InputError

# Standard deviations of a logarithm, among the rows of a workload.
_SAME_WORK = 0.005
_SAME_TIME = 0.03
_OTHER_WORK = 0.05
_RISES_WITH_SETTING = 0.5  # a correlation
_LEVEL_TIME = 0.01
_FOLLOWS_SETTING = 0.7  # a correlation, for a column whose name tells nothing
_NO_WORK = re.compile(
    "temp|volt|fan|util|clock|clk|freq|power|watt|energy|joule|edp|eff|sav|cycle|activ|std|dev"
    r"|err|co2|emis|cost|stamp|date|start|end$|seed|inde?x|order|(\b|_)(id|m?v|run|trial)$",
    re.I,
)
_SAYS_TOTAL = re.compile("total|elapsed|wall|window|duration", re.I)


class _Evidence(NamedTuple):
    """A column that tells how much work each row did."""

    kind: Literal["unit time", "rate", "count"]
    column: int
    work: Work


def has_rate(sheet: Sheet, binding: Binding) -> bool:
    return "throughput" in binding.fields or any(map(rate_named, sheet.headers))


def per_unit_of_work(
    sheet: Sheet, numbers: NumberReader, binding: Binding, fields: Fields
) -> list[str]:
    """Changes `fields` where the rows did different work, or give only a rate. Returns notes."""
    headers = {name: sheet.headers[bound.column] for name, bound in binding.fields.items()}
    if "time_s" in headers and (own := unit_time_named(headers["time_s"])):
        fields.setdefault("per", [own.noun] * len(sheet.lines))
        return _check_energy_is_per_unit(sheet, binding, headers)
    has_total_energy = "energy_j" in headers and not is_per_unit(headers["energy_j"])
    total_s = fields["time_s"]
    if "time_s" not in headers and has_total_energy:
        total_s = fields["energy_j"] / fields["power_w"]
    total_s = np.where(total_s > 0, total_s, np.nan)
    told = list(_told(sheet, binding))
    found = told or list(_found(sheet, binding))
    is_timed = bool(np.isfinite(total_s).any())
    if not is_timed and "time_s" not in headers:
        found = _only_rate(sheet, binding, found, has_total_energy)
    notes: list[str] = []
    for evidence in found:
        unit_s = _unit_time_s(sheet, numbers, evidence, total_s)
        is_needed = told or not is_timed or ("energy_j" in headers and not has_total_energy)
        rows = _Spreads(fields, total_s, total_s / unit_s)
        if is_needed or rows.did_other_work(evidence, headers.get("time_s", "total")):
            _divide(fields, evidence.work.noun, total_s, unit_s, has_total_energy)
            return [_explain(sheet, evidence, is_timed)]
        if evidence.kind == "count" and (rows.work > _OTHER_WORK).any() and not notes:
            header = sheet.headers[evidence.column]
            notes.append(
                f"{quoted(header)} differs between the rows of a workload, and their times are "
                "compared as they stand. If each is the time of that many, run `wattsweep import` "
                f"with {column_option('work', header)}."
            )
    if "time_s" in headers:
        _check_unknown_work(sheet, numbers, binding, fields, total_s)
    return notes


def _check_unknown_work(
    sheet: Sheet, numbers: NumberReader, binding: Binding, fields: Fields, total_s: Floats
) -> None:
    """Beside a time that never moves, a column of any name that follows the setting may be work."""
    suspects = [
        (column, header)
        for column, header in enumerate(sheet.headers)
        if not (column in binding.used or _NO_WORK.search(header) or INDEX_HEADER.fullmatch(header))
        and quantity_of(split_header(header).unit) in (None, TIME)
    ]
    if not suspects or (_Spreads(fields, total_s, total_s).time > _LEVEL_TIME).any():
        return
    for column, header in suspects:
        try:
            amounts = numbers.read_bare(column)
        except InputError:  # it is left out later, with a note
            continue
        if (np.diff(amounts) == 1).all():  # it numbers the rows
            continue
        rows = _Spreads(fields, total_s, np.where((amounts > 0) & (total_s > 0), amounts, np.nan))
        correlations = rows.correlations()[rows.work > _OTHER_WORK]
        if (correlations > _FOLLOWS_SETTING).any():
            fix = (
                f"If it counts work, run `wattsweep import` with {column_option('work', header)}; "
                f"if it is work a second, with {column_option('throughput', header)}"
            )
        elif (correlations < -_FOLLOWS_SETTING).any():
            fix = (
                "If it is the time of one piece of work, run `wattsweep import` with "
                + column_option("time_s", header)
            )
        else:
            continue
        time = sheet.headers[binding.fields["time_s"].column]
        raise sheet.error(
            None,
            f"{quoted(time)} is the same at every setting, as a fixed measuring window is, while "
            f"{quoted(header)} changes with the setting.",
            f"{fix}; if it says nothing of the speed, with --ignore {shlex.quote(header)}.",
        )


def _told(sheet: Sheet, binding: Binding) -> Iterator[_Evidence]:
    for column in binding.columns("throughput"):
        yield _Evidence("rate", column, rate_named(sheet.headers[column]) or Work("unit of work"))
    for column in binding.columns("work"):
        yield _Evidence("count", column, count_named(sheet.headers[column]) or Work("unit of work"))


def _found(sheet: Sheet, binding: Binding) -> Iterator[_Evidence]:
    """The plainest evidence comes first."""
    taken = binding.used - set(binding.columns("iterations", "requests_per_s"))
    kinds: dict[Literal["unit time", "rate", "count"], Callable[[str], Work | None]] = {
        "unit time": unit_time_named,
        "rate": rate_named,
        "count": count_named,
    }
    for kind, named in kinds.items():
        for column, header in enumerate(sheet.headers):
            if column not in taken and (work := named(header)):
                yield _Evidence(kind, column, work)


def _only_rate(
    sheet: Sheet, binding: Binding, found: list[_Evidence], has_total_energy: bool
) -> list[_Evidence]:
    rates = {each.column: each for each in found if each.kind == "rate"}
    if rates and has_total_energy:
        header = sheet.headers[binding.fields["energy_j"].column]
        raise sheet.error(
            None,
            f"there is a rate, but nothing says for how much work {quoted(header)} is.",
            "Add the time or the power, or name the column like energy_per_token_j.",
        )
    return [rates[only(sheet, "throughput", list(rates))]] if rates else []


def _check_energy_is_per_unit(sheet: Sheet, binding: Binding, headers: dict[str, str]) -> list[str]:
    energy = headers.get("energy_j", "")
    if "power_w" not in headers and "total" in energy.lower() and not is_per_unit(energy):
        raise sheet.error(
            None,
            f"{quoted(headers['time_s'])} is for one unit of work, and {quoted(energy)} for all.",
            "Add the total time or the power, or name the column like energy_per_step_j.",
        )
    return []


def _unit_time_s(
    sheet: Sheet, numbers: NumberReader, evidence: _Evidence, total_s: Floats
) -> Floats:
    if evidence.kind == "unit time":
        bound = Bound(evidence.column, evidence.work.unit)
        unit_s = read_quantity(sheet, numbers, "time_s", bound)
    elif evidence.kind == "rate":
        unit_s = evidence.work.period_s / numbers.read_bare(evidence.column)
    else:
        unit_s = total_s / numbers.read_bare(evidence.column)
    return np.where(np.isfinite(unit_s) & (unit_s > 0), unit_s, np.nan)


class _Spreads:
    """How far time and work vary among the rows of each workload."""

    def __init__(self, fields: Fields, total_s: Floats, amounts: Floats) -> None:
        known = np.isfinite(amounts)
        names = ("workload", "gpu_model")
        self._ids: Rows = group_ids(*(fields[name] for name in names if name in fields))[known]
        self._log_work, log_time = np.log(amounts[known]), np.log(total_s[known])
        self._log_setting = np.nansum([np.log(fields[knob][known]) for knob in KNOBS], axis=0)
        self.work, self.time = self._spread(self._log_work), self._spread(log_time)
        self.unit_time = self._spread(log_time - self._log_work)

    def did_other_work(self, evidence: _Evidence, time_header: str) -> bool:
        """A time that is already that of one unit must not be divided again."""
        is_window = (self.work > _SAME_WORK) & (self.time < self.work / 2)
        if evidence.kind == "rate":
            return bool(is_window.any())
        differs = self.work > _OTHER_WORK
        if evidence.kind == "unit time":
            return bool((is_window | differs).any())
        rises = self.correlations() > _RISES_WITH_SETTING
        if not _SAYS_TOTAL.search(time_header):
            return bool((is_window & rises).any())
        # A count of samples may be that of the power readings, which follows the time.
        explains_time = differs & (self.unit_time < self.time) & (evidence.work.noun != "sample")
        return bool(((is_window & (rises | (self.time < _SAME_TIME))) | explains_time).any())

    def correlations(self) -> Floats:
        """Of the work and the setting. NaN where either stays the same."""
        together = self._covariance(self._log_work, self._log_setting)
        return together / (self.work * self._spread(self._log_setting))

    def _covariance(self, first: Floats, second: Floats) -> Floats:
        def means(values: Floats) -> Floats:
            return np.asarray(np.bincount(self._ids, values) / np.bincount(self._ids).clip(1))

        return means((first - means(first)[self._ids]) * (second - means(second)[self._ids]))

    def _spread(self, values: Floats) -> Floats:
        return np.sqrt(self._covariance(values, values))


def _divide(
    fields: Fields, noun: str, total_s: Floats, unit_s: Floats, has_total_energy: bool
) -> None:
    amounts = total_s / unit_s
    totals = ["time_s_low", "time_s_high"]
    if has_total_energy:
        totals += ["energy_j", "energy_j_low", "energy_j_high", "host_energy_j"]
    for name in fields.keys() & totals:
        fields[name] = fields[name] / amounts
    fields["time_s"], fields["per"] = unit_s, [noun] * len(unit_s)
    fields.setdefault("window_s", total_s)
    fields.setdefault("iterations", amounts)


def _explain(sheet: Sheet, evidence: _Evidence, is_timed: bool) -> str:
    header, noun = quoted(sheet.headers[evidence.column]), evidence.work.noun
    start = "The rows did different amounts of work, so time" if is_timed else "Time"
    return f"{start} and energy are given for one {noun}, going by {header}."
