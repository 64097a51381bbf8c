"""One job on two nodes, which share neither a clock nor a step file."""

import json
import os
import signal

import pytest

from tests.support.cluster import job as gpu_job
from tests.support.spanning import Lockstep, set_apart
from tests.support.waiting import wait_until
from wattsweep_core.store.reader import open_run

pytestmark = pytest.mark.slow

EACH, LEASE = ("--launch", "each"), ("--lease", "60s")
QUICK = ("--preset", "quick", "--precision", "10%", *LEASE)


@pytest.fixture(scope="module")
def cluster(empty_cluster):
    for name, gpus, clock_lead_s in (("a", 2, 300), ("b", 1, 1000)):
        set_apart(empty_cluster.add_node(name, "--run-as", "nobody", gpus=gpus), clock_lead_s)
    empty_cluster.start()
    return empty_cluster


def on(cluster, command, *arguments):
    return command, "--address", cluster.address, "--json", *arguments


def locks(cluster):
    return [state.core_lock for node in cluster.nodes for state in node.states()]


def test_run_sets_every_node_and_sums_their_energy(cluster):
    job = Lockstep(cluster.folder, [0.5, 0.3], steps=6)
    done = cluster.run(*on(cluster, "run", *EACH, *LEASE, "--core", 1200, "--", *job.argv))
    points = json.loads(done.stdout)["points"]
    assert [point["node"] for point in points] == ["a", "a", "b"]
    assert all(point["achieved_core_mhz"] == 1200 for point in points)
    truth = job.step_cost(cluster.nodes, [1200, 1200])
    idle_j = 3 * 70 * (points[0]["time_s"] - 6 * truth.time_s)
    energy_j = sum(point["energy_j"] for point in points)
    assert energy_j == pytest.approx(6 * truth.energy_j + idle_j, rel=0.05)
    assert "node 0 of 2 made 6 steps" in done.stderr
    assert "node 1 of 2" in done.stderr
    assert job.ran_once_to_its_end
    assert locks(cluster) == [None] * 3


def test_tune_hears_rank_zero_of_a_launcher_on_the_second_node(cluster):
    job, out = Lockstep(cluster.folder, [0.2, 0.1]), cluster.folder / "tuned"
    argv = job.launched_on(cluster.nodes)
    flags = (*QUICK, "--core", 1200, "--keep-running", "--out", out)
    with cluster.running(*on(cluster, "tune", *flags, "--", *argv)) as tune:
        tune.wait_for(lambda: "runs on" in tune.stderr, 400)
        wait_until(lambda: all(locks(cluster)))
        job.stop()
        document = json.loads(tune.finish().stdout)
    (answer,) = document["recommendations"]
    assert (answer["per"], answer["core_mhz"], answer["gpus_per_job"]) == ("step", 1200, 3)
    usual, slow = (job.step_cost(cluster.nodes, [mhz] * 2) for mhz in (None, 1200))
    assert answer["energy_saving"] == pytest.approx(1 - slow.energy_j / usual.energy_j, abs=0.04)
    assert len(document["whole_job"]) == 3
    assert job.ran_once_to_its_end
    assert locks(cluster) == [None] * 3


def test_a_lost_agent_puts_every_gpu_back_and_the_job_goes_on(cluster):
    job = Lockstep(cluster.folder, [0.2, 0.2])
    with cluster.running(*on(cluster, "run", *EACH, *LEASE, "--core", 900, "--", *job.argv)) as run:
        run.wait_for(lambda: job.has_started)
        assert all(locks(cluster))
        os.kill(cluster.nodes[1].pid_of("agent"), signal.SIGKILL)
        run.wait_for(lambda: locks(cluster) == [None] * 3)
        assert job.logs == [["start"], ["start"]]
        job.stop()
        done = run.finish(expect=None)
    wait_until(lambda: job.ran_once_to_its_end)
    assert "The agent on b was lost" in done.stderr
    document = json.loads(done.stdout)
    assert document["exit_code"] == 0
    assert [point["energy_j"] is None for point in document["points"]] == [False, False, True]
    assert all("setting_lapsed" in point["flags"] for point in document["points"])


def test_a_finished_sweep_does_not_wait_for_a_node_that_is_gone(cluster):
    """It comes last, since the node stays away."""
    gone, out = cluster.nodes[1], cluster.folder / "finished"
    flags = ("--gpus", 0, "--core", "900,1200", "--max-time", "0.5s", *QUICK, "--out", out)
    command = gpu_job(f"[ $CUDA_VISIBLE_DEVICES != {gone.gpus.uuids[0]} ] || sleep 600", work=0.1)
    with cluster.running(*on(cluster, "sweep", *flags, "--", *command)) as sweep:
        sweep.wait_for(lambda: gone.host.pids("sleep"))
        gone.crash()
        sweep.finish(expect=3)
    run = open_run(out)
    assert {point.core_mhz for point in run.points if point.usable} == {None, 900, 1200}
    assert any("has not come back" in note for note in run.manifest.notes), run.manifest.notes
