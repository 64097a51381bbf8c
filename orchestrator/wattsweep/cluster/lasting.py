"""One node's part of `apply` and `revert`. On a cluster it runs in a Ray worker of that node."""

from dataclasses import dataclass, replace

from wattsweep.plans.grid import gpu_grid
from wattsweep.plans.plan import Plan
from wattsweep_agents.backends import hardware
from wattsweep_agents.daemon.client import daemon_is_running
from wattsweep_agents.guard.holds import (
    ADMINISTRATOR,
    HoldResult,
    apply_lasting,
    revert_lasting,
    without_lasting,
)
from wattsweep_agents.guard.profiles import read_profile
from wattsweep_agents.guard.site_file import site_config_path
from wattsweep_core.errors import InputError
from wattsweep_core.gpu import GpuInfo
from wattsweep_core.setting import DEFAULT, Setting


@dataclass(frozen=True)
class NodeOutcome:
    gpus: list[HoldResult]
    notes: list[str]


def apply_here(
    gpus: list[GpuInfo], dry_run: bool, *, plan: Plan, profile: str | None, persist: bool
) -> NodeOutcome:
    """Raises InputError before it changes anything."""
    notes: list[str] = []
    settings = []
    site_profile = None if profile is None else read_profile(site_config_path(), profile)
    for gpu in map(without_lasting, gpus):
        setting = site_profile.setting_for(gpu) if site_profile else _from_axes(plan, gpu, notes)
        if setting is None:
            notes.append(f"Profile {profile} has no section for {gpu.model}, which is left alone.")
        else:
            settings.append((gpu, setting))
    results = apply_lasting(
        settings, ADMINISTRATOR, profile=profile, persist=persist, dry_run=dry_run
    )
    if any(result.error is None for result in results) and not daemon_is_running():
        notes += _notes_without_daemon(gpus, persist)
    return NodeOutcome(results, notes)


def revert_here(gpus: list[GpuInfo], dry_run: bool, *, holder: str) -> NodeOutcome:
    labels = {gpu.uuid: gpu.label for gpu in gpus}
    return NodeOutcome(revert_lasting(holder, labels, dry_run=dry_run), [])


def _from_axes(plan: Plan, gpu: GpuInfo, notes: list[str]) -> Setting:
    # A limit above the GPU's own is refused later, for that GPU alone.
    is_top = (plan.power or "").strip().lower() == "max"
    grid = gpu_grid(replace(plan, raise_power_limit=not is_top), gpu)
    if len(grid.settings) > 1:
        raise InputError("A GPU has one lasting setting.", "Give one value for each knob.")
    notes += grid.notes
    return grid.settings[0] if grid.settings else DEFAULT


def _notes_without_daemon(gpus: list[GpuInfo], persist: bool) -> list[str]:
    notes, node = [], gpus[0].node
    if persist:
        notes.append(
            f"No daemon runs on {node}. After a reboot, the setting comes back only when "
            "`wattsweep daemon` starts or `wattsweep restore` is run."
        )
    if any(hardware.persistence_mode(gpu.uuid) is False for gpu in gpus):
        notes.append(
            f"Persistence mode is off on {node}, so the driver may drop the setting whenever no "
            "process has the GPU open. Run nvidia-persistenced or `wattsweep daemon`."
        )
    return notes
