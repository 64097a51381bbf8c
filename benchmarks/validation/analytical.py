"""Wang and Chu's equations with counters from each row, against their own script's output."""

import csv
from typing import NamedTuple

import numpy as np

from benchmarks.validation.rows import observe_each_row
from benchmarks.validation.tables import COUNTER_SWEEPS, header, public, row, verdict
from wattsweep_analysis.models.analytical.constants import BUILT_IN
from wattsweep_analysis.models.analytical.model import Kernels, Round, candidates
from wattsweep_analysis.models.loading import load_sweeps
from wattsweep_analysis.models.model import held_out_errors, mape, splits
from wattsweep_analysis.models.signals import Counters

GPU_OF_TABLE = {"gtx980-low": "gtx980", "gtx980-high": "gtx980", "p100": "p100", "v100": "v100"}
# The MAPE of the authors' script: on 20 kernels with its rules, and on all without.
_PUBLISHED = {
    "gtx980-low": (3.85, 13.10),
    "gtx980-high": (10.78, 20.16),
    "p100": (8.82, 18.18),
    "v100": (8.83, 21.30),
}


class PerRow(NamedTuple):
    """Both in percent."""

    largest_difference: float  # from the authors' predictions
    mape: float  # against the measurements


def lines():
    yield header(
        *("Table", "Published: 20 kernels, with rules", "Their script: all, no rules"),
        *("Ours: counters per row", "Largest difference from their script"),
        *("One profile, their constants", "One profile, fitted constants"),
    )
    for name in COUNTER_SWEEPS:
        path = public(f"counters/{name}")
        sweeps = load_sweeps(path).sweeps
        fitted = _from_one_profile(sweeps, None)
        if name not in _PUBLISHED:
            yield row(name, *[None] * 5, fitted)
            continue
        difference, ours = per_row(path, public("expected/analytical-model"))
        matches = f"{difference:.4f} ({verdict('0.01', difference <= 0.01)})"
        theirs = _from_one_profile(sweeps, GPU_OF_TABLE[name])
        yield row(name, *_PUBLISHED[name], ours, matches, theirs, fitted)


def _from_one_profile(sweeps, constants):
    """Each kernel is held out in turn: `model evaluate`, without the cost of its intervals."""
    [way] = candidates(sweeps, constants).values()
    folds = list(splits(sweeps, len(sweeps.observations)))
    return mape(held_out_errors(way, sweeps, folds).log_time)


def per_row(table_path, expected_path):
    rows = observe_each_row(table_path)
    counters, gpu = Counters(rows), BUILT_IN[GPU_OF_TABLE[table_path.stem]]
    core_mhz = np.array([[r.setting.core_mhz] for r in rows])
    mem_mhz = np.array([[r.setting.mem_mhz] for r in rows])
    cycles = Round(Kernels.of(counters), gpu, core_mhz, mem_mhz).cycles
    times_s = cycles * counters.rounds(gpu.sm_count) / (core_mhz * 1e6)
    row_at = {(r.workload, r.setting.core_mhz, r.setting.mem_mhz): i for i, r in enumerate(rows)}
    differences = []
    with expected_path.open(newline="") as file:
        for theirs in csv.DictReader(file):
            if theirs["table"] == table_path.stem:
                at = row_at[theirs["workload"], int(theirs["core_mhz"]), int(theirs["mem_mhz"])]
                differences.append(cycles[at, 0] / float(theirs["predicted_cycles_per_round"]) - 1)
    errors = times_s[:, 0] / [r.time_s for r in rows] - 1
    return PerRow(100 * np.abs(differences).max(), 100 * np.abs(errors).mean())
