"""The commands on a live test server: HTTP, the guard and the stand-in NVML library."""

import json
import signal
import socket
import subprocess
import urllib.request

import pytest

import wattsweep
from tests.support.cli import cli_argv, run_cli, run_json
from tests.support.llm_server import A100, LiveServer, Server, listed, poisson
from tests.support.standin import StandIn
from tests.support.waiting import wait_until

pytestmark = pytest.mark.slow


@pytest.fixture
def gpus(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with StandIn(tmp_path / "nvml", gpus=2, **A100).activate() as stand_in:
        found = stand_in.state(0), stand_in.state(1)
        yield stand_in
        assert (stand_in.state(0), stand_in.state(1)) == found


def short_requests(**options):
    return Server(traffic=poisson(6, 600, prompt=200, output=15), **options)


def test_measuring_gives_joules_per_token_through_tls_and_a_token(gpus, tmp_path):
    (tmp_path / "token").write_text("secret\n")
    with LiveServer(short_requests(), gpus, token="secret", tls_folder=tmp_path) as live:
        access = {"metric_url": live.url, "metric_ca_file": live.ca_file}
        with pytest.raises(wattsweep.InputError, match="--metric-ca-file"):
            wattsweep.measure(metric_url=live.url)
        with pytest.raises(wattsweep.InputError, match="--metric-token-file"):
            wattsweep.measure(**access)
        flags = "--metric-ca-file", live.ca_file, "--metric-token-file", "token", "--duration", "5s"
        document = run_json("measure", "--attach", "--metric-url", live.url, *flags)
        with live.now() as server:
            truth = server.truth(live.reads_s[1], live.reads_s[-1])
    (row,), totals = document["points"], document["server"]
    assert totals["energy_j_per_work"] == pytest.approx(truth.energy_j / truth.tokens, rel=0.25)
    assert row["itl_mean_s"] == pytest.approx(truth.latency_s("itl", "mean"), rel=0.1)
    assert (row["gpu_uuid"], row["per"]) == (gpus.uuids[0], "token")
    assert len(live.reads_s) <= 4 * 5 + 3
    assert not gpus.setter_calls()


def test_an_idle_server_is_inconclusive(gpus):
    with LiveServer(Server(traffic=listed([])), gpus) as live:
        flags = "--metric-url", live.url, "--slo", "ttft:p99=1s", "--budget", "2s"
        done = run_cli("tune", "--attach", *flags, expect=3)
    assert "The server was idle" in done.stdout
    assert not gpus.setter_calls()


def test_so_is_one_that_shows_no_latency_and_is_not_saturated(gpus, monkeypatch):
    monkeypatch.setattr("wattsweep.serving.tuning._LOOK_S", 2.0)
    with LiveServer(short_requests(histograms=False), gpus) as live:
        (found,) = wattsweep.tune(metric_url=live.url, max_slowdown="5%").answer.recommendations
    assert found.verdict is wattsweep.Verdict.INCONCLUSIVE
    assert "shows no latency and is not saturated" in found.reason
    assert not gpus.setter_calls()


@pytest.mark.parametrize("command", ["measure", "tune"])
def test_two_workers_behind_one_port_are_refused(gpus, command):
    with (
        LiveServer(short_requests(workers=2).advance(60), gpus) as live,
        pytest.raises(wattsweep.InputError, match="several workers answer"),
    ):
        getattr(wattsweep, command)(metric_url=live.url)
    assert not gpus.setter_calls()


def test_tuning_takes_power_limits_where_no_clock_can_be_set(gpus):
    gpus.fail("nvmlDeviceSet*Clocks", 3)
    with LiveServer(short_requests(), gpus) as live:
        run = wattsweep.tune(metric_url=live.url, slo="e2e:mean=+50%", budget="12s").run
    assert any("The core clock is left out" in note for note in run.manifest.notes)
    assert {row.gpu_uuid for row in run.points} == {gpus.uuids[0]}
    assert not gpus.setter_calls(1)


def test_govern_outlives_its_server_and_a_stall_and_stops_in_good_order(gpus):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        address = f"127.0.0.1:{listener.getsockname()[1]}"

    def is_locked():
        return bool(gpus.get("core_lock_high"))

    with LiveServer(short_requests(), gpus) as live:
        flags = "--metric-url", live.url, "--slo", "e2e:mean=+50%", "--metrics", address
        command = cli_argv("govern", *flags, "--lease", "3s", "--seed", 0, "--json")
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
            try:
                wait_until(is_locked, timeout_s=180)
                process.send_signal(signal.SIGSTOP)
                wait_until(lambda: not is_locked())
                process.send_signal(signal.SIGCONT)
                wait_until(is_locked, timeout_s=180)
                live.status = 500
                wait_until(lambda: not is_locked())
                opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
                stale = b'state="stale"} 1.0'
                wait_until(lambda: stale in opener.open(f"http://{address}/metrics").read())
            finally:
                process.send_signal(signal.SIGCONT)
                process.terminate()
            account = json.load(process.stdout)
    assert (process.returncode, account["state"]) == (0, "stale")
    assert account["setting_changes"] >= 2
    assert not gpus.setter_calls(1)


@pytest.mark.parametrize(
    ("options", "words"),
    [({"slo": "ttft:p99=1s"}, "--metric-url"), ({"metric_url": "unused"}, "no latency target")],
)
def test_govern_needs_a_page_and_a_target(options, words):
    with pytest.raises(wattsweep.InputError, match=words):
        wattsweep.govern(**options)
