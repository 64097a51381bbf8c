import csv

import pytest

from tests.support.shared_data import data_file
from tests.support.table_files import load_text, results
from wattsweep_analysis.tables import load_points
from wattsweep_core.schema import POINT_SCHEMA

# File, workloads, time column and its seconds, power or energy column.
TABLES = [
    ("sweeps/a100-spec-accel", 19, "run_time", 1, "power_usage"),
    ("sweeps/a100-transformer-inference", 20, "time_ms", 1e-3, "energy_j"),
    ("sweeps/a40-training-power-limits", 53, "time_per_epoch", 1, "average_power"),
    ("sweeps/v100-training-power-limits", 68, "time_per_epoch", 1, "average_power"),
    ("sweeps/conv-algorithms", 3, "time/us", 1e-6, "power/W"),
    ("sweeps/titanx-googlenet", 1, "time/s", 1, "power/W"),
    ("counters/gtx980-low", 30, "time/ms", 1e-3, "power/W"),
    ("counters/gtx980-high", 30, "time/ms", 1e-3, "power/W"),
    ("counters/p100", 30, "time/ms", 1e-3, "power/W"),
    ("counters/v100", 29, "time/ms", 1e-3, "power/W"),
    ("counters/titanx", 30, "time/ms", 1e-3, None),
    ("counters/gtx980-synthetic", 191, "time/ms", 1e-3, None),
    ("counters/p100-synthetic", 195, "time/ms", 1e-3, None),
    ("counters/titanx-synthetic", 195, "time/ms", 1e-3, None),
    ("counters/gtx980-one-clock", 30, "time/ms", 1e-3, None),
    ("counters/p100-one-clock", 30, "time/ms", 1e-3, None),
    ("counters/titanx-one-clock", 30, "time/ms", 1e-3, None),
    ("static/v100-ptx-micro", 138, "time", 1e-3, "average_power"),
    ("static/v100-ptx-real", 20, "time", 1e-3, "average_power"),
    ("static/v100-ten-features-micro", 87, "kernel-time [s]", 1, "mean-energy [J]"),
    ("static/v100-ten-features-real", 26, "kernel-time [s]", 1, "mean-energy [J]"),
]


@pytest.mark.slow
@pytest.mark.parametrize(("name", "workloads", "time", "seconds", "other"), TABLES)
def test_every_row_arrives_in_si_units(name, workloads, time, seconds, other):
    path = data_file(f"{name}.csv")
    with path.open() as file:
        rows = list(csv.DictReader(file))
    loaded = load_points(path)
    got = loaded.table.to_pydict()

    assert loaded.notes == ()
    assert loaded.table.schema.names[: len(POINT_SCHEMA)] == POINT_SCHEMA.names
    assert len(set(got["workload"])) == workloads
    assert len(set(got["trial_id"])) == len(rows)
    assert set(zip(got["source"], got["status"], got["is_default"], strict=True)) == {
        ("imported", "ok", False)
    }
    assert got["time_s"] == pytest.approx([float(row[time]) * seconds for row in rows])
    if other is None:
        assert set(got["power_w"]) == set(got["energy_j"]) == {None}
    else:
        assert got["energy_j" if "energy" in other else "power_w"] == [
            float(row[other]) for row in rows
        ]
        products = [t * p for t, p in zip(got["time_s"], got["power_w"], strict=True)]
        assert got["energy_j"] == pytest.approx(products)


def test_dcgm_sensors_and_activities():
    loaded = load_points(data_file("sweeps/a100-spec-accel.csv"))
    first = loaded.points[0]
    assert (first.workload, first.core_mhz, first.mem_mhz) == ("tpacf", 1410, None)
    assert first.achieved_core_mhz == 1410
    assert 30 < first.temperature_c < 40
    assert 0.9 < first.utilization < 1
    assert 0.9 < loaded.table["feature.sm_active"][0].as_py() < 1


def test_achieved_clocks_stay_apart_from_requested_ones():
    points = load_points(data_file("sweeps/a100-transformer-inference.csv")).points
    below = [point.achieved_core_mhz < point.core_mhz - 15 for point in points]
    assert sum(below) == 31
    assert ["clock_not_held" in point.flags for point in points] == below


def test_a_layout_needs_only_its_main_columns(tmp_path):
    text = "new,power_usage,application,run_time,sm_app_clock\n7,200,lbm,3.5,1980\n,90,lbm,9,1980\n"
    loaded = load_text(tmp_path, text)
    assert loaded.layout == "dcgm"
    assert results(loaded) == [("lbm", 1980, 3.5, 200), ("lbm", 1980, 9, 90)]
    assert loaded.table["feature.new"].to_pylist() == [7, None]
    assert "repeats" in loaded.notes[0]


def test_a_name_grows_only_where_it_is_ambiguous(tmp_path):
    text = (
        "appName,coreF,argNo,kernel,time/ms,x,x\n"
        "scan,900,input00,up,1,1,2\nscan,900,input00,down,2,1,2\n"
        "mix,900,input00,k,3,1,2\nmix,900,input01,k,4,1,2\nfft,900,input00,k,5,1,2\n"
    )
    loaded = load_text(tmp_path, text)
    names = [point.workload for point in loaded.points]
    assert names == ["scan/up", "scan/down", "mix/input00", "mix/input01", "fft"]
    assert loaded.table.column_names[-2:] == ["feature.x", "feature.x.1"]


@pytest.mark.parametrize("batch", ["1024", "1024.0", '"1,024"', "1 024"])
def test_a_batch_size_names_the_same_workload_however_it_is_saved(tmp_path, batch):
    header = "dataset,network,batch_size,optimizer,power_limit,time_per_epoch,average_power"
    (point,) = load_text(tmp_path, f"{header}\nmnist,mlp,{batch},sgd,150,2.5,120\n").points
    assert (point.workload, point.power_limit_w, point.per) == ("mnist/mlp/1024/sgd", 150, "epoch")
