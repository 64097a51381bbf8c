"""Adds the jobs up into measured and projected savings, in all and by group."""

import math
from collections.abc import Iterator
from datetime import UTC, datetime

import numpy as np

from wattsweep_analysis.savings.jobs import Floats, Ints, Jobs, codes, jobs_of
from wattsweep_analysis.savings.ratio import Ratio, default_over_profile
from wattsweep_analysis.savings.reading import Ledgers
from wattsweep_analysis.savings.result import Basis, Figure, Rates, Saved, Savings, SavingsRow
from wattsweep_core.quantities import counted

# Each is part of what makes a kind, so that no kind is split among groups.
GROUPINGS = {
    "profile": "profile",
    "account": "account",
    "namespace": "namespace",
    "partition": "partition",
    "user": "user_name",
}
_JOULES_PER_KWH = 3.6e6
_LAST_TIME_S = 2.5e11  # datetime's years end soon after


def build_savings(ledgers: Ledgers, by: str, rates: Rates, since_s: float = -math.inf) -> Savings:
    jobs = jobs_of(ledgers.rows, since_s, rates.host_w_per_gpu)
    # For each job, what its profile did to all jobs that could be compared: value, low and high.
    ratios = np.full((len(jobs.kind), 3), np.nan)
    for _, members in _groups(jobs, "profile"):
        ratios[members] = _ratio(jobs, members, jobs.energy_j) or np.nan
    rows = [_row(name, jobs, own, ratios, rates) for name, own in _groups(jobs, GROUPINGS[by])]
    first_s, last_s = np.clip([jobs.start_s.min(), jobs.end_s.max()], 0, _LAST_TIME_S)
    return Savings(
        total=_row(None, jobs, np.arange(len(jobs.kind)), ratios, rates),
        by=by,
        rows=tuple(sorted(rows, key=lambda row: row.used_kwh, reverse=True)),
        first_start=datetime.fromtimestamp(first_s, UTC),
        last_end=datetime.fromtimestamp(last_s, UTC),
        nodes=len(ledgers.rows["node"].unique()),
        rates=rates,
        notes=tuple(_notes(jobs)),
        unread=ledgers.unread,
    )


def _groups(jobs: Jobs, column: str) -> Iterator[tuple[str | None, Ints]]:
    group, names = codes(jobs.first_rows[column])
    members = np.split(np.argsort(group, kind="stable"), np.cumsum(np.bincount(group))[:-1])
    return zip(names.to_pylist(), members, strict=True)


def _ratio(jobs: Jobs, members: Ints, amount: Floats) -> Ratio | None:
    own = members[jobs.is_compared[members]]
    return default_over_profile(amount[own], jobs.kind[own], jobs.drew_profile[own])


def _row(name: str | None, jobs: Jobs, members: Ints, ratios: Floats, rates: Rates) -> SavingsRow:
    energy, time = (_ratio(jobs, members, amount) for amount in (jobs.energy_j, jobs.gpu_s))
    measured = projected = None
    others = members[(jobs.applied_j[members] > 0) & ~np.isnan(ratios[members, 0])]
    if energy:
        own = members[jobs.is_compared[members] & jobs.drew_profile[members]]
        measured = _saved(len(own), (np.array(energy) - 1) * jobs.energy_j[own].sum(), rates)
        others = others[~jobs.is_compared[others]]
    if len(others):
        projected = _saved(len(others), jobs.applied_j[others] @ (ratios[others] - 1), rates)
    otherwise = Basis.PROJECTED if projected else Basis.TOO_LITTLE_DATA
    slowdown = None
    if energy and time:
        slowdown = Figure(1 / time.value - 1, 1 / time.high - 1, 1 / time.low - 1)
    return SavingsRow(
        name=name,
        basis=Basis.MEASURED if measured else otherwise,
        jobs=len(members),
        profile_jobs=int(jobs.drew_profile[members].sum()),
        default_jobs=int(jobs.drew_default[members].sum()),
        used_kwh=float(jobs.energy_j[members].sum()) * rates.pue / _JOULES_PER_KWH,
        energy_saving=Figure(*(1 - 1 / each for each in energy)) if energy else None,
        slowdown=slowdown,
        measured=measured,
        projected=projected,
    )


def _saved(count: int, saved_j: Floats, rates: Rates) -> Saved:
    energy_kwh = Figure(*saved_j.tolist()).times(rates.pue / _JOULES_PER_KWH)
    return Saved(
        jobs=count,
        energy_kwh=energy_kwh,
        money=energy_kwh.times(rates.price_per_kwh),
        co2_kg=energy_kwh.times(rates.co2_g_per_kwh / 1000),
    )


def _notes(jobs: Jobs) -> Iterator[str]:
    if count := int((~jobs.drew_profile & ~jobs.drew_default).sum()):
        yield f"{counted(count, 'job')} opted out, or had no profile."
    if count := int((jobs.drew_profile & ~jobs.is_applied).sum()):
        yield (
            f"The profile could not be set for {counted(count, 'job')}. Such a job counts as on "
            "the profile, so that the draw stays fair; the ledger's notes say what went wrong."
        )
    if count := int(jobs.lacks_energy.sum()):
        yield f"The energy of {counted(count, 'job')} is not known in full."
    if jobs.timed_out.any() and jobs.drew_profile.any() and jobs.drew_default.any():
        on, off = (jobs.timed_out[side].mean() for side in (jobs.drew_profile, jobs.drew_default))
        yield (
            f"{on:.1%} of the jobs on a profile reached their time limit, and {off:.1%} at the "
            "default. Work that they lost is in no figure."
        )
