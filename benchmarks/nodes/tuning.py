"""`tune` on several nodes, against the stand-in's truth."""

import json
from contextlib import contextmanager

from tests.support.cluster import Cluster
from tests.support.slurm import slurm_cluster
from tests.support.spanning import Lockstep
from tests.support.two_node_training import TwoNodeTraining

CLOCKS_MHZ = range(660, 1981, 15)
WORK = 0.3
UNEVEN = (0.92, 1.0, 0.75, 0.83)
LIMIT = 0.05
LEASE = ("--lease", "60s")


@contextmanager
def started_cluster(names, gpus=1):
    with Cluster() as cluster:
        for name in names:
            cluster.add_node(name, "--run-as", "nobody", gpus=gpus)
        cluster.start()
        yield cluster


def tuned_on_each(cluster, job, *flags):
    tune = ("tune", "--address", cluster.address, "--launch", "each", "--keep-running", "--json")
    with cluster.running(*tune, *LEASE, *flags, "--", *job.argv) as running:
        running.wait_for(lambda: "runs on" in running.stderr, 1800)
        job.stop()
        return json.loads(running.finish(expect=None).stdout)


def against_truth(how, job, document):
    (answer,) = document["recommendations"]
    found_j, usual_j = (job.step_cost(mhz).energy_j for mhz in (answer["core_mhz"], None))
    best_j = min(job.step_cost(mhz).energy_j for mhz in CLOCKS_MHZ)
    yield f"torchrun, {how}: above the least energy", f"{found_j / best_j - 1:.2%}", "<= 2%"
    savings = f"{answer['energy_saving']:.1%}, truly {1 - found_j / usual_j:.1%}"
    yield f"its reported saving at {answer['core_mhz']} MHz", savings, "within 1.5 points"


def torchrun_on_each():
    with started_cluster("ab") as cluster:
        job = TwoNodeTraining(cluster.nodes[0].gpus, cluster.folder / "job", WORK)
        yield from against_truth("--launch each", job, tuned_on_each(cluster, job))


def torchrun_under_slurm():
    with slurm_cluster(gpus=1) as slurm:
        job = TwoNodeTraining(slurm.nodes[0].gpus, slurm.home / "job", WORK)
        yield from against_truth("srun under Slurm", job, job.tune_under_slurm(slurm, *LEASE))


def least_energy_j(job, nodes, longest_s):
    """Of any clock for each node: every one in turn is the slowest, and the others fit into it."""
    idle_w = nodes[0].gpus.get("idle_w")
    units = [nodes[0].gpus.truth(mhz) for mhz in CLOCKS_MHZ]
    choices = [
        [(w * u.time_s, w * u.time_s * (u.power_w - idle_w)) for u in units] for w in job.works
    ]
    steps_s = [time_s for own in choices for time_s, _ in own if time_s <= longest_s]
    return min(
        sum(step_s * idle_w + min(j for s, j in own if s <= step_s) for own in choices)
        for step_s in steps_s
        if step_s >= max(own[-1][0] for own in choices)
    )


def balance():
    with started_cluster("abcd") as cluster:
        nodes, job = cluster.nodes, Lockstep(cluster.folder, [WORK * share for share in UNEVEN])
        document = tuned_on_each(cluster, job, "--balance", "--max-slowdown", LIMIT)
        (answer,), found = document["recommendations"], document["balance"]
        common_mhz = [answer["core_mhz"]] * len(nodes)
        own_mhz = [setting["core_mhz"] for setting in found["settings"].values()] or common_mhz
        usual, common, own = (job.step_cost(nodes, mhz) for mhz in (None, common_mhz, own_mhz))
        best_j = least_energy_j(job, nodes, usual.time_s * (1 + LIMIT))
    further, possible = (1 - energy_j / common.energy_j for energy_j in (own.energy_j, best_j))
    yield (
        f"--balance, from {common_mhz[0]} MHz to {own_mhz}",
        f"{further / possible:.0%}: a further {further:.1%} of {possible:.1%}, "
        f"reported as {found['energy_saving'] or 0:.1%}",
        ">= 80%",
    )
    yield "its true slowdown", f"{own.time_s / usual.time_s - 1:.1%}", f"<= {LIMIT:.0%}"
