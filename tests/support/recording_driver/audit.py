"""Compares what the recording driver saw of a workload with what the workload states."""

import json
import math
import os
import subprocess

from tests.support.recording_driver import Call
from tests.support.recording_driver.build import ROOT
from wattsweep_core.gpu import GpuInfo, Source
from wattsweep_core.specs import KernelSpec
from wattsweep_workloads.catalogue import instantiate
from wattsweep_workloads.hardware import MIB, nominal_hardware
from wattsweep_workloads.networks.planned import PlannedWorkload

H100 = nominal_hardware(GpuInfo("GPU-0", 0, "H100", "node", Source.NVML))

# Arrays are filled from a random tile, which `memory_bytes` leaves out.
_TILE_BYTES = 32 * MIB
_NEGLIGIBLE_SHARE = 0.001


def observe(python_argv, names, env, log):
    """What `steps` saw of each workload, by its name."""
    done = subprocess.run(
        [*python_argv, "-m", "tests.support.recording_driver.steps", *names],
        env={**os.environ, **env, "RECORDING_DRIVER_LOG": str(log)},
        cwd=ROOT,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    return dict(map(json.loads, done.stdout.splitlines()))


def unstated(workload, seen):
    """Each way in which the workload differs from its statement, in words."""
    if "error" in seen:
        return [seen["error"]]
    calls = [Call(*call) for call in seen["step"]]
    found = [
        f"{call.kind} {call.name} of {call.amount:.0f}"
        for call in calls
        if not _is_stated(call, workload.work())
    ]
    if not calls:
        found.append("an empty step")
    operations = sum(call.amount for call in calls if call.kind in ("gemm", "fft"))
    if not math.isclose(operations, stated := _library_operations(workload)):
        found.append(f"{operations:g} operations in libraries, not {stated:g}")
    if seen["peak_bytes"] > workload.memory_bytes() + _TILE_BYTES:
        found.append(f"{seen['peak_bytes']:.0f} bytes held, not {workload.memory_bytes()}")
    if workload.capturable and not seen["is_graph"]:
        found.append("a step that a graph cannot hold")
    return found


def on_h100(name):
    return instantiate(KernelSpec(name), H100)


def _is_stated(call, work):
    if call.kind == "memset":
        return call.amount <= _NEGLIGIBLE_SHARE * work.total_bytes
    if call.kind == "kernel":
        return not call.name.startswith("cupy_")  # its copies, casts and fills
    return call.kind in ("gemm", "fft")


def _library_operations(workload):
    if isinstance(workload, PlannedWorkload):
        launches = workload.plan.program.launches
        return sum(launch.operations for launch in launches if launch.is_product)
    return 0 if workload.source() else workload.work().total_operations
