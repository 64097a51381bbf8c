"""Finding and reading the host's sensors, on a stand-in /sys in virtual time."""

import json
import os
import subprocess
import sys

import pytest

from tests.support.sysfs import StandInSysfs
from wattsweep_agents.host.meter import EnergyHistory
from wattsweep_agents.host.sensors import find_sensors
from wattsweep_core.clock import VirtualClock


@pytest.fixture
def clock():
    return VirtualClock()


@pytest.fixture
def host(tmp_path, clock, monkeypatch):
    host = StandInSysfs(tmp_path / "sys", power_w=350, now_s=clock.now_s)
    monkeypatch.setenv("WATTSWEEP_SYSFS", str(host.folder))
    return host


def read_after(duration_s, sensor, host, clock):
    clock.sleep(duration_s)
    host.update()
    return sensor.read(clock.now_s())


def opened(clock):
    (sensor,), obstacles = find_sensors()
    assert sensor.read(clock.now_s()) is None
    assert not obstacles
    return sensor


@pytest.mark.parametrize(("dram", "scope"), [(True, "cpu+dram"), (False, "cpu")])
def test_rapl_counts_each_joule_once_across_wraps(host, clock, dram, scope):
    host.with_rapl(dram=dram)
    sensor = opened(clock)
    advances = [read_after(20, sensor, host, clock) for _ in range(200)]  # each wraps twice or more
    assert sensor.scope == scope
    assert sum(advance.energy_j for advance in advances) == pytest.approx(350 * 4000)


def test_dies_that_repeat_their_packages_counter_count_once_and_others_all(host, clock):
    for zone, name, share, start_uj in (
        (0, "package-0-die-0", 0.5, 9 * 10**10),
        (1, "package-0-die-1", 0.5, 9 * 10**10 + 4000),
        (2, "package-1-die-0", 0.3, 2 * 10**10),
        (3, "package-1-die-1", 0.2, 3 * 10**10),
    ):
        host.add_zone(f"intel-rapl:{zone}", name, share, start_uj=start_uj)
    assert read_after(1, opened(clock), host, clock).energy_j == pytest.approx(350)


def test_a_counter_that_was_reset_or_may_have_gone_round_gives_no_figure(host, clock):
    host.add_zone("intel-rapl:0", "package-0", 1.0, start_uj=10**10)
    sensor = opened(clock)
    ((file, (share, range_uj, _)),) = host.counters.items()
    host.counters[file] = share, range_uj, 0  # as after a suspend
    assert read_after(1, sensor, host, clock) is None
    assert read_after(1000, sensor, host, clock) is None
    assert read_after(1, sensor, host, clock).energy_j == pytest.approx(350)


@pytest.mark.parametrize("text", [b"", b"n/a\n", b"\xff\xfe"], ids=["empty", "word", "binary"])
def test_a_bad_read_is_made_up_for_and_a_part_never_passes_for_the_whole(host, clock, text):
    host.with_rapl()
    sensor, dram = opened(clock), next(f for f in host.counters if f.parent.name.endswith("1:1"))
    dram.write_bytes(text)
    assert sensor.read(1.0) is None
    sensors, (obstacle,) = find_sensors()
    assert not sensors
    assert "energy_uj" in obstacle.cause
    assert read_after(2, sensor, host, clock) == pytest.approx((2, 700))


def test_on_grace_only_the_sockets_totals_count(host, clock):
    host.with_grace()
    sensor = opened(clock)
    assert (sensor.name, sensor.scope) == ("grace", "cpu+dram")
    assert read_after(2, sensor, host, clock).energy_j == pytest.approx(700)


@pytest.mark.parametrize(
    ("watts", "cause"),
    [((0,), "no reading"), ((4_294_967.295,), "no reading"), ((400, 410), "2 power meters")],
    ids=["zero", "unknown", "two meters"],
)
def test_a_node_meter_that_cannot_be_trusted_is_not_used(host, watts, cause):
    for power_w in watts:
        host.add_meter("", lambda power_w=power_w: power_w)
    sensors, (obstacle,) = find_sensors()
    assert not sensors
    assert cause in obstacle.cause


def test_a_machine_without_sensors_has_none(host):
    assert find_sensors() == ([], [])


@pytest.mark.slow
def test_a_user_who_may_not_read_rapl_is_told_so(host):
    for file in host.with_rapl().counters:
        file.chmod(0)
    program = (
        "import json, os; from wattsweep_agents.host.sensors import find_sensors; "
        "os.geteuid() or os.setuid(65534); print(json.dumps(find_sensors()))"
    )
    env = {**os.environ, "WATTSWEEP_SYSFS": "."}
    argv = [sys.executable, "-c", program]
    done = subprocess.run(argv, capture_output=True, cwd=host.folder, env=env, check=True)
    sensors, ((cause, fix, _),) = json.loads(done.stdout)
    assert not sensors
    assert "Only root" in cause
    assert "daemon" in fix


def test_a_long_history_stays_small_and_keeps_its_means():
    history = EnergyHistory()
    for number in range(1, 100_001):
        history.add(number / 10, 0.1, 10.0 if number <= 60_000 else 30.0)
    assert history.mean_power_w([(0, 10_000)]) == pytest.approx(180)
    assert history.mean_power_w([(1000, 5900)]) == pytest.approx(100)
    assert history.mean_power_w([(9990, 9991), (9995, 9996)]) == pytest.approx(300)


def test_time_that_was_not_measured_is_not_taken_for_zero():
    history = EnergyHistory()
    history.add(4, 4, 400)
    history.add(10, 4, 400)
    assert history.mean_power_w([(0, 10)]) == pytest.approx(100)
    assert history.mean_power_w([(3.9, 6.1)]) is None
