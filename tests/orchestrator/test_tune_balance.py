"""`tune --balance` on a job whose second GPU has less to do."""

import re
import shlex
import socket

import pytest

import wattsweep
from tests.support.cli import run_cli
from tests.support.spanning import Lockstep
from tests.support.standin import StandIn

pytestmark = pytest.mark.slow


def test_the_gpu_that_waits_is_lowered_and_the_answer_stays_that_of_the_common_setting(tmp_path):
    gpus, job = StandIn(tmp_path / "nvml", gpus=2), Lockstep(tmp_path, [0.4, 0.15])
    rank = f"NODE_RANK=$rank CUDA_VISIBLE_DEVICES=$rank {shlex.join(job.argv)}"
    group = "NNODES=2 MASTER_ADDR=127.0.0.1 MASTER_PORT=$0"
    script = f"for rank in 0 1; do {group} {rank} & done; wait"
    flags = ("--core", 1200, "--max-slowdown", "10%", "--preset", "quick", "--precision", "20%")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        command = ("sh", "-c", script, probe.getsockname()[1])
    tune = ("tune", "--balance", *flags, "--out", "run", "--", *command)
    done = run_cli(*tune, env=gpus.env, cwd=tmp_path, timeout=600)
    said = " ".join(done.stdout.split())
    assert "Balancing lowers 1 of the 2 GPUs" in said, done.stderr
    assert re.search(r"GPU 0 on \S+: default GPU 1 on \S+: core 1200 MHz$", said)
    (answer,) = wattsweep.recommend(tmp_path / "run").recommendations
    assert answer.core_mhz is None
    assert [gpus.state(gpu).core_lock for gpu in (0, 1)] == [None, None]
