"""Real torchrun on two nodes of real Slurm is tuned as one job, by one command."""

import pytest

from tests.support.slurm import slurm_cluster
from tests.support.two_node_training import TwoNodeTraining

pytestmark = pytest.mark.slow
FLAGS = ("--preset", "quick", "--precision", "20%", "--core", "1200", "--lease", "60s")


def test_the_saving_is_that_of_both_nodes():
    with slurm_cluster(gpus=1) as slurm:
        job = TwoNodeTraining(slurm.nodes[0].gpus, slurm.home / "job", work=0.3)
        (answer,) = job.tune_under_slurm(slurm, *FLAGS)["recommendations"]
        told = (job.folder / "log.txt").read_text()
        assert (answer["per"], answer["core_mhz"], answer["gpus_per_job"]) == ("step", 1200, 2), (
            told
        )
        usual, slow = job.step_cost(), job.step_cost(1200)
        assert answer["energy_saving"] == pytest.approx(
            1 - slow.energy_j / usual.energy_j, abs=0.05
        )
        assert answer["default_energy_j"] == pytest.approx(usual.energy_j, rel=0.15)
        assert (len(job.spans("start")), len(job.spans("end"))) == (2, 2)
        assert "left out" not in told
        assert [node.gpus.state().core_lock for node in slurm.nodes] == [None, None]
