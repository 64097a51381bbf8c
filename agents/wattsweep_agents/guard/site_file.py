"""Reads site.toml, and tells which of its sections are about a GPU."""

import os
import re
import tomllib
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from wattsweep_agents.guard.trust import open_trusted, resolve_trusted
from wattsweep_core.errors import InputError
from wattsweep_core.gpu import GpuInfo
from wattsweep_core.suggestions import suggest

DEFAULT_SITE_CONFIG = Path("/etc/wattsweep/site.toml")
# Each is checked by the code that uses it, so that a slip in a profile does not stop a sweep.
EXAMPLES = {
    "baseline": "Write it like `[baseline.all]` and below it `core_lock_mhz = [210, 1200]`.",
    "access": 'Write it like `[access]` and below it `groups = ["gpu-users"]`.',
    "profiles": 'Write it like `[profiles.eco."H100"]` and below it `core_mhz = 1200`.',
    "jobs": 'Write it like `[jobs.partitions]` and below it `gpu = "eco"`.',
    "ledger": "Write it like `[ledger]` and below it `keep_days = 400`.",
}


def site_config_path() -> Path | None:
    """The file that is named in the environment must exist; the default one need not."""
    if named := os.environ.get("WATTSWEEP_SITE_CONFIG"):
        return Path(named).absolute()
    return DEFAULT_SITE_CONFIG if os.path.lexists(DEFAULT_SITE_CONFIG) else None


def read_table(path: Path | None, name: str) -> dict[str, Any]:
    """One of the file's top-level tables, or an empty one."""
    if path is None:
        return {}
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
    except (ValueError, RecursionError) as error:
        raise InputError(f"The site config {path} is not TOML: {error}.", EXAMPLES[name]) from error
    refuse_unknown_keys(path, document, EXAMPLES)
    table = document.get(name, {})
    if not isinstance(table, dict):
        raise InputError(f"{path}: {name} must be a table.", EXAMPLES[name])
    return table


def refuse_unknown_keys(path: Path | None, keys: Iterable[str], known: Iterable[str]) -> None:
    for key in keys:
        if key not in known:
            raise InputError(f"{path}: unknown key {key!r}.", suggest(key, known))


def fitting_sections(names: Iterable[str], gpu: GpuInfo) -> list[str]:
    """The sections that are about this GPU, the closest fit last."""
    fits = {name: fit for name in names if (fit := _closeness(name, gpu)) is not None}
    return sorted(fits, key=lambda name: fits[name])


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
    nor that of an H200 on a GH200. A name with its brand is a whole name, since "NVIDIA H200" is
    one model and "NVIDIA H200 NVL" another.
    """
    if word.startswith(("nvidia ", "tesla ", "quadro ")):
        return word == model.lower()
    ending = r"(?![a-z0-9])" if word[-1].isdecimal() else ""
    return re.search(r"(?<![a-z0-9])" + re.escape(word) + ending, model.lower()) is not None
