"""What this node and its GPUs allow."""

import os
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from wattsweep.selection import select_gpus
from wattsweep_agents.backends.hardware import survey
from wattsweep_agents.backends.visibility import callers_allocation, visible_gpus
from wattsweep_agents.daemon.check import check_admission
from wattsweep_agents.diagnosis.finding import Finding, Severity, from_error, ok, warning, within
from wattsweep_agents.diagnosis.gpu import GpuDiagnosis, diagnose_gpu
from wattsweep_agents.diagnosis.host import check_host
from wattsweep_agents.diagnosis.node import (
    advice_for_pods,
    check_journal,
    check_privilege,
    check_site_sections,
    check_state_dir,
    check_sudo_path,
)
from wattsweep_agents.guard import Claim, list_claims
from wattsweep_agents.guard.state_dir import goes_through_daemon, state_dir
from wattsweep_agents.rollout.check import check_site_tables
from wattsweep_core.errors import DriverError, GpuLostError, InputError, WattsweepError
from wattsweep_core.gpu import GpuInfo

__all__ = ["Diagnosis", "Finding", "GpuDiagnosis", "Severity", "doctor"]


@dataclass(frozen=True)
class Diagnosis:
    """`findings` are about the node. It is `healthy` if neither it nor a GPU has a problem."""

    node: str
    healthy: bool
    findings: tuple[Finding, ...]
    gpus: tuple[GpuDiagnosis, ...]


def doctor(*, gpus: str | None = None, timeout_s: float = 60.0) -> Diagnosis:
    """Check the driver, privilege, journals and each GPU, and change no setting.

    `gpus` is as for `--gpus`. Whatever is wrong with the node comes back as a finding, and so does
    a driver that takes longer than `timeout_s` to answer. Only a wrong `gpus` raises InputError.
    """
    findings, chosen = _check_driver(gpus, timeout_s)
    claims, state = _check_state()
    if goes_through_daemon():
        findings.append(check_admission())
    else:
        findings += [check_privilege(os.geteuid()), *check_sudo_path(), state]
    if chosen:
        findings.append(check_host(timeout_s))
    with ThreadPoolExecutor(len(chosen) or 1) as pool:
        pending = [
            pool.submit(diagnose_gpu, gpu, claims.pop(gpu.uuid, None), timeout_s) for gpu in chosen
        ]
    diagnoses = tuple(future.result() for future in pending)
    # A GPU that is hidden or lost may have been left changed too.
    findings += [check_journal(claim) for claim in claims.values() if claim.needs_restore]
    everything = findings + [finding for each in diagnoses for finding in each.findings]
    healthy = all(finding.severity is not Severity.PROBLEM for finding in everything)
    return Diagnosis(os.uname().nodename, healthy, tuple(findings), diagnoses)


def _check_driver(wanted: str | None, timeout_s: float) -> tuple[list[Finding], list[GpuInfo]]:
    try:
        with advice_for_pods():
            gpus, unopened = within(timeout_s, survey)
    except DriverError as error:
        return [from_error("driver", error)], []
    findings = [ok("driver", f"version {gpu.driver_version or 'unknown'}") for gpu in gpus[:1]]
    # A job that is given some of a node's GPUs is refused the others, and that is no fault.
    findings += [
        warning("GPUs", error.cause, error.fix)
        if gpus and not isinstance(error, GpuLostError)
        else from_error("GPUs", error)
        for error in unopened
    ]
    if not gpus:
        return findings, []
    findings += check_site_sections(gpus) + check_site_tables(gpus)
    try:
        visible = visible_gpus(gpus, callers_allocation().variables)
    except InputError as error:
        fix = error.fix or "`nvidia-smi -L` lists them."
        return [*findings, Finding("visibility", Severity.PROBLEM, error.cause, fix)], gpus
    if len(visible) < len(gpus):
        findings.append(_check_visibility(len(visible), len(gpus)))
    return findings, select_gpus(visible or gpus, wanted)


def _check_visibility(visible: int, present: int) -> Finding:
    variable = f"CUDA_VISIBLE_DEVICES={callers_allocation().visible_devices}"
    if visible:
        return ok("visibility", f"{variable} shows {visible} of {present} GPUs")
    fix = "Unset it, or list each GPU once, by index or UUID."
    return Finding("visibility", Severity.PROBLEM, f"{variable} hides every GPU.", fix)


def _check_state() -> tuple[dict[str, Claim], Finding]:
    finding = check_state_dir(state_dir())
    try:
        return {claim.gpu_uuid: claim for claim in list_claims()}, finding
    except WattsweepError as error:
        if finding.severity is Severity.OK:
            finding = from_error(finding.check, error)
        return {}, finding
