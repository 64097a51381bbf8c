"""Keeps a plan under the clock locks that the site declares, and says where it is not."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from wattsweep.plans.plan import Plan
from wattsweep_agents.guard.site import SiteSurvey, unmatched_sections
from wattsweep_core.gpu import GpuInfo
from wattsweep_core.setting import Knob, Setting
from wattsweep_core.text import some_of

Lock = tuple[int, int] | None


def under_lock(clocks_mhz: Sequence[int], lock_mhz: Lock) -> Sequence[int]:
    """A clock that the GPU cannot go below is left, whatever the lock."""
    if lock_mhz is None:
        return clocks_mhz
    return [mhz for mhz in clocks_mhz if mhz <= lock_mhz[1]] or clocks_mhz[:1]


def with_lowest_locks(gpu: GpuInfo, members: Sequence[GpuInfo]) -> GpuInfo:
    """The GPUs of one job are set together, so the lowest lock binds them all."""
    return replace(
        gpu,
        site_core_lock_mhz=_lowest(member.site_core_lock_mhz for member in members),
        site_mem_lock_mhz=_lowest(member.site_mem_lock_mhz for member in members),
    )


def above_lock_notes(settings: Sequence[Setting], gpu: GpuInfo) -> list[str]:
    notes = []
    for knob, lock_mhz in ((Knob.CORE, gpu.site_core_lock_mhz), (Knob.MEM, gpu.site_mem_lock_mhz)):
        if lock_mhz and (top_mhz := max(s.get(knob) or 0 for s in settings)) > lock_mhz[1]:
            notes.append(
                f"{knob.flag} {top_mhz:g} is above the {lock_mhz[1]} MHz that the site locks "
                f"{gpu.model} to. It is set all the same, and the lock is put back afterwards. "
                "The site may rely on that lock: write max to stay under it."
            )
    return notes


def site_config_notes(plan: Plan, surveys: Sequence[SiteSurvey], *, has_guards: bool) -> list[str]:
    """A guard refuses a faulty config itself, so only a dry run needs to be told of one."""
    notes = _lasting_notes(surveys)
    if plan.observe:
        return notes
    if not has_guards:
        notes += [error for survey in surveys for error in survey.errors]
    if unmatched := unmatched_sections(surveys):
        notes.append(" ".join(unmatched))
    for access in filter(None, (survey.access for survey in surveys)):
        if access.min_core_mhz:
            notes.append(f"The site allows core clocks from {access.min_core_mhz:g} MHz.")
        if access.min_power_limit_w:
            notes.append(f"The site allows power limits from {access.min_power_limit_w:g} W.")
    return list(dict.fromkeys(notes))


def _lasting_notes(surveys: Sequence[SiteSurvey]) -> list[str]:
    labels: dict[str, list[str]] = {}
    for survey in surveys:
        for label, setting in survey.lasting.items():
            labels.setdefault(setting, []).append(label)
    return [
        f"The default of {some_of(each)} is a lasting setting: {setting}."
        for setting, each in labels.items()
    ]


def _lowest(locks_mhz: Iterable[Lock]) -> Lock:
    return min(filter(None, locks_mhz), key=lambda lock_mhz: lock_mhz[1], default=None)
