import dataclasses
import threading

import pytest

from wattsweep_agents.diagnosis.finding import Severity, within
from wattsweep_agents.diagnosis.knobs import check_knobs
from wattsweep_agents.diagnosis.node import check_privilege, check_state_dir
from wattsweep_agents.diagnosis.sensors import check_sensors
from wattsweep_agents.sampling.probe import SensorProfile
from wattsweep_core.errors import DriverError
from wattsweep_core.gpu import GpuInfo, Source
from wattsweep_core.reading import Reading, Throttle

GPU = GpuInfo("GPU-a", 0, "A100", "n", Source.NVML, {1215: (210, 1410)}, (100, 400), 300, 400)
HOST_USERS = "         0          0 4294967295\n"


def troubles(findings):
    assert all(bool(finding.fix) != (finding.severity is Severity.OK) for finding in findings)
    return {f.check: f.severity for f in findings if f.severity is not Severity.OK}


@pytest.mark.parametrize(
    ("uid", "capabilities", "uid_map", "fix"),
    [
        (0, "000001ffffffffff", HOST_USERS, ""),
        (1000, "0000000000000000", HOST_USERS, "sudo"),
        (0, "00000000a80425fb", HOST_USERS, "--cap-add SYS_ADMIN"),
        (0, "000001ffffffffff", "0 1000 1\n", "on the host"),
    ],
)
def test_each_lack_of_privilege_has_its_own_fix(tmp_path, uid, capabilities, uid_map, fix):
    (tmp_path / "status").write_text(f"Name:\tpython\nCapEff:\t{capabilities}\n")
    (tmp_path / "uid_map").write_text(uid_map)
    finding = check_privilege(uid, tmp_path)
    assert troubles([finding]) == ({"privilege": "warning"} if fix else {})
    assert fix in finding.fix


def test_the_state_directory_is_judged_without_being_made(tmp_path):
    assert not troubles([check_state_dir(tmp_path), check_state_dir(tmp_path / "a" / "b")])
    assert list(tmp_path.iterdir()) == []
    (tmp_path / "file").touch()
    (tmp_path / "open").mkdir()
    (tmp_path / "open").chmod(0o777)
    (tmp_path / "dangling").symlink_to(tmp_path / "gone")
    for name in ("file", "file/below", "open", "open/below", "dangling", "x" * 300):
        assert troubles([check_state_dir(tmp_path / name)]), name


@pytest.mark.parametrize(
    ("changes", "enforced_w", "checks"),
    [
        ({}, 300, set()),
        ({"virtualization": "passthrough"}, None, set()),
        ({}, 250, {"power limit"}),
        ({"power_limit_range_w": None}, None, {"power limit"}),
        ({"core_mhz_by_mem": {}}, 300, {"core clock", "memory clock"}),
        ({"mig_enabled": True, "virtualization": "vgpu"}, 300, {"MIG", "virtualization"}),
    ],
)
def test_knobs_that_are_missing_or_shared_are_warned_of(changes, enforced_w, checks):
    findings = check_knobs(dataclasses.replace(GPU, **changes), enforced_w)
    assert troubles(findings) == dict.fromkeys(checks, "warning")


def test_the_site_baseline_is_shown_or_its_fault_is(tmp_path, monkeypatch):
    config = tmp_path / "site.toml"
    monkeypatch.setenv("WATTSWEEP_SITE_CONFIG", str(config))
    config.write_text("[baseline.all]\ncore_lock_mhz = [210, 1200]\n")
    assert any("210-1200" in finding.detail for finding in check_knobs(GPU, 300))
    config.write_text("[baseline")
    assert troubles(check_knobs(GPU, 300)) == {"site baseline": "problem"}


@pytest.mark.parametrize(
    ("period_s", "power", "scope", "reasons", "expected"),
    [
        (0.1, True, "gpu", Throttle.POWER_CAP, {}),
        (None, True, "gpu", 0, {"energy counter": "warning"}),
        (0.1, False, "gpu", 0, {"power sensor": "warning"}),
        (None, False, "gpu", 0, {"power sensor": "problem"}),
        (0.1, True, "module", 0, {"power sensor": "warning"}),
        (0.1, True, "gpu", Throttle.SW_THERMAL, {"throttling": "warning"}),
        (0.1, True, "gpu", Throttle.POWER_BRAKE, {"throttling": "warning"}),
        (0.1, True, "gpu", None, {"throttling": "warning"}),
    ],
)
def test_sensors_are_a_problem_only_when_there_is_none(period_s, power, scope, reasons, expected):
    gpu = dataclasses.replace(GPU, power_scope=scope)
    profile = SensorProfile(period_s, 0.001, power, power)
    assert troubles(check_sensors(gpu, profile, Reading(throttle_reasons=reasons))) == expected


@pytest.mark.parametrize(("period_s", "text"), [(0.0983, " 100 ms"), (0.0102, " 10 ms")])
def test_the_period_is_given_no_more_exactly_than_it_is_known(period_s, text):
    findings = check_sensors(GPU, SensorProfile(period_s, 0.001, True, True), Reading())
    assert findings[0].detail.endswith(text)


def test_a_query_that_blocks_is_abandoned():
    release = threading.Event()
    with pytest.raises(DriverError, match="did not answer"):
        within(0.01, release.wait)
    release.set()
    assert within(60, release.wait)
