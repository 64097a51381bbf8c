"""The fleet overview: what all GPUs draw, and which need attention."""

from grafana_foundation_sdk.builders import timeseries
from grafana_foundation_sdk.builders.dashboard import Dashboard

from dashboards.generator.frame import gpu_variables, new_board
from dashboards.generator.panels import graph, graph_by_gpu, number, origin_banner, trouble
from dashboards.generator.queries import CHOSEN_GPUS as GPUS

_UNREADABLE = (
    "sum by (source) (max by (node, source, state) "
    '(wattsweep_node_gpus{node=~"$node", state!="ok"}))'
)


def board() -> Dashboard:
    power = GPUS.each("power_watts")
    by_node = f"sum by (node, source) ({GPUS.once('power_watts')})"
    by_model = f"avg by (model, source) ({GPUS.once('utilization_ratio')})"
    by_reason = f"sum by (reason, source) ({GPUS.once('throttle_active', by='reason')})"
    panels = [
        origin_banner(GPUS),
        number("GPUs", GPUS.count()),
        number("Power", GPUS.total("power_watts"), "watt"),
        number("Energy in this time range", GPUS.energy_kwh(), "kwatth"),
        number("Changed by wattsweep", GPUS.total("changed")),
        trouble("Left changed", GPUS.total("left_changed")),
        trouble("Lost or silent", _UNREADABLE),
        graph("Power by node", "watt", {"{{node}} ({{source}})": by_node}),
        graph("Utilisation by model", "percentunit", {"{{model}} ({{source}})": by_model}),
        graph_by_gpu("Highest power", "watt", _top_ten(power)),
        graph_by_gpu("Hottest", "celsius", _top_ten(GPUS.each("temperature_celsius"))),
        graph("GPUs by throttle reason", "none", {"{{reason}} ({{source}})": by_reason}),
        graph_by_gpu(
            "Clocks that wattsweep has set", "hertz", GPUS.each("requested_core_clock_hertz")
        ).no_value("None is set"),
        _beside_the_gpus("Power of CPUs and memory", "host"),
        _beside_the_gpus("Power of whole nodes, with their GPUs", "node"),
    ]
    return new_board("fleet", "fleet", gpu_variables(), panels).time("now-6h", "now").refresh("1m")


def _beside_the_gpus(title: str, part: str) -> timeseries.Panel:
    expr = f'max by (node, scope, source) (wattsweep_{part}_power_watts{{node=~"$node"}})'
    return graph(title, "watt", {"{{node}} {{scope}} ({{source}})": expr}).no_value("No sensor")


def _top_ten(expr: str) -> str:
    return f"topk by (source) (10, {expr})"
