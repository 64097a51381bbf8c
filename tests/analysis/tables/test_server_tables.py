"""A server's measured load tables, and latencies in any table."""

import csv

import pytest

import wattsweep
from tests.support.shared_data import data_file
from tests.support.table_files import load_text
from wattsweep_analysis.grouping import grouped
from wattsweep_analysis.tables import load_points

TABLES = ["a100pcie-qwen2.5-14b", "a100sxm-qwen2.5-32b", "a100sxm-llama3.3-70b"]


def measured(name):
    path = data_file(f"serving/load-{name}.csv")
    with path.open() as file:
        return path, [
            {key: float(cell) for key, cell in row.items()} for row in csv.DictReader(file)
        ]


@pytest.mark.parametrize("name", TABLES)
def test_every_row_keeps_its_latencies_and_load_through_a_run(tmp_path, name):
    path, rows = measured(name)
    wattsweep.import_table(path, out=tmp_path / "run")
    wattsweep.export(tmp_path / "run", out=tmp_path / "again.csv")
    points = load_points(tmp_path / "again.csv").points
    assert points == load_points(path).points
    for point, row in zip(points, rows, strict=True):
        assert point.workload.endswith("tp{tp:g}/pp{pp:g}/tps{tps:g}".format(**row))
        assert (point.core_mhz, point.power_w) == (row["clock"], row["gpu_power"])
        assert point.requests_per_s == pytest.approx(row["tps"] / 1050)
        assert point.energy_j == pytest.approx(row["gpu_power"] / point.requests_per_s)
        columns = ("ttft_mean", "ttft_p99", "tbt_mean", "tbt_p90")
        expected = {f"{c.replace('tbt', 'itl')}_s": row[c] / 1000 for c in columns}
        assert point.latencies_s == pytest.approx(expected)


TARGETS = {
    ("ttft:p99=1s", "itl:p90=200ms"): lambda row, top: (
        row["ttft_p99"] <= 1000 and row["tbt_p90"] <= 200
    ),
    ("ttft:mean=+25%", "itl:mean=+25%"): lambda row, top: all(
        row[name] <= 1.25 * top[name] for name in ("ttft_mean", "tbt_mean")
    ),
    ("itl:mean=+10%",): lambda row, top: row["tbt_mean"] <= 1.1 * top["tbt_mean"],
}


@pytest.mark.parametrize("slo", TARGETS, ids=" ".join)
@pytest.mark.parametrize("name", TABLES)
def test_the_clock_for_a_latency_target_is_that_of_plain_arithmetic(name, slo):
    path, rows = measured(name)
    answers = wattsweep.recommend(path, slo=slo).recommendations
    loads = grouped(rows, lambda row: "tp{tp:g}/pp{pp:g}/tps{tps:g}".format(**row))
    assert len(answers) == len(loads)
    for answer in answers:
        own = loads[answer.workload.partition("/")[2]]
        top = max(own, key=lambda row: row["clock"])
        allowed = [row for row in own if TARGETS[slo](row, top)]
        best = min(allowed, key=lambda row: row["gpu_power"], default=top)
        assert (answer.core_mhz or top["clock"]) == best["clock"], answer.reason
        assert (answer.energy_saving or 0) == pytest.approx(
            1 - best["gpu_power"] / top["gpu_power"]
        )


def test_latencies_under_a_benchmarks_names(tmp_path):
    text = "clock,req/s,power_w,p99_ttft_ms,Median ITL (ms),std_ttft_ms\n900,4,200,800,30,5\n"
    (point,) = load_text(tmp_path, text).points
    assert (point.energy_j, point.latencies_s) == (50, {"ttft_p99_s": 0.8, "itl_p50_s": 0.03})
    told = load_text(tmp_path, "clock,rps,first\n900,4,800\n", columns={"ttft_p90_ms": "first"})
    assert told.points[0].latencies_s == {"ttft_p90_s": 0.8}
