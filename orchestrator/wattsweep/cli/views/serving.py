"""A server's measurement, and what `govern` did, for the terminal."""

from collections.abc import Sequence

from rich.text import Text

from wattsweep.cli.output import console, new_table
from wattsweep.cli.views.recommendations import show_provenance
from wattsweep.serving.account import Governed
from wattsweep_analysis.recommendation.result import PROVENANCE
from wattsweep_core.latency import split_latency_column
from wattsweep_core.point import Point
from wattsweep_core.quantities import counted, number, quantity, rough_duration
from wattsweep_core.setting import DEFAULT


def server_totals(points: Sequence[Point]) -> dict[str, float | None]:
    """Over all the server's GPUs."""
    first, power_w = points[0], sum(point.power_w or 0.0 for point in points)
    return {
        "power_w": power_w,
        "work_per_s": 1 / first.time_s if first.time_s else None,
        "energy_j_per_work": power_w * first.time_s if first.time_s else None,
        "requests_per_s": first.requests_per_s,
        "energy_j_per_request": power_w / first.requests_per_s if first.requests_per_s else None,
    }


def show_server(points: Sequence[Point]) -> None:
    out, first, totals = console(), points[0], server_totals(points)
    watched = rough_duration(first.window_s or 0.0)
    out.print(f"{first.workload} on {len(points)} x {first.gpu_model}, for {watched}", style="bold")
    lines = {"power": quantity(totals["power_w"], "W")}
    if energy_j := totals["energy_j_per_work"]:
        highs_j = [point.energy_j_high for point in points]
        margin = f" ±{sum(filter(None, highs_j)) / energy_j - 1:.0%}" if all(highs_j) else ""
        pace = f"{number(totals['work_per_s'])} a second"
        lines[f"per {first.per}"] = f"{quantity(energy_j, 'J')}{margin}, at {pace}"
    if energy_j := totals["energy_j_per_request"]:
        pace = f"{number(totals['requests_per_s'])} a second"
        lines.setdefault("per request", f"{quantity(energy_j, 'J')}, at {pace}")
    for name, text in lines.items():
        out.print(f"  {name:<12} {text}")
    latencies: dict[str, dict[str, str]] = {}
    for column, value_s in first.latencies_s.items():
        signal, stat = split_latency_column(column) or (column, "")
        latencies.setdefault(signal, {})[stat] = quantity(value_s, "s")
    if latencies:
        stats = list(dict.fromkeys(stat for own in latencies.values() for stat in own))
        table = new_table("Latency", *stats)
        for signal, own in latencies.items():
            table.add_row(signal, *(own.get(stat, "") for stat in stats))
        out.print("", table)
        out.print("Means are exact; percentiles are interpolated within buckets.", style="dim")
    show_provenance([first.source], PROVENANCE[first.source])


def show_governed(account: Governed) -> None:
    out = console()
    requests = counted(round(account.requests), "request")
    title = f"{account.workload}: governed for {rough_duration(account.duration_s)}, {requests}"
    out.print(title, style="bold")
    if account.energy_saving is None:
        idle = "the server was idle" if not account.requests else "too few turns were held out yet"
        out.print(f"  energy saved  unknown: {idle}")
    else:
        out.print(Text("  energy saved  ").append(account.saving_text, "green"))
        out.print("  Against random turns at the default; ± is a 95% interval.", style="dim")
    higher = "" if account.base_setting == DEFAULT else ", and higher while requests wait"
    out.print(f"  last setting  {account.base_setting}{higher}")
    shares = {s: time_s / account.duration_s for s, time_s in account.state_s.items() if time_s}
    out.print(
        f"  time          {', '.join(f'{s} {x:.0%}' for s, x in shares.items() if x >= 0.005)}"
    )
    if account.targets:
        table = new_table("Target", "Last hour", "Limit", "Default (forecast)", "")
        for own in account.targets:
            figures = (
                quantity(s, "s") for s in (own.latency_s, own.limit_s, own.default_latency_s)
            )
            table.add_row(own.target, *figures, "met" if own.is_met else Text("MISSED", "red"))
        out.print("", table)
    show_provenance([account.source], PROVENANCE[account.source])
