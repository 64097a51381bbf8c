"""What a report says, before it is drawn."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest

from tests.support.measured import measured
from tests.support.report_runs import served, valley
from wattsweep_analysis.goal import Goal
from wattsweep_analysis.recommendation import recommend
from wattsweep_analysis.report import Subject, build_content, content, render_page, traces
from wattsweep_core.flags import Flag
from wattsweep_core.gpu import GpuInfo, Source
from wattsweep_core.point import Status
from wattsweep_core.schema import SAMPLE_SCHEMA
from wattsweep_core.store.manifest import Manifest


def content_of(points, goal=None, **subject):
    result = recommend(points, goal or Goal())
    return build_content(Subject(name="run", points=points, result=result, **subject))


def samples_of(point, column, values):
    rows = [
        {"trial_id": point.trial_id, "gpu_uuid": "a", "elapsed_s": tick / 10, column: value}
        for tick, value in enumerate(values)
    ]
    return pa.RecordBatch.from_pylist(rows, SAMPLE_SCHEMA)


def test_the_plots_hold_the_measured_figures_and_the_front():
    (workload,) = content_of(valley(work_operations=9e11)).workloads
    columns = workload.frame.columns
    assert columns["energy"].values == pytest.approx([256, 225, 253, 300])
    assert columns["power"].values == pytest.approx([160, 180, 230, 300])
    assert columns["efficiency"].values[workload.frame.best] == pytest.approx(4)
    assert all(columns["saving"].low[:3] < columns["saving"].values[:3])
    beaten, front = workload.charts[1].series
    assert [workload.frame.names[row] for row in beaten.rows] == ["core 800 MHz"]
    assert list(front.rows) == [3, 2, 1]


def test_the_plotted_saving_counts_the_host_as_the_answer_does():
    (workload,) = content_of(valley(), Goal(host_watts=200)).workloads
    plotted = workload.frame.columns["saving"].values[workload.frame.best]
    assert workload.headline.tiles[0].value == f"{plotted:.1f}%" == "5.4%"


def test_a_servers_answer_between_two_tried_clocks_is_drawn():
    points = served()
    result = recommend(points, Goal())
    between = replace(
        result.recommendations[0],
        core_mhz=1050,
        energy_j=29.0,
        power_w=290.0,
        latencies_s={"ttft_p99_s": 0.7, "itl_mean_s": 0.025},
        slowdown=None,
        fitted=True,
    )
    result = replace(result, recommendations=(between,))
    report = build_content(Subject(name="run", points=points, result=result))
    frame = report.workloads[0].frame
    shown = [frame.columns[key].values[frame.best] for key in ("core_mhz", "power", "ttft_p99_s")]
    assert shown == pytest.approx([1050, 290, 700])
    assert "live traffic" in report.method["Order"]


def test_the_method_names_the_hardware_driver_seed_order_and_sensor():
    gpu = GpuInfo("a", 0, "A100", "node7", Source.NVML, driver_version="570.86")
    where = {"gpu_uuid": "a", "gpu_model": "A100", "node": "node7"}
    sensors = {"counter_power_w": 150.0, "integrated_power_w": 210.0}
    points = [
        *valley(**where),
        measured(700, 2, 150, flags=(Flag.SENSORS_DISAGREE,), **sensors, **where),
    ]
    report = content_of(points, manifest=Manifest("sweep", seed=0, gpus=(gpu,)))
    assert report.method["Hardware"] == "1 x A100, driver 570.86, on node7"
    assert report.method["Seed"] == "0"
    assert "shuffled" in report.method["Order"]
    assert "where the energy counter was used" in report.method["Energy from"]
    assert report.issues[0].points.columns["Used"] == ["energy counter"]


def test_a_replay_says_what_its_intervals_leave_out():
    assert "original data" in " ".join(content_of(valley(source=Source.REPLAYED)).remarks)


def test_a_hungry_gpu_is_an_outlier():
    watts = [200, 202, 198, 201, 199, 260]
    points = [measured(None, 1, w, within=0.005, gpu_uuid=f"GPU-{w}") for w in watts]
    spread = content_of(points).spread
    assert spread.outliers.columns["GPU"] == ["GPU-260"]
    assert spread.charts[0].frame.warnings == {5: "outlier"}
    assert content_of(points[:1]).spread is None


def test_a_long_trace_is_thinned_and_keeps_its_spike():
    point, watts = measured(None, 1, 200, gpu_uuid="a"), np.full(5_000, 200.0)
    watts[1_234] = 450
    (trace,) = (
        content_of([point], samples=[samples_of(point, "power_w", watts)]).workloads[0].traces
    )
    drawn = trace.chart.frame.columns["w"].values
    assert (len(drawn) <= 202, drawn.max()) == (True, 450)


def test_a_gpu_with_only_an_energy_counter_has_a_trace():
    point = measured(None, 1, 200, gpu_uuid="a")
    samples = [samples_of(point, "energy_counter_j", np.arange(20) // 2 * 40.0)]
    (trace,) = content_of([point], samples=samples).workloads[0].traces
    assert trace.chart.frame.columns["w"].values == pytest.approx([200] * 8)


def test_a_full_page_keeps_the_traces_that_matter_and_counts_the_rest(monkeypatch):
    monkeypatch.setattr(traces, "MOST_TRACES", 2)
    points = valley(gpu_uuid="a")
    samples = [samples_of(point, "power_w", [1.0, 2.0]) for point in points]
    (workload,) = content_of(points, samples=samples).workloads
    assert [trace.setting for trace in workload.traces] == ["core 1000 MHz", "default"]
    assert workload.untraced == 2


def test_a_full_page_says_which_workloads_it_leaves_out(monkeypatch):
    monkeypatch.setattr(content, "MOST_WORKLOADS", 2)
    report = content_of([point for name in "abc" for point in valley(workload=name)])
    assert (len(report.workloads), report.overview.left_out) == (2, 1)
    assert report.headline.subject == "3 workloads"
    assert "room for 2 workloads" in report.remarks[-1]


def test_a_rare_reason_shows_among_thousands_of_failures_and_the_page_stays_small():
    reasons = ["lost"] * 5_000 + ["out of memory"]
    failed = [measured(700, None, None, status=Status.FAILED, reason=text) for text in reasons]
    page = render_page(content_of([*valley(), *failed]))
    assert b"5,001 points" in page
    assert b"out of memory" in page
    assert len(page) < 100_000


def test_networks_are_set_side_by_side():
    names = [f"resnet50:phase=train,batch={batch}" for batch in (8, 32)]
    networks = content_of([point for name in names for point in valley(workload=name)]).networks
    assert networks.charts[0].frame.columns["batch"].values.tolist() == [8, 32]
    assert content_of(valley()).networks is None


def test_a_job_at_two_clocks_is_listed_and_not_counted_as_the_default():
    def job(trial_id, clocks_mhz, time_s):
        return [
            measured(mhz, time_s, 100, trial_id=trial_id, gpu_uuid=f"GPU-{n}")
            for n, mhz in enumerate(clocks_mhz)
        ]

    report = content_of([*job("a", (None, None), 1), *job("b", (None, 900), 4)])
    assert [(issue.name, issue.count) for issue in report.issues] == [("at mixed settings", 2)]
    assert report.headline.tiles[0].value == "200 J"
