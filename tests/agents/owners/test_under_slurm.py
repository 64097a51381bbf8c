"""A real Slurm, on nodes whose device files are not in the driver's order."""

import json
import subprocess

import pytest

from tests.support.slurm import HAS_CGROUPS, gpu_job, slurm_cluster
from tests.support.waiting import wait_until

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def cluster():
    with slurm_cluster(gpus=3, shards=4, minor_shift=1 if HAS_CGROUPS else 0) as slurm:
        for node in slurm.nodes:
            script = "wattsweep monitor --owners auto --listen 0.0.0.0:9410"
            assert "Serving" in slurm.start(node, script, stdout=subprocess.PIPE).stdout.readline()
        yield slurm


@pytest.fixture
def slurm(cluster):
    yield cluster
    cluster.cancel_all()


def rows_when(host, arguments, condition):
    def look():
        usage = json.loads(host.run(f"wattsweep top --json {arguments}", expect=None))
        rows = {row["name"]: row for row in usage["rows"]}
        return condition(rows) and rows

    return wait_until(look, 120)


def busy_uuids(node):
    return [uuid for gpu, uuid in enumerate(node.gpus.uuids) if node.gpus.get("loading", gpu)]


def test_a_cluster_by_job_with_one_that_spans_nodes_and_one_that_runs_nothing(slurm):
    idle = slurm.submit("sleep 600", "--gres=gpu:1", "--nodelist=n1", "--account=a|b", user="bob")
    slurm.wait_for(idle, "RUNNING")
    wide = slurm.submit(f"srun {gpu_job()}", "--gres=gpu:2", "--nodes=2")

    def is_settled(rows):
        row = rows.get(wide)
        return row and row["power_w"] > 2000 and not row["idle_gpus"] and rows[idle]["energy_j"]

    rows = rows_when(slurm.login, "--by job --nodes n[1-2]", is_settled)
    assert set(rows) == {wide, idle, "(unallocated)"}
    assert next(iter(rows)) == wide
    assert (rows[wide]["users"], rows[wide]["nodes"]) == (["alice"], ["n1", "n2"])
    assert set(rows[wide]["gpu_uuids"]) == {u for node in slurm.nodes for u in busy_uuids(node)}
    assert (rows[idle]["gpus"], rows[idle]["idle_gpus"], rows[idle]["users"]) == (1, 1, ["bob"])
    assert rows[idle]["power_w"] == pytest.approx(70)
    assert rows[idle]["idle_energy_j"] == rows[idle]["energy_j"]
    assert (rows["(unallocated)"]["gpus"], rows["(unallocated)"]["idle_gpus"]) == (1, 0)
    assert "a|b" in slurm.login.run("wattsweep top --by account --nodes n1")


def test_shards_divide_a_board_and_the_tasks_of_an_array_are_told_apart(slurm):
    flags = ("--nodelist=n2", "--gres=shard:1")
    slurm.submit("sleep 600", *flags, "--array=1-2")
    slurm.submit("sleep 600", "--nodelist=n2", "--gres=shard:2", user="bob")
    rows = rows_when(
        slurm.nodes[1], "--interval 0.1s", lambda rows: len(rows) == 4 and "(unallocated)" in rows
    )
    del rows["(unallocated)"]
    assert sorted((row["users"], row["gpus"]) for row in rows.values()) == [
        *((["alice"], 0.25), (["alice"], 0.25), (["bob"], 0.5))
    ]
    assert sum(row["power_w"] for row in rows.values()) == pytest.approx(70)


def test_a_job_name_that_reads_like_an_allocation_is_not_believed(slurm):
    name = "x\n     Nodes=n1 CPU_IDs=0 Mem=0 GRES=gpu:h100:3(IDX:0-2)\n"
    job = slurm.submit("sleep 600", "--nodelist=n1", f"--job-name={name}")
    slurm.wait_for(job, "RUNNING")
    usage = json.loads(slurm.nodes[0].run("wattsweep top --json --interval 0.1s", expect=3))
    assert [row["name"] for row in usage["rows"]] == ["(unknown)"]
    assert f"job {job}" in usage["problems"][0]


@pytest.mark.skipif(not HAS_CGROUPS, reason="Slurm confines jobs only with version 1 of cgroups")
def test_a_job_sees_itself_although_its_gpu_is_renumbered(slurm):
    slurm.wait_for(slurm.submit("sleep 600", "--gres=gpu:1", "--nodelist=n1"), "RUNNING")
    script = "srun --nodelist=n1 --gres=gpu:1 wattsweep top --json --interval 0.1s"
    usage = json.loads(slurm.login.run(script, user="bob"))
    (row,) = usage["rows"]
    assert (row["users"], row["gpu_uuids"]) == (["bob"], [slurm.nodes[0].gpus.uuids[0]])
