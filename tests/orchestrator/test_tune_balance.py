"""`tune --balance` on a job whose second GPU has less to do."""

import re
import shlex
import socket
from types import SimpleNamespace

import pytest

import wattsweep
from tests.support.cli import run_cli
from tests.support.spanning import Lockstep
from tests.support.standin import StandIn
from wattsweep.updates import Note
from wattsweep_core.store.reader import open_run

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def tuned(tmp_path_factory):
    folder = tmp_path_factory.mktemp("balance")
    gpus, job = StandIn(folder / "nvml", gpus=2), Lockstep(folder, [0.2, 0.075])
    rank = f"NODE_RANK=$rank CUDA_VISIBLE_DEVICES=$rank {shlex.join(job.argv)}"
    group = "NNODES=2 MASTER_ADDR=127.0.0.1 MASTER_PORT=$0"
    script = f"for rank in 0 1; do {group} {rank} & done; wait"
    flags = ("--core", 1200, "--max-slowdown", "25%", "--preset", "quick", "--precision", "20%")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        command = ("sh", "-c", script, probe.getsockname()[1])
    tune = ("tune", "--balance", *flags, "--lease", "60s", "--out", "run", "--", *command)
    # A module's fixture is made before a test's private state folder is.
    env = {**gpus.env, "WATTSWEEP_STATE_DIR": str(tmp_path_factory.mktemp("state"))}
    done = run_cli(*tune, env=env, cwd=folder, timeout=600)
    with gpus.activate():
        yield SimpleNamespace(gpus=gpus, run=folder / "run", done=done)
    assert [gpus.state(gpu).core_lock for gpu in (0, 1)] == [None, None]


def test_the_gpu_that_waits_is_lowered_and_the_answer_stays_that_of_the_common_setting(tuned):
    said = " ".join(tuned.done.stdout.split())
    assert "Balancing lowers 1 of the 2 GPUs" in said, tuned.done.stderr
    assert re.search(r"GPU 0 on \S+: default GPU 1 on \S+: core 1200 MHz$", said)
    (answer,) = wattsweep.recommend(tuned.run).recommendations
    assert answer.core_mhz is None
    assert {point.phase for point in open_run(tuned.run).points} == {"search", "balance"}


@pytest.mark.parametrize(
    ("options", "clocks_mhz", "words"),
    [
        ({}, [1980, 1200], "1 of the 2 GPUs are lowered further"),
        ({"gpus": 1}, [1980], "confirmed on other GPUs"),
        ({"max_slowdown": "1%"}, [1980, 1980], "confirmed for another goal"),
    ],
)
def test_run_uses_them_only_where_they_were_confirmed(tuned, options, clocks_mhz, words):
    updates = []
    job = tuned.gpus.job(work=0.5)
    done = wattsweep.run(job, from_run=tuned.run, on_update=updates.append, **options)
    assert [point.achieved_core_mhz for point in done.points] == clocks_mhz
    assert any(words in update.text for update in updates if isinstance(update, Note))
