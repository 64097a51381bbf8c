"""The clock locks that a site keeps on its GPUs. The driver cannot tell them, so the site does."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from wattsweep_agents.guard.access import Access, read_access
from wattsweep_agents.guard.knobs import Control, Value
from wattsweep_agents.guard.lasting import Lasting, combined, list_lasting, read_lasting
from wattsweep_agents.guard.site_file import (
    EXAMPLES,
    fitting_sections,
    read_table,
    refuse_unknown_keys,
)
from wattsweep_agents.guard.site_file import site_config_path as site_config_path
from wattsweep_agents.guard.state_dir import GpuFiles, goes_through_daemon
from wattsweep_core.errors import InputError, WattsweepError
from wattsweep_core.gpu import GpuInfo
from wattsweep_core.text import some_of

_LOCKS = [control.value for control in Control if control.is_lock]
_MOST_SECTIONS_NAMED = 5


def baseline_locks(path: Path | None, gpu: GpuInfo) -> dict[Control, Value]:
    """The locks declared for this GPU. A section that fits it more closely overrides the others."""
    sections = _read_sections(path)
    locks: dict[Control, Value] = {}
    for name in fitting_sections(sections, gpu):
        locks |= sections[name]
    offered = {Control.CORE_LOCK: gpu.core_clocks_mhz(), Control.MEM_LOCK: gpu.mem_clocks_mhz}
    for control, (low_mhz, high_mhz) in locks.items():
        clocks_mhz = offered[control]
        if clocks_mhz and (high_mhz < clocks_mhz[0] or low_mhz > clocks_mhz[-1]):
            raise InputError(
                f"{path}: {control} is {control.describe(locks[control])}, but {gpu.label} "
                f"offers {control.describe((clocks_mhz[0], clocks_mhz[-1]))}.",
                f'Correct it, or give this model a section of its own: [baseline."{gpu.model}"].',
            )
    return locks


def default_locks(path: Path | None, gpu: GpuInfo, folder: Path) -> dict[Control, Value]:
    """The locks that a run returns to: those of a lasting setting, or else the site's."""
    lasting = read_lasting(GpuFiles(folder, gpu.uuid))
    return baseline_locks(path, gpu) | (lasting.locks if lasting else {})


def with_locks(gpu: GpuInfo, locks: Mapping[Control, Any]) -> GpuInfo:
    core_mhz, mem_mhz = locks.get(Control.CORE_LOCK), locks.get(Control.MEM_LOCK)
    return replace(gpu, site_core_lock_mhz=core_mhz, site_mem_lock_mhz=mem_mhz)


@dataclass(frozen=True)
class SiteSurvey:
    """What the site config and the lasting settings mean for all the GPUs of a node."""

    gpus: tuple[GpuInfo, ...]  # with their locks, and with only what the caller may set
    section_is_used: Mapping[str, bool] = field(default_factory=dict)
    errors: tuple[str, ...] = ()
    lasting: Mapping[str, str] = field(default_factory=dict)  # each GPU's setting, by its label
    access: Access | None = None  # if changes go through the daemon


def survey_site(gpus: Sequence[GpuInfo]) -> SiteSurvey:
    """A faulty config is not raised: it must not stop a measurement, and a guard refuses it."""
    path, records = site_config_path(), _lasting_by_uuid()
    sections, access, errors = {}, None, []
    try:
        sections = _read_sections(path)
        access = read_access(path) if goes_through_daemon() else None
    except WattsweepError as error:
        errors.append(str(error))
    locked, lasting = [], {}
    for gpu in gpus:
        try:
            locks = baseline_locks(path, gpu) if sections else {}
        except WattsweepError as error:
            locks = {}
            errors.append(str(error))
        if (record := records.get(gpu.uuid)) and record.changes:
            locks |= record.locks
            lasting[f"GPU {gpu.index} on {gpu.node}"] = str(combined(record.holds))
        gpu = with_locks(gpu, locks)
        locked.append(access.narrow(gpu) if access else gpu)
    used = {name: any(fitting_sections([name], gpu) for gpu in gpus) for name in sections}
    return SiteSurvey(tuple(locked), used, tuple(errors), lasting, access)


def _lasting_by_uuid() -> dict[str, Lasting]:
    try:
        return {record.gpu_uuid: record.in_this_boot() for record in list_lasting()}
    except (WattsweepError, OSError):
        return {}  # a guard would report it, and observing needs none


def unmatched_sections(surveys: Sequence[SiteSurvey]) -> tuple[str, str] | None:
    """The cause and the fix, if a section fits no GPU of any of these nodes."""
    entries = [entry for survey in surveys for entry in survey.section_is_used.items()]
    used = {name for name, is_used in entries if is_used}
    unused = list(dict.fromkeys(name for name, _ in entries if name not in used))
    if not unused:
        return None
    # A file for a whole fleet may list hundreds of UUIDs, which must not hide a misspelt model.
    unused.sort(key=lambda name: name.upper().startswith("GPU-"))
    named = some_of([f'[baseline."{name}"]' for name in unused], _MOST_SECTIONS_NAMED)
    models = ", ".join(sorted({gpu.model for survey in surveys for gpu in survey.gpus}))
    return (
        f"In the site config, no GPU here matches {named}. A run does not put those locks back.",
        f"If they are meant for these GPUs, write a UUID or a word of the model: {models}.",
    )


def _read_sections(path: Path | None) -> dict[str, dict[Control, Value]]:
    sections = read_table(path, "baseline")
    if not all(isinstance(section, dict) for section in sections.values()):
        raise InputError(f"{path}: a baseline must name its GPUs.", EXAMPLES["baseline"])
    return {
        name: dict(_parse_lock(path, key, value) for key, value in section.items())
        for name, section in sections.items()
    }


def _parse_lock(path: Path | None, key: str, value: Any) -> tuple[Control, Value]:
    refuse_unknown_keys(path, [key], _LOCKS)
    pair = value if isinstance(value, list) else [value, value]
    if [type(mhz) for mhz in pair] != [int, int] or not 0 <= pair[0] <= pair[1] < 1e6:
        raise InputError(
            f"{path}: {key} cannot be {value!r}.", "Give whole MHz: 1200, or [210, 1200]."
        )
    return Control(key), tuple(pair)
