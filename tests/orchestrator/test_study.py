import csv
from pathlib import Path

import pytest

from tests.support.cli import run_cli, run_json
from tests.support.shared_data import data_file
from wattsweep.api.recommend import study
from wattsweep.plans.plan_file import read_plan
from wattsweep_analysis.studies.configuration import recognise
from wattsweep_workloads.catalogue import resolve

PLAN = Path(__file__).parents[2] / "examples" / "deep_learning_study.yaml"


def rows_of(path):
    with path.open() as file:
        return list(csv.DictReader(file))


def test_the_plan_covers_the_papers_grid():
    found = [recognise(spec.name) for spec in resolve(read_plan(PLAN, {}).workloads)]
    papers = {(c.network, c.phase, c.batch, c.algorithm) for c in found if c.item == "image"}
    assert len(papers) == 4 * 2 * 4 * 3


@pytest.mark.slow
def test_a_simulated_sweep_is_studied_and_called_simulated(tmp_path):
    workloads = "vgg16:batch=16,alexnet:phase=infer,transformer:phase=decode,vgg16:batch=4096"
    options = ("--simulate", "a100x4", "--engine", "inline", "--out", tmp_path / "run")
    run_cli("sweep", PLAN, "-w", workloads, *options)
    document = run_json("study", tmp_path / "run")
    assert document["sources"] == ["simulated"]
    assert [summary["phase"] for summary in document["summaries"]] == ["train", "infer", "decode"]
    trained, too_large, _, decoded = document["rows"]
    answer = trained["recommendation"]
    assert trained["best"]["energy_per_item_j"] == pytest.approx(answer["energy_j"] / 16)
    assert 600 < answer["core_mhz"] < 1410
    assert (too_large["best"], decoded["item"]) == (None, "token")
    text = run_cli("study", tmp_path / "run").stdout
    for expected in ("vgg16: training", "8.7%", "26.4%", "skipped", "Data: SIMULATED"):
        assert expected in text


def test_the_convolution_table_agrees_with_its_raw_rows():
    path = data_file("sweeps/conv-algorithms.csv")
    result = study(path)
    assert [row.configuration.algorithm for row in result.rows] == ["fft", "gemm", "winograd"]
    for row in result.rows:
        joules = {
            (int(r["coreF"]), int(r["memF"])): float(r["time/us"]) * float(r["power/W"]) / 1e6
            for r in rows_of(path)
            if r["appName"] == row.recommendation.workload
        }
        answer, least_j = row.recommendation, min(joules.values())
        assert joules[answer.core_mhz, answer.mem_mhz] == least_j
        assert answer.energy_saving == pytest.approx(1 - least_j / joules[max(joules)])


@pytest.mark.slow
def test_a_labelled_table_reads_in_images():
    path = data_file("sweeps/titanx-googlenet.csv")
    label = "caffe=googlenet:phase=train,batch=128"
    document = run_json("study", path, "--baseline", "core=1800,mem=4500", "--label", label)
    (raw,) = (r for r in rows_of(path) if (r["coreF"], r["memF"]) == ("1800", "4500"))
    assert document["rows"][0]["default"]["items_per_s"] == pytest.approx(
        128 / float(raw["time/s"])
    )
    assert "IMPORTED" in document["provenance"]


@pytest.mark.parametrize(
    ("table", "workloads", "item", "phase"),
    [
        ("a40-training-power-limits", 53, "epoch", "train"),
        ("v100-training-power-limits", 68, "epoch", "train"),
        ("a100-transformer-inference", 20, "token", "prefill"),
    ],
)
def test_every_workload_of_the_published_tables_is_recognised(table, workloads, item, phase):
    result = study(data_file(f"sweeps/{table}.csv"))
    assert {(row.item, row.configuration.phase) for row in result.rows} == {(item, phase)}
    assert sum(of.workloads for of in result.summaries[0].by_batch.values()) == workloads


@pytest.mark.slow
@pytest.mark.parametrize(
    ("power", "label", "message"),
    [
        ("100", "mine", "--label cannot be"),
        ("100", "mien=net:batch=4", "no workload 'mien'"),
        ("", "mine=net", "nothing to study"),
    ],
)
def test_wrong_input_is_explained(tmp_path, power, label, message):
    table = tmp_path / "table.csv"
    table.write_text(f"workload,core_mhz,time_s,power_w\nmine,900,2,{power}\nmine,1400,1,{power}\n")
    assert message in run_cli("study", table, "--label", label, expect=2).stderr
