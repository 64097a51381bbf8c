"""The named settings of site.toml."""

from pathlib import Path

import pytest

from wattsweep_agents.backends import hardware
from wattsweep_agents.guard.profiles import read_profile
from wattsweep_agents.guard.site import baseline_locks
from wattsweep_core.errors import InputError
from wattsweep_core.setting import DEFAULT, Setting


@pytest.fixture
def setting_of(gpus, tmp_path):
    info = hardware.open_reader(gpus.uuids[0]).info

    def read(text, name="eco"):
        (path := tmp_path / "site.toml").write_text(text.replace("UUID", info.uuid))
        baseline_locks(path, info)  # which no profile may get in the way of
        return read_profile(path, name).setting_for(info)

    return read


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("eco.all.power_limit_w = 300\neco.H100.core_mhz = 1200", Setting(1200)),
        ("eco.UUID.mem_mhz = 1593\neco.H100.core_mhz = 1200", Setting(None, 1593)),
        ("eco.A100.core_mhz = 1\neco.all.power_limit_w = 312.5", Setting(None, None, 312.5)),
        ("eco.H10.core_mhz = 900", None),
        ("eco.all.core_mhz = 900\neco.H100 = {}", DEFAULT),
        ("eco.all.core_mhz = 1000\nother = 'broken'", Setting(1005)),
        ("eco.all.core_mhz = 1000\n[baseline.all]\ncore_lock_mhz = 1000", Setting(990)),
    ],
)
def test_the_closest_section_is_taken_whole_on_the_gpus_own_clocks(setting_of, text, expected):
    assert setting_of(f"[profiles]\n{text}") == expected


def test_the_example_is_valid(setting_of):
    text = (Path(__file__).parents[3] / "examples" / "site.toml").read_text()
    assert setting_of(text) == Setting(1200)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", "has no profile 'eco'. Write it like"),
        ("[profiles.ECO.all]", "Did you mean 'ECO'"),
        ("[profiles.eco]\ncore_mhz = 900", "must name its GPUs"),
        ("[profiles.eco.all]\ncore_lock_mhz = 900", "Did you mean 'core_mhz'"),
        ("[profiles.eco.all]\ncore_mhz = 1.2", "whole MHz"),
        ("[profiles.eco.all]\ncore_mhz = [600, 900]", "whole MHz"),
        ("[profiles.eco.all]\npower_limit_w = '300W'", "Give watts"),
        ("[profiles.eco.all]\npower_limit_w = 100", "offers 200 to 700 W"),
        ("[profiles.eco.all]\ncore_mhz = 12000", "offers 345 to 1980 MHz"),
        ("[profiles.eco.all]\ncore_mhz = 1500\n[baseline.all]\ncore_lock_mhz = 1410", "baseline"),
    ],
)
def test_a_mistake_is_named(setting_of, text, words):
    with pytest.raises(InputError, match=words):
        setting_of(text)


def test_an_untrusted_name_comes_back_short_and_printable(setting_of):
    with pytest.raises(InputError) as refusal:
        setting_of("[profiles.eco.all]", "\x1b[2J\n" + "x" * 5000)
    assert str(refusal.value).isprintable()
    assert len(str(refusal.value)) < 400
