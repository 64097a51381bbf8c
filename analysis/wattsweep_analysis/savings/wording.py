"""The savings in words and cells, the same for the terminal and the page."""

from collections.abc import Iterator

from wattsweep_analysis.savings.ratio import FEWEST_JOBS
from wattsweep_analysis.savings.result import Basis, Figure, Saved, Savings, SavingsRow
from wattsweep_core.quantities import counted, number
from wattsweep_core.text import printable

COLUMNS = ("jobs", "energy saved", "slowdown", "kWh saved", "more kWh, projected")


def amount(value: float) -> str:
    return number(value, coarse=True)


def bounds(figure: Figure) -> str:
    return f"{amount(figure.low)} to {amount(figure.high)}"


def percent_bounds(figure: Figure) -> str:
    return f"{figure.low * 100:z.1f} to {figure.high * 100:z.1f}"


def headline(result: Savings) -> str:
    if (measured := result.total.measured) is None:
        return "There is too little data to tell what was saved."
    energy_kwh = measured.energy_kwh
    if energy_kwh.low > 0:
        return f"The profiles saved {amount(energy_kwh.value)} kWh ({bounds(energy_kwh)})."
    if energy_kwh.high < 0:
        more = Figure(-energy_kwh.value, -energy_kwh.high, -energy_kwh.low)
        return f"The profiles used {amount(more.value)} kWh more ({bounds(more)})."
    return "No saving is proven: the interval includes zero."


def subject(result: Savings) -> str:
    return (
        f"{counted(result.total.jobs, 'job')} on {counted(result.nodes, 'node')} used "
        f"{amount(result.total.used_kwh)} kWh, {result.first_start:%Y-%m-%d} to "
        f"{result.last_end:%Y-%m-%d}"
    )


def findings(result: Savings) -> Iterator[str]:
    total = result.total
    yield f"{total.profile_jobs:,} drew a profile, and {total.default_jobs:,} the default."
    if total.measured:
        yield f"Measured on {_saved(total.measured)}."
    else:
        yield (
            f"It takes at least {FEWEST_JOBS} completed jobs on each side that are alike in user, "
            "name and GPUs, and more if they differ much in size. Lower power alone proves nothing."
        )
    if total.projected:
        yield f"Projected, not measured, for another {_saved(total.projected)}."


def _saved(saved: Saved) -> str:
    energy, money, co2 = saved.energy_kwh, saved.money, saved.co2_kg
    return (
        f"{counted(saved.jobs, 'job')}: {amount(energy.value)} kWh ({bounds(energy)}), "
        f"{amount(money.value)} in money ({bounds(money)}), "
        f"{amount(co2.value)} kg of CO2 ({bounds(co2)})"
    )


def name_of(row: SavingsRow) -> str:
    return printable(row.name or "(none)")


def cells(row: SavingsRow) -> list[tuple[str, str]]:
    """For each of COLUMNS a figure, and its interval if it has one."""
    shares = [
        (f"{share.value:z.1%}", percent_bounds(share)) if share else ("", "")
        for share in (row.energy_saving, row.slowdown)
    ]
    if row.basis is not Basis.MEASURED and (row.profile_jobs or row.default_jobs):
        shares[0] = ("too little data", "")
    energies = [
        (amount(saved.energy_kwh.value), bounds(saved.energy_kwh)) if saved else ("", "")
        for saved in (row.measured, row.projected)
    ]
    return [(f"{row.jobs:,}", ""), *shares, *energies]


def assumptions(result: Savings) -> str:
    rates = result.rates
    host = f"and {rates.host_w_per_gpu:g} W of host for each" if rates.host_w_per_gpu else "alone"
    return (
        f"Ranges are 95% confidence intervals. Energy is that of the GPUs {host}, times a PUE of "
        f"{rates.pue:g}. A kWh is taken to cost {rates.price_per_kwh:g} and to emit "
        f"{rates.co2_g_per_kwh:g} g of CO2."
    )
