"""Who counts as another tenant, by what the driver lists and what it says is busy."""

import os
import subprocess
from contextlib import ExitStack

import psutil
import pytest

from tests.support.standin import StandIn
from tests.support.waiting import wait_until
from wattsweep_agents.backends.hardware import open_reader
from wattsweep_agents.tenants import Processes, TenantWatch, active_processes
from wattsweep_core.clock import VirtualClock

OURS = os.getpid()
NEIGHBOUR = os.getppid()  # exists here, and is not part of the job
HOST_A, HOST_B, HOST_C = 4_199_997, 4_199_998, 4_199_999  # ids that do not exist here


def watch(*, before=(), residents=(), attached=False, children=(OURS,)):
    """Gives a function of the time, the busy processes and the idle ones."""
    watching = TenantWatch({*before, *residents}, set(residents), attached=attached)

    def tenants(time_s, busy=(), idle=(), looks=2):
        for look in range(looks):
            now = Processes(time_s + look / 4, frozenset([*busy, *idle]), frozenset(busy))
            found = watching.tenants(now, lambda: set(children), now.time_s + 0.1)
        return found

    return tenants


def test_a_neighbour_is_a_tenant_once_it_works():
    tenants = watch()
    assert not tenants(0, busy=[OURS], idle=[NEIGHBOUR])
    assert tenants(1, busy=[OURS, NEIGHBOUR]) == {NEIGHBOUR}


def test_where_the_driver_tells_of_no_work_being_listed_is_enough():
    assert watch()(0, idle=[OURS, NEIGHBOUR]) == {NEIGHBOUR}
    assert watch(before=[HOST_A])(0, idle=[HOST_A, HOST_B]) == {HOST_A}
    assert not watch(residents=[HOST_A])(0, idle=[HOST_A, HOST_B])


def test_a_resident_is_a_tenant_when_it_works_beside_the_job_and_not_when_it_works_for_it():
    assert not watch(residents=[HOST_A])(0, busy=[HOST_A], idle=[OURS])
    assert watch(residents=[HOST_A])(0, busy=[HOST_A, OURS]) == {HOST_A}


def test_what_appears_as_the_job_starts_is_the_job_and_what_comes_later_is_not():
    tenants = watch()
    assert not tenants(30, busy=[HOST_A])  # after the image was pulled
    assert not tenants(31, busy=[HOST_A, HOST_B])
    assert tenants(40, busy=[HOST_A, HOST_B, HOST_C]) == {HOST_C}


def test_each_execution_comes_under_a_new_id():
    tenants = watch()
    for execution in range(5):
        assert not tenants(10 * execution, busy=[HOST_A - execution])
    assert tenants(41, busy=[HOST_A - 4, HOST_C]) == {HOST_C}


def test_a_stranger_that_comes_first_is_found_out_when_the_job_shows_its_own_id():
    tenants = watch()
    tenants(0, busy=[NEIGHBOUR])
    tenants(1, busy=[NEIGHBOUR, OURS])
    assert tenants(2, busy=[NEIGHBOUR, OURS]) == {NEIGHBOUR}


def test_a_child_that_ended_just_after_it_was_listed_is_no_stranger():
    tenants = watch()
    assert not tenants(0, busy=[OURS])
    assert not tenants(1, busy=[HOST_A], looks=1)
    assert tenants(2, busy=[HOST_A], looks=1) == {HOST_A}


def test_an_attached_server_is_whatever_was_there():
    tenants = watch(before=[HOST_A], attached=True, children=())
    assert not tenants(0, busy=[HOST_A])
    assert tenants(1, busy=[HOST_A, HOST_B]) == {HOST_B}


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
