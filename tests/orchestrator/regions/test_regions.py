"""`wattsweep.region` in real time on the stand-in library. Accuracy is the benchmark's to judge."""

import asyncio
import gc
import json
import pickle
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

import wattsweep
from tests.support.cli import run_cli
from tests.support.standin import StandIn
from tests.support.waiting import wait_until
from wattsweep import Flag, InputError, region, region_totals
from wattsweep.regions.recorders import RECORDERS
from wattsweep_agents.regions.recorder import Span

pytestmark = pytest.mark.slow


@pytest.fixture
def gpus(tmp_path):
    with StandIn(tmp_path / "nvml", 2).activate() as gpus:
        yield gpus
        gpus.heal()
        RECORDERS.close()
        wait_until(lambda: all(each.name != "wattsweep GPU" for each in threading.enumerate()))
        assert gpus.setter_calls() == []


def load_for(gpus, duration_s, gpu=0, intensity=1.0):
    """Returns when it began and ended."""
    context, start_s = gpus.context(gpu, intensity=intensity), time.monotonic()
    context.start()
    time.sleep(duration_s)
    context.close()
    return start_s, time.monotonic()


def assert_near(found, true_j):
    """A loaded machine widens the interval, and may stall between our ends and the region's."""
    assert 0.9 * found.energy_j_low <= true_j <= 1.1 * found.energy_j_high


def test_the_first_region_and_those_nested_in_it_get_each_gpus_energy(gpus):
    with region("outer") as outer:
        with region("heavy") as heavy:
            heavy_s = load_for(gpus, 0.8)
        with region("light") as light:
            light_s = load_for(gpus, 0.8, gpu=1, intensity=0.3)
    for found, span_s in ((heavy, heavy_s), (light, light_s), (outer, (heavy_s[0], light_s[1]))):
        for index, uuid in enumerate(gpus.uuids):
            assert_near(found.by_gpu[uuid], gpus.energy_j(*span_s, index))
        assert found.energy_j == pytest.approx(sum(e.energy_j for e in found.by_gpu.values()))
        assert found.power_w == pytest.approx(found.energy_j / found.time_s)
    assert outer.energy_j == pytest.approx(heavy.energy_j + light.energy_j, rel=0.1)
    assert outer.energy_j_high < 1.5 * outer.energy_j
    assert pickle.loads(pickle.dumps(outer)) == outer.result
    assert repr(outer).startswith("outer: ")
    assert " W" in repr(outer)


def test_a_name_counts_each_moment_once_whatever_threads_and_recursion_do(gpus):
    gpus.set(forced_power_w=300)
    together = threading.Barrier(4)

    @region(gpus=0)
    def work(depth):
        together.wait()
        time.sleep(0.2)
        return work(depth - 1) if depth else "done"

    with region("all", gpus=0) as everything, ThreadPoolExecutor(4) as pool:
        assert list(pool.map(work, [2] * 4)) == ["done"] * 4
    total = region_totals(reset=True)[work.__qualname__]
    assert total.count == 12
    assert 0.6 <= total.time_s <= everything.time_s
    assert_near(total, 300 * total.time_s)
    assert not region_totals()


def test_one_region_may_be_entered_by_several_threads(gpus):
    shared, inside = region("shared"), threading.Barrier(2)

    def work(duration_s):
        start_s = time.monotonic()
        with shared as measured:
            inside.wait()
            time.sleep(duration_s)
        return duration_s <= measured.time_s <= time.monotonic() - start_s

    with ThreadPoolExecutor(2) as pool:
        assert all(pool.map(work, (0.5, 0.01)))


def test_decorators_cover_the_whole_of_a_coroutine_or_generator(gpus):
    @region
    async def coroutine():
        await asyncio.sleep(0.1)
        return 1

    @region("generator")
    def generator():
        time.sleep(0.1)
        yield 2

    assert (asyncio.run(coroutine()), list(generator())) == (1, [2])
    totals = region_totals()
    assert list(totals) == [coroutine.__qualname__, "generator"]
    assert all(total.time_s >= 0.1 for total in totals.values())


def test_an_exception_passes_through_and_ends_the_region(gpus):
    with pytest.raises(KeyError), region("short") as short:
        raise KeyError
    with region("open") as unfinished:
        with pytest.raises(InputError, match="has not ended"):
            _ = unfinished.energy_j
        assert repr(unfinished) == "open: not ended"
    assert Flag.IMPRECISE in short.flags
    assert short.power_w_low <= 140 <= short.power_w_high <= 2 * 700 * 2


def test_a_hung_sensor_holds_up_no_region_and_costs_only_the_time_that_it_hid(gpus):
    gpus.set(forced_power_w=300)
    with region("across", gpus=0) as across:
        time.sleep(1)
        gpus.hang("nvmlDeviceGetTotalEnergyConsumption")
        time.sleep(0.3)
        with region("hidden", gpus=0) as hidden:
            pass
        assert (hidden.energy_j, hidden.flags) == (None, (Flag.SENSOR_GAP,))
        gpus.heal()
        time.sleep(1.5)
    assert_near(across, 300 * across.time_s)


def test_a_lost_gpu_makes_the_sum_unknown_but_not_the_other_gpu(gpus):
    with region("work") as work:
        gpus.set(gpu=1, lost=True)
        span_s = load_for(gpus, 0.5)
    assert work.energy_j is None
    assert work.by_gpu[gpus.uuids[1]].energy_j is None
    assert_near(work.by_gpu[gpus.uuids[0]], gpus.energy_j(*span_s))


@pytest.mark.parametrize(
    ("properties", "flags"),
    [
        ({"tick_s": 0.01, "tick_jitter_s": 0.0005}, set()),
        ({"counter": False}, {Flag.INTEGRATED}),
        ({"counter": False, "instant_power": False}, {Flag.INTEGRATED}),
    ],
    ids=["fast counter", "no counter", "only an average"],
)
def test_other_sensors(gpus, properties, flags):
    gpus.set(**properties)
    with region("work", gpus=0) as work:
        span_s = load_for(gpus, 1.5)
    assert set(work.flags) - {Flag.IMPRECISE} == flags
    assert_near(work, gpus.energy_j(*span_s))


def test_a_gpu_without_sensors_is_only_timed(gpus):
    gpus.set(counter=False, power_sensor=False)
    with region("work") as work:
        time.sleep(0.05)
    assert (work.energy_j, work.flags) == (None, (Flag.NO_POWER_SENSOR,))
    assert work.time_s >= 0.05


def test_without_a_driver_the_program_goes_on_and_nothing_is_made_up(gpus, tmp_path):
    gpus.fail("nvmlInit", 9)
    with pytest.warns(RuntimeWarning, match="energy is not measured"), region("work") as work:
        pass
    assert work.energy_j is None
    assert region_totals()["work"].count == 1
    with pytest.raises(InputError, match="nothing to save"):
        region_totals().save(tmp_path / "run")


def test_gpus_are_named_as_nvidia_smi_or_as_the_program_counts_them(gpus, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "1")
    for wanted in (None, 1, "cuda:0", [gpus.uuids[1][:12]]):
        with region("work", gpus=wanted) as work:
            pass
        assert list(work.by_gpu) == [gpus.uuids[1]]
    assert len(RECORDERS.all()) == 1
    for wrong in (0, "cuda:1", [], "x"):
        with pytest.raises(InputError), region("work", gpus=wrong):
            pass
    with pytest.raises(InputError, match="name cannot be 3"):
        region(3)


def test_cuda_without_a_number_is_the_device_that_is_current_at_each_pass(gpus, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0,1")
    work = region("work", gpus="cuda", sync=False)
    for has_started, index in ((False, 0), (True, 1)):
        cuda = SimpleNamespace(is_initialized=has_started.__bool__, current_device=lambda: 1)
        monkeypatch.setitem(sys.modules, "torch", SimpleNamespace(cuda=cuda))
        with work as measured:
            pass
        assert list(measured.by_gpu) == [gpus.uuids[index]]


def test_totals_are_saved_as_a_run_that_other_commands_read(gpus, tmp_path):
    for _ in range(3):
        with region("step"):
            load_for(gpus, 0.2)
    totals, out = region_totals(), tmp_path / "run"
    totals.save(out)
    rows = wattsweep.export(out).table.to_pylist()
    assert [(r["workload"], r["gpu_uuid"], r["source"]) for r in rows] == [
        ("step", uuid, "nvml") for uuid in gpus.uuids
    ]
    saved_j = sum(row["energy_j"] * row["iterations"] for row in rows)
    assert saved_j == pytest.approx(totals["step"].energy_j)
    run_cli("report", out, "--out", tmp_path / "report.html")
    with pytest.raises(InputError, match="never overwritten"):
        totals.save(out)


def test_nothing_is_kept_of_passes_that_nobody_holds(gpus):
    for _ in range(30_000):
        with region("empty"):
            pass
    assert region_totals()["empty"].count == 30_000
    assert sum(isinstance(each, Span) for each in gc.get_objects()) < 100


PROGRAM = """
import json, os, sys, time, wattsweep
with wattsweep.region("parent") as parent:
    time.sleep(0.2)
if os.fork() == 0:
    with wattsweep.region("child") as child:
        time.sleep(0.2)
    is_right = child.energy_j > 0 and list(wattsweep.region_totals()) == ["child"]
    parent.energy_j  # must not wait for threads that are not here
    os._exit(0 if is_right else 1)
heavy = sorted({"ray", "cupy", "torch", "pyarrow"} & set(sys.modules))
print(json.dumps([os.wait()[1], parent.energy_j > 0, heavy]))
"""


def test_a_program_may_fork_and_is_given_no_heavy_import(gpus):
    done = subprocess.run([sys.executable, "-c", PROGRAM], capture_output=True, timeout=120)
    assert json.loads(done.stdout) == [0, True, []], done.stderr
