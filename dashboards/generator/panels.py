"""The kinds of panel that the dashboards share."""

from collections.abc import Mapping
from typing import TypeVar

from grafana_foundation_sdk.builders import (
    bargauge,
    common,
    dashboard,
    prometheus,
    stat,
    timeseries,
)
from grafana_foundation_sdk.models import common as style
from grafana_foundation_sdk.models.dashboard import (
    DashboardLinkType,
    DynamicConfigValue,
    FieldColorModeId,
    Threshold,
    ThresholdsMode,
)

from dashboards.generator.queries import GPU_LEGEND, Gpus

DATA_SOURCE = style.DataSourceRef(type_val="prometheus", uid="${datasource}")
_STEPS = 1000  # into which $__interval divides the time range, whatever the panel's width
_NOT_MEASURED = "/.*(simulated|replayed).*/"
_GPU_PAGE = (
    "/d/wattsweep-gpu?${__url_time_range}&var-datasource=${datasource}"
    "&var-node=${__field.labels.node}&var-gpu=${__field.labels.uuid}"
)

Panel = TypeVar("Panel", stat.Panel, timeseries.Panel, bargauge.Panel)


def _placed(panel: Panel, title: str, unit: str, width: int, height: int) -> Panel:
    return panel.title(title).unit(unit).datasource(DATA_SOURCE).span(width).height(height)


def _query(expr: str, legend: str, position: int = 0) -> prometheus.Dataquery:
    return prometheus.Dataquery().expr(expr).legend_format(legend).ref_id(chr(ord("A") + position))


def _colours(*steps: Threshold) -> dashboard.ThresholdsConfig:
    return dashboard.ThresholdsConfig().mode(ThresholdsMode.ABSOLUTE).steps(list(steps))


def number(title: str, expr: str, unit: str = "none", *, width: int = 4) -> stat.Panel:
    """The value now, named after its source."""
    return (
        _placed(stat.Panel(), title, unit, width, 4)
        .with_target(_query(expr, "{{source}}").instant())
        .max_data_points(_STEPS)
        .reduce_options(common.ReduceDataOptions().calcs(["lastNotNull"]))
        .text_mode(style.BigValueTextMode.VALUE_AND_NAME)
        .graph_mode(style.BigValueGraphMode.NONE)
        .thresholds(_colours(Threshold(color="text")))
    )


def trouble(title: str, expr: str) -> stat.Panel:
    """A count that should be 0."""
    return number(title, expr).thresholds(_colours(Threshold(color="green"), Threshold(1, "red")))


def origin_banner(gpus: Gpus) -> stat.Panel:
    """Says across the top whether anything in the time range is not a measurement."""
    return banner_of_sources(f"count by (source) (max_over_time({gpus.series('info')}[$__range]))")


def banner_of_sources(sources: str) -> stat.Panel:
    banner = (
        number("", sources, width=24)
        .height(2)
        .text_mode(style.BigValueTextMode.NAME)
        .color_mode(style.BigValueColorMode.BACKGROUND)
        .no_value("No GPU is exported in this time range")
    )
    for source, text, colour in (
        ("nvml", "Measured on real GPUs", "dark-green"),
        ("simulated", "SIMULATED GPUs: not measurements", "dark-orange"),
        ("replayed", "REPLAYED from a table: not live measurements", "dark-orange"),
    ):
        fixed = {"mode": FieldColorModeId.FIXED, "fixedColor": colour}
        banner.override_by_name(
            source, [DynamicConfigValue("displayName", text), DynamicConfigValue("color", fixed)]
        )
    return banner


def bars(title: str, unit: str, legend: str, expr: str) -> bargauge.Panel:
    """A bar for each series, in the query's order."""
    return (
        _placed(bargauge.Panel(), title, unit, 12, 10)
        .with_target(_query(expr, legend).instant())
        .max_data_points(_STEPS)
        .reduce_options(common.ReduceDataOptions().calcs(["lastNotNull"]))
        .orientation(style.VizOrientation.HORIZONTAL)
        .display_mode(style.BarGaugeDisplayMode.BASIC)
        .min(0)
        .thresholds(_colours(Threshold(color="blue")))
    )


def graph(title: str, unit: str, lines: Mapping[str, str], *, width: int = 12) -> timeseries.Panel:
    """`lines` maps legends to queries. What is not measured is drawn dashed."""
    dashed = DynamicConfigValue("custom.lineStyle", {"fill": "dash", "dash": [10, 5]})
    legend = (
        common.VizLegendOptions()
        .show_legend(True)
        .display_mode(style.LegendDisplayMode.LIST)
        .placement(style.LegendPlacement.BOTTOM)
    )
    return (
        _placed(timeseries.Panel(), title, unit, width, 8)
        .targets([_query(expr, name, n).range() for n, (name, expr) in enumerate(lines.items())])
        .line_interpolation(style.LineInterpolation.STEP_AFTER)
        .axis_soft_min(0)
        .legend(legend)
        .override_by_regexp(_NOT_MEASURED, [dashed])
    )


def graph_by_gpu(title: str, unit: str, expr: str) -> timeseries.Panel:
    """A line for each GPU, which leads to that GPU's own dashboard."""
    link = dashboard.DashboardLink("This GPU").type(DashboardLinkType.LINK).url(_GPU_PAGE)
    return graph(title, unit, {GPU_LEGEND: expr}).data_links([link])
