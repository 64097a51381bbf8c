"""Rows that did different amounts of work, or that give only a rate."""

import pytest

import wattsweep
from tests.support.table_files import load_text, results
from wattsweep_core.errors import InputError

# Clock, launches, window in ms, watts.
WINDOWS = [(300, 1000, 4000, 50), (900, 8000, 4001, 150), (1500, 10000, 4000, 240)]
WINDOWS += [(1800, 10000, 4002, 300)]
COLUMNS = {
    "launches": lambda n, ms, w: n,
    "num_steps": lambda n, ms, w: n,
    "iterations": lambda n, ms, w: n,
    "total_time_ms": lambda n, ms, w: ms,
    "time_s": lambda n, ms, w: ms / 1000,
    "time_per_launch_ms": lambda n, ms, w: round(ms / n, 2),
    "us/iter": lambda n, ms, w: 1000 * ms / n,
    "images/s": lambda n, ms, w: 1000 * n / ms,
    "Throughput (req/min)": lambda n, ms, w: 60_000 * n / ms,
    "GB/s": lambda n, ms, w: 1000 * n / ms,
    "bandwidth_gbps": lambda n, ms, w: 1000 * n / ms,
    "GFLOPS": lambda n, ms, w: 1000 * n / ms,
    "avg_power_w": lambda n, ms, w: w,
    "energy_j": lambda n, ms, w: w * ms / 1000,
    "energy_per_launch_j": lambda n, ms, w: w * ms / 1000 / n,
    "done": lambda n, ms, w: n,
}


def table(headers):
    rows = [[mhz, *(COLUMNS[h](*row) for h in headers.split(","))] for mhz, *row in WINDOWS]
    return f"workload,core_mhz,{headers}\n" + "".join(f"blur,{str(r)[1:-1]}\n" for r in rows)


@pytest.mark.parametrize(
    "headers",
    [
        "launches,total_time_ms,avg_power_w,time_per_launch_ms",
        "launches,total_time_ms,avg_power_w",
        "num_steps,time_s,energy_j",
        "iterations,time_s,avg_power_w,energy_j",
        "launches,avg_power_w,energy_j",
        "time_s,us/iter,energy_j",
        "time_s,images/s,avg_power_w",
        "time_s,images/s,energy_per_launch_j",
        "images/s,avg_power_w,energy_j",
        "images/s,avg_power_w",
        "images/s,energy_per_launch_j",
        "Throughput (req/min),avg_power_w",
        "GFLOPS,avg_power_w",
        "time_s,GB/s,avg_power_w",
        "bandwidth_gbps,avg_power_w",
        "us/iter,avg_power_w",
        "launches,time_per_launch_ms,avg_power_w",
    ],
)
def test_a_fixed_window_is_not_taken_for_the_time_of_the_work(tmp_path, headers):
    points = load_text(tmp_path, table(headers)).points
    assert [p.time_s for p in points] == pytest.approx([4e-3, 5e-4, 4e-4, 4e-4], rel=1e-3)
    assert [p.energy_j for p in points] == pytest.approx([0.2, 0.075, 0.096, 0.12], rel=1e-3)


def test_the_advice_on_a_fixed_window(tmp_path):
    load_text(tmp_path, table("launches,total_time_ms,avg_power_w"))
    (answer,) = wattsweep.recommend(tmp_path / "table.csv", max_slowdown="5%").recommendations
    assert answer.setting.core_mhz == 1500


def test_the_user_names_the_work(tmp_path):
    loaded = load_text(tmp_path, table("done,time_s,avg_power_w"), columns={"work": "done"})
    first = loaded.points[0]
    assert (first.time_s, first.window_s, first.iterations) == (0.004, 4, 1000)


@pytest.mark.parametrize(
    ("header", "cells", "name"),
    [
        ("matmuls", (5000, 6600, 8000), "work"),
        ("ns/day", (500, 660, 800), "throughput"),
        ("avg_ms", (2, 1.515, 1.25), "time_s"),
    ],
)
def test_work_of_an_unknown_name_beside_a_level_time_is_asked_about(tmp_path, header, cells, name):
    rows = zip((900, 1200, 1500), (10.02, 10, 10.01), cells, strict=True)
    text = f"clock,duration_s,{header},power_w\n" + "".join(f"{a},{b},{c},99\n" for a, b, c in rows)
    with pytest.raises(InputError, match=f"--column {name}={header}"):
        load_text(tmp_path, text)
    assert load_text(tmp_path, text, columns={name: header}).points[0].time_s == pytest.approx(
        0.002, rel=0.01
    )
    assert load_text(tmp_path, text, ignore=[header]).points[0].time_s == 10.02


def test_readings_beside_a_level_time_are_no_work(tmp_path):
    text = "n,clock,time_s,voltage_mv,fan,sm_cycles\n1,900,1,700,30,9\n2,1500,1,900,50,15\n"
    assert [p.time_s for p in load_text(tmp_path, text).points] == [1, 1]


def test_totals_of_different_numbers_of_steps(tmp_path):
    text = "clock,steps,elapsed_s,power_w\n900,100,20,100\n1200,400,60,150\n1500,100,12,200\n"
    assert [p.time_s for p in load_text(tmp_path, text).points] == [0.2, 0.15, 0.12]


@pytest.mark.parametrize(
    ("header", "cells"),
    [
        ("iterations", (500, 667, 833)),  # as many as fit into a second
        ("launches", (10, 100, 10)),
        ("samples", (20, 15, 12)),  # of the power
        ("samples_per_sec", (10, 10, 10)),
        ("images/s", (32000, 42667, 53333)),
        ("step", (1, 2, 3)),
    ],
)
@pytest.mark.parametrize("time", ["time_ms", "duration_ms"])
def test_a_time_of_the_same_work_is_left_alone(tmp_path, time, header, cells):
    rows = zip((900, 1200, 1500), (2, 1.5, 1.2), cells, strict=True)
    text = f"clock,{time},{header},power_w\n" + "".join(f"{a},{b},{c},99\n" for a, b, c in rows)
    assert [p.time_s for p in load_text(tmp_path, text).points] == [0.002, 0.0015, 0.0012]


def test_throughput_by_power_limit(tmp_path):
    text = "power_limit_w,tokens_per_sec,avg_power_w\n200,80,198\n250,95,247\n300,100,295\n"
    points = load_text(tmp_path, text).points
    assert [(p.per, p.energy_j) for p in points] == [
        ("token", 2.475),
        ("token", 2.6),
        ("token", 2.95),
    ]
    (answer,) = wattsweep.recommend(tmp_path / "table.csv").recommendations
    assert answer.setting.power_limit_w == 200


def test_a_wide_table_of_rates(tmp_path):
    loaded = load_text(tmp_path, "app,metric,900,1410\na,images/s,50,80\n")
    assert results(loaded) == [("a", 900, 0.02, None), ("a", 1410, 0.0125, None)]


@pytest.mark.parametrize(
    "text", ["clock,fps,energy_j\n900,5,70\n", "clock,step_time_s,total_energy_j\n900,5,70\n"]
)
def test_an_energy_for_unknown_work_is_refused(tmp_path, text):
    with pytest.raises(InputError, match="Add the"):
        load_text(tmp_path, text)
