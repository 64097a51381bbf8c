"""One command starts and ends its own agents, under real Slurm and real sudo on two nodes."""

import json
import shlex
import shutil
import time
from pathlib import Path

import psutil
import pytest

from tests.support.programs import unpacked_package
from tests.support.slurm import USERS, gpu_job, slurm_cluster
from tests.support.spanning import Lockstep
from tests.support.waiting import wait_until
from wattsweep_core.store.manifest import RunState
from wattsweep_core.store.reader import open_run

pytestmark = pytest.mark.slow

SCRIPT = Path(__file__).parents[3] / "examples" / "slurm" / "sweep.sbatch"
BOTH_NODES = ("--nodes=2", "--gres=gpu:1")
# Without SETENV, and only for alice.
SUDO_RULE = "alice ALL=(root) NOPASSWD: /usr/local/bin/wattsweep"
BOB_MAY_ASK_THE_DAEMON = '[access]\nusers = ["bob"]'


@pytest.fixture(scope="module")
def slurm():
    sudo = shlex.quote(str(unpacked_package("sudo")))
    with slurm_cluster(gpus=2, files={"/etc/wattsweep/site.toml": BOB_MAY_ASK_THE_DAEMON}) as slurm:
        install = f"cp -a {sudo}/etc {sudo}/usr /; chmod 440 /etc/sudoers"
        slurm.login.run(f"{install}; echo '{SUDO_RULE}' >/etc/sudoers.d/alice", user="root")
        for node in slurm.nodes:
            hosts = node.folder / "hosts"
            as_debian = f"(echo 127.0.1.1 {node.name}; grep -v {node.name} /etc/hosts) >{hosts}"
            node.run(f"{as_debian}; mount --bind {hosts} /etc/hosts", user="root")
        yield slurm


def locks(slurm):
    return [node.gpus.state(gpu).core_lock for node in slurm.nodes for gpu in (0, 1)]


def output_of(slurm, job):
    return (slurm.home / f"slurm-{job}.out").read_text()


def test_run_sets_the_jobs_own_gpus_and_they_go_back_when_an_agent_is_killed(slurm):
    """Slurm kills what is left of a task that has ended, and so would kill the agent's guards."""
    job = Lockstep(slurm.home, [0.3, 0.3])
    run = "wattsweep run --slurm --launch each --lease 60s --core 1200 --json --"
    steps = "sleep 1; squeue --steps --noheader --format=%j >steps"
    batch = slurm.submit(f"{run} {shlex.join(job.argv)} >run.json && {steps}", *BOTH_NODES)
    wait_until(lambda: job.has_started, 180)
    assert locks(slurm) == [(1200, 1200), None] * 2
    processes = map(psutil.Process, slurm.nodes[1].network.pids("python"))
    next(process for process in processes if "--join" in process.cmdline()).kill()
    try:
        wait_until(lambda: not any(locks(slurm)))
        assert job.logs == [["start"], ["start"]]
    finally:
        job.stop()
    slurm.wait_for(batch, "COMPLETED")
    assert job.ran_once_to_its_end
    assert "The agent on n2" in output_of(slurm, batch)
    assert "wattsweep" not in (slurm.home / "steps").read_text()
    assert not any(node.gpus.setter_calls(1) for node in slurm.nodes)


def test_measure_of_an_srun_takes_in_all_nodes_unasked_and_without_sudo(slurm):
    measure = f"wattsweep measure --json -- srun {gpu_job(seconds=2)} >measured.json"
    slurm.wait_for(batch := slurm.submit(measure, *BOTH_NODES, user="bob"), "COMPLETED")
    points = json.loads((slurm.home / "measured.json").read_text())["points"]
    assert [point["node"] for point in points] == ["n1", "n2"]
    for point, node in zip(points, slurm.nodes, strict=True):
        work = node.gpus.jobs()[-1]
        idle_j = 70 * (point["time_s"] - (work.end_s - work.start_s))
        assert point["energy_j"] == pytest.approx(work.energy_j + idle_j, rel=0.05)
    assert "left out" not in output_of(slurm, batch)


def submit_script(slurm, *arguments, user="alice"):
    script = shutil.copy(SCRIPT, slurm.home)
    flags = ["--parsable", "--nodes=2", "--gpus-per-node=1"]
    return slurm.login.run(shlex.join(["sbatch", *flags, script, *arguments]), user=user).strip()


def test_a_sudo_that_refuses_ends_the_job_at_once_and_says_so(slurm):
    batch = submit_script(slurm, "refused", "--core", "900", "--", "true", user="bob")
    slurm.wait_for(batch, "FAILED")
    assert "a password is required" in " ".join(output_of(slurm, batch).split())


def test_a_sweep_that_runs_out_of_time_ends_well_and_is_finished_by_the_next(slurm):
    out = slurm.home / "swept"
    plan = ("--core", "600:max:8", "--preset", "quick", "--max-time", "0.5s", "--lease", "60s")
    arguments = ("swept", *plan, "--", "sh", "-c", f"touch ran; exec {gpu_job(work=0.1)}")
    batch = submit_script(slurm, *arguments)

    def has_points():
        assert slurm.state(batch) in ("PENDING", "RUNNING"), slurm.logs()
        time.sleep(0.2)
        return (out / "manifest.json").exists() and open_run(out).points

    wait_until(has_points, 240)
    slurm.login.run(f"scancel --batch --signal=USR1 {batch}")  # as --signal does near the limit
    slurm.wait_for(batch, "COMPLETED")
    assert open_run(out).manifest.state is RunState.PARTIAL
    assert not any(locks(slurm))

    # So short a sweep may be inconclusive, and its exit code then makes the job a failed one.
    batch = submit_script(slurm, *arguments)
    wait_until(lambda: time.sleep(0.2) or slurm.state(batch) in ("COMPLETED", "FAILED"), 240)
    assert open_run(out).manifest.is_complete, output_of(slurm, batch)
    points = open_run(out).points
    clocks_mhz = [point.core_mhz for point in points if not point.is_default]
    assert len(clocks_mhz) == len(set(clocks_mhz)) == 8
    assert {point.node for point in points} == {"n1", "n2"}
    assert (slurm.home / "ran").stat().st_uid == out.stat().st_uid == USERS["alice"]
    assert not any(locks(slurm))


def run_by_bob_with_a_further_daemon(slurm, node):
    """He has no sudo. These tests come last, since the daemons stay."""
    slurm.start(node, "exec wattsweep daemon >/dev/null 2>&1", user="root")
    wait_until((node.state_dir / "daemon.sock").exists, 180)
    return f"wattsweep run --lease 60s --core 1200 --json -- srun {gpu_job(seconds=1)}"


def test_with_a_daemon_on_this_node_alone_the_job_runs_and_is_told_what_is_left_out(slurm):
    first, second = slurm.nodes
    run, earlier = run_by_bob_with_a_further_daemon(slurm, first), second.gpus.setter_calls()
    slurm.wait_for(batch := slurm.submit(f"{run} >alone", *BOTH_NODES, user="bob"), "COMPLETED")
    (point,) = json.loads((slurm.home / "alone").read_text())["points"]
    assert (point["node"], point["achieved_core_mhz"]) == ("n1", 1200)
    said = " ".join(output_of(slurm, batch).split())
    assert "a password is required" in said
    assert "Only this node is used" in said
    assert "not of the whole job" in said
    assert second.gpus.setter_calls() == earlier
    assert not any(locks(slurm))


def test_from_a_login_node_every_node_is_set_through_its_daemon(slurm):
    run = run_by_bob_with_a_further_daemon(slurm, slurm.nodes[1])
    printed = slurm.login.run(f"salloc --ntasks=2 --nodes=2 --gpus-per-task=1 {run}", user="bob")
    points = json.loads(printed)["points"]
    assert [(p["node"], p["achieved_core_mhz"]) for p in points] == [("n1", 1200), ("n2", 1200)]
    assert not any(locks(slurm))
