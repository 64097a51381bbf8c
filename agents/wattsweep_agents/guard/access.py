"""The site's `[access]`: who may change a GPU through the daemon, and within which bounds."""

import grp
import os
import pwd
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, fields, replace
from pathlib import Path

from wattsweep_agents.guard.site_file import EXAMPLES, read_table, refuse_unknown_keys
from wattsweep_core.errors import GpuError, InputError
from wattsweep_core.gpu import GpuInfo
from wattsweep_core.setting import Knob, Setting

EVERYBODY = "*"


@dataclass(frozen=True)
class Access:
    users: tuple[str | int, ...] = ()
    groups: tuple[str | int, ...] = ()
    min_core_mhz: float = 0
    min_power_limit_w: float = 0

    def admits(self, uid: int, gid: int) -> bool:
        """Groups are looked up now, so that a user who was taken out of one need not log out."""
        user_names, gids = {uid, str(uid), EVERYBODY}, {gid}
        with suppress(KeyError):  # as for a container's user
            entry = pwd.getpwuid(uid)
            user_names.add(entry.pw_name)
            if self.groups:
                gids.update(os.getgrouplist(entry.pw_name, entry.pw_gid))
        return not (user_names.isdisjoint(self.users) and gids.isdisjoint(self._gids()))

    def narrow(self, gpu: GpuInfo) -> GpuInfo:
        """The GPU with only the clocks and limits that a user may set.

        The upper bounds are the GPU as it was found: its locks and its power limit.
        """
        top_core_mhz = (gpu.site_core_lock_mhz or (0, float("inf")))[1]
        top_mem_mhz = (gpu.site_mem_lock_mhz or (0, float("inf")))[1]
        table = {
            mem_mhz: tuple(mhz for mhz in clocks_mhz if self.min_core_mhz <= mhz <= top_core_mhz)
            for mem_mhz, clocks_mhz in gpu.core_mhz_by_mem.items()
            if mem_mhz <= max(top_mem_mhz, gpu.mem_clocks_mhz[0])
        }
        range_w = None
        if gpu.power_limit_range_w and gpu.found_power_limit_w:
            lowest_w = max(gpu.power_limit_range_w[0], self.min_power_limit_w)
            if lowest_w <= gpu.found_power_limit_w:
                range_w = (float(lowest_w), gpu.found_power_limit_w)
        table = {mem_mhz: clocks_mhz for mem_mhz, clocks_mhz in table.items() if clocks_mhz}
        return replace(gpu, core_mhz_by_mem=table, power_limit_range_w=range_w)

    def require_within_bounds(self, setting: Setting, gpu: GpuInfo) -> None:
        allowed = self.narrow(gpu)
        # A memory clock that caps the core under the site's minimum has left the table.
        mem_mhz = setting.mem_mhz if setting.mem_mhz in allowed.core_mhz_by_mem else None
        offers = {
            Knob.CORE: allowed.core_clocks_mhz(mem_mhz),
            Knob.MEM: allowed.mem_clocks_mhz,
            Knob.POWER: allowed.power_limit_range_w or (),
        }
        for knob in setting.knobs:
            value, offer = setting.get(knob) or 0, offers[knob]
            is_in_range = bool(offer) and offer[0] <= value <= offer[-1]
            if value in offer or (is_in_range and knob is Knob.POWER):
                continue
            bounds = f"from {offer[0]:g} to {offer[-1]:g} {knob.unit}" if offer else "none"
            if is_in_range:
                bounds = f"the GPU's listed clocks {bounds}"
            raise GpuError(
                f"The site does not let users set a {knob.noun} of {value:g} {knob.unit} on "
                f"{gpu.label}: it allows {bounds}.",
                "Stay within that, or ask the administrator about [access] in site.toml.",
            )

    def _gids(self) -> Iterator[int]:
        for group in self.groups:
            with suppress(KeyError):
                is_number = isinstance(group, int) or group.isdecimal()
                yield int(group) if is_number else grp.getgrnam(str(group)).gr_gid


def read_access(path: Path | None) -> Access:
    """Without the file or the table, nobody is admitted."""
    table = read_table(path, "access")
    refuse_unknown_keys(path, table, [field.name for field in fields(Access)])
    for key, value in table.items():
        if key in ("users", "groups"):
            if not (isinstance(value, list) and all(map(_is_name_or_id, value))):
                raise InputError(
                    f"{path}: {key} must be a list of names or ids.", EXAMPLES["access"]
                )
            table[key] = tuple(value)
        elif type(value) not in (int, float) or not 0 <= value < 1e6:
            raise InputError(
                f"{path}: {key} cannot be {value!r}.", "Give a number, with no unit or quotes."
            )
    return Access(**table)


def _is_name_or_id(entry: object) -> bool:
    return type(entry) is int or (isinstance(entry, str) and entry.isprintable())
