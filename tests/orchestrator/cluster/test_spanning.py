"""What a job on several nodes does whatever carries the calls, and so is tested without Ray."""

import os
import signal
from types import SimpleNamespace

import pytest

import wattsweep
from tests.support.nodes_in_process import nodes_in_process
from tests.support.spanning import Lockstep
from tests.support.standin import SETTERS
from wattsweep.engines.spanning.launch import LaunchedOnEach
from wattsweep.updates import Note, Printed
from wattsweep_core.errors import GpuError, InputError
from wattsweep_core.specs import CommandSpec

QUICK = {"preset": "quick", "precision": "10%", "lease": "60s"}


@pytest.fixture
def nodes(tmp_path):
    with nodes_in_process(tmp_path) as nodes:
        yield nodes
        assert nodes.locks == [None, None]


def text_of(updates):
    return " ".join(update.text for update in updates if isinstance(update, Note | Printed))


@pytest.mark.slow
def test_a_part_that_fails_gives_the_exit_code_and_ends_no_other(nodes):
    script, updates = "[ $NODE_RANK = 1 ] && exit 7; sleep 1; echo saved", []
    options = {"launch": "each", "output": "capture", "on_update": updates.append}
    done = wattsweep.measure(command=["sh", "-c", script], **options, **nodes.options)
    assert done.exit_code == 7
    assert "On b:" in text_of(updates)
    assert "saved" in text_of(updates)


@pytest.mark.slow
def test_nodes_are_ranked_by_their_numbers(tmp_path):
    with nodes_in_process(tmp_path, ("gpu10", "gpu9")) as nodes:
        script = "echo $WATTSWEEP_NODES $CUDA_VISIBLE_DEVICES >rank$NODE_RANK"
        wattsweep.measure(command=["sh", "-c", script], launch="each", **nodes.options)
    assert (tmp_path / "rank0").read_text().split() == ["gpu9,gpu10", nodes.gpus.uuids[1]]


@pytest.mark.slow
def test_a_job_gets_all_its_gpus_or_is_not_started(nodes, tmp_path):
    nodes.gpus.fail(SETTERS, 4, gpu=1)
    job = Lockstep(tmp_path, [0.1, 0.1])
    with pytest.raises(GpuError, match=f"On b: .*{nodes.gpus.uuids[1]}.* the node that needs"):
        wattsweep.run(job.argv, launch="each", core=900, lease="60s", **nodes.options)
    assert job.logs == [[], []]


@pytest.mark.slow
def test_a_sweep_runs_each_trial_on_whole_nodes(nodes, tmp_path):
    job = Lockstep(tmp_path, [0.1, 0.1], steps=3)
    options = {"nodes_per_job": 2, "core": 900, "max_time": "0.5s", **QUICK, **nodes.options}
    run = wattsweep.sweep(command=job.argv, out=tmp_path / "run", **options)
    assert run.manifest.is_complete
    measured = [(point.node, point.core_mhz, point.achieved_core_mhz) for point in run.points]
    assert measured == [("a", None, 1980), ("b", None, 1980), ("a", 900, 900), ("b", 900, 900)]


@pytest.mark.slow
def test_a_sweep_leaves_out_gpus_that_are_busy_or_refuse(tmp_path):
    with nodes_in_process(tmp_path, "abc") as nodes:
        gpus = nodes.gpus
        gpus.add_process(os.getppid(), gpu=0, loading=True)
        gpus.fail(SETTERS, 4, gpu=1)
        options = {"core": "900,1200", "max_time": "0.3s", **QUICK, **nodes.options}
        run = wattsweep.sweep(command=gpus.job(work=0.1), out=tmp_path / "run", **options)
    notes = " ".join(run.manifest.notes)
    assert "GPU 0 on a is set aside" in notes
    assert "GPU 1 on b is set aside" in notes
    assert not run.manifest.is_complete
    assert {point.gpu_uuid for point in run.points} == {gpus.uuids[2]}
    assert {point.core_mhz for point in run.points if point.usable} == {None, 900, 1200}


@pytest.mark.slow
def test_tune_hears_rank_zero_on_the_second_node(nodes, tmp_path):
    job = Lockstep(tmp_path, [0.2, 0.1])

    def stop_once_tuned(update):
        if "runs on" in text_of([update]):
            job.stop()

    options = {"launch": "each", "core": 1200, "keep_running": True, **QUICK, **nodes.options}
    tuned = wattsweep.tune(
        command=job.argv, out=tmp_path / "run", on_update=stop_once_tuned, **options
    )
    (answer,) = tuned.answer.recommendations
    assert (answer.per, answer.core_mhz, answer.gpus_per_job) == ("step", 1200, 2)
    one_gpu = SimpleNamespace(gpus=nodes.gpus)
    usual, slow = (job.step_cost([one_gpu] * 2, [mhz] * 2) for mhz in (None, 1200))
    assert answer.energy_saving == pytest.approx(1 - slow.energy_j / usual.energy_j, abs=0.04)
    assert job.ran_once_to_its_end


def test_gpus_are_selected_by_node_and_model(tmp_path):
    with nodes_in_process(tmp_path, ("rack1-a", "rack1-b", "rack2-a")) as nodes:
        selection = {"simulate": "a100x2,t4x2", "nodes": "rack1-*", "gpu_model": "t4"}
        gpus = wattsweep.dry_run(workloads="gemm", **selection, **nodes.options).gpus
    chosen = {(gpu.node, gpu.uuid) for gpu in gpus}
    assert chosen == {("rack1-a", "SIM-t4-0002"), ("rack1-b", "SIM-t4-0003")}


def test_ctrl_z_stops_no_part_since_its_sigcont_might_come_first():
    class Node:
        def __init__(self):
            self.told = []

        def tell(self, method, number, to_group):
            self.told.append(number)

    node = Node()
    job = LaunchedOnEach(CommandSpec("job", ("job",), ".", {}), {node: []}, real_work=True)
    for number in (signal.SIGSTOP, signal.SIGTERM):
        job.send_signal(number, to_group=True)
    assert node.told == [signal.SIGTERM]


@pytest.mark.parametrize(
    ("command", "options", "text"),
    [
        (wattsweep.measure, {"launch": "each"}, "give --slurm"),
        (wattsweep.tune, {"address": "127.0.0.1:1", "gpus_per_job": 1}, "your own"),
        (wattsweep.sweep, {"address": "127.0.0.1:1", "launch": "once"}, "--nodes-per-job"),
        (wattsweep.measure, {"slurm": True, "address": "127.0.0.1:1"}, "Use one of them"),
        (wattsweep.measure, {"slurm": True}, "not inside a Slurm allocation"),
    ],
)
def test_options_that_cannot_work_together_are_refused(
    command, options, text, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("SLURM_JOB_NODELIST", raising=False)
    with pytest.raises(InputError, match=text):
        command(command=["true"], **options)


def test_no_agents_are_started_under_a_slurm_whose_steps_cannot_share_gpus(tmp_path, monkeypatch):
    scontrol = tmp_path / "scontrol"
    scontrol.write_text('#!/bin/sh\n[ $1 = --version ] && echo "slurm-wlm 21.08.5" || echo n1 n2')
    scontrol.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    monkeypatch.setenv("SLURM_JOB_NODELIST", "n[1-2]")
    with pytest.raises(wattsweep.WattsweepError, match=r"In Slurm 21\.08, .* takes 22\.05"):
        wattsweep.measure(command=["true"], slurm=True)
