"""Sweeps through the Python API and the command line, on simulated GPUs."""

import os
import pty
import subprocess
from collections import Counter
from contextlib import suppress

import pytest

import wattsweep
from tests.support.cli import cli_argv, run_cli, run_json
from wattsweep import Flag, Note, Setting, Source, Status

QUICK = {"simulate": "a100", "workloads": "gemm", "preset": "quick"}


def test_the_grid_is_the_product_of_its_axes_plus_the_default(tmp_path):
    updates = []
    run = wattsweep.sweep(
        **QUICK | {"simulate": "h100", "workloads": ["gemm", "stream"]},
        core=[1000, 1500],
        mem="all",
        power="300W",
        engine="inline",
        out=tmp_path / "run",
        on_update=updates.append,
    )
    mems_mhz = run.manifest.gpus[0].mem_clocks_mhz
    settings = [Setting(), *(Setting(c, m, 300) for c in (1005, 1500) for m in mems_mhz)]
    assert Counter((p.workload, p.setting) for p in run.points) == Counter(
        (workload, setting) for workload in ("gemm", "stream") for setting in settings
    )
    assert {(p.source, p.status) for p in run.points} == {(Source.SIMULATED, Status.OK)}
    assert all(p.is_default == (p.setting == Setting()) for p in run.points)
    assert any("1000 snaps to 1005" in u.text for u in updates if isinstance(u, Note))
    assert set(run.samples["trial_id"].to_pylist()) == {p.trial_id for p in run.points}


def test_the_stored_seed_gives_the_same_shuffled_order_again(tmp_path):
    options = QUICK | {"core": "600:max:12", "engine": "inline"}
    run = wattsweep.sweep(**options, out=tmp_path / "run")
    order = [point.core_mhz for point in run.points if not point.is_default]
    planned = wattsweep.dry_run(**options, seed=run.manifest.seed).points
    assert [point.core_mhz for point in planned if not point.is_default] == order
    assert sorted(order) != order != sorted(order, reverse=True)


def test_a_long_sweep_measures_the_default_again(tmp_path):
    options = {"simulate": "a100", "workloads": "gemm", "core": "600:max:50", "engine": "inline"}
    run = wattsweep.sweep(**options, out=tmp_path / "run")
    positions = [position for position, point in enumerate(run.points) if point.is_default]
    assert positions[0] == 0
    assert positions[-1] > 25


def test_a_capped_clock_is_never_reported_as_achieved(tmp_path):
    run = wattsweep.sweep(**QUICK, core="max", power=150, engine="inline", out=tmp_path / "run")
    (point,) = (point for point in run.points if not point.is_default)
    assert point.core_mhz == 1410 > point.achieved_core_mhz
    assert Flag.CLOCK_NOT_HELD in point.flags


def test_a_workload_too_large_for_the_gpu_is_skipped_and_the_rest_go_on(tmp_path):
    options = QUICK | {"simulate": "t4", "workloads": ["gemm:n=60000", "stream"], "core": 900}
    run = wattsweep.sweep(**options, engine="inline", out=tmp_path / "run")
    statuses = {(point.workload, point.status) for point in run.points}
    assert statuses == {("gemm:n=60000", Status.SKIPPED), ("stream", Status.OK)}
    assert all("memory" in point.reason for point in run.points if point.workload != "stream")


@pytest.mark.slow
def test_a_dry_run_lists_points_and_a_time_and_writes_nothing(tmp_path):
    arguments = ("sweep", "--simulate", "a100x2", "-w", "gemm", "--core", "900,1200", "--dry-run")
    plan = run_json(*arguments, cwd=tmp_path)
    assert Counter(point["core_mhz"] for point in plan["points"]) == {None: 2, 900: 1, 1200: 1}
    assert plan["estimated_time_s"] > 6
    assert "1200" in run_cli(*arguments, cwd=tmp_path).stdout
    assert list(tmp_path.iterdir()) == []


@pytest.mark.slow
def test_progress_is_a_live_panel_on_a_terminal_and_plain_lines_elsewhere(tmp_path):
    arguments = ("sweep", "--simulate", "a100", "-w", "gemm", "--core", "900,1200")
    arguments += ("--engine", "inline", "--preset", "quick")
    lines = run_cli(*arguments, cwd=tmp_path).stderr.splitlines()
    assert [line[:4] for line in lines] == ["[1/3", "[2/3", "[3/3"]
    assert all("[simulated]" in line for line in lines)

    screen, terminal = pty.openpty()
    argv, env = cli_argv(*arguments, "--realtime"), {**os.environ, "TERM": "xterm"}
    with subprocess.Popen(argv, cwd=tmp_path, env=env, stdout=terminal, stderr=terminal):
        os.close(terminal)
        shown = b""
        with suppress(OSError), open(screen, "rb", buffering=0) as stream:
            while chunk := stream.read(4096):
                shown += chunk
    assert all(text in shown.decode() for text in ("Clock", " MHz", " W", "of 3 points, about"))


@pytest.mark.slow
def test_measure_gives_a_row_for_each_gpu_and_stores_nothing_unasked(tmp_path):
    result = run_json("measure", "--simulate", "t4x2", "-w", "stream", cwd=tmp_path)
    assert len({point["gpu_uuid"] for point in result["points"]}) == 2
    assert list(tmp_path.iterdir()) == []
