import random
from collections import Counter
from itertools import count

import pytest

from tests.orchestrator.coordination.scripted import Sweep
from wattsweep_agents.messages import Acquire, Release, RunTrial
from wattsweep_core.errors import (
    AgentLostError,
    GpuError,
    GpuLostError,
    LeaseExpiredError,
    RestoreError,
)
from wattsweep_core.point import Status
from wattsweep_core.store.manifest import RunState

HUNG = {"status": Status.FAILED, "reason": "The workload hung."}
PASSING = [AgentLostError("Lost."), LeaseExpiredError("Expired."), GpuError("Unknown."), HUNG]
each_passing_fault = pytest.mark.parametrize("fault", PASSING, ids=lambda f: type(f).__name__)


def cores_mhz(trial):
    return [setting.core_mhz for setting in trial.settings.values()]


def striking(fault, *, gpu=None, core_mhz=None, after=0, times=10**9):
    """The fate of trials on that GPU or at that clock, once `after` of them have gone well."""
    seen = Counter()

    def fate(index, request):
        if not isinstance(request, RunTrial) or gpu not in (None, index):
            return None
        if core_mhz not in (None, *cores_mhz(request)):
            return None
        seen["trials"] += 1
        return fault if after < seen["trials"] <= after + times else None

    return fate


@each_passing_fault
@pytest.mark.parametrize("after", [0, 2], ids=["default", "point"])
def test_one_fault_costs_only_the_trial_in_flight(tmp_path, fault, after):
    sweep = Sweep(tmp_path, fate=striking(fault, gpu=1, after=after, times=1))
    sweep.assert_each_point_once(12)
    assert len(sweep.trials()) == 17
    assert len(sweep.run.points) == 16
    assert sweep.run.manifest.state is RunState.COMPLETE


def test_a_lost_agent_takes_its_gpu_again_before_it_goes_on(tmp_path):
    sweep = Sweep(tmp_path, simulate="a100", fate=striking(PASSING[0], times=1))
    kinds = [type(request) for _, request in sweep.engine.requests]
    assert kinds[kinds.index(RunTrial) :][:3] == [RunTrial, Acquire, RunTrial]


@pytest.mark.parametrize(("fault", "tries"), list(zip(PASSING, [4, 4, 2, 2], strict=True)))
def test_a_point_that_always_goes_wrong_is_given_up_and_costs_no_other(tmp_path, fault, tries):
    sweep = Sweep(tmp_path, fate=striking(fault, core_mhz=600))
    sweep.assert_each_point_once(12)
    assert [point.core_mhz for point in sweep.rows(Status.FAILED)] == [600]
    assert len(sweep.rows()) == 11
    assert sum(cores_mhz(trial) == [600] for _, trial in sweep.trials()) == tries
    assert sweep.run.manifest.state is RunState.PARTIAL


@each_passing_fault
@pytest.mark.parametrize("after", [0, 3], ids=["from the start", "midway"])
def test_a_gpu_that_keeps_failing_loses_its_points_to_the_others(tmp_path, fault, after):
    sweep = Sweep(tmp_path, core="600:max:40", fate=striking(fault, gpu=2, after=after))
    sweep.assert_each_point_once(40)
    assert len(sweep.rows()) == 40
    assert sum(gpu == 2 for gpu, _ in sweep.trials()) <= after + 4
    assert sweep.run.manifest.state is RunState.PARTIAL


def test_gpus_that_had_finished_are_woken_for_work_that_is_handed_over(tmp_path):
    fate = striking(HUNG, gpu=0, after=1)
    sweep = Sweep(tmp_path, fate=fate, realtime=False, duration_s=lambda gpu: 1 if gpu else 50)
    assert len(sweep.rows()) == 12


def test_a_gpu_that_fell_off_the_bus_is_set_aside_at_once_and_released(tmp_path):
    sweep = Sweep(tmp_path, fate=striking(GpuLostError("It fell off the bus."), gpu=3, after=1))
    assert len(sweep.rows()) == 12
    asked = [type(request) for gpu, request in sweep.engine.requests if gpu == 3]
    assert asked[asked.index(RunTrial) :][:3] == [RunTrial, RunTrial, Release]
    assert "is set aside. It fell off the bus." in sweep.notes
    assert any("set aside" in note for note in sweep.run.manifest.notes)


def test_points_that_no_gpu_is_left_for_are_stored_as_failed(tmp_path):
    fate = striking(GpuLostError("Gone."), gpu=2, after=2)
    sweep = Sweep(tmp_path, simulate="a100x2,t4", core="600:max:6", fate=fate)
    sweep.assert_each_point_once(12)
    failed = sweep.rows(Status.FAILED)
    assert Counter((p.gpu_uuid, p.reason) for p in failed) == {("SIM-t4-0002", "Gone."): 5}


def test_a_workload_that_fails_everywhere_is_given_up_and_costs_no_gpu(tmp_path):
    def fate(gpu, request):
        return HUNG if isinstance(request, RunTrial) and request.workload.name == "fft" else None

    sweep = Sweep(tmp_path, simulate="a100x8", workloads="gemm,fft", fate=fate)
    sweep.assert_each_point_once(24)
    assert Counter(p.workload for p in sweep.rows()) == {"gemm": 12}
    assert all(t.is_default for _, t in sweep.trials() if t.workload.name == "fft")
    assert "set aside" not in sweep.notes


def test_a_gpu_that_cannot_be_put_back_fails_the_run(tmp_path):
    def fate(gpu, request):
        return RestoreError("It is stuck.") if gpu == 1 and isinstance(request, Release) else None

    with pytest.raises(RestoreError, match="It is stuck"):
        Sweep(tmp_path, fate=fate)


@pytest.mark.parametrize("seed", range(25))
@pytest.mark.slow
def test_random_faults_leave_one_row_for_each_point(tmp_path, seed):
    rng = random.Random(seed)
    rates = [rng.choice([0, 0.1, 0.5, 1]) for _ in range(5)]

    def fate(gpu, request):
        if isinstance(request, RunTrial) and rng.random() < rates[gpu]:
            return rng.choice([*PASSING * 3, GpuLostError("Gone.")])
        return None

    options = {"simulate": "a100x4,t4", "workloads": "gemm,stream", "core": "600:max:5"}
    sweep = Sweep(
        tmp_path, fate=fate, duration_s=lambda gpu: rng.randint(1, 3), seed=seed, **options
    )
    sweep.assert_each_point_once(20)
    assert len(sweep.trials()) < 6 * 30


def test_each_model_has_its_own_tries_of_a_point(tmp_path):
    fates = [striking(HUNG, gpu=gpu, after=1, times=1) for gpu in (0, 1)]

    def fate(gpu, request):
        return fates[gpu](gpu, request)

    sweep = Sweep(tmp_path, simulate="a100,t4", core="900", fate=fate)
    assert [point.core_mhz for point in sweep.rows()] == [900, 900]


def test_a_default_that_is_measured_again_gets_its_tries_again(tmp_path):
    defaults = count()

    def fate(gpu, request):
        is_default = isinstance(request, RunTrial) and request.is_default
        return HUNG if is_default and next(defaults) % 2 == 0 else None

    sweep = Sweep(tmp_path, simulate="a100", fate=fate, duration_s=lambda gpu: 60)
    assert len(sweep.rows(default=True)) == 2
    assert sweep.run.manifest.state is RunState.COMPLETE
