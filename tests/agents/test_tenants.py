"""Who counts as another tenant, by what the driver lists and what it says is busy."""

import os
import subprocess
from contextlib import ExitStack
from types import SimpleNamespace

import psutil
import pytest

from tests.support.standin import StandIn
from tests.support.waiting import wait_until
from wattsweep_agents.backends.hardware import open_reader
from wattsweep_agents.tenant_watch import Occupants, TenantWatch
from wattsweep_agents.tenants import HIDDEN, Processes, ProcessLister, active_processes
from wattsweep_core.clock import VirtualClock

OURS = os.getpid()
NEIGHBOUR = os.getppid()  # exists here, and is not part of the job
HOST_A, HOST_B, HOST_C = 4_199_997, 4_199_998, 4_199_999  # ids that do not exist here


def watch(*, idle=(), active=(), children=(OURS,), gpus=1, tells_busy=True, server=None):
    """Gives a function of the time, and of the busy and the idle processes on GPU `gpu`."""
    occupants = [Occupants(frozenset(idle), frozenset(active)) for _ in range(gpus)]
    watching = TenantWatch(occupants, lambda: set(children))
    if server:
        watching = TenantWatch.of_server([Processes(0, frozenset(server), frozenset(), False)])
    on_gpus = [((), ())] * gpus

    def tenants(time_s, busy=(), idle=(), looks=2, gpu=0):
        on_gpus[gpu] = (busy, idle)
        for now_s in (time_s + look / 4 for look in range(looks)):
            listings = [
                Processes(now_s, frozenset([*b, *i]), frozenset(b) if tells_busy else None, False)
                for b, i in on_gpus
            ]
            found = watching.tenants(listings, SimpleNamespace(now_s=lambda t=now_s: t + 0.1))
        return found[gpu]

    return tenants


def test_a_neighbour_is_a_tenant_once_it_works():
    tenants = watch()
    assert not tenants(0, busy=[OURS], idle=[NEIGHBOUR])
    assert tenants(1, busy=[OURS, NEIGHBOUR]) == {NEIGHBOUR}


def test_where_the_driver_tells_of_no_work_being_listed_is_enough():
    assert watch(tells_busy=False)(0, idle=[OURS, NEIGHBOUR]) == {NEIGHBOUR}
    assert watch(tells_busy=False, active=[HOST_A])(0, idle=[HOST_A, HOST_B]) == {HOST_A}
    assert not watch(tells_busy=False, idle=[HOST_A])(0, idle=[HOST_A, HOST_B])


def test_a_resident_is_a_tenant_unless_it_works_for_the_job():
    assert not watch(idle=[HOST_A])(0, busy=[HOST_A], idle=[OURS])
    assert watch(idle=[HOST_A])(0, busy=[HOST_A, OURS]) == {HOST_A}
    assert watch(idle=[NEIGHBOUR])(0, busy=[NEIGHBOUR], idle=[OURS]) == {NEIGHBOUR}
    assert watch(idle=[HOST_A], children=())(0, busy=[HOST_A]) == {HOST_A}


def test_an_mps_server_that_starts_with_the_job_is_no_tenant():
    tenants = watch()
    for execution in range(3):
        assert not tenants(10 * execution, busy=[HOST_C], idle=[HOST_A - execution])
        assert not tenants(10 * execution + 5, idle=[HOST_C])


def test_what_appears_as_the_job_starts_is_the_job_and_what_comes_later_is_not():
    tenants = watch(gpus=3)
    assert not tenants(300, busy=[HOST_A])  # after the image was pulled
    assert not tenants(301, busy=[HOST_A, HOST_B])
    assert not tenants(320, busy=[HOST_A - 1], gpu=1)
    assert tenants(330, busy=[HOST_A, HOST_B, HOST_C]) == {HOST_C}
    assert tenants(400, busy=[HOST_A - 2], gpu=2) == {HOST_A - 2}


def test_a_stranger_on_a_gpu_that_the_job_leaves_idle_is_a_tenant():
    tenants = watch(gpus=2)
    assert not tenants(0, busy=[OURS])
    assert tenants(1, busy=[NEIGHBOUR], gpu=1) == {NEIGHBOUR}


def test_each_execution_comes_under_a_new_id_and_a_stranger_does_not_take_its_place():
    children = {OURS}
    tenants = watch(children=children)
    for execution in range(5):
        assert not tenants(10 * execution, busy=[HOST_A - execution])
    children.clear()
    assert tenants(41, busy=[HOST_C]) == {HOST_C}
    children.add(OURS)
    assert tenants(42, busy=[HOST_B, HOST_C])


def test_a_stranger_that_comes_first_is_found_out_when_the_job_works():
    tenants = watch()
    tenants(0, busy=[NEIGHBOUR])
    assert tenants(1, busy=[NEIGHBOUR, OURS]) == {NEIGHBOUR}


def test_and_also_where_the_driver_tells_of_no_work():
    tenants = watch(tells_busy=False)
    tenants(0, idle=[NEIGHBOUR])
    assert tenants(1, idle=[NEIGHBOUR, OURS]) == {NEIGHBOUR}


def test_a_child_that_ended_just_after_it_was_listed_is_no_stranger():
    tenants = watch()
    assert not tenants(0, busy=[OURS])
    assert not tenants(1, busy=[HOST_A], looks=1)
    assert tenants(2, busy=[HOST_A], looks=1) == {HOST_A}


def test_nor_is_one_that_ended_during_a_slow_search_for_children():
    clock = VirtualClock()
    watching = TenantWatch([Occupants()], lambda: clock.sleep(0.5) or set())
    for listed_s in (0, 0.25):
        listing = Processes(listed_s, frozenset([HOST_A]), frozenset([HOST_A]), True)
        assert watching.tenants([listing], clock) == [set()]


def test_an_attached_server_is_whatever_was_there_or_replaces_it():
    tenants = watch(server=[HOST_A])
    assert not tenants(0, busy=[HOST_A])
    assert tenants(1, busy=[HOST_A, HOST_B]) == {HOST_B}
    assert not tenants(2, busy=[HOST_C])


def test_a_driver_that_never_names_a_busy_process_is_not_believed(tmp_path):
    with StandIn(tmp_path / "nvml").activate() as gpus:
        gpus.add_process(HOST_A, loading=True)
        gpus.fail("nvmlDeviceGetProcessUtilization", 6)
        reader = open_reader(gpus.uuids[0])
        lister = ProcessLister(reader, VirtualClock())
        told = [lister.list_now(reader.read()).busy for _ in range(5)]
    assert (told[0], told[-1]) == (frozenset(), None)


def test_load_that_no_listed_process_explains_is_a_tenants(tmp_path):
    with StandIn(tmp_path / "nvml").activate() as gpus:
        gpus.fail("nvmlDeviceGetComputeRunningProcesses*", 3)
        reader = open_reader(gpus.uuids[0])
        assert not active_processes(reader, VirtualClock())
        gpus.add_process(HOST_A, loading=True)
        assert active_processes(reader, VirtualClock()) == HIDDEN


def test_forked_workers_excuse_nobody_and_a_new_program_with_a_context_does(tmp_path):
    gpus, children = StandIn(tmp_path / "nvml"), set()
    with ExitStack() as stack:

        def start(**options):
            job = stack.enter_context(subprocess.Popen(gpus.job(**options)))
            stack.callback(job.kill)
            loading = gpus.get("loading") + 1
            wait_until(lambda: gpus.get("loading") == loading)
            children.update([job.pid, *(fork.pid for fork in psutil.Process(job.pid).children())])

        start(forks=4)
        assert len(children) == 5
        tenants = watch(children=children)
        assert not tenants(0, busy=[HOST_A])
        assert tenants(1, busy=[HOST_A, HOST_C]) == {HOST_C}
        start()
        assert not tenants(2, busy=[HOST_A])
        assert not tenants(60, busy=[HOST_A, HOST_B])
        assert tenants(61, busy=[HOST_A, HOST_B, HOST_C]) == {HOST_C}


@pytest.mark.parametrize(
    ("properties", "loading", "is_active"),
    [
        ({}, False, False),
        ({}, True, True),
        ({"process_utilization": False}, False, False),
        ({"process_utilization": False}, True, True),
        ({"process_utilization": False, "utilization_stuck": True}, True, True),
        ({"mig": True}, False, True),  # nothing can be told
    ],
)
def test_before_a_run_only_a_process_at_work_is_a_tenant(tmp_path, properties, loading, is_active):
    with StandIn(tmp_path / "nvml", **properties).activate() as gpus:
        gpus.add_process(HOST_A, loading=loading)
        reader = open_reader(gpus.uuids[0])
        wait_until(lambda: not loading or reader.read().average_power_w > 450)
        assert active_processes(reader, VirtualClock()) == ({HOST_A} if is_active else set())
