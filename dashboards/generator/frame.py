"""What surrounds the panels: the variables, and the links between the dashboards."""

from collections.abc import Sequence

from grafana_foundation_sdk.builders import bargauge, dashboard, stat, timeseries
from grafana_foundation_sdk.models.dashboard import (
    DashboardCursorSync,
    DashboardLinkType,
    VariableOption,
    VariableRefresh,
    VariableSort,
)

from dashboards.generator.panels import DATA_SOURCE


def variable(name: str, label: str, query: str, *, several: bool = True) -> dashboard.QueryVariable:
    chooser = (
        dashboard.QueryVariable(name)
        .label(label)
        .datasource(DATA_SOURCE)
        .query(query)
        .refresh(VariableRefresh.ON_TIME_RANGE_CHANGED)
        .sort(VariableSort.ALPHABETICAL_ASC)
    )
    if several:
        everything = VariableOption(selected=True, text="All", value="$__all")
        chooser.multi(True).include_all(True).all_value(".*").current(everything)
    return chooser


def gpu_variables(*, several: bool = True) -> list[dashboard.QueryVariable]:
    # From every series of a GPU: one that is lost and left changed has no wattsweep_gpu_info.
    series = '__name__=~"wattsweep_gpu_(info|changed)"'
    on_node = 'node=~"$node"' if several else 'node="$node"'
    return [
        variable("node", "Node", f"label_values({{{series}}}, node)", several=several),
        variable("gpu", "GPU", f"label_values({{{series}, {on_node}}}, uuid)", several=several),
    ]


def new_board(
    name: str,
    title: str,
    variables: Sequence[dashboard.QueryVariable],
    panels: Sequence[stat.Panel | timeseries.Panel | bargauge.Panel],
) -> dashboard.Dashboard:
    """Panels fill rows of 24 columns in order."""
    others = dashboard.DashboardLink("wattsweep").type(DashboardLinkType.DASHBOARDS)
    data_source = dashboard.DatasourceVariable("datasource").label("Data source").type("prometheus")
    board = (
        dashboard.Dashboard(f"wattsweep: {title}")
        .uid(f"wattsweep-{name}")
        .tags(["wattsweep"])
        .tooltip(DashboardCursorSync.CROSSHAIR)
        .link(others.tags(["wattsweep"]).keep_time(True))
        .variables([data_source, *variables])
    )
    for number, panel in enumerate(panels, start=1):
        board.with_panel(panel.id(number))
    return board
