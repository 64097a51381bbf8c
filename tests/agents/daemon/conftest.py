import pytest

from tests.support.daemon import ACCESS, daemon_node
from tests.support.waiting import wait_until


@pytest.fixture(scope="module")
def shared_node():
    with daemon_node() as node:
        yield node


@pytest.fixture
def node(shared_node):
    """Every test must leave the GPUs as it found them, and the daemon without a fault."""
    node = shared_node
    node.configure(ACCESS)
    if node.daemon.popen.poll() is not None:
        node.start_daemon()
    yield node
    node.gpus.heal()
    node.end_clients()
    wait_until(node.is_as_found)
    assert not [event for event in node.events("failed") if "The daemon failed" in event["message"]]
