"""`doctor` on the tables of the site config that only the daemon and the prolog would read."""

import pytest

import wattsweep
from tests.support.standin import StandIn
from wattsweep_agents.backends import hardware
from wattsweep_agents.rollout.check import check_site_tables

SOUND = """
access = { users = ["alice"], min_core_mhz = 600 }
ledger = { keep_days = 30 }
profiles = { eco.H100.core_mhz = 1203, old.V100.core_mhz = 900 }
jobs = { holdout = "10%", partitions.gpu = "eco", namespaces.team = "old", shares.eco = "5%" }
"""


@pytest.fixture
def config(tmp_path, monkeypatch):
    monkeypatch.setenv("WATTSWEEP_SITE_CONFIG", str(tmp_path / "site.toml"))
    with StandIn(tmp_path / "nvml", gpus=2).activate():
        yield tmp_path / "site.toml"


@pytest.mark.slow
def test_it_says_what_each_profile_sets_here(config):
    config.write_text(SOUND)
    findings = wattsweep.doctor().findings
    assert [f.detail for f in findings if f.check in ("profile", "site config")] == [
        "eco has core 1200 MHz for Stand-in H100",
        "old has no section for Stand-in H100",
    ]


@pytest.mark.parametrize(
    ("right", "wrong", "told"),
    [
        ("min_core_mhz", "min_core", "unknown key 'min_core'"),
        ("keep_days = 30", "keep_days = 0", "keep_days cannot be 0"),
        ("1203", "12030", "core_mhz = 12030"),
        ("V100.core_mhz", "V100.clock", "unknown key 'clock'"),
        ("holdout", "holdoff", "unknown key 'holdoff'"),
        ('"10%"', '"110%"', "holdout cannot be"),
        ('gpu = "eco"', 'gpu = "ecco"', "no profile 'ecco'"),
        ('team = "old"', 'team = "new"', "no profile 'new'"),
        ('partitions.gpu = "eco"', 'partitions = "eco"', "must be a table"),
        ("shares.eco", "shares.ecco", "unknown key 'ecco'"),
    ],
)
def test_each_slip_is_told_once(config, right, wrong, told):
    config.write_text(SOUND.replace(right, wrong))
    (finding,) = (f for f in check_site_tables(hardware.discover()) if f.severity != "ok")
    assert told in finding.detail
    assert finding.fix
