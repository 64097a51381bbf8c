import pytest

import wattsweep
from tests.support.cli import run_cli
from tests.support.standin import StandIn

pytestmark = pytest.mark.slow


def test_a_measure_is_set_against_a_run_from_a_table(tmp_path, monkeypatch):
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    gpus = StandIn(tmp_path / "nvml")
    (tmp_path / "tuned.csv").write_text("core_mhz,time_s,power_w\n900,1.1,200\n1980,1,400\n")
    job = ("--", *gpus.job(work=2, memory_share=0.9))
    place = {"env": gpus.env, "cwd": tmp_path}
    run_cli("measure", "--out", "before", *job, **place)
    run_cli("run", "--from", "tuned.csv", "--out", "after", *job, **place)
    shown = " ".join(run_cli("compare", "before", "after", expect=None, **place).stdout.split())
    assert "from default to core 900 MHz" in shown
    assert "Give --noise" in shown
    (workload,) = wattsweep.compare(tmp_path / "before", tmp_path / "after", noise="1%").workloads
    assert workload.energy.outcome == "better"
