import shutil
from datetime import UTC, datetime

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import wattsweep
from tests.support.cli import run_cli, run_json
from tests.support.job_months import START_S, month_of_jobs, write_ledgers
from wattsweep_agents.rollout.ledger import LedgerConfig, append_rows
from wattsweep_analysis.savings.ratio import default_over_profile
from wattsweep_core.errors import InputError
from wattsweep_core.ledger import LedgerRow

KWH = 3.6e6


class Ledger:
    def __init__(self, folder):
        self.folder, self._count = folder, 0

    def add(self, count, assigned, energy_kwh, time_s=1000, nodes=("n1",), **fields):
        rows = []
        for number in range(self._count, self._count + count):
            usual = {"job_name": f"train-{number}", "outcome": "completed", "account": "a"}
            usual |= {"profile": "eco", "chance": 0.5, "applied": assigned == "profile"}
            usual |= {"scheduler": "slurm", "job_id": str(number), "gpu_model": "H100"}
            usual |= {"assigned": assigned, "start_time": START_S + number, "time_s": time_s}
            usual["energy_j"] = energy_kwh and energy_kwh * KWH
            rows += [LedgerRow(node=node, gpu_uuid=node, **usual | fields) for node in nodes]
        self._count += count
        append_rows(rows, LedgerConfig(self.folder, 400), START_S)

    def add_pairs(self, **fields):
        """They save a fifth, and take a tenth longer."""
        self.add(20, "default", 1.0, **fields)
        self.add(20, "profile", 0.8, 1100, **fields)

    def savings(self, **options):
        return wattsweep.savings(self.folder, **options)


@pytest.fixture
def ledger(tmp_path):
    return Ledger(tmp_path / "ledger")


def test_a_job_on_two_nodes_is_one_job_and_a_copied_ledger_counts_once(ledger):
    ledger.add_pairs(nodes=("n1", "n2"))
    shutil.copytree(ledger.folder, ledger.folder / "yesterday")
    total = ledger.savings(price=0.2, co2=500, pue=1.5).total
    assert (total.jobs, total.basis) == (40, "measured")
    assert (total.energy_saving.value, total.slowdown.value) == pytest.approx((0.2, 0.1))
    saved = total.measured
    figures = (saved.energy_kwh.value, saved.money.value, saved.co2_kg.value)
    assert figures == pytest.approx((12, 2.4, 6))


def test_the_host_pays_for_the_slowdown(ledger):
    ledger.add_pairs()
    saved = ledger.savings(host_watts_per_gpu="360W").total.measured
    assert saved.energy_kwh.value == pytest.approx(20 * (0.2 - 0.01))


def test_small_jobs_on_the_profile_are_not_set_against_large_ones_at_the_default(ledger):
    for name, energy_kwh, on, off in (("small", 1, 40, 10), ("large", 100, 10, 40)):
        ledger.add(on, "profile", energy_kwh, 1100, job_name=name)
        ledger.add(off, "default", energy_kwh, job_name=name)
    assert ledger.savings().total.measured.energy_kwh.value == pytest.approx(0, abs=1e-9)


@pytest.mark.parametrize(
    "outcome", ["timeout", "failed", "interactive", "partial", "unknown", "completed"]
)
def test_lower_power_for_the_same_time_is_no_measured_saving(ledger, outcome):
    # Only a timer makes completed jobs take so nearly the same time.
    time_s = 1002 if outcome == "completed" else 1100
    ledger.add(20, "default", 1.0, outcome=outcome, account="b")
    ledger.add(20, "profile", 0.5, time_s, outcome=outcome, account="b")
    result = ledger.savings()
    assert (result.total.basis, result.exit_code) == ("too_little_data", 3)
    ledger.add_pairs()
    a, b = ledger.savings(by="account").rows
    assert (a.basis, b.basis, b.measured) == ("measured", "projected", None)
    assert b.projected.energy_kwh.value == pytest.approx(20 * 0.5 / 0.8 * 0.2)


def test_a_time_limit_that_leaves_the_profile_the_short_jobs_is_no_saving(ledger):
    ledger.add(20, "default", 1.0)
    ledger.add(20, "default", 3.0)
    ledger.add(20, "profile", 1.0, 1100)
    ledger.add(20, "profile", 3.0, outcome="timeout")
    result = ledger.savings()
    assert result.total.measured is None
    assert "50.0% of the jobs on a profile reached their time limit, and 0.0%" in result.notes[0]


@pytest.mark.parametrize("energy_kwh", [None, float("nan"), float("inf"), -1.0])
def test_an_unknown_energy_is_not_zero(ledger, energy_kwh):
    ledger.add_pairs()
    ledger.add(5, "profile", energy_kwh)
    result = ledger.savings()
    assert result.total.energy_saving.value == pytest.approx(0.2)
    assert "5 jobs is not known" in result.notes[0]


def test_since_goes_by_a_jobs_end(ledger):
    ledger.add(1, "default", 1.0, time_s=10)
    ledger.add(1, "default", 1.0, time_s=5 * 86400)
    assert ledger.savings(since="2026-01-03").total.jobs == 1
    with pytest.raises(InputError, match="no job from that time"):
        ledger.savings(since=datetime(2026, 2, 1, tzinfo=UTC))


def test_the_interval_holds_the_truth_over_all_draws_of_a_skewed_population():
    random = np.random.default_rng(0)
    kind = np.arange(1000) % 4
    default_j = 10.0**kind * 100 ** random.random(1000)
    profile_j = default_j * random.uniform(0.7, 1.0, 1000)
    held = []
    for _ in range(1000):
        on = random.random(1000) < 0.7
        ratio = default_over_profile(np.where(on, profile_j, default_j), kind, on)
        held.append(ratio.low <= default_j[on].sum() / profile_j[on].sum() <= ratio.high)
    assert 0.93 <= np.mean(held) <= 0.97


def test_files_that_are_no_ledger_are_named_and_the_rest_is_counted(ledger):
    ledger.add_pairs()
    (good,) = ledger.folder.iterdir()
    table = pq.read_table(good)
    pq.write_table(table.append_column("new", table["node"]), good)
    pq.write_table(pa.table({"format": [2]}), ledger.folder / "a.parquet")
    pq.write_table(pa.table({"core_mhz": [900]}), ledger.folder / "b.parquet")
    (ledger.folder / "c.parquet").write_bytes(good.read_bytes()[:-20])
    result = ledger.savings()
    assert (result.total.jobs, result.exit_code) == (40, 3)
    reasons = ("newer wattsweep", "not a ledger", "cannot be read")
    assert all(words in text for words, text in zip(reasons, result.unread, strict=True))


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"since": "30"}, "--since"),
        ({"by": "acount"}, "account"),
        ({"pue": 0.5}, "PUE"),
        ({}, "No such file"),
    ],
)
def test_wrong_input_is_named(ledger, options, words):
    with pytest.raises(InputError, match=words):
        ledger.savings(**options)


@pytest.mark.slow
def test_the_terminal_the_page_and_json_agree_and_names_stay_text(ledger, tmp_path):
    write_ledgers(month_of_jobs(1).rows, ledger.folder)
    ledger.add(1, "profile", 1.0, account="<script>\x1b[2J")
    page = tmp_path / "savings.html"
    shown = run_cli("savings", ledger.folder, "--by", "account", "--out", page).stdout
    document = run_json("savings", ledger.folder, "--out", page, "--by", "account")
    headline = (
        f"The profiles saved {document['total']['measured']['energy_kwh']['value']:,.0f} kWh ("
    )
    for text in (shown, page.read_text()):
        assert headline in text
        assert "too little data" in text
        assert "\x1b" not in text
    assert "<script>" not in page.read_text()
