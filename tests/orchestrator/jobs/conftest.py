from contextlib import ExitStack

import pytest

from tests.support.standin import StandIn
from tests.support.training_job import TrainingJob
from tests.support.waiting import wait_until
from tests.support.watched_job import WatchedJob


@pytest.fixture
def gpus(tmp_path):
    stand_in = StandIn(tmp_path / "nvml", gpus=2)
    found = stand_in.state(0), stand_in.state(1)
    yield stand_in
    wait_until(lambda: (stand_in.state(0), stand_in.state(1)) == found)


@pytest.fixture
def start(gpus, tmp_path):
    """Starts a command on GPU 0, with a job that runs until `end_job`, and waits for a step."""
    with ExitStack() as stack:

        def start(*arguments, bug=None, **shape):
            job = TrainingJob(gpus, **{"signal_checkpoint_s": 0} | shape)
            watched = WatchedJob(gpus, job, tmp_path, *arguments, "--gpus", 0, bug=bug)
            stack.enter_context(watched).wait_for_steps()
            return watched

        yield start
