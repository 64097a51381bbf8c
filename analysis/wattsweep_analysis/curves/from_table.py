"""The curves of a large table, straight from its columns.

An object for each row would take minutes and gigabytes. This gives the same curves as `curve_of`
for plain rows: each a trial of its own, on one GPU, with no interval. Other workloads are left
to `curve_of`.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from wattsweep_analysis.curves.curve import Curve, curve_of, split_by_curve
from wattsweep_analysis.curves.estimate import scatter_margin
from wattsweep_analysis.curves.points import CurvePoint, Estimates, Floats, PointArrays, known
from wattsweep_analysis.curves.trials import Trial, trials_of
from wattsweep_core.flags import DISQUALIFYING, Flag
from wattsweep_core.latency import split_latency_column
from wattsweep_core.point import Status
from wattsweep_core.schema import points_from_arrow
from wattsweep_core.setting import Knob, Setting

Rows = NDArray[np.intp]

# A row that has one of these is not plain.
_BEYOND_PLAIN = (
    *("time_s_low", "power_w_low", "energy_j_low", "host_power_w", "host_energy_j"),
    *("phase", "job_phase", "search_round", "requests_per_s"),
)
_ALIKE_IN_A_CURVE = ("source", "per", "gpu_uuid", "node")
_AVERAGED = ("achieved_core_mhz", "achieved_mem_mhz", "enforced_power_limit_w")
_FLAG_BITS = {flag: 1 << place for place, flag in enumerate(Flag)}


def curves_of_table(table: pa.Table, baseline: Setting | None) -> list[tuple[list[Trial], Curve]]:
    """Each curve, with its trials; or, if it is plain, with its default's and the unusable ones."""
    columns = _Columns(table)
    plain, others = [], []
    for rows in columns.rows_by_curve():
        if found := columns.plain_curve(rows, baseline):
            plain.append(found)
        else:
            others.append(rows)
    curves = []
    # The name, notes and default of a plain curve come the usual way, from those few rows.
    few = iter(points_from_arrow(_take(table, [rows for rows, _ in plain])))
    for rows, arrays in plain:
        trials = trials_of([next(few) for _ in rows])
        curves.append((trials, curve_of(trials, baseline, arrays)))
    split = split_by_curve(trials_of(points_from_arrow(_take(table, list(map(np.sort, others))))))
    return curves + [(trials, curve_of(trials, baseline)) for trials in split]


def _take(table: pa.Table, parts: list[Rows]) -> pa.Table:
    return table.take(np.concatenate(parts)) if parts else table.slice(0, 0)


class _Columns:
    def __init__(self, table: pa.Table) -> None:
        self._table = table
        self._knobs = np.column_stack([self._numbers(knob.value) for knob in Knob])
        self._log_time, self._log_energy = (
            np.log(self._positive(name)) for name in ("time_s", "energy_j")
        )
        self._averaged = {
            name: self._positive(name) for name in _AVERAGED if self._has_values(name)
        }
        self._is_marked = self._truths(table["is_default"])
        self._is_dated = self._truths(table["started_at"].is_valid())
        self._flags = self._flag_bits()
        disqualifying = sum(_FLAG_BITS[flag] for flag in DISQUALIFYING)
        is_ok = self._truths(pc.equal(table["status"], Status.OK.value))
        self._is_usable = is_ok & ~np.isnan(self._log_time) & (self._flags & disqualifying == 0)
        self._kinds = self._codes(*_ALIKE_IN_A_CURVE)
        self._is_plain = self._plain_rows()

    def rows_by_curve(self) -> Iterator[Rows]:
        """Each by rising setting."""
        curves = self._codes("workload", "gpu_model")
        order = np.lexsort((*np.nan_to_num(self._knobs, nan=np.inf).T[::-1], curves))
        edges = np.flatnonzero(np.diff(curves[order], prepend=-1, append=-1))
        return (order[start:end] for start, end in pairwise(edges))

    def plain_curve(self, rows: Rows, baseline: Setting | None) -> tuple[Rows, PointArrays] | None:
        """The rows of its default and its unusable ones, and its points. None unless plain."""
        usable = rows[self._is_usable[rows]]
        if not (len(usable) and self._is_plain[rows].all()) or np.ptp(self._kinds[usable]):
            return None
        if (default := self._default_among(rows, baseline)) is None:
            return None
        settings = np.fmax(self._knobs[usable], -1.0)
        is_first = np.append(True, (settings[1:] != settings[:-1]).any(axis=1))
        if not is_first.all() and self._is_dated[usable].any():
            return None  # the default may have drifted
        starts = np.flatnonzero(is_first)
        default_row = int(is_first[: int(np.argmax(usable == default)) + 1].sum()) - 1
        counts = np.diff(starts, append=len(usable))
        time_s, time = _ratios(self._log_time[usable], starts, counts, default_row)
        energy_j, energy = _ratios(self._log_energy[usable], starts, counts, default_row)
        figures = _Figures(
            self._knobs[usable[starts]],
            time_s,
            energy_j,
            counts,
            np.bitwise_or.reduceat(self._flags[usable], starts),
            {name: _means(values[usable], starts) for name, values in self._averaged.items()},
        )
        arrays = PointArrays(
            knobs=figures.knobs,
            default_row=default_row,
            time=time,
            energy=energy,
            limited={"time_s": time_s, "power_w": energy_j / time_s},
            point_at=partial(_point, figures, time, energy, default_row),
        )
        return np.append(default, np.sort(rows[~self._is_usable[rows]])), arrays

    def _default_among(self, rows: Rows, baseline: Setting | None) -> int | None:
        """As `default_setting` finds it."""
        is_candidate = self._is_usable[rows]
        if baseline is not None:
            wanted = np.array([baseline.get(knob) for knob in Knob], dtype=np.float64)
            is_named = ~np.isnan(wanted)
            agrees = (self._knobs[rows][:, is_named] == wanted[is_named]).all(axis=1)
            is_candidate &= agrees & is_named.any()
        elif self._is_marked[rows].any():
            is_candidate = self._is_marked[rows]
        found = rows[is_candidate][-1:]
        return int(found[0]) if self._is_usable[found].any() else None

    def _plain_rows(self) -> NDArray[np.bool_]:
        table = self._table
        is_plain = ~(self._is_usable & np.isnan(self._log_energy))
        is_plain &= self._flags & _FLAG_BITS[Flag.IDLE_GPU] == 0
        for name in table.column_names:
            if (name in _BEYOND_PLAIN or split_latency_column(name)) and self._has_values(name):
                is_plain &= self._truths(table[name].is_null())
        trials = self._codes("workload", "trial_id")
        plain: NDArray[np.bool_] = is_plain & (np.bincount(trials)[trials] == 1)
        return plain

    def _has_values(self, name: str) -> bool:
        return bool(self._table[name].null_count < len(self._table))

    def _numbers(self, name: str) -> Floats:
        return np.asarray(self._table[name].to_numpy(), dtype=np.float64)

    def _positive(self, name: str) -> Floats:
        values = self._numbers(name)
        return np.where((values > 0) & (values < math.inf), values, np.nan)

    @staticmethod
    def _truths(column: pa.ChunkedArray) -> NDArray[np.bool_]:
        return np.asarray(column.fill_null(False).to_numpy(), dtype=np.bool_)

    def _codes(self, *names: str) -> Rows:
        """A small number for each row, the same for rows that agree in these columns."""
        codes = np.zeros(len(self._table), np.intp)
        for name in filter(self._has_values, names):
            encoded = self._table[name].combine_chunks().dictionary_encode(null_encoding="encode")
            joined = codes * len(encoded.dictionary) + encoded.indices.to_numpy()
            codes = np.unique(joined, return_inverse=True)[1]
        return codes

    def _flag_bits(self) -> NDArray[np.int64]:
        flags = self._table["flags"].combine_chunks()
        places = pc.index_in(pc.list_flatten(flags), pa.array([flag.value for flag in Flag]))
        bits = np.zeros(len(flags), np.int64)
        rows = pc.list_parent_indices(flags).to_numpy()
        np.bitwise_or.at(bits, rows, 1 << places.to_numpy().astype(np.int64))
        return bits


def _ratios(logs: Floats, starts: Rows, counts: Rows, default: int) -> tuple[Floats, Estimates]:
    """The geometric mean of each setting's repeats, and its ratio to the default's."""
    means = np.add.reduceat(logs, starts) / counts
    residuals = logs - np.repeat(means, counts)
    scatter = scatter_margin(float(residuals @ residuals), len(logs) - len(starts))
    margins = (math.nan if scatter is None else scatter) * np.sqrt(1 / counts + 1 / counts[default])
    margins[default] = np.nan
    return np.exp(means), Estimates(np.exp(means - means[default]), margins)


def _means(values: Floats, starts: Rows) -> Floats:
    counts = np.add.reduceat(~np.isnan(values), starts, dtype=np.float64)
    means: Floats = np.add.reduceat(np.fmax(values, 0), starts) / np.where(counts, counts, np.nan)
    return means


@dataclass(frozen=True)
class _Figures:
    """Of each setting of one curve."""

    knobs: Floats
    time_s: Floats
    energy_j: Floats
    trials: Rows
    flags: NDArray[np.int64]
    averaged: dict[str, Floats]


def _point(of: _Figures, time: Estimates, energy: Estimates, default: int, row: int) -> CurvePoint:
    core_mhz, mem_mhz, limit_w = map(known, of.knobs[row].tolist())
    time_s, energy_j, bits = float(of.time_s[row]), float(of.energy_j[row]), int(of.flags[row])
    core, mem, limit = (
        known(of.averaged[name][row]) if name in of.averaged else None for name in _AVERAGED
    )
    return CurvePoint(
        setting=Setting(_whole(core_mhz), _whole(mem_mhz), limit_w),
        is_default=row == default,
        time_ratio=time.at(row),
        energy_ratio=energy.at(row),
        time_s=time_s,
        energy_j=energy_j,
        power_w=energy_j / time_s,
        gpu_power_w=energy_j / time_s,
        achieved_core_mhz=core,
        achieved_mem_mhz=mem,
        enforced_power_limit_w=limit,
        flags=tuple(sorted(flag for flag, bit in _FLAG_BITS.items() if bits & bit)) if bits else (),
        trials=int(of.trials[row]),
    )


def _whole(clock_mhz: float | None) -> int | None:
    return None if clock_mhz is None else int(clock_mhz)
