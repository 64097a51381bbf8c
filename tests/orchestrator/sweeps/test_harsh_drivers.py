"""Drivers and nodes as they are: late, slow, wrong at times, and shared."""

import socket
import subprocess
import sys
import threading
import time

import pytest

import wattsweep
from tests.support.cli import run_cli, run_json
from tests.support.commands import shell
from tests.support.standin.controls import HARSH
from tests.support.waiting import wait_until
from wattsweep import Flag, Setting, Status, recommend
from wattsweep.updates import TrialFinished

pytestmark = pytest.mark.slow

HOST_PIDS = {"pid_offset": 4_200_000}
STRANGER = 4_199_999
ENDLESS = {"work": 0.05, "steps": 10**6, "report": "print"}


def changed(points):
    return [point for point in points if not point.is_default]


def faults(flags):
    """Without the flags that a busy machine can bring on."""
    return tuple(f for f in flags if f not in ("sensors_disagree", "imprecise", "drifting"))


def true_energy_j(point, job):
    """The job's own record leaves out the start of its interpreter, when the GPU is idle."""
    return job.energy_j + 70 * (point["time_s"] - (job.end_s - job.start_s))


def when_loaded(gpus, action, after_s=0.0):
    def act():
        wait_until(lambda: gpus.get("loading"))
        time.sleep(after_s)
        action()

    threading.Thread(target=act, daemon=True).start()


def test_totals_that_creep_are_not_throttling(stand_in, sweep):
    gpus = stand_in(capped_creep=5e-5, thermal_creep=5e-5)
    points = sweep("--core", "900", "--", *gpus.job(work=0.3)).points
    assert [(faults(point.flags), point.throttle_reasons & ~1) for point in points] == [((), 0)] * 2


@pytest.mark.parametrize("in_steps", [False, True])
def test_every_point_waits_for_a_lock_or_an_unlock_that_comes_late(stand_in, tmp_path, in_steps):
    gpus = stand_in(switch_s=1.0)
    job = ("--step-pattern", "^step", "--", *gpus.job(**ENDLESS))
    flags = ("--core", "1200", "--mem", "2619", "--preset", "quick", "--precision", "20%")
    flags += ("--out", tmp_path / "run", "--engine", "inline", "--max-points", 2)
    run_cli("tune", *flags, *(job if in_steps else ("--", *gpus.job(work=0.4))))
    points = wattsweep.open_run(tmp_path / "run").points
    assert sum(point.is_default for point in points) > 1
    for point in points:
        assert point.usable
        assert point.achieved_core_mhz == (point.core_mhz or 1980)


def test_a_default_that_never_leaves_the_last_lock_is_not_believed(stand_in, sweep):
    gpus = stand_in()
    gpus.skip("nvmlDeviceResetGpuLockedClocks")
    done = sweep("--core", "900", "--", *gpus.job(work=0.2), expect=1)
    (default,) = [point for point in done.points if point.is_default]
    assert (default.achieved_core_mhz, faults(default.flags)) == (900, (Flag.NOT_APPLIED,))


def test_nor_is_one_that_never_leaves_the_last_memory_lock(stand_in, sweep):
    gpus = stand_in()
    gpus.skip("nvmlDeviceResetMemoryLockedClocks")
    done = sweep("--mem", "1593", "--", *gpus.job(work=0.2), expect=1)
    (default,) = [point for point in done.points if point.is_default]
    assert (default.achieved_mem_mhz, faults(default.flags)) == (1593, (Flag.NOT_APPLIED,))


def test_nor_one_that_another_program_has_locked_since_the_first(stand_in, tmp_path):
    gpus = stand_in()

    def lock_after_the_first_trial(update):
        if isinstance(update, TrialFinished):
            gpus.set(deliver_at_most_mhz=1050)

    brief = {"preset": "quick", "precision": "20%", "max_points": 2, "out": tmp_path / "run"}
    with gpus.activate():
        tuned = wattsweep.tune(
            command=gpus.job(work=0.15), core=900, on_update=lock_after_the_first_trial, **brief
        )
    first, *later = (point for point in tuned.run.points if point.is_default)
    assert first.usable
    assert {faults(point.flags) for point in later} == {(Flag.NOT_APPLIED,)}
    (answer,) = tuned.answer.recommendations
    assert answer.default_energy_j == pytest.approx(first.energy_j)


def test_a_clock_that_the_board_cannot_reach_is_not_blamed_on_the_lock_before(stand_in, sweep):
    gpus = stand_in(deliver_at_most_mhz=1275)
    points = changed(sweep("--core", "1275,1410", "--seed", 1, "--", *gpus.job(work=0.2)).points)
    assert [(p.core_mhz, faults(p.flags)) for p in points] == [
        (1275, ()),
        (1410, (Flag.CLOCK_NOT_HELD,)),
    ]


def test_reads_that_stall_as_a_job_ends_still_give_its_energy(stand_in):
    gpus = stand_in()
    when_loaded(gpus, lambda: gpus.hang("nvmlDeviceGet*", seconds=3, times=1), after_s=2.3)
    (point,) = run_json("measure", "--", *gpus.job(seconds=3))["points"]
    (job,) = gpus.jobs()
    true_j = true_energy_j(point, job)
    assert point["energy_j"] == pytest.approx(true_j, rel=0.01)
    assert point["energy_j_low"] < true_j < point["energy_j_high"]
    assert faults(point["flags"]) == ()


def test_slow_reads_under_one_lock_give_every_gpus_energy(stand_in):
    gpus = stand_in(8, **HARSH)
    points = run_json("measure", "--", *gpus.job(seconds=1))["points"]
    for point, job in zip(points, gpus.jobs(), strict=True):
        true_j = true_energy_j(point, job)
        assert point["energy_j"] == pytest.approx(true_j, rel=0.03)
        assert point["energy_j_low"] < point["energy_j"] < point["energy_j_high"]
        assert faults(point["flags"]) == ()


@pytest.mark.parametrize(
    "fault",
    [{"counter_offset_j": 20_000}, {"counter_offset_j": -50_000}, {"power_offset_w": 286e3}],
)
def test_a_sensor_that_jumps_does_not_reach_the_point(stand_in, fault):
    gpus = stand_in()
    when_loaded(gpus, lambda: gpus.set(**fault), after_s=1)
    (point,) = run_json("measure", "--", *gpus.job(seconds=2.5))["points"]
    assert point["energy_j"] == pytest.approx(true_energy_j(point, gpus.jobs()[0]), rel=0.03)
    assert point["missed_reads"] > 0
    assert (point["integrated_power_w"] or 0) < 700


@pytest.mark.parametrize("is_mps_server", [False, True])
def test_an_idle_resident_is_no_tenant(stand_in, sweep, is_mps_server):
    gpus = stand_in(mps_pid=STRANGER if is_mps_server else 0, **HOST_PIDS)
    gpus.add_process(STRANGER)
    done = sweep("--core", "1200", "--", *gpus.job(work=0.5))
    assert [faults(point.flags) for point in done.points] == [(), ()]
    assert f"Idle processes ({STRANGER})" in done.stderr


def test_a_resident_that_wakes_is_a_tenant(stand_in, sweep):
    gpus = stand_in()
    slot = gpus.add_process(STRANGER)
    when_loaded(gpus, lambda: gpus.wake_process(slot))
    done = sweep("--observe", "--", *gpus.job(work=0.5), expect=1)
    assert Flag.OTHER_TENANT in done.points[0].flags


def test_nothing_is_set_under_a_woken_resident_where_the_driver_names_nobody(stand_in, sweep):
    gpus = stand_in(process_utilization=False)
    slot = gpus.add_process(STRANGER)
    when_loaded(gpus, lambda: gpus.wake_process(slot))
    done = sweep("--core", "1200", "--", *gpus.job(work=0.2), expect=3)
    assert "in use by another program" in done.stderr
    assert max(call.time_s for call in gpus.setter_calls()) < gpus.jobs()[0].start_s


def test_force_gives_an_answer_beside_a_tenant_and_says_so(stand_in, sweep, tmp_path):
    gpus = stand_in()
    gpus.add_process(STRANGER, loading=True)
    assert "--force" in sweep("--core", "1200", "--", *gpus.job(work=0.2), expect=1).stderr
    done = sweep("--core", "1200", "--force", "--", *gpus.job(work=0.2))
    assert [faults(point.flags) for point in done.points] == [(Flag.SHARED,)] * 2
    assert "Another program is using GPU 0" in done.stderr
    (answer,) = recommend(tmp_path / "run").recommendations
    assert answer.energy_saving is not None
    assert Flag.SHARED in [caution.flag for caution in answer.flags]


def test_a_sweep_that_can_give_no_answer_is_no_success(stand_in, sweep):
    gpus = stand_in(counter=False, power_sensor=False)
    done = sweep("--core", "900", "--", *gpus.job(work=0.1), expect=1)
    assert [point.status for point in done.points] == [Status.OK] * 2


def test_a_job_that_a_daemon_starts_is_no_tenant(stand_in, sweep, tmp_path):
    gpus, address = stand_in(), str(tmp_path / "daemon")
    client = f"import socket; s = socket.socket(1); s.connect({address!r}); s.recv(1)"
    with socket.socket(socket.AF_UNIX) as daemon:
        daemon.bind(address)
        daemon.listen()

        def serve():
            while True:
                try:
                    connection, _ = daemon.accept()
                except OSError:
                    return
                with connection:
                    subprocess.run(gpus.job(work=0.6), check=True)

        threading.Thread(target=serve, daemon=True).start()
        points = sweep("--core", "1200", "--", sys.executable, "-c", client).points
        daemon.shutdown(socket.SHUT_RDWR)
    assert [faults(point.flags) for point in points] == [(), ()]


def test_under_host_pids_a_stranger_is_seen_among_forked_workers(stand_in):
    gpus = stand_in(**HOST_PIDS)
    job = gpus.job(seconds=2.5, forks=4)
    assert "other_tenant" not in run_json("measure", "--", *job)["points"][0]["flags"]
    when_loaded(gpus, lambda: gpus.add_process(STRANGER, loading=True), after_s=0.8)
    assert "other_tenant" in run_json("measure", "--", *job)["points"][0]["flags"]


def test_a_counter_that_covers_the_module_is_not_given_as_the_gpus(stand_in):
    gpus = stand_in(counter_extra_w=140)
    gpus.hang("nvmlDeviceGetTotalEnergyConsumption", seconds=1, after=1, times=1)
    (point,) = run_json("measure", "--", *gpus.job(seconds=2))["points"]
    assert point["energy_j"] == pytest.approx(true_energy_j(point, gpus.jobs()[0]), rel=0.07)
    assert (point["power_scope"], faults(point["flags"])) == ("gpu", ("integrated",))


def test_a_board_with_no_tables_and_no_limit_is_swept_by_its_locks(stand_in, sweep, tmp_path):
    gpus = stand_in(clock_table=False, power_limit=False)
    points = sweep("--core", "1000,max", "--", *gpus.job(work=0.2)).points
    achieved = {
        point.setting: (point.achieved_core_mhz, faults(point.flags)) for point in changed(points)
    }
    assert achieved == {Setting(1000): (1005, ()), Setting(1980): (1980, ())}
    assert gpus.state().core_lock is None
    doctor = run_cli("doctor", expect=None).stdout
    assert "Use --core" in doctor
    assert "Use --power" not in doctor
    for flag, value in (("--mem", "2619"), ("--power", "300"), ("--core", "2500")):
        refused = run_cli("sweep", flag, value, "--dry-run", "--", *shell("true"), expect=2)
        assert " 0 MHz" not in refused.stderr
    tuned = ("--preset", "quick", "--precision", "20%", "--max-points", 2, "--out", tmp_path / "t")
    run_cli("tune", *tuned, "--", *gpus.job(work=0.1))
    searched = changed(wattsweep.open_run(tmp_path / "t").points)
    assert {point.setting.knobs for point in searched} == {("core_mhz",)}


def test_a_name_that_is_not_text_leaves_the_model_unknown(stand_in):
    gpus = stand_in(name=b"\xf8\x95\xa0\x81\x8e")
    (point,) = run_json("measure", "--", *gpus.job(work=0.2))["points"]
    assert (point["gpu_model"], point["status"]) == ("unknown", Status.OK)


def test_utilization_stuck_at_zero_is_not_taken_for_idling(stand_in):
    gpus = stand_in(utilization_stuck=True)
    (point,) = run_json("measure", "--", *gpus.job(seconds=2.2))["points"]
    assert (faults(point["flags"]), point["utilization"]) == ((), None)


@pytest.mark.parametrize(("share", "flags"), [(0.974, ()), (0.8, (Flag.MEM_CLOCK_NOT_HELD,))])
def test_memory_below_its_listed_clock_is_not_blamed_on_the_core(stand_in, sweep, share, flags):
    gpus = stand_in(mem_under_load_share=share)
    (point,) = changed(sweep("--core", "900", "--mem", "2619", "--", *gpus.job(work=0.2)).points)
    assert faults(point.flags) == flags
