"""The host's energy in rows, in `doctor` and on the metrics page, from a stand-in /sys."""

import urllib.request

import pytest
from prometheus_client.parser import text_string_to_metric_families

import wattsweep
from tests.support.cli import run_json
from tests.support.standin import StandIn
from tests.support.sysfs import StandInSysfs
from tests.support.training_job import TrainingJob
from tests.support.waiting import wait_until
from wattsweep_agents.diagnosis.host import check_host

pytestmark = pytest.mark.slow


@pytest.fixture
def gpus(tmp_path):
    with StandIn(tmp_path / "nvml", 2).activate() as gpus:
        yield gpus


@pytest.fixture
def host(tmp_path, monkeypatch):
    host = StandInSysfs(tmp_path / "sys", power_w=240)
    monkeypatch.setenv("WATTSWEEP_SYSFS", str(host.folder))
    return host


def measure(gpus, host, *flags, seconds=2):
    with host.running():
        return run_json("measure", "--repeat", 1, *flags, "--", *gpus.job(seconds=seconds))[
            "points"
        ]


def about(power_w):
    """On a loaded machine the stand-in's files are written late."""
    return pytest.approx(power_w, rel=0.15)


def test_the_rows_of_a_node_add_up_to_its_host(gpus, host):
    points = measure(gpus, host.with_rapl(wrap_j=150), "--gpus", "0,1")
    assert [point["host_power_w"] for point in points] == [about(120)] * 2
    for point in points:
        assert point["host_scope"] == "cpu+dram"
        assert point["host_energy_j"] == pytest.approx(point["host_power_w"] * point["time_s"])


@pytest.mark.parametrize(("other", "share_w"), [("idle", 240), ("busy", 120), ("hidden", 80)])
def test_gpus_of_other_jobs_take_their_share(gpus, host, other, share_w):
    host.with_grace().with_gpus(4 if other == "hidden" else 2)
    if other == "busy":
        gpus.add_process(4_100_000, gpu=1, loading=True)
    (point,) = measure(gpus, host, "--gpus", 0, seconds=1)
    assert point["host_power_w"] == about(share_w)


def test_a_node_meter_does_not_count_the_gpus_again(gpus, host):
    gpus.set(gpu=1, forced_power_w=300)

    def rest_j(start_s, end_s):
        return 160 * (end_s - start_s) + sum(gpus.energy_j(start_s, end_s, n) for n in (0, 1))

    (point,) = measure(gpus, host.with_node_meter(rest_j), "--gpus", 0, seconds=4)
    assert (point["host_scope"], point["host_power_w"]) == ("node-gpus", about(400))


@pytest.mark.parametrize("engine", ["inline", "ray"])
def test_the_jobs_of_a_sweep_share_their_host(gpus, host, tmp_path, engine):
    flags = ("--engine", engine, "--gpus-per-job", 1, "--core", 900, "--preset", "quick")
    with host.with_rapl().running():
        run_json("sweep", *flags, "--out", tmp_path / "run", "--", *gpus.job(work=0.4))
    points = wattsweep.export(tmp_path / "run").table.to_pylist()
    assert {point["core_mhz"] for point in points} == {None, 900}
    assert [point["host_power_w"] for point in points] == [about(120)] * len(points)


def test_the_pauses_of_a_tuned_job_have_the_host_too(gpus, host, tmp_path):
    job = TrainingJob(gpus, pauses=[{"name": "save", "every": 20, "idle_s": 0.8, "marked": True}])
    flags = ("--gpus", 0, "--core", 1200, "--preset", "quick", "--precision", "20%")
    with host.with_rapl().running():
        run_json("tune", *flags, "--out", tmp_path / "run", "--", *job.argv)
    pauses = [p for p in wattsweep.open_run(tmp_path / "run").points if p.job_phase == "save"]
    assert sum(p.host_energy_j for p in pauses) / sum(p.time_s for p in pauses) == about(240)


def test_a_simulated_gpu_is_never_given_this_machines_host(host, tmp_path):
    with host.with_rapl().running():
        options = {"workloads": "gemm", "core": "900", "preset": "quick", "engine": "inline"}
        run = wattsweep.sweep(simulate="a100", realtime=True, out=tmp_path / "run", **options)
    assert set(wattsweep.export(run).table["host_power_w"].to_pylist()) == {None}


def test_counters_that_stand_still_give_null_and_a_line_in_doctor(gpus, host):
    host.with_rapl()
    (point,) = run_json("measure", "--repeat", 1, "--gpus", 0, "--", *gpus.job(seconds=0.5))[
        "points"
    ]
    assert point["energy_j"]
    assert point["host_energy_j"] is point["host_scope"] is None
    (line,) = [finding for finding in wattsweep.doctor().findings if finding.check == "host energy"]
    assert line.severity == "warning"
    assert "stand still" in line.detail


def test_doctor_says_what_is_covered_or_why_nothing_is(gpus, host, monkeypatch):
    assert "neither RAPL nor a power meter" in check_host(60).detail
    with host.with_rapl(dram=False).add_meter("", lambda: 900).running():
        line = check_host(60)
        assert line.severity == "ok"
        assert "no memory" in line.detail
        assert "=node" in line.detail
        monkeypatch.setenv("WATTSWEEP_HOST_SENSOR", "node")
        assert check_host(60).detail.startswith("900 W by the node's meter")
        host.with_gpus(8)
        assert "cannot be read from here (6)" in check_host(60).detail
        gpus.set(module_power_w=200)
        assert "hold the CPUs already" in check_host(60).detail
        monkeypatch.setenv("WATTSWEEP_HOST_SENSOR", "none")
        assert check_host(60).severity == "ok"


def scrape(url):
    with urllib.request.urlopen(url) as page:
        families = text_string_to_metric_families(page.read().decode())
    samples = [sample for family in families for sample in family.samples]
    return {(s.name, s.labels["scope"]): s.value for s in samples if "scope" in s.labels}


def test_the_page_keeps_the_cpus_and_the_whole_node_apart(gpus, host):
    host.with_rapl(wrap_j=150).add_meter("", lambda: 900)
    energy = ("wattsweep_host_energy_joules_total", "cpu+dram")
    with host.running(), wattsweep.monitor(listen="127.0.0.1:0") as page:
        wait_until(lambda: scrape(page.url).get(energy, 0) > 500)
        wait_until(
            lambda: scrape(page.url).get(("wattsweep_host_power_watts", "cpu+dram")) == about(240)
        )
        series = wait_until(lambda: len(found := scrape(page.url)) == 4 and found)
    assert series["wattsweep_node_power_watts", "node"] == pytest.approx(900)
    with host.running(), wattsweep.monitor(listen="127.0.0.1:0", simulate="a100") as page:
        assert not scrape(page.url)
