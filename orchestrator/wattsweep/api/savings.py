"""What the profiles have saved, from the nodes' ledgers."""

import math
import os
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import Any

from wattsweep.plans.plan import PathLike
from wattsweep_agents.rollout.ledger import read_ledger_config
from wattsweep_analysis.recommendation import Assumptions
from wattsweep_analysis.savings.build import GROUPINGS, build_savings
from wattsweep_analysis.savings.reading import read_ledgers
from wattsweep_analysis.savings.result import Rates, Savings
from wattsweep_core.errors import InputError
from wattsweep_core.quantities import parse_duration_s, parse_gpu_power_w
from wattsweep_core.suggestions import one_of

__all__ = ["Savings", "savings"]


def savings(
    ledgers: PathLike | Sequence[PathLike] | None = None,
    *,
    since: str | datetime | None = None,
    by: str = "profile",
    price: float | None = None,
    co2: float | None = None,
    pue: float | None = None,
    host_watts_per_gpu: float | str | None = None,
    out: PathLike | None = None,
) -> Savings:
    """Compare the jobs that drew a profile with like jobs that drew the default.

    Args:
        ledgers: files, or folders of them, from any number of nodes. By default, this node's.
        since: count only the jobs that ended within a time such as "30d", or since a date.
        by: "profile", "account", "namespace", "partition" or "user".
        price, co2, pue: the price and the grams of CO2 of a kWh, and the facility's PUE.
        host_watts_per_gpu: the power of the rest of the node, counted while a job runs.
        out: an HTML file to write the result to. Only an earlier page is overwritten.

    Raises:
        InputError: no ledger can be read, or an argument is wrong.
    """
    by = one_of(by, tuple(GROUPINGS), "grouping")
    given: dict[str, Any] = {"price_per_kwh": price, "co2_g_per_kwh": co2, "pue": pue}
    assumed = Assumptions(**{key: each for key, each in given.items() if each is not None})
    rates = Rates(
        price_per_kwh=assumed.price_per_kwh,
        co2_g_per_kwh=assumed.co2_g_per_kwh,
        pue=assumed.pue,
        host_w_per_gpu=parse_gpu_power_w(host_watts_per_gpu or 0, "--host-watts-per-gpu"),
    )
    since_s = _since_s(since)
    places = [ledgers] if isinstance(ledgers, str | os.PathLike) else ledgers
    paths = [Path(place) for place in places or [read_ledger_config().folder]]
    result = build_savings(read_ledgers(paths), by, rates, since_s)
    if out is None:
        return result
    # Only a page needs these, and they are slow to import.
    from wattsweep.api.report import refuse_to_overwrite, write_report
    from wattsweep_analysis.savings.page import render_savings

    refuse_to_overwrite([Path(out)], "--out")
    write_report(Path(out), render_savings(result))
    return replace(result, page=Path(out))


def _since_s(since: str | datetime | None) -> float:
    if since is None:
        return -math.inf
    if isinstance(since, datetime):
        return since.timestamp()
    with suppress(ValueError, TypeError):
        return datetime.fromisoformat(since).timestamp()
    if str(since)[-1:].isalpha():  # a bare 30 is hardly meant as seconds
        with suppress(InputError):
            return time.time() - parse_duration_s(since, "--since")
    raise InputError(f"--since cannot be {since!r}.", "Write it like 30d, 12h or 2026-01-31.")
