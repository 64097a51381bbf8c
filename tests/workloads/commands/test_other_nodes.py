"""A job that is one part of something larger is told that the rest is left out."""

import shlex
from contextlib import closing

import pytest

from tests.support.cli import run_cli
from tests.support.commands import command_spec, shell
from tests.support.standin import StandIn
from tests.support.waiting import wait_until
from wattsweep_workloads.commands import Command
from wattsweep_workloads.commands.other_nodes import sign_of_other_nodes


@pytest.mark.parametrize(
    ("env", "command", "sign"),
    [
        ({}, "torchrun --nnodes 2 --node-rank 0 train.py", "--nnodes 2"),
        ({}, "python -m torch.distributed.run --nnodes=2:4 train.py", "--nnodes=2"),
        ({}, "sh -c 'cd x; accelerate launch --num_machines 4 train.py'", "--num_machines 4"),
        ({"WORLD_SIZE": "16", "LOCAL_WORLD_SIZE": "8"}, "x", "WORLD_SIZE=16, LOCAL_WORLD_SIZE=8"),
        ({"PMI_SIZE": "4", "MPI_LOCALNRANKS": "2"}, "x", "PMI_SIZE=4, MPI_LOCALNRANKS=2"),
        ({"SLURM_STEP_NUM_NODES": "2"}, "x", "SLURM_STEP_NUM_NODES=2"),
        ({"PET_NNODES": "3"}, "torchrun train.py", "PET_NNODES=3"),
        ({"SLURM_JOB_NUM_NODES": "4"}, "srun python train.py", "srun on 4 nodes"),
        ({}, "/usr/bin/srun -N2 python train.py", "srun on 2 nodes"),
        ({}, "torchrun --nnodes 1 --nproc-per-node 8 train.py", None),
        ({"WORLD_SIZE": "8", "LOCAL_WORLD_SIZE": "8"}, "x", None),
        ({"WORLD_SIZE": "8"}, "x", None),
        ({"WORLD_SIZE": "²", "LOCAL_WORLD_SIZE": "", "PET_NNODES": "9" * 5000}, "x", None),
        ({"OMPI_COMM_WORLD_SIZE": "4", "OMPI_COMM_WORLD_LOCAL_SIZE": "4"}, "x", None),
        ({"SLURM_JOB_NUM_NODES": "4"}, "python train.py", None),
        ({"SLURM_JOB_NUM_NODES": "4"}, "srun --nodes=1 python train.py", None),
        ({"SLURM_JOB_NUM_NODES": "4"}, "srun -n 1 python train.py", None),
        ({"SLURM_JOB_NUM_NODES": "4"}, "srun -l --mem 8G --gres=gpu:1 -N 1 train", None),
        ({"SLURM_JOB_NUM_NODES": "4"}, "srun python train.py -n 1", "srun on 4 nodes"),
        ({"SLURM_JOB_NUM_NODES": "4"}, "srun --label ./train --nodes 1", "srun on 4 nodes"),
    ],
)
def test_signs_of_other_nodes(env, command, sign):
    assert sign_of_other_nodes(shlex.split(command), env) == sign


@pytest.mark.slow
def test_a_launcher_within_a_script_is_noticed_and_told_once():
    script = shell("WORLD_SIZE=4 LOCAL_WORLD_SIZE=2 sleep 600; true")
    with closing(Command(command_spec(script), [])) as command:
        command.launch()
        [note] = wait_until(lambda: command.poll() or command.take_notes())
        assert "WORLD_SIZE=4" in note
        assert command.take_notes() == []


@pytest.mark.slow
@pytest.mark.parametrize("command", [["measure"], ["tune", "--keep-running"]], ids=" ".join)
def test_the_user_is_told_and_the_run_keeps_it(tmp_path, command):
    gpus = StandIn(tmp_path / "nvml")
    env = gpus.env | {"OMPI_COMM_WORLD_SIZE": "2", "OMPI_COMM_WORLD_LOCAL_SIZE": "1"}
    arguments = [*command, "--out", tmp_path / "run", "--", *gpus.job(work=0.5)]
    done = run_cli(*arguments, env=env, expect=None)
    assert done.stderr.count("other nodes too") == 1
    assert "other nodes too" in (tmp_path / "run" / "manifest.json").read_text()
