"""Whole sweeps through the real nvidia-ml-py, judged by the stand-in library's own truth."""

import sys
from collections import Counter

import pytest

import wattsweep
from tests.support.cli import run_cli, run_json
from tests.support.commands import shell
from tests.support.fake_cupy import fake_cupy_env
from tests.support.standin import SETTERS
from wattsweep import Flag, Setting, Source, Status, open_run, recommend
from wattsweep.updates import TrialFinished, TrialStarted

pytestmark = pytest.mark.slow


def changed(points):
    return [point for point in points if not point.is_default]


def test_a_command_is_swept_over_ray_and_the_gpu_is_left_as_found(stand_in, tmp_path):
    gpus = stand_in(power_limit_w=500)
    found, out = gpus.state(), tmp_path / "run"
    axes = ("--core", "900,1200", "--power", "300")
    run_cli("sweep", *axes, "--preset", "quick", "--out", out, "--", *gpus.job(work=0.4))
    assert gpus.state() == found
    points = open_run(out).points
    settings = {Setting(), Setting(900, None, 300), Setting(1200, None, 300)}
    assert {point.setting for point in points} == settings
    for point in points:
        truth = gpus.truth(point.core_mhz, power_limit_w=point.power_limit_w)
        # The command's own start-up is idle time, which a busy machine stretches.
        idle_j = gpus.get("idle_w") * (point.time_s - 0.4 * truth.time_s)
        assert point.energy_j == pytest.approx(0.4 * truth.energy_j + idle_j, rel=0.1)
        assert (point.source, point.per) == (Source.NVML, "execution")


def test_the_gpus_of_one_job_are_set_together_and_share_a_trial(stand_in, sweep):
    gpus = stand_in(2)
    points = sweep("--gpus-per-job", "2", "--core", "900", "--", *gpus.job(work=0.2)).points
    assert set(Counter(point.trial_id for point in points).values()) == {2}
    achieved = {point.gpu_uuid: point.achieved_core_mhz for point in changed(points)}
    assert achieved == dict.fromkeys(gpus.uuids, 900)


def test_observing_needs_no_ray_and_calls_no_setter(stand_in, sweep, tmp_path):
    gpus = stand_in()
    env = fake_cupy_env()
    for absent in ("ray", "xgboost", "sklearn", "scipy", "jinja2", "matplotlib", "plotext"):
        (tmp_path / f"{absent}.py").write_text(f"raise ModuleNotFoundError(name={absent!r})")
    env["PYTHONPATH"] += f":{tmp_path}"
    points = sweep("--observe", "-w", "gemm,stream", env=env).points
    assert [(p.workload, p.status) for p in sorted(points, key=lambda p: p.workload)] == [
        ("gemm", Status.OK),
        ("stream", Status.OK),
    ]
    assert gpus.setter_calls() == []


def test_a_counter_that_is_never_ready_gives_a_labelled_fallback(stand_in, sweep):
    gpus = stand_in()
    gpus.fail("nvmlDeviceGetTotalEnergyConsumption", 27)
    (point,) = sweep("--observe", "--", *gpus.job(work=0.6)).points
    assert Flag.INTEGRATED in point.flags
    assert (point.counter_power_w, point.power_w) == (None, point.integrated_power_w)
    assert point.energy_j == pytest.approx(gpus.jobs()[-1].energy_j, rel=0.4)


def test_a_workload_that_holds_the_gil_is_sampled_throughout(stand_in, sweep, tmp_path):
    stand_in()
    source = tmp_path / "blocking.py"
    source.write_text(
        "import ctypes\n\ndef block():\n    return lambda: ctypes.PyDLL(None).usleep(500_000)\n"
    )
    (point,) = sweep("--observe", "-w", f"{source}:block", env=fake_cupy_env()).points
    assert point.power_w == pytest.approx(70, rel=0.05)
    assert open_run(tmp_path / "run").samples.num_rows >= 5 * point.window_s > 5


def test_a_setter_that_does_nothing_is_flagged_and_never_recommended(stand_in, sweep, tmp_path):
    gpus = stand_in()
    gpus.skip(SETTERS)
    done = sweep("--core", "900", "--", *gpus.job(work=0.2), expect=1)
    (point,) = changed(done.points)
    assert (point.core_mhz, point.achieved_core_mhz) == (900, 1980)
    assert Flag.NOT_APPLIED in point.flags
    assert Flag.NOT_APPLIED.next_step in done.stdout + done.stderr
    assert recommend(tmp_path / "run").recommendations[0].core_mhz is None


def test_a_clock_that_falls_short_without_a_reason_is_flagged(stand_in, sweep):
    gpus = stand_in(deliver_at_most_mhz=1275)
    (point,) = changed(sweep("--core", "1410", "--", *gpus.job(work=0.2)).points)
    assert (point.core_mhz, point.achieved_core_mhz) == (1410, 1275)
    assert Flag.CLOCK_NOT_HELD in point.flags


def test_a_thermal_event_between_two_polls_is_caught(stand_in, sweep):
    gpus = stand_in()
    script = (
        "import ctypes, sys, time; time.sleep(0.4); library = ctypes.CDLL(sys.argv[1]); "
        "library.standin_property(0, b'thermal_s', ctypes.c_double(0.03), 1); time.sleep(0.4)"
    )
    (point,) = sweep("--observe", "--", sys.executable, "-c", script, gpus.path).points
    assert Flag.THERMAL in point.flags


def test_a_gpu_that_is_always_throttled_still_ends_with_the_reason(stand_in, sweep):
    gpus = stand_in(thermal_throttle=True)
    (point,) = changed(sweep("--core", "1410", "--", *gpus.job(work=0.1)).points)
    assert {Flag.THERMAL, Flag.CLOCK_NOT_HELD} <= set(point.flags)


@pytest.mark.parametrize("form", ["indices", "uuids", "prefixes"])
def test_the_gpu_that_is_locked_is_the_gpu_that_is_loaded(stand_in, sweep, form):
    gpus = stand_in(3)
    names = {"indices": "012", "uuids": gpus.uuids, "prefixes": [u[:10] for u in gpus.uuids]}[form]
    env = {"CUDA_VISIBLE_DEVICES": f"{names[2]},{names[1]}"}
    points = sweep("--core", "900", "--gpus", "2", "--", *gpus.job(work=0.1), env=env).points
    (locked,) = {call.gpu for call in gpus.setter_calls()}
    assert {job.gpu for job in gpus.jobs()} == {locked} == {2}
    assert {point.gpu_uuid for point in points} == {gpus.uuids[locked]}


def test_three_gpus_finish_when_the_fourth_is_lost(stand_in, sweep):
    gpus = stand_in(4)
    lose = (
        "import ctypes, sys; "
        "ctypes.CDLL(sys.argv[1]).standin_property(3, b'lost', ctypes.c_double(1), 0)"
    )
    command = (*shell(f'{sys.executable} -c "{lose}" {gpus.path}; exec "$@"'), "sh")
    done = sweep("--core", "600:max:6", "--", *command, *gpus.job(work=0.05), expect=3)
    good = [point for point in done.points if point.status is Status.OK]
    assert len({point.core_mhz for point in changed(good)}) == 6
    assert {point.gpu_uuid for point in good} == set(gpus.uuids[:3])
    assert gpus.uuids[3] in done.stderr


@pytest.mark.parametrize("stranger", [False, True])
def test_in_a_container_our_own_job_is_no_tenant_and_a_stranger_is(stand_in, sweep, stranger):
    gpus = stand_in(pid_offset=4_200_000)
    if stranger:
        gpus.add_process(4_199_999, loading=True)
    (point,) = sweep("--observe", "--", *gpus.job(work=0.8), expect=int(stranger)).points
    assert (Flag.OTHER_TENANT in point.flags) == stranger


def test_after_a_sticky_cuda_error_at_the_third_point_the_rest_measure_normally(
    stand_in, tmp_path, monkeypatch
):
    gpus, trigger, finished = stand_in(), tmp_path / "trigger", []
    for name, value in fake_cupy_env(fault=f"sticky:{trigger}").items():
        monkeypatch.setenv(name, value)

    def strike_after_two(update):
        if isinstance(update, TrialFinished):
            finished.extend(update.points)
            if len(finished) == 2:
                trigger.touch()

    plan = {"workloads": "stream,gemm", "core": "900,1200,1500", "engine": "inline"}
    plan |= {"preset": "quick", "precision": "50%"}
    with gpus.activate():
        first = {wattsweep.dry_run(**plan, seed=n).points[0].workload: n for n in range(8)}
        run = wattsweep.sweep(
            **plan, seed=first["stream"], out=tmp_path / "run", on_update=strike_after_two
        )
    stream, gemm = ([p for p in run.points if p.workload == name] for name in ("stream", "gemm"))
    assert [point.status for point in stream[:2]] == [Status.OK] * 2
    assert any("IllegalAddress" in (point.reason or "") for point in stream[2:])
    assert [point.status for point in gemm] == [Status.OK] * 4
    assert run.points[:2] == stream[:2]


def test_a_gpu_that_the_job_leaves_idle_is_flagged(stand_in):
    gpus = stand_in(2)
    job = ("env", f"CUDA_VISIBLE_DEVICES={gpus.uuids[0]}", *gpus.job(work=2.1))
    points = run_json("measure", "--", *job)["points"]
    assert ["unused" in point["flags"] for point in points] == [False, True]


def test_measure_passes_on_the_commands_output_and_exit_code(stand_in):
    gpus = stand_in(2)
    assert run_cli("measure", "--", *shell("echo hello; exit 7"), expect=7).stdout.count("hello\n")
    result = run_json("measure", "--repeat", "2", "--", *gpus.job(work=0.3))
    assert [(p["gpu_uuid"], p["iterations"]) for p in result["points"]] == [
        (uuid, 2) for uuid in gpus.uuids
    ]
    assert gpus.setter_calls() == []


def test_points_during_which_a_sensor_read_hangs_are_measured_again(stand_in, tmp_path):
    gpus, updates = stand_in(), []

    def on_update(update):
        if isinstance(update, TrialStarted) and update.setting.core_mhz and not updates:
            updates.append(update)
            gpus.hang("nvmlDeviceGetTotalEnergyConsumption", seconds=4, times=1)

    brief = {"engine": "inline", "preset": "quick", "max_time": 0.2, "lease": 30}
    plan = {"core": "900,1200", "command": gpus.job(work=0.05), "out": tmp_path / "run"}
    with gpus.activate():
        run = wattsweep.sweep(**plan, **brief, on_update=on_update)
    assert [point.status for point in run.points] == [Status.OK] * 3
    assert all(point.power_w for point in run.points)
