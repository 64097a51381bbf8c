import json
import os
import signal
import socket
import subprocess
from contextlib import contextmanager
from urllib.error import HTTPError

import psutil
import pytest

from tests.support.cli import cli_argv, run_cli
from tests.support.guards import state_dir
from tests.support.scraping import Scrape, free_address, get
from tests.support.standin import StandIn
from wattsweep.api.monitor import monitor
from wattsweep_agents.exporter.page import metrics_address
from wattsweep_core.errors import InputError


@contextmanager
def monitoring(*arguments, env):
    """The process, and the document that it prints once it serves."""
    argv = cli_argv("monitor", "--json", "--listen", "0", *arguments)
    with subprocess.Popen(argv, env=os.environ | env, stdout=subprocess.PIPE, text=True) as child:
        try:
            text = ""
            while (line := child.stdout.readline()) not in ("}\n", ""):
                text += line
            yield child, json.loads(text + line)
        finally:
            child.kill()


@pytest.mark.slow
def test_it_only_reads_stays_on_loopback_and_ends_even_while_the_driver_hangs(tmp_path):
    gpus = StandIn(tmp_path / "nvml", gpus=2)
    with monitoring(env=gpus.env) as (child, started):
        assert [gpu["uuid"] for gpu in started["gpus"]] == gpus.uuids
        assert len(Scrape(started["url"]).values("gpu_power_watts")) == 2
        process = psutil.Process(child.pid)
        libraries = [region.path for region in process.memory_maps()]
        assert str(gpus.path) in libraries
        assert not [path for path in libraries if "libcuda" in path or "cupy" in path]
        assert process.children() == []
        assert {connection.laddr.ip for connection in process.net_connections()} == {"127.0.0.1"}

        gpus.hang("nvmlDeviceGet*")
        assert Scrape(started["url"]).value("node_gpus", state="silent") == 2
        assert get(started["url"].replace("/metrics", "/healthz")) == "ok\n"
        child.terminate()
        assert child.wait(60) == 128 + signal.SIGTERM
        assert child.stdout.read() == ""
    assert gpus.setter_calls() == []
    assert list(state_dir().iterdir()) == []


@pytest.mark.slow
def test_without_a_driver_it_fails_and_does_not_simulate(tmp_path):
    gpus = StandIn(tmp_path / "nvml")
    gpus.fail("nvmlInit", 9)
    assert "modprobe" in run_cli("monitor", "--listen", "0", env=gpus.env, expect=1).stderr


@pytest.mark.slow
def test_a_port_in_use_is_wrong_input():
    with socket.create_server(("127.0.0.1", 0)) as other:
        address = f"127.0.0.1:{other.getsockname()[1]}"
        done = run_cli("monitor", "--simulate", "t4", "--listen", address, expect=2)
    assert f"{address}: Address already in use" in done.stderr
    assert "another port" in done.stderr


def test_simulated_gpus_say_so_in_every_series():
    with monitor(listen="0", simulate="a100x4", gpus="1-2") as served:
        page = Scrape(served.url)
    assert page.names() - page.names(source="simulated") == {"exporter_info"}
    assert len(page.values("gpu_info")) == 2


def test_other_paths_are_not_the_page_and_the_port_is_free_afterwards():
    address = free_address()
    for _ in range(2):
        with monitor(listen=address, simulate="t4"):
            assert "/metrics" in get(f"http://{address}/")
            with pytest.raises(HTTPError, match="404"):
                get(f"http://{address}/other")


@pytest.mark.parametrize(
    ("text", "address"),
    [
        ("9410", ("127.0.0.1", 9410)),
        (" localhost:80 ", ("localhost", 80)),
        ("0.0.0.0:9410", ("0.0.0.0", 9410)),
        ("[::1]:9410", ("::1", 9410)),
    ],
)
def test_addresses(text, address):
    assert metrics_address(text) == address


@pytest.mark.parametrize(
    "text", ["", ":9410", "localhost", "::1:9410", "a:65536", "a:-1", "a:٣", "http://a:1", "a b:1"]
)
def test_bad_addresses(text):
    with pytest.raises(InputError, match="Write HOST:PORT"):
        metrics_address(text)
