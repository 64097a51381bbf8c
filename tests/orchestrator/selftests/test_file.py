"""The file names nobody, and is enough to give the stand-in a board's behaviour."""

import os
import re

import pytest

from tests.support.recording_driver import recording_driver_env
from tests.support.standin.from_selftest import from_selftest
from wattsweep.selftests.redaction import redact
from wattsweep_agents.backends import hardware

UUID = "GPU-8f6a0c1e-52d4-4b7a-9c33-0123456789ab"
# A B200's clocks, with its steps of 7 and 8 MHz, and much else that the default does not have.
ODD_BOARD = {
    "core_min_mhz": 120,
    "core_max_mhz": 1965,
    "core_step_mhz": 7.5,
    "mem_high_mhz": 3996,
    "mem_low_mhz": 3402,
    "core_max_at_low_mem_mhz": 1500,
    "app_core": 1965,
    "app_mem": 3996,
    "limit_min_w": 250,
    "limit_max_w": 1000,
    "power_limit_w": 900,
    "out_of_band_limit_w": 850,
    "idle_w": 190,
    "idle_w_at_top_lock": 260,
    "temperature_c": 61,
    "tick_s": 0.05,
    "counter_gain": 0.94,
    "capped_creep": 3e-5,
    "thermal_creep": 4e-6,
    "mem_under_load_share": 0.974,
    "utilization_stuck": 1,
    "pid_offset": 4_200_000,
}
ODD_TIMES_S = {
    "locked_read_min_s": 0.001,
    "locked_read_max_s": 0.003,
    "read_latency_s": 0.012,
    "setter_s": 0.1,
    "switch_s": 0.4,
}


@pytest.mark.parametrize(
    ("text", "redacted"),
    [
        (f"GPU 3 on hpc-n042.lab.example ({UUID}) is lost.", "GPU 3 on <host> (<uuid>) is lost."),
        ("hpc-n042: GPU-8f6a0c1e-52", "<host>: <uuid>"),
        (f"MIG-{UUID[4:].upper()}, {UUID[4:]}", "<uuid>, <uuid>"),
        ("at 00000000:3B:00.0 or 3b:00.0", "at <pci address> or <pci address>"),
        ("serial 1654123008765.", "serial <serial>."),
        ("held by j.doe, not jxdoe", "held by <user>, not jxdoe"),
        ("No such file: '/home/Jane Doe/a b.cu'", "No such file: '<path>'"),
        ("in /scratch/proj7/k.cu(12): see ~/x, runs/a.", "in <path>: see <path>, <path>."),
        ("`/opt/v/bin/python -m pip`", "`<path> -m pip`"),
        ("Run as root: 2989 GB/s, driver 580.65.06, 1.2345678901234 W.", None),
    ],
)
def test_redaction(text, redacted, monkeypatch):
    monkeypatch.setattr(os, "uname", lambda: os.uname_result(["", "hpc-n042.lab", "", "", ""]))
    monkeypatch.setenv("SUDO_USER", "j.doe")
    assert redact(text) == (redacted or text)


@pytest.mark.slow
def test_errors_that_name_the_machine_reach_the_file_without_it(stand_in, selftest, tmp_path):
    gpus = stand_in(3)
    gpus.fail("nvmlDeviceGetTotalEnergyConsumption", 15, gpu=1)
    gpus.set(gpu=2, lost=True)
    gpu = hardware.discover()[0]
    secrets = [gpu.node, "jdoe", str(tmp_path), gpu.pci_bus_id, "1654123008765", gpu.uuid]
    (tmp_path / "cupy.py").write_text(f"raise OSError({' '.join(secrets)!r})")
    os.environ |= {"PYTHONPATH": str(tmp_path), "LOGNAME": "jdoe"}
    result = selftest("inventory", "sensors", "cuda")
    assert all(secret in result.gpus[0].checks["cuda"].detail for secret in secrets)
    assert gpus.uuids[1] in result.gpus[1].checks["sensors"].detail
    assert result.driver.status == "failed"
    text = result.path.read_text()
    for secret in (*secrets, *gpus.uuids):
        assert not re.search(rf"(?<!\w){re.escape(secret)}(?!\w)", text), secret
    assert "CuPy cannot start: OSError" in text


@pytest.mark.slow
def test_a_stand_in_made_from_the_file_behaves_like_the_board(stand_in, selftest, tmp_path):
    board = stand_in(name="Odd B200", **ODD_BOARD, **ODD_TIMES_S)
    board.fail("field:82", 3)
    board.fail("*ApplicationsClock*", 26)
    del os.environ["PYTHONPATH"]
    os.environ |= recording_driver_env(tmp_path / "cuda", board)
    names = ("inventory", "sensors", "idle", "loaded", "core lock", "idle power", "power limit")
    first = selftest(*names, set=True, window_s=0.6)
    assert first.exit_code == 0, first
    limited = first.gpus[0].checks["power limit"].figures
    assert limited["limited_power_w"] <= limited["limit_w"] < 0.8 * limited["free_power_w"]

    copy = from_selftest(first.path, tmp_path / "copy")
    for name, value in ODD_BOARD.items():
        share = 0.2 if name == "tick_s" or "creep" in name else 0.03
        assert copy.get(name) == pytest.approx(value, rel=share), name
    for name, time_s in ODD_TIMES_S.items():  # a busy machine only adds to these
        assert 0.6 * time_s < copy.get(name) < 2 * time_s + 0.02, name
    with copy.activate():
        second = selftest("inventory", "idle", window_s=0.6)
    (was,), (now,) = first.gpus, second.gpus
    assert now.board == {**was.board, "model": "Stand-in Odd B200"}
    assert now.checks["inventory"].figures == was.checks["inventory"].figures
    for name in ("power_w", "counter_power_w", "temperature_c", "enforced_power_limit_w"):
        expected = pytest.approx(was.checks["idle"].figures[name], rel=0.05)
        assert now.checks["idle"].figures[name] == expected


@pytest.mark.slow
@pytest.mark.parametrize(
    "properties",
    [
        {"counter": 0, "instant_power": 0, "virtualization": 2},
        {"clock_table": 0, "power_limit": 0, "core_max_mhz": 3000},
        {"counter_extra_w": 100},
    ],
)
def test_what_a_board_lacks_its_copy_lacks(stand_in, selftest, tmp_path, properties):
    stand_in(**properties)
    copy = from_selftest(selftest("inventory", "sensors", "idle").path, tmp_path / "copy")
    assert {name: copy.get(name) for name in properties} == pytest.approx(properties, rel=0.1)


def test_another_file_is_refused(tmp_path):
    (tmp_path / "new.json").write_text('{"format": "wattsweep-selftest", "format_version": 2}')
    with pytest.raises(ValueError, match="format version 1"):
        from_selftest(tmp_path / "new.json", tmp_path / "copy")
