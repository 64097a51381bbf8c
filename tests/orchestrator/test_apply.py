"""`apply`, `revert` and `status`, on the stand-in library."""

import pytest

import wattsweep
from tests.support.cli import run_cli, run_json
from tests.support.standin import StandIn
from wattsweep.cli.views.status import show_status
from wattsweep_core.errors import InputError
from wattsweep_core.setting import Setting

pytestmark = pytest.mark.slow

TABLE = """workload,gpu_model,core_mhz,time_s,energy_j
train,{model},1980,1.00,560
train,{model},1500,1.04,420
train,{model},1200,1.30,400
"""


@pytest.fixture
def gpus(tmp_path, monkeypatch):
    config = tmp_path / "site.toml"
    config.write_text("[profiles.eco.H100]\ncore_mhz = 1200\n[profiles.old.V100]\ncore_mhz = 900")
    monkeypatch.setenv("WATTSWEEP_SITE_CONFIG", str(config))
    with StandIn(tmp_path / "nvml", gpus=2, power_limit_w=500).activate() as stand_in:
        yield stand_in


def test_a_profile_is_applied_shown_returned_to_and_reverted(gpus):
    found = gpus.state(1)
    assert "dry run" in run_cli("apply", "--profile", "eco", "--dry-run").stdout
    assert not gpus.setter_calls()
    done = run_cli("apply", "--profile", "eco", "--gpus", "1", "--persist")
    assert "core 1200 MHz (was default)" in done.stdout
    assert "No daemon runs" in done.stderr
    assert "apply: core 1200 MHz (profile eco), by " in (shown := run_cli("status").stdout)
    assert "kept across reboots" in shown

    done = run_cli("run", "--core", "900", "--gpus", "1", "--", *gpus.job(work=0.05))
    assert "is a lasting setting: core 1200 MHz" in done.stderr
    assert wattsweep.revert(dry_run=True).gpus[0].after == Setting()
    assert gpus.state(1).core_lock == (1200, 1200)
    assert [gpu["gpu_uuid"] for gpu in run_json("revert")["gpus"]] == gpus.uuids[1:]
    assert (gpus.state(1), gpus.setter_calls(0), wattsweep.status().lasting) == (found, [], ())


def test_status_tells_of_another_writer(gpus):
    wattsweep.apply(power="0.4kW")
    gpus.set(gpu=1, power_limit_w=450)
    assert [gpu["in_force"] for gpu in run_json("status")["lasting"]] == [True, False]
    assert "SOMETHING ELSE. The power limit is 450 W, not 400 W." in run_cli("status").stdout


def test_status_does_not_vouch_for_a_gpu_that_hangs_or_is_lost(gpus, monkeypatch, capsys):
    wattsweep.apply(power="0.4kW")
    gpus.set(gpu=1, lost=True)
    assert [gpu.in_force for gpu in wattsweep.status().lasting] == [True, None]
    monkeypatch.setattr("wattsweep.api.status._DRIVER_PATIENCE_S", 0.2)
    gpus.hang("nvmlDeviceGetPowerManagementLimit", gpu=0, seconds=1)
    node = wattsweep.status()
    gpus.heal()
    assert node.lasting[0].in_force is None
    show_status(node)
    assert "NOT KNOWN TO BE IN FORCE. The driver did not answer" in capsys.readouterr().out


def test_max_is_the_gpus_default_and_not_the_lasting_setting(gpus):
    wattsweep.apply(core=900, power=300, gpus=0)
    (result,) = wattsweep.apply(core="max", power="max", gpus=0).gpus
    assert (result.error, result.after) == (None, Setting(1980, None, 500))


def test_the_exit_code_tells_some_from_all_gpus_failing(gpus):
    gpus.set(gpu=1, mig=True)
    assert "MIG mode" in run_cli("apply", "--core", "900", expect=3).stderr
    assert gpus.state(0).core_lock == (900, 900)
    assert wattsweep.apply(core=900, gpus=1).exit_code == 1


def test_a_gpu_that_may_forget_its_setting_is_pointed_out(gpus):
    assert wattsweep.apply(core=900, dry_run=True).notes == ()
    gpus.skip("nvmlDeviceGetPersistenceMode")
    assert "Persistence mode is off" in wattsweep.apply(core=900, dry_run=True).notes[0]


def test_a_recommendation_is_applied_only_to_its_own_model(gpus, tmp_path):
    (table := tmp_path / "points.csv").write_text(TABLE.format(model="A100"))
    with pytest.raises(InputError, match="found on A100"):
        wattsweep.apply(from_run=table)
    table.write_text(TABLE.format(model="H100"))
    run_cli("apply", "--from", table, "--max-slowdown", "5%", "--gpus", "0")
    assert gpus.state(0).core_lock == (1500, 1500)


@pytest.mark.parametrize(
    "table",
    [
        "core_mhz,time_s,energy_j\n1200,1,500\n1005,1.2,520\n900,1.3,560\n",  # keep the default
        "power_limit_w,time_s,energy_j\n500,1,500\n400,1.01,420\n300,1.3,430\n",
    ],
)
def test_a_recommendation_does_not_lift_the_setting_that_it_may_rest_on(gpus, tmp_path, table):
    (path := tmp_path / "points.csv").write_text(table)
    wattsweep.apply(core=1200, gpus=0)
    with pytest.raises(InputError, match="names no core clock"):
        wattsweep.apply(from_run=path)
    assert (gpus.state(0).core_lock, gpus.setter_calls(1)) == ((1200, 1200), [])
    wattsweep.apply(from_run=path, force=True)
    assert gpus.state(0).core_lock is None


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({}, "one place"),
        ({"core": 900, "profile": "eco"}, "one place"),
        ({"core": "600,900"}, "one value for each knob"),
        ({"core": 9000}, "out of range"),
        ({"core": 900, "workload": "gemm"}, "Add --from"),
        ({"core": 900, "nodes": "n1"}, "--address"),
        ({"core": 900, "gpu_model": "a100"}, "No GPU's model"),
        ({"profile": "ecco"}, "Did you mean 'eco'"),
        ({"profile": "old"}, "no section for any"),
    ],
)
def test_wrong_input_changes_nothing(gpus, options, words):
    with pytest.raises(InputError, match=words):
        wattsweep.apply(**options)
    assert not gpus.setter_calls()
