"""Servers under `govern`: whether they meet their latency targets, and what is saved."""

from grafana_foundation_sdk.builders.dashboard import Dashboard

from dashboards.generator.frame import new_board, variable
from dashboards.generator.panels import banner_of_sources, graph, number, trouble
from dashboards.generator.queries import JOULES_PER_KWH

# Beside its server, every governor has the same `server`: 127.0.0.1 and a port.
_SERVER = "{{instance}} ({{source}})"


def _series(name: str, more: str = "") -> str:
    return f'wattsweep_govern_{name}{{node=~"$node", instance=~"$governor"{more}}}'


def _rate(name: str) -> str:
    return f"rate({_series(name)}[$__rate_interval])"


def _in_range(name: str) -> str:
    return f"sum by (source) (increase({_series(name)}[$__range]))"


def board() -> Dashboard:
    energy_j, state = _in_range("energy_joules_total"), _series("state")
    blind = _series("state", ', state=~"stale|fault"')
    target = f"{_SERVER} {{{{target}}}}"
    latencies = {
        target: _series("latency_seconds"),
        f"{target} limit": _series("latency_limit_seconds"),
        f"{target} forecast at the default": _series("default_latency_seconds"),
    }
    savings = {
        _SERVER: _series("saving_ratio"),
        f"{_SERVER} low": _series("saving_low_ratio"),
        f"{_SERVER} high": _series("saving_high_ratio"),
    }
    states = f"sum by (state, source) ({_rate('state_seconds_total')}) > 0"
    per_token = f"{_rate('energy_joules_total')} / ({_rate('work_total')} > 0)"
    clock, limit = _series("requested_core_clock_hertz"), _series("requested_power_limit_watts")
    panels = [
        banner_of_sources(f"count by (source) (max_over_time({state}[$__range]))"),
        number("Servers", f"sum by (source) ({state})"),
        trouble("Targets missed", f"sum by (source) (1 - {_series('target_met')})"),
        trouble("Stale or at fault", f"sum by (source) ({blind})"),
        number("Energy in this time range", f"{energy_j} / {JOULES_PER_KWH}", "kwatth"),
        number("Per request", f"{energy_j} / ({_in_range('requests_total')} > 0)", "joule"),
        number("Per token", f"{energy_j} / ({_in_range('work_total')} > 0)", "joule"),
        graph("Latency over the last hour", "s", latencies),
        graph("Saving since the start, with its 95% interval", "percentunit", savings),
        graph("Requested core clock", "hertz", {_SERVER: clock}).no_value("At the default"),
        graph("Requested power limit", "watt", {_SERVER: limit}).no_value("At the default"),
        graph("Requests", "reqps", {_SERVER: _rate("requests_total")}),
        graph("Waiting requests", "none", {_SERVER: _series("waiting_requests")}),
        graph("Power", "watt", {_SERVER: _rate("energy_joules_total")}),
        graph("Energy per token", "joule", {_SERVER: per_token}),
        graph("Servers by state", "none", {"{{state}} ({{source}})": states}, width=24),
    ]
    variables = [
        variable("node", "Node", "label_values(wattsweep_govern_state, node)"),
        variable(
            "governor", "Governor", 'label_values(wattsweep_govern_state{node=~"$node"}, instance)'
        ),
    ]
    return (
        new_board("govern", "governed servers", variables, panels)
        .time("now-6h", "now")
        .refresh("30s")
    )
