"""The dashboards of GPUs and sweeps, against a real Prometheus that scrapes a real-time sweep.

It also scrapes one stand-in board in MIG mode through two monitors, as where a monitor and an
agent share a node. That board has the sensors that simulated GPUs lack.
"""

import re
import time
from contextlib import ExitStack

import pytest
import yaml

from dashboards.generator import JSON_DIR
from tests.dashboards.prometheus import BOARDS, running, started_prometheus
from tests.support.cli import cli_argv
from tests.support.scraping import free_address
from tests.support.standin import StandIn
from tests.support.sysfs import StandInSysfs
from tests.support.waiting import wait_until
from wattsweep.api.monitor import monitor
from wattsweep.api.top import top

pytestmark = pytest.mark.slow

SWEEP = "--simulate h100x2 --realtime --engine inline --preset quick -w gemm"
GRID = "--core 600:max:40 --mem all --power 300,400,500"
# A run's page does not have these.
ONLY_FROM_A_MONITOR = (
    "wattsweep_node_",
    "wattsweep_host_",
    "wattsweep_gpu_memory_temperature_celsius",
)


@pytest.fixture(scope="module")
def prometheus(tmp_path_factory):
    folder = tmp_path_factory.mktemp("prometheus")
    with ExitStack() as stack:
        patch = stack.enter_context(pytest.MonkeyPatch.context())
        patch.setenv("WATTSWEEP_STATE_DIR", str(tmp_path_factory.mktemp("state")))
        stack.enter_context(StandIn(folder / "nvml", mig=True, idle_w=52).activate())
        host = StandInSysfs(folder / "sys").with_rapl().with_node_meter(lambda *_: 100)
        stack.enter_context(host.running())
        patch.setenv("WATTSWEEP_SYSFS", str(host.folder))
        monitors = [
            stack.enter_context(monitor(listen="0", owners="process")).url.split("/")[2]
            for _ in range(2)
        ]
        driver = free_address()
        arguments = [*SWEEP.split(), *GRID.split(), "--metrics", driver, "--out", folder / "run"]
        sweep = stack.enter_context(running(*cli_argv("sweep", *arguments)))

        config = yaml.safe_load((JSON_DIR.parent / "compose/prometheus.yaml").read_text())
        config["global"] = {"scrape_interval": "1s", "evaluation_interval": "1s"}
        config["rule_files"] = [str(JSON_DIR.parent / "alerts.yaml")]
        for job, targets in zip(config["scrape_configs"], (monitors, [driver]), strict=True):
            job["static_configs"] = [{"targets": targets}]
        started = stack.enter_context(started_prometheus(folder, config))

        def has_seen_points():
            assert sweep.poll() is None, "the sweep has ended"
            time.sleep(0.2)
            return started.ask("query", query="wattsweep_run_points_done_total >= 6")["result"]

        wait_until(has_seen_points, 180)
        yield started


def choose(prometheus, board, gpu):
    """The variables' values: All where there is that, and else `gpu` and its node."""
    chosen = {}
    for variable in board["templating"]["list"]:
        if variable["type"] == "query":
            offered = prometheus.choices(variable, chosen)
            one = next(each for each in offered if variable["name"] != "gpu" or gpu in each)
            chosen[variable["name"]] = variable.get("allValue", one)
    return chosen


@pytest.mark.parametrize(
    ("name", "panel"),
    [
        pytest.param(name, panel, id=f"{name}: {panel['title'] or 'banner'}")
        for name in ("fleet", "gpu", "sweep")
        for panel in BOARDS[name]["panels"]
    ],
)
def test_the_panel_has_data_for_every_label_of_its_legend(prometheus, name, panel):
    for target in panel["targets"]:
        from_monitor = any(metric in target["expr"] for metric in ONLY_FROM_A_MONITOR)
        source, gpu = ("nvml", "GPU-") if from_monitor else ("simulated", "SIM-")
        chosen = choose(prometheus, BOARDS[name], gpu)

        def labels_seen(target=target, chosen=chosen, source=source):
            series = prometheus.series(target, chosen)
            return [labels for labels, _ in series if labels["source"] == source]

        wanted = set(re.findall(r"\{\{(\w+)\}\}", target["legendFormat"]))
        assert all(wanted <= set(labels) for labels in wait_until(labels_seen, 20))


def test_fleet_power_counts_a_board_once_and_keeps_simulations_apart(prometheus):
    (target,) = next(p for p in BOARDS["fleet"]["panels"] if p["title"] == "Power")["targets"]

    def totals_w():
        both_up = (
            len(prometheus.ask("query", query='wattsweep_gpu_info{mig="true"}')["result"]) == 2
        )
        series = prometheus.series(target, {"node": ".*", "gpu": ".*"})
        return both_up and len(series) == 2 and {labels["source"]: w for labels, w in series}

    totals = wait_until(totals_w)
    assert totals["nvml"] == pytest.approx(52)
    assert 140 < totals["simulated"] < 1400


def test_the_alerts_evaluate_on_series_that_exist_and_none_fires(prometheus):
    (group,) = prometheus.ask("rules")["groups"]
    exported = set(prometheus.ask("label/__name__/values"))
    for rule in group["rules"]:
        assert set(re.findall(r"wattsweep_(?!govern)\w+", rule["query"])) <= exported
        assert rule["health"] == "ok"
        assert rule["state"] != "firing"


def test_top_reads_a_cluster_from_prometheus(prometheus):
    def rows():
        usage = top(prometheus=prometheus.address)
        return {(row.name, row.source): row for row in usage.rows if row.energy_j or row.gpus > 1}

    found = wait_until(lambda: len(now := rows()) == 2 and now)
    assert found["(unknown)", "simulated"].gpus == 2
    board = found["(unallocated)", "nvml"]
    assert (board.gpus, board.power_w) == (1, pytest.approx(52))
