"""Every check of one GPU. It is opened without its setters."""

import os
from collections.abc import Set
from contextlib import suppress
from dataclasses import dataclass

import psutil

from wattsweep_agents.backends.hardware import open_reader
from wattsweep_agents.diagnosis.finding import Finding, from_error, ok, warning, within
from wattsweep_agents.diagnosis.knobs import check_knobs
from wattsweep_agents.diagnosis.node import check_journal
from wattsweep_agents.diagnosis.sensors import check_sensors
from wattsweep_agents.guard import Claim, ClaimState
from wattsweep_agents.sampling.probe import SensorProfile, probe_sensors
from wattsweep_agents.tenants import HIDDEN, active_processes
from wattsweep_core.clock import RealClock
from wattsweep_core.errors import WattsweepError
from wattsweep_core.gpu import GpuInfo
from wattsweep_core.reading import Reading
from wattsweep_core.text import some_of
from wattsweep_workloads.kernel_job import check_cuda

_HOST_PID_NAMESPACE = "pid:[4026531836]"  # a constant of the kernel
_MOST_NAMED = 4


@dataclass(frozen=True)
class GpuDiagnosis:
    """`sensors` is None when the GPU could not be read."""

    gpu: GpuInfo
    sensors: SensorProfile | None
    findings: tuple[Finding, ...]


def diagnose_gpu(gpu: GpuInfo, claim: Claim | None, timeout_s: float) -> GpuDiagnosis:
    try:
        profile, reading, process_ids, tenants = within(timeout_s, lambda: _read(gpu))
    except WattsweepError as error:
        return GpuDiagnosis(gpu, None, (from_error("driver", error), check_journal(claim)))
    in_use = bool(tenants) or (claim is not None and claim.state is ClaimState.HELD)
    findings = (
        *check_knobs(gpu, reading.enforced_power_limit_w),
        *check_sensors(gpu, profile, reading),
        _other_users(process_ids, tenants),
        check_journal(claim),
        _kernel(gpu, in_use),
    )
    return GpuDiagnosis(gpu, profile, findings)


def _read(gpu: GpuInfo) -> tuple[SensorProfile, Reading, Set[int] | None, Set[int]]:
    reader, clock = open_reader(gpu.uuid), RealClock()
    profile = probe_sensors(reader, clock)
    return profile, reader.read(), reader.process_ids(), active_processes(reader, clock)


def _other_users(process_ids: Set[int] | None, tenants: Set[int]) -> Finding:
    check = "other users"
    if tenants == HIDDEN:
        detail = "In use by a program that the driver does not list."
        return warning(check, detail, "Wait, or choose another GPU with --gpus.")
    if process_ids is None:
        detail = "The driver does not list this GPU's processes."
        return warning(check, detail, "Make sure by other means that the GPU is yours alone.")
    if not process_ids:
        return ok(check, "none")
    shown = tenants or process_ids
    names = some_of([_describe(pid) for pid in sorted(shown)], _MOST_NAMED)
    if not tenants:
        return ok(check, f"none at work; idle: {names}")
    return warning(
        check,
        f"In use by {names}.",
        "Wait, or choose another GPU with --gpus: their energy would count as yours.",
    )


def _describe(pid: int) -> str:
    # In a container the id may be the host's, and belong to something else in here.
    with suppress(OSError, psutil.Error):
        if os.readlink("/proc/self/ns/pid") == _HOST_PID_NAMESPACE:
            process = psutil.Process(pid)
            return f"pid {pid} ({process.name()}, {process.username()})"
    return f"pid {pid}"


def _kernel(gpu: GpuInfo, in_use: bool) -> Finding:
    if in_use:
        detail = "Not tried, so as not to disturb the work on this GPU."
        return warning("kernel", detail, "Run `wattsweep doctor` again when it is free.")
    try:
        check_cuda(gpu)
    except WattsweepError as error:
        fix = f"{error.fix} Your own commands (`-- CMD`) do not depend on this.".strip()
        return warning("kernel", error.cause, fix)
    return ok("kernel", "compiles and runs")
