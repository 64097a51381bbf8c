"""The clock locks that a site keeps on its GPUs. The driver cannot tell them, so the site does."""

import os
import re
import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from wattsweep_agents.guard.knobs import Control, Value
from wattsweep_agents.guard.trust import open_trusted, resolve_trusted
from wattsweep_core.errors import InputError, WattsweepError
from wattsweep_core.gpu import GpuInfo
from wattsweep_core.suggestions import suggest
from wattsweep_core.text import some_of

DEFAULT_SITE_CONFIG = Path("/etc/wattsweep/site.toml")
_LOCKS = [control.value for control in Control if control.is_lock]
_MOST_SECTIONS_NAMED = 5
_EXAMPLE = "Write it like `[baseline.all]` and below it `core_lock_mhz = [210, 1200]`."


def site_config_path() -> Path | None:
    """The file that is named in the environment must exist; the default one need not."""
    if named := os.environ.get("WATTSWEEP_SITE_CONFIG"):
        return Path(named).absolute()
    return DEFAULT_SITE_CONFIG if os.path.lexists(DEFAULT_SITE_CONFIG) else None


def baseline_locks(path: Path | None, gpu: GpuInfo) -> dict[Control, Value]:
    """The locks declared for this GPU. A section that fits it more closely overrides the others."""
    if path is None:
        return {}
    sections = _read_sections(path)
    fits = {name: fit for name in sections if (fit := _closeness(name, gpu)) is not None}
    locks: dict[Control, Value] = {}
    for name in sorted(fits, key=lambda name: fits[name]):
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


@dataclass(frozen=True)
class SiteSurvey:
    """What the site config means for all the GPUs of a node."""

    gpus: tuple[GpuInfo, ...]  # with their locks
    section_is_used: Mapping[str, bool] = field(default_factory=dict)
    errors: tuple[str, ...] = ()


def survey_site(gpus: Sequence[GpuInfo]) -> SiteSurvey:
    """A faulty config is not raised: it must not stop a measurement, and a guard refuses it."""
    if (path := site_config_path()) is None:
        return SiteSurvey(tuple(gpus))
    try:
        sections = _read_sections(path)
    except WattsweepError as error:
        return SiteSurvey(tuple(gpus), errors=(str(error),))
    locked, errors = [], []
    for gpu in gpus:
        try:
            locks: dict[Control, Any] = baseline_locks(path, gpu)
        except WattsweepError as error:
            locks = {}
            errors.append(str(error))
        core_mhz, mem_mhz = locks.get(Control.CORE_LOCK), locks.get(Control.MEM_LOCK)
        locked.append(replace(gpu, site_core_lock_mhz=core_mhz, site_mem_lock_mhz=mem_mhz))
    used = {name: any(_closeness(name, gpu) is not None for gpu in gpus) for name in sections}
    return SiteSurvey(tuple(locked), used, tuple(errors))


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


def _closeness(section: str, gpu: GpuInfo) -> float | None:
    """Least for `all`, most for the UUID, and between them the length of the model's word."""
    name = section.strip().lower()
    if name == "all":
        return 0
    words = [word for word in map(str.strip, name.split(",")) if word]
    if gpu.uuid.lower() in words:
        return float("inf")
    return max((len(word) for word in words if _is_in_model(word, gpu.model)), default=None)


def _is_in_model(word: str, model: str) -> bool:
    """As for --gpu-model, except that the lock of an A10 must not land on an A100 or an A10G,
    nor that of an H200 on a GH200.
    """
    ending = r"(?![a-z0-9])" if word[-1].isdecimal() else ""
    return re.search(r"(?<![a-z0-9])" + re.escape(word) + ending, model.lower()) is not None


def _read_sections(path: Path) -> dict[str, dict[Control, Value]]:
    try:
        with open_trusted(resolve_trusted(path)) as file:
            document = tomllib.loads(file.read().decode("utf-8-sig"))
    except OSError as error:
        raise InputError(
            f"The site config {path} cannot be read: {error.strerror}.",
            "Correct WATTSWEEP_SITE_CONFIG, or the file's permissions.",
        ) from error
    except UnicodeDecodeError as error:
        raise InputError(f"The site config {path} is not UTF-8.", "Save it as UTF-8.") from error
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"The site config {path} is not TOML: {error}.", _EXAMPLE) from error
    sections = document.pop("baseline", {})
    if document:
        raise InputError(f"{path}: unknown key {next(iter(document))!r}.", _EXAMPLE)
    if not isinstance(sections, dict) or not all(isinstance(s, dict) for s in sections.values()):
        raise InputError(f"{path}: a baseline must name its GPUs.", _EXAMPLE)
    return {
        name: dict(_parse_lock(path, key, value) for key, value in section.items())
        for name, section in sections.items()
    }


def _parse_lock(path: Path, key: str, value: Any) -> tuple[Control, Value]:
    if key not in _LOCKS:
        raise InputError(f"{path}: unknown key {key!r}.", suggest(key, _LOCKS))
    pair = value if isinstance(value, list) else [value, value]
    if [type(mhz) for mhz in pair] != [int, int] or not 0 <= pair[0] <= pair[1] < 1e6:
        raise InputError(
            f"{path}: {key} cannot be {value!r}.", "Give whole MHz: 1200, or [210, 1200]."
        )
    return Control(key), tuple(pair)
