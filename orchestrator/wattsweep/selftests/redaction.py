"""Keeps what identifies a machine or a person out of a file that is meant to be published."""

import os
import pwd
import re
from contextlib import suppress
from typing import Any

from wattsweep_core.gpu import GpuInfo

# Listed, so that a new field of the inventory is left out until somebody has thought about it.
_BOARD_FIELDS = (
    "model",
    "source",
    "core_mhz_by_mem",
    "lists_core_clocks",
    "power_limit_range_w",
    "found_power_limit_w",
    "factory_power_limit_w",
    "memory_bytes",
    "compute_capability",
    "driver_version",
    "mig_enabled",
    "virtualization",
    "power_scope",
)
_PATTERNS = (
    ("<path>", r"""(?<=['"])[^'"\s]*/[^'"]*(?=['"])"""),  # in quotes, it may hold spaces
    ("<path>", r"""[^\s'"`(]*/(?!s\b)[^\s'"`,;]*(?<![.:])"""),  # but not GB/s
    ("<uuid>", r"\b(GPU|MIG)-[0-9a-f][-0-9a-f]*|\b[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}"),
    ("<pci address>", r"\b([0-9a-f]{4,8}:)?[0-9a-f]{2}:[0-9a-f]{2}\.[0-7]\b"),
    ("<serial>", r"(?<![\d.])\d{13}(?!\d)"),
)


def describe_board(gpu: GpuInfo) -> dict[str, Any]:
    return {name: getattr(gpu, name) for name in _BOARD_FIELDS}


def redact(text: str) -> str:
    """`text` without paths, UUIDs, PCI addresses, serial numbers and this host's or user's name."""
    for mark, pattern in _PATTERNS:
        text = re.sub(pattern, mark, text, flags=re.IGNORECASE)
    if host := os.uname().nodename.partition(".")[0]:
        text = re.sub(rf"(?<![\w<]){re.escape(host)}(\.[\w-]+)*(?!\w)", "<host>", text)
    for user in _user_names():
        text = re.sub(rf"(?<![\w<]){re.escape(user)}(?!\w)", "<user>", text)
    return text


def _user_names() -> list[str]:
    names = {os.environ.get(variable, "") for variable in ("USER", "LOGNAME", "SUDO_USER")}
    with suppress(KeyError):
        names.add(pwd.getpwuid(os.getuid()).pw_name)
    # Root names nobody, and advice needs the word.
    return sorted(names - {"", "root"}, key=len, reverse=True)
