"""The daemon on a node of a real Slurm, where a GPU is its job's."""

import pytest

from tests.support.slurm import HAS_CGROUPS, gpu_job, slurm_cluster
from tests.support.waiting import wait_until

pytestmark = pytest.mark.slow

ON_N1 = ("--nodelist=n1", "--gres=gpu:1")


def start_daemon(slurm, node, flags=""):
    log = node.folder / "daemon.log"
    daemon = slurm.start(node, f"exec wattsweep daemon {flags} >{log} 2>&1", user="root")
    wait_until(lambda: daemon.poll() or (log.exists() and log.read_text()), 180)
    return log.read_text()


@pytest.fixture(scope="module")
def shared_slurm():
    files = {"/etc/wattsweep/site.toml": '[access]\nusers = ["*"]'}
    with slurm_cluster(gpus=2, shards=2, files=files) as slurm:
        assert "told by Slurm" in start_daemon(slurm, slurm.nodes[0])
        yield slurm


@pytest.fixture
def slurm(shared_slurm):
    gpus = shared_slurm.nodes[0].gpus
    found = [gpus.state(0), gpus.state(1)]
    yield shared_slurm
    shared_slurm.cancel_all()
    wait_until(lambda: [gpus.state(0), gpus.state(1)] == found)


def output_of(slurm, script, *flags):
    job = slurm.submit(f"{script} || true", *flags)
    slurm.wait_for(job, "COMPLETED")
    return (slurm.home / f"slurm-{job}.out").read_text()


def test_a_job_sets_its_own_gpu_and_never_its_neighbours(slurm):
    gpus = slurm.nodes[0].gpus
    bobs = slurm.submit("sleep 600", *ON_N1, user="bob")  # with no process on the GPU
    slurm.wait_for(bobs, "RUNNING")
    job = slurm.submit(f"wattsweep run --core 900 -- {gpu_job(seconds=600)}", *ON_N1)
    wait_until(lambda: gpus.state(1).core_lock == (900, 900), 180)
    refusal = slurm.nodes[0].run("wattsweep run --core 600 --gpus 0 -- true 2>&1", expect=1)
    assert f"allocated to Slurm job {bobs} of bob" in refusal
    slurm.login.run(f"scancel --signal=KILL --full {job}")
    wait_until(lambda: gpus.state(1).core_lock is None)
    assert not gpus.setter_calls(0)


def test_a_gpu_that_no_job_has_or_that_a_job_has_a_share_of_is_refused(slurm):
    command = "wattsweep run --core 900 --gpus 0 -- true 2>&1"
    assert "in no Slurm job of alice" in slurm.nodes[0].run(command, expect=1)
    assert "only a share" in output_of(slurm, command, "--nodelist=n1", "--gres=shard:1")


def test_a_lease_from_outside_the_job_ends_with_the_job(slurm):
    gpus = slurm.nodes[0].gpus
    job = slurm.submit("sleep 600", *ON_N1)
    slurm.wait_for(job, "RUNNING")
    run = slurm.start(slurm.nodes[0], "exec wattsweep run --core 900 --gpus 0 -- sleep 600")
    wait_until(lambda: gpus.state(0).core_lock == (900, 900), 180)
    slurm.login.run(f"scancel {job}")
    log = slurm.nodes[0].folder / "daemon.log"
    wait_until(lambda: "as found. GPU 0" in log.read_text())
    assert gpus.state(0).core_lock is None
    assert run.poll() is None
    run.kill()


@pytest.mark.skipif(not HAS_CGROUPS, reason="a job is told by its cgroup")
def test_a_daemon_that_does_not_ask_slurm_refuses_jobs(slurm):
    start_daemon(slurm, slurm.nodes[1], "--owners process")
    command = "wattsweep run --core 900 -- true"
    assert "does not ask Slurm" in output_of(slurm, command, "--nodelist=n2", "--gres=gpu:1")
    assert not slurm.nodes[1].gpus.setter_calls()
