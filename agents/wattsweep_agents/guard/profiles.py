"""The site's named settings: `[profiles.NAME."MODEL"]` in site.toml."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from wattsweep_agents.guard.site import baseline_locks
from wattsweep_agents.guard.site_file import (
    DEFAULT_SITE_CONFIG,
    EXAMPLES,
    fitting_sections,
    read_table,
    refuse_unknown_keys,
)
from wattsweep_core.errors import InputError
from wattsweep_core.gpu import GpuInfo
from wattsweep_core.setting import Knob, Setting
from wattsweep_core.suggestions import suggest
from wattsweep_core.text import shortened

NAME_PATTERN = r"[A-Za-z0-9][A-Za-z0-9_-]{0,63}"


@dataclass(frozen=True)
class SiteProfile:
    name: str
    sections: dict[str, Setting]  # by model, UUID or `all`, as written
    path: Path | None

    def setting_for(self, gpu: GpuInfo) -> Setting | None:
        """That of the closest section, on the GPU's own clocks. None if no section fits."""
        if not (fitting := fitting_sections(self.sections, gpu)):
            return None
        # Unlike a baseline it is taken whole: a mix of two settings was never measured.
        section = fitting[-1]
        wanted = self.sections[section]
        locks = {str(key): lock for key, lock in baseline_locks(self.path, gpu).items()}

        def nearest(knob: Knob, offer: tuple[float, ...], lock_key: str = "") -> Any:
            if (value := wanted.get(knob)) is None:
                return None
            if lock := locks.get(lock_key):
                offer = tuple(mhz for mhz in offer if mhz <= lock[1])
            if not (offer and offer[0] <= value <= (lock or offer)[-1]):
                bounds = f"{offer[0]:g} to {offer[-1]:g} {knob.unit}" if offer else "none"
                raise InputError(
                    f'{self.path}: [profiles.{self.name}."{section}"] has {knob} = {value:g}, but '
                    f"{gpu.label} offers {bounds}{' under its baseline' if lock else ''}.",
                    "Correct it, or give this model a section of its own.",
                )
            return value if knob is Knob.POWER else min(offer, key=lambda mhz: abs(mhz - value))

        mem_mhz = nearest(Knob.MEM, tuple(filter(None, gpu.mem_clocks_mhz)), "mem_lock_mhz")
        core_mhz = nearest(Knob.CORE, gpu.core_clocks_mhz(mem_mhz), "core_lock_mhz")
        return Setting(core_mhz, mem_mhz, nearest(Knob.POWER, gpu.power_limit_range_w or ()))


def read_profile(path: Path | None, name: str) -> SiteProfile:
    """`name` may be untrusted text. Raises InputError; a slip in another profile does no harm."""
    profiles = read_table(path, "profiles")
    if name not in profiles:
        name = shortened(name, 70)
        raise InputError(
            f"{path or DEFAULT_SITE_CONFIG} has no profile {name!r}.",
            suggest(name, profiles) if profiles else EXAMPLES["profiles"],
        )
    if not re.fullmatch(NAME_PATTERN, name):
        raise InputError(
            f"{path}: {name!r} cannot be a profile's name.",
            "Use up to 64 letters, digits, dashes and underscores.",
        )
    sections = profiles[name]
    if not isinstance(sections, dict) or not all(isinstance(s, dict) for s in sections.values()):
        raise InputError(f"{path}: profile {name} must name its GPUs.", EXAMPLES["profiles"])
    return SiteProfile(name, {key: _setting(path, each) for key, each in sections.items()}, path)


def _setting(path: Path | None, section: dict[str, Any]) -> Setting:
    refuse_unknown_keys(path, section, [knob.value for knob in Knob])
    for key, value in section.items():
        is_power = key == Knob.POWER
        if type(value) not in ((int, float) if is_power else (int,)) or not 0 < value < 1e6:
            fix = "Give watts, such as 450." if is_power else "Give whole MHz, such as 1200."
            raise InputError(f"{path}: {key} cannot be {value!r}.", fix)
    return Setting(**section)
