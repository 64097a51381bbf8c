import pytest

from tests.support.standin import StandIn
from wattsweep_agents.backends import hardware
from wattsweep_agents.guard import DetachedGuard


@pytest.fixture
def gpus(tmp_path):
    """Two boards that the site has capped at 500 of their 700 W."""
    with StandIn(tmp_path / "nvml", gpus=2, power_limit_w=500).activate() as stand_in:
        yield stand_in


@pytest.fixture
def found(gpus):
    return gpus.state(0)


@pytest.fixture
def open_guard(gpus):
    guards = []

    def open_one(gpu=0, lease_s=600, owner="wattsweep sweep"):
        info = hardware.open_reader(gpus.uuids[gpu]).info
        guards.append(DetachedGuard(info, lease_s=lease_s, owner=owner))
        return guards[-1]

    yield open_one
    gpus.heal()
    gpus.set(lost=False)
    for guard in guards:
        guard.close()
