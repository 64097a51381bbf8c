"""Each thing that a running daemon refuses, and that it changes nothing when it does."""

import pickle
import re
import socket
import time
from contextlib import ExitStack

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.daemon import ACCESS, USERS, inner_pid
from tests.support.daemon_requests import ANY_PACKET, SETTINGS
from tests.support.waiting import wait_until
from wattsweep_agents.daemon import limits, protocol
from wattsweep_agents.guard.link import receive

pytestmark = pytest.mark.slow

BOUNDS = f"{ACCESS}min_core_mhz = 600\nmin_power_limit_w = 250\n"


def connect(node):
    connection = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
    connection.connect(str(node.state_dir / "daemon.sock"))
    return connection


def ask(connection, action, **fields):
    connection.send(protocol.encode(0, action, **fields))
    return receive(connection, 120)


def claim(connection, uuid):
    return ask(connection, "claim", gpu_uuid=uuid, lease_s=600, command="test")


@pytest.fixture
def unchanged(node):
    calls = node.gpus.setter_calls()
    yield
    assert node.gpus.setter_calls() == calls


@pytest.mark.parametrize("config", ["", "[baseline.all]\n", "[access]\n"])
def test_nobody_is_admitted_until_the_site_says_so(node, unchanged, config):
    node.configure(config)
    with connect(node) as connection:  # not even root
        assert "does not let root" in receive(connection, 120)["reason"]["cause"]


def test_a_faulty_config_admits_nobody(node, unchanged):
    node.configure(f"{ACCESS}min_core = 600")
    assert "Did you mean 'min_core_mhz'" in node.client("bob").ask("claim", node.gpus.uuids[0], 60)


def test_a_user_who_is_not_listed(node, unchanged):
    dave = node.client("dave")
    refusal = dave.ask("claim", node.gpus.uuids[0], 60)
    assert refusal.startswith("NoPermissionError: The site does not let dave")
    assert "[access] in /etc/wattsweep/site.toml" in refusal
    logged = wait_until(lambda: [e for e in node.events("refused") if e["uid"] == USERS["dave"]])
    assert logged[-1]["pid"] == inner_pid(dave.pid)


def test_a_gpu_on_which_another_user_has_a_process(node):
    carols = inner_pid(node.start("sleep 600", user="carol").pid)
    node.gpus.add_process(carols)
    try:
        bob = node.client("bob")
        assert "GpuBusyError" in (refusal := bob.ask("claim", node.gpus.uuids[0], 60))
        assert f"in use by carol (pid {carols})" in refusal
        assert bob.ask("claim", node.gpus.uuids[1], 60) == "ok"
        node.holding("carol")
    finally:
        node.gpus.remove_process(carols)


def test_a_gpu_whose_users_cannot_be_told(node, unchanged):
    node.gpus.add_process(4_000_000)
    try:
        with connect(node) as connection:
            assert "cannot see" in claim(connection, node.gpus.uuids[0])["reason"]["cause"]
    finally:
        node.gpus.remove_process(4_000_000)
    node.gpus.fail("*RunningProcesses*", 999)
    with connect(node) as connection:
        assert "does not tell who uses" in claim(connection, node.gpus.uuids[0])["reason"]["cause"]


def test_a_gpu_that_another_run_holds(node):
    bob = node.holding("bob")
    refusal = node.client("carol").ask("claim", node.gpus.uuids[0], 60)
    assert f"held by bob (pid {inner_pid(bob.pid)}, `train.sh`" in refusal
    assert node.gpus.state(0).core_lock == (900, 900)


def test_a_gpu_by_any_name_but_its_own(node, unchanged):
    uuid = node.gpus.uuids[0]
    for name in (uuid.upper(), uuid[:13], "0", node.gpus.slice_uuid(0, 4)):
        with connect(node) as connection:
            assert "knows no GPU" in claim(connection, name)["reason"]["cause"]


def test_settings_beyond_the_bounds(node):
    node.configure(f"{BOUNDS}[baseline.all]\ncore_lock_mhz = [345, 1410]")
    node.gpus.set(gpu=0, core_lock_low=345, core_lock_high=1410)
    found, bob = node.gpus.state(0), node.holding("bob", setting=(600, None, 250))
    for setting, words in [
        ((585, None, None), "core clock of 585 MHz .* from 600 to 1410 MHz"),
        ((1425, None, None), "from 600 to 1410 MHz"),
        ((901, None, None), "listed clocks"),
        ((900, 1000, None), "memory clock of 1000"),
        ((900, None, 249), "from 250 to 500 W"),
        ((900, None, 501), "from 250 to 500 W"),
    ]:
        assert bob.ask("apply", 1410, None, 500) == "ok"
        assert re.match(f"GpuError: The site does not let .*{words}", bob.ask("apply", *setting))
        assert node.gpus.state(0) == found
    assert bob.ask("close") == "ok"
    node.gpus.set(gpu=0, core_lock_low=0, core_lock_high=0)


@pytest.mark.parametrize(
    ("packet", "words"),
    [
        (b"\xff\xfe", "not JSON"),
        (pickle.dumps({"action": "check"}), "not JSON"),
        (b"[" * 4000, "not JSON"),
        (b" " * 100_000 + protocol.encode(0, "hello"), "longer than 4096 bytes"),
        (protocol.encode(0, "check"), "claims one GPU, before"),
        (protocol.encode(0, "hello", site_config="/tmp/mine"), "takes no field"),
    ],
    ids=["bytes", "pickle", "deep", "oversized", "unclaimed", "path"],
)
def test_a_malformed_request_ends_the_connection(node, unchanged, packet, words):
    with connect(node) as connection:
        connection.send(packet)
        assert words in receive(connection, 120)["reason"]["cause"]
        with pytest.raises(EOFError):
            receive(connection, 120)


def test_a_second_claim_ends_the_first(node):
    with connect(node) as connection:
        claim(connection, node.gpus.uuids[0])
        ask(connection, "apply", core_mhz=900, mem_mhz=None, power_limit_w=None)
        assert "claims one GPU" in claim(connection, node.gpus.uuids[1])["reason"]["cause"]
        assert node.is_as_found()


def test_one_users_connections_do_not_keep_another_out(node):
    with ExitStack() as open_ones:
        for _ in range(limits.MOST_CONNECTIONS_OF_A_USER):
            assert ask(open_ones.enter_context(connect(node)), "hello") == {"number": 0}
        with connect(node) as connection:
            assert "64 connections" in receive(connection, 120)["reason"]["cause"]
        node.holding("bob")


def test_a_flood_of_requests_is_slowed(node):
    with connect(node) as connection:
        started_s = time.monotonic()
        for _ in range(limits.REQUESTS.burst + 500):
            assert "reason" not in ask(connection, "hello")
        assert time.monotonic() - started_s > 0.99 * 500 / limits.REQUESTS.per_s


def test_a_client_that_reads_no_reply_loses_its_gpu(node):
    with connect(node) as connection:
        claim(connection, node.gpus.uuids[0])
        ask(connection, "apply", core_mhz=900, mem_mhz=None, power_limit_w=None)
        with pytest.raises(ConnectionError):  # noqa: PT012
            for _ in range(100_000):
                connection.send(protocol.encode(0, "hello"))
        wait_until(node.is_as_found)


def test_no_series_of_requests_takes_a_gpu_out_of_bounds_or_leaves_it_changed(node):
    node.configure(BOUNDS)
    calls_before = len(node.gpus.setter_calls())

    @settings(max_examples=20)
    @given(st.lists(SETTINGS, min_size=4, max_size=12), ANY_PACKET)
    def converse(wanted, last_packet):
        with connect(node) as connection:
            assert "guard" in claim(connection, node.gpus.uuids[0])
            for setting in wanted:
                reply, state = ask(connection, "apply", **setting), node.gpus.state(0)
                if "error" in reply:
                    assert state == node.found[0]
                else:
                    assert (state.core_lock or (None,))[0] == setting["core_mhz"]
            connection.send(last_packet)
        wait_until(node.is_as_found)

    converse()
    calls = node.gpus.setter_calls()[calls_before:]
    cores_mhz = [call.arguments[0] for call in calls if "SetGpuLocked" in call.function]
    limits_mw = [call.arguments[0] for call in calls if "PowerManagement" in call.function]
    assert {call.gpu for call in calls} == {0}
    assert min(cores_mhz) >= 600
    assert 250_000 <= min(limits_mw) < max(limits_mw) <= 500_000
