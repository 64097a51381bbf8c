from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

import duckdb
import pyarrow.parquet as pq
import pytest

import wattsweep
from tests.support.standin import StandIn
from wattsweep_agents.rollout import jobs
from wattsweep_agents.rollout.ledger import LedgerConfig, append_rows, write_ended_jobs
from wattsweep_agents.rollout.policy import Job
from wattsweep_agents.rollout.records import list_records, records_folder
from wattsweep_core.ledger import LedgerRow, Outcome, ledger_schema

ROOT = Path(__file__).parents[2]
FORMAT_1 = ROOT / "tests" / "fixtures" / "ledgers" / "format-1"
ROW = LedgerRow(
    scheduler="slurm", job_id="1", node="n1", gpu_uuid="GPU-1", gpu_model="H100", start_time=1e9
)


def at(month, day=15):
    return datetime(2026, month, day, tzinfo=UTC).timestamp()


def job_ids(folder):
    return [
        i for f in sorted(folder.glob("*.parquet")) for i in pq.read_table(f)["job_id"].to_pylist()
    ]


def test_a_ledger_of_format_1_gives_its_saving_and_duckdb_reads_it():
    total = wattsweep.savings(FORMAT_1).total
    assert (total.jobs, total.measured.jobs, total.projected.jobs) == (32, 20, 1)
    assert total.measured.energy_kwh.value == pytest.approx(20 * 2 * 0.1)
    query = f"select assigned, sum(energy_j) / 3.6e6 from '{FORMAT_1}/*.parquet' group by all"
    assert dict(duckdb.sql(query).fetchall()) == pytest.approx(
        {"profile": 21 * 2 * 0.4, "default": 10 * 2 * 0.5, None: 2 * 0.5}
    )


def test_the_manual_names_every_column():
    manual = (ROOT / "docs" / "ledger.md").read_text()
    assert [name for name in ledger_schema().names if f"`{name}`" not in manual] == []


def test_old_months_go_and_other_nodes_files_stay(tmp_path):
    config = LedgerConfig(tmp_path, keep_days=40)
    append_rows([replace(ROW, node="n1.b", job_id="other")], config, at(1))
    for month in (1, 2, 3):
        append_rows([replace(ROW, job_id=str(month))], config, at(month))
    assert job_ids(tmp_path) == ["2", "3", "other"]


def test_a_row_that_is_written_twice_is_there_once(tmp_path):
    for rows in ([ROW], [ROW, replace(ROW, job_id="2", start_time=2e9)], [ROW]):
        append_rows(rows, LedgerConfig(tmp_path, 400), at(1))
    assert job_ids(tmp_path) == ["1", "2"]


def test_a_damaged_month_is_set_aside_and_savings_says_so(tmp_path):
    (tmp_path / "n1.2026-01.v1.parquet").write_bytes(b"PAR1 cut short")
    append_rows([ROW], LedgerConfig(tmp_path, 400), at(1))
    assert job_ids(tmp_path) == ["1"]
    assert [path.read_bytes() for path in tmp_path.glob("*damaged*")] == [b"PAR1 cut short"]
    assert "damaged" in wattsweep.savings(tmp_path).unread[0]


@pytest.fixture
def gpus(tmp_path, monkeypatch):
    site = f"jobs.holdout = 0\nprofiles.eco.all.core_mhz = 1200\nledger.folder = '{tmp_path}/out'"
    (tmp_path / "site.toml").write_text(site)
    monkeypatch.setenv("WATTSWEEP_SITE_CONFIG", str(tmp_path / "site.toml"))
    with (gpus := StandIn(tmp_path / "nvml", 2)).activate():
        yield gpus


def start(gpus, number, asked, on_problem=pytest.fail):
    job = Job(holder=f"slurm job {number}", scheduler="slurm", job_id=str(number), asked=asked)
    return jobs.start_job(replace(job, account="\udcff"), gpus.uuids[:1], "n1", on_problem)


def end(number):
    for record in jobs.end_job(f"slurm job {number}", pytest.fail):
        jobs.finalise(record, Outcome.COMPLETED)


@pytest.mark.slow
def test_a_job_without_an_epilog_is_ended_by_the_next_on_its_gpu(gpus, tmp_path):
    start(gpus, 1, "eco")
    jobs.end_earlier_jobs(gpus.uuids[1:], pytest.fail)
    assert gpus.state(0).core_lock == (1200, 1200)
    jobs.end_earlier_jobs(gpus.uuids[:1], pytest.fail)
    assert gpus.state(0).core_lock is None
    write_ended_jobs()
    (row,) = pq.read_table(tmp_path / "out").to_pylist()
    assert (row["outcome"], row["energy_j"]) == ("unknown", None)


@pytest.mark.slow
def test_a_refused_setting_leaves_the_default_and_the_job_in_its_group(gpus):
    gpus.fail("nvmlDeviceSet*", 4)
    problems = []
    (row,) = start(gpus, 1, "eco", problems.append)
    assert (row.assigned, row.applied, gpus.state(0).core_lock) == ("profile", False, None)
    assert "did not get eco" in problems[0]


def test_jobs_wait_for_a_ledger_that_cannot_be_written(gpus, tmp_path):
    (tmp_path / "out").write_text("in the way")
    (records_folder() / "cut.json").write_text('{"rows": [')
    start(gpus, 1, "off")
    end(1)
    with pytest.raises(FileExistsError):
        write_ended_jobs()
    (tmp_path / "out").unlink()
    write_ended_jobs()
    assert (job_ids(tmp_path / "out"), list_records()) == (["1"], [])
