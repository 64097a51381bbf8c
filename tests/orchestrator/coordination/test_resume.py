import json
import shlex
import shutil
import signal
import subprocess
import sys
from collections import Counter
from contextlib import closing
from dataclasses import replace

import pytest

import wattsweep
from tests.orchestrator.coordination.scripted import resolved_sweep
from tests.support import network
from tests.support.cli import cli_argv, run_cli
from tests.support.skipping import skip_or_fail_in_ci
from wattsweep.api.sweep import resume
from wattsweep.coordination.grid_schedule import MeasuredPoints, assign_points
from wattsweep.plans.plan import make_plan
from wattsweep.plans.resolve import Pool
from wattsweep.updates import TrialStarted, ignore_update
from wattsweep_core.errors import InputError
from wattsweep_core.gpu import Source
from wattsweep_core.interpreter import package_roots
from wattsweep_core.point import Point, Status
from wattsweep_core.store.manifest import RunState
from wattsweep_core.store.reader import open_run
from wattsweep_core.store.writer import FolderLock

PLAN = {
    "simulate": "a100x2",
    "workloads": "gemm",
    "core": "600:max:8",
    "preset": "quick",
    "engine": "inline",
}
DIES_MIDWAY = f"""
import os, sys
sys.path[:0] = {package_roots()!r}
import wattsweep
from wattsweep.updates import Progress
def on_update(update):
    if isinstance(update, Progress) and update.done >= 5:
        os.kill(os.getpid(), 9)
wattsweep.sweep(out=sys.argv[1], on_update=on_update, **{PLAN!r})
"""


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    folder = tmp_path_factory.mktemp("killed") / "run"
    done = subprocess.run([sys.executable, "-c", DIES_MIDWAY, folder])
    assert done.returncode == -signal.SIGKILL
    return folder


@pytest.fixture
def killed(original, tmp_path):
    return shutil.copytree(original, tmp_path / "run")


def assert_whole(run):
    assert run.manifest.state is RunState.COMPLETE
    assert all(point.status is Status.OK for point in run.points)
    assert Counter(p.is_default for p in run.points) == {True: 2, False: 8}
    assert len({point.setting for point in run.points}) == 9
    assert {p.trial_id for p in run.points} <= set(run.samples["trial_id"].to_pylist())
    assert len({p.trial_id for p in run.points}) == 10
    names = {path.name for path in run.path.iterdir()}
    assert names == {"manifest.json", "points.parquet", "samples.parquet"}


def edit_manifest(folder, change):
    manifest = json.loads((folder / "manifest.json").read_text())
    change(manifest)
    (folder / "manifest.json").write_text(json.dumps(manifest))


def assert_refused(folder, words):
    before = {path: path.read_bytes() for path in folder.iterdir()}
    with pytest.raises(InputError, match=words):
        resume(folder)
    assert {path: path.read_bytes() for path in folder.iterdir()} == before


def test_after_a_kill_only_what_is_missing_is_measured(killed):
    before, updates = open_run(killed).points, []
    assert 5 <= len(before) < 10
    run = resume(killed, on_update=updates.append)
    assert_whole(run)
    assert run.points[: len(before)] == before
    assert sum(isinstance(update, TrialStarted) for update in updates) == 10 - len(before)
    assert resume(killed).points == run.points


def test_a_log_cut_anywhere_gives_the_whole_rows_before_the_cut(killed):
    log = killed / "points.arrows"
    whole, rows = log.read_bytes(), open_run(killed).points
    counts = []
    for size in range(0, len(whole), 61):
        log.write_bytes(whole[:size])
        counts.append(len(found := open_run(killed).points))
        assert found == rows[: len(found)]
    assert counts == sorted(counts)
    assert 0 < counts[-1] < len(rows)


@pytest.mark.parametrize("tail", [b"", b"\0" * 4096, b"\xff" * 4096], ids=["cut", "zeros", "ones"])
def test_a_torn_log_is_resumed(killed, tail):
    for name in ("points.arrows", "samples.arrows"):
        whole = (killed / name).read_bytes()
        (killed / name).write_bytes(whole + tail if tail else whole[:-100])
    run = resume(killed)
    assert len({point.setting for point in run.points}) + 1 == len(run.points) == 10


def test_a_resume_that_is_interrupted_can_be_resumed(killed):
    def interrupt(update):
        if isinstance(update, TrialStarted):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        resume(killed, on_update=interrupt)
    assert open_run(killed).manifest.state is RunState.PARTIAL
    assert_whole(run := resume(killed))
    assert run.manifest.resumes == 2


@pytest.mark.slow
def test_a_full_disk_ends_the_sweep_in_good_order_and_resume_finishes_it(tmp_path):
    if reason := network.obstacle():
        skip_or_fail_in_ci(reason)
    flags = [word for key, value in PLAN.items() for word in (f"--{key}", value)]
    (tmp_path / "disk").mkdir()
    script = f"""
        mount -t tmpfs -o size=40k none disk
        {shlex.join(cli_argv("sweep", *flags, "--out", "disk/run"))}
        echo $? > exit-code
        cp -r disk/run run
    """
    done = subprocess.run(
        ["unshare", "--mount", "sh", "-c", script], cwd=tmp_path, capture_output=True, text=True
    )
    assert (tmp_path / "exit-code").read_text() == "1\n", done.stderr
    assert "No space left on device" in done.stderr
    assert "wattsweep resume" in done.stderr
    assert "Traceback" not in done.stderr
    assert len(open_run(tmp_path / "run").points) < 10
    run_cli("resume", tmp_path / "run")
    assert_whole(open_run(tmp_path / "run"))


def test_a_changed_plan_is_refused(killed):
    edit_manifest(killed, lambda manifest: manifest["plan"].update(core="600:max:9"))
    assert_refused(killed, "plan in the run's manifest has been changed")


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"uuid": "SIM-other"}, "different hardware"),
        ({"driver_version": "550.1"}, "has changed its driver"),
        ({"found_power_limit_w": 250}, "has changed its power limit"),
        ({"core_mhz_by_mem": {"1215": [900]}}, "has changed its clock table"),
    ],
)
def test_different_hardware_is_refused(killed, change, words):
    edit_manifest(killed, lambda manifest: [gpu.update(change) for gpu in manifest["gpus"]])
    assert_refused(killed, words)


def test_a_gpu_of_the_same_model_stands_in_for_one_that_is_gone(killed):
    edit_manifest(killed, lambda manifest: manifest["gpus"][1].update(uuid="SIM-gone"))
    run = resume(killed)
    assert run.manifest.state is RunState.COMPLETE
    assert len({p.setting for p in run.points if not p.is_default}) == 8
    assert "1 of the run's 2 GPUs are not here." in run.manifest.notes


def test_a_run_that_is_still_being_written_is_refused(killed):
    with closing(FolderLock(killed)):
        assert_refused(killed, "still being written")


def test_a_measurement_is_not_resumed(tmp_path):
    wattsweep.measure(simulate="a100", workloads="gemm", preset="quick", out=tmp_path / "run")
    assert_refused(tmp_path / "run", "only a sweep or the tuning of a job can be resumed")


def test_a_point_under_one_site_limit_does_not_count_for_gpus_under_another():
    resolved = resolved_sweep(make_plan({**PLAN, "core": "900"}), ignore_update)
    (pool,) = resolved.pools
    resolved = replace(resolved, pools=[Pool([group], pool.grids) for group in pool.groups])
    gpu = resolved.gpu_specs[0].info
    place = {"gpu_uuid": gpu.uuid, "gpu_model": gpu.model, "source": Source.SIMULATED}
    done = MeasuredPoints([Point(trial_id="t", workload="gemm", core_mhz=900, **place)])
    assert [len(*assignment.requests.values()) for assignment in assign_points(resolved, done)] == [
        0,
        1,
    ]
