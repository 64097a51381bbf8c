"""A site's baseline locks."""

from pathlib import Path

import pytest

from tests.support.guards import leave_changed
from wattsweep_agents.backends import hardware
from wattsweep_agents.guard import recover_all
from wattsweep_agents.guard.knobs import Control
from wattsweep_agents.guard.site import baseline_locks
from wattsweep_core.errors import InputError, WattsweepError
from wattsweep_core.setting import DEFAULT, Setting

BASELINE = "[baseline.all]\ncore_lock_mhz = [600, 1410]\n"


@pytest.fixture
def config(tmp_path, monkeypatch):
    path = tmp_path / "site.toml"
    path.touch(mode=0o644)
    path.write_text(BASELINE)
    monkeypatch.setenv("WATTSWEEP_SITE_CONFIG", str(path))
    return path


@pytest.fixture
def info(gpus):
    return hardware.open_reader(gpus.uuids[0]).info


def test_the_baseline_is_what_as_found_means(gpus, config, open_guard):
    gpus.set(core_lock_low=600, core_lock_high=1410)
    guard = open_guard()
    guard.apply(DEFAULT)
    assert not gpus.setter_calls()
    guard.apply(Setting(900, 1593))
    guard.apply(DEFAULT)
    assert gpus.state(0)[:2] == ((600, 1410), None)


def test_recovery_needs_only_the_journal(gpus, config):
    leave_changed(gpus)
    config.unlink()
    recover_all()
    assert gpus.state(0).core_lock == (600, 1410)


def test_the_most_specific_section_wins_key_by_key(config, info):
    config.write_text(
        f'\ufeff[baseline."{info.uuid.lower()}"]\r\ncore_lock_mhz = 1200\r\n'
        f'[baseline."{info.model}"]\r\ncore_lock_mhz = 900\r\nmem_lock_mhz = 1593\r\n'
        f'[baseline."Tesla T4"]\r\nmem_lock_mhz = 405\r\n{BASELINE}'
    )
    expected = {Control.CORE_LOCK: (1200, 1200), Control.MEM_LOCK: (1593, 1593)}
    assert baseline_locks(config, info) == expected


def test_the_example_is_valid(config, info):
    config.write_text((Path(__file__).parents[3] / "examples" / "site.toml").read_text())
    assert Control.CORE_LOCK in baseline_locks(config, info)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("baseline: {}", "not TOML.*line 1"),
        ("[baselines.all]", "unknown key 'baselines'"),
        ("[baseline]\ncore_lock_mhz = 900", "must name its GPUs"),
        ("[baseline.all]\ncore_mhz = 900", "Did you mean 'core_lock_mhz'"),
        ("[baseline.all]\ncore_lock_mhz = 1.2", "whole MHz"),
        ("[baseline.all]\ncore_lock_mhz = true", "whole MHz"),
        ("[baseline.all]\ncore_lock_mhz = [1200, 900]", "whole MHz"),
        ("[baseline.all]\ncore_lock_mhz = 12000", "offers 345-1980 MHz"),
    ],
)
def test_a_mistake_is_named(config, info, text, words):
    config.write_text(text)
    with pytest.raises(InputError, match=words):
        baseline_locks(config, info)


def test_a_named_file_must_exist(config, open_guard):
    config.unlink()
    with pytest.raises(InputError, match="WATTSWEEP_SITE_CONFIG"):
        open_guard()


@pytest.mark.parametrize("weak", ["file", "folder"])
def test_a_file_within_others_reach_is_refused(config, open_guard, weak):
    (config if weak == "file" else config.parent).chmod(0o777)
    with pytest.raises(WattsweepError, match="not trusted"):
        open_guard()
