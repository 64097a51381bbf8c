"""Joins a ledger's rows into jobs, and the jobs into kinds within which they are alike."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from wattsweep_core.errors import InputError
from wattsweep_core.ledger import Assigned, Outcome

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Bools = NDArray[np.bool_]

# All of it is settled before the draw. With the name and the number of GPUs, it makes a kind.
_KIND = ("cluster", "partition", "namespace", "account", "user_name", "gpu_model", "profile")
_NUMBER_AT_THE_END = r"[-_.\d]+$"
# A slower job reaches its time limit sooner, which leaves the profile the shorter ones.
_MOST_TIMEOUTS = 0.01
# Jobs that take the same time whatever they drew may stop on a timer, with less work done.
_TIMER_SCATTER, _FEWEST_ON_A_TIMER = 0.005, 5


@dataclass(frozen=True)
class Jobs:
    """One entry for each job."""

    first_rows: pa.Table
    kind: Ints
    energy_j: Floats  # of its rows that have a figure
    applied_j: Floats  # of those on which the profile was in force
    gpu_s: Floats
    start_s: Floats
    end_s: Floats
    drew_profile: Bools
    drew_default: Bools
    is_applied: Bools
    timed_out: Bools
    lacks_energy: Bools
    is_compared: Bools


def codes(column: pa.ChunkedArray) -> tuple[Ints, pa.Array]:
    """A number for each value, null included, and the values."""
    encoded = pc.dictionary_encode(column, null_encoding="encode").combine_chunks()
    return encoded.indices.to_numpy().astype(np.int64), encoded.dictionary


def jobs_of(rows: pa.Table, since_s: float, host_w_per_gpu: float) -> Jobs:
    if not len(rows):
        raise InputError("The ledgers hold no job.", "A job is added when it has ended.")
    rows = _without_copies(rows)
    job = _joint_codes([codes(rows[name])[0] for name in ("scheduler", "cluster", "job_id")])
    start_s = rows["start_time"].cast(pa.int64()).to_numpy() / 1000
    end_s = np.full(job.max() + 1, -np.inf)
    np.maximum.at(end_s, job, start_s + np.nan_to_num(_amounts(rows["time_s"])))
    if not (is_recent := end_s >= since_s).any():
        raise InputError("The ledgers hold no job from that time.", "Give an earlier --since.")
    if not is_recent.all():  # whole jobs, never some of their nodes
        return jobs_of(rows.filter(is_recent[job]), since_s, host_w_per_gpu)

    def total(values: Floats | Bools) -> Floats:
        return np.bincount(job, np.nan_to_num(values), len(end_s)).astype(np.float64)

    def rows_with(name: str, value: object) -> Floats:
        return total(pc.equal(rows[name], value).fill_null(False).to_numpy())

    first = np.zeros(len(end_s), np.int64)
    first[job[::-1]] = np.arange(len(job))[::-1]
    first_rows, gpus = rows.take(first), np.bincount(job, minlength=len(end_s))
    time_s = _amounts(rows["time_s"])
    energy_j = _amounts(rows["energy_j"]) + host_w_per_gpu * time_s
    name = pc.replace_substring_regex(first_rows["job_name"], _NUMBER_AT_THE_END, "")
    traits = [name, first_rows["chance"], *(first_rows[column] for column in _KIND)]
    kind = _joint_codes([gpus, *(codes(trait)[0] for trait in traits)])

    drew_profile = rows_with("assigned", Assigned.PROFILE.value) == gpus
    drew_default = rows_with("assigned", Assigned.DEFAULT.value) == gpus
    timed_out = rows_with("outcome", Outcome.TIMEOUT.value) > 0
    lacks_energy = total(np.isnan(energy_j)) > 0
    is_whole = (rows_with("outcome", Outcome.COMPLETED.value) == gpus) & ~lacks_energy
    is_sound_kind = (
        (np.bincount(kind, is_whole & drew_profile) > 0)
        & (np.bincount(kind, is_whole & drew_default) > 0)
        & (np.bincount(kind, timed_out) <= _MOST_TIMEOUTS * np.bincount(kind))
        & ~_take_the_same_time(kind, total(time_s), is_whole)
    )
    applied = rows["applied"].to_numpy()
    return Jobs(
        first_rows=first_rows,
        kind=kind,
        energy_j=total(energy_j),
        applied_j=total(energy_j * applied),
        gpu_s=total(time_s),
        start_s=start_s[first],
        end_s=end_s,
        drew_profile=drew_profile,
        drew_default=drew_default,
        is_applied=total(applied) == gpus,
        timed_out=timed_out,
        lacks_energy=lacks_energy,
        is_compared=is_whole & (drew_profile | drew_default) & is_sound_kind[kind],
    )


def _take_the_same_time(kind: Ints, gpu_s: Floats, is_whole: Bools) -> Bools:
    """For each kind, whether its completed jobs do."""
    count, sum_s, squares = (np.bincount(kind, is_whole * gpu_s**power) for power in (0, 1, 2))
    is_even = count * squares <= sum_s**2 * (1 + _TIMER_SCATTER**2)
    return is_even & (count >= _FEWEST_ON_A_TIMER)


def _without_copies(rows: pa.Table) -> pa.Table:
    """A ledger may be given twice, or beside an older copy. A GPU starts one job at a time."""
    key = _joint_codes([codes(rows[name])[0] for name in ("gpu_uuid", "start_time")])
    if key.max() + 1 == len(key):
        return rows
    return rows.take(np.unique(key, return_index=True)[1])


def _joint_codes(columns: list[Ints]) -> Ints:
    joint = columns[0]
    for column in columns[1:]:
        joint = codes(pa.chunked_array([joint * (column.max() + 1) + column]))[0]
    return joint


def _amounts(column: pa.ChunkedArray) -> Floats:
    """NaN for what is unknown, or impossible."""
    values = column.to_numpy()
    return np.where((values >= 0) & (values < 1e18), values, np.nan)
