"""What a client may send to the daemon: one flat JSON object a packet. See docs/security.md."""

import json
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from wattsweep_agents.guard.state_dir import UUID_PATTERN
from wattsweep_core.errors import InputError
from wattsweep_core.text import shortened

VERSION = 1
LARGEST_REQUEST_BYTES = 4096
LONGEST_COMMAND = 300
LONGEST_LEASE_S = 3600
_LONGEST_UUID = 64
_SAME_VERSION = "Use the version of wattsweep that the daemon runs."

Check = tuple[Callable[[Any], bool], str]


def _is_number(value: Any, most: float, kinds: tuple[type, ...] = (int, float)) -> bool:
    return type(value) in kinds and 0 < value <= most


def _is_uuid(value: Any) -> bool:
    is_short = isinstance(value, str) and len(value) <= _LONGEST_UUID
    return is_short and re.fullmatch(UUID_PATTERN, value) is not None


def _is_command(value: Any) -> bool:
    return isinstance(value, str) and len(value) <= LONGEST_COMMAND and value.isprintable()


_CLOCK: Check = (lambda value: value is None or _is_number(value, 1e5, (int,)), "whole MHz")
_FIELDS: dict[str, dict[str, Check]] = {
    "claim": {
        "gpu_uuid": (_is_uuid, "a GPU's UUID"),
        "lease_s": (
            lambda value: _is_number(value, LONGEST_LEASE_S),
            f"up to {LONGEST_LEASE_S} s (--lease)",
        ),
        "command": (_is_command, f"up to {LONGEST_COMMAND} printable characters"),
    },
    "apply": {
        "core_mhz": _CLOCK,
        "mem_mhz": _CLOCK,
        "power_limit_w": (lambda value: value is None or _is_number(value, 1e5), "watts"),
    },
    "renew": {},
    "check": {},
    "close": {},
    "host": {},
    "hello": {},
}


@dataclass(frozen=True)
class Request:
    number: int  # which the reply repeats
    action: str
    fields: dict[str, Any]


def encode(number: int, action: str, **fields: object) -> bytes:
    document = {"version": VERSION, "number": number, "action": action, **fields}
    return json.dumps(document).encode()


def decode(packet: bytes) -> Request:
    """Raises InputError for all but an action with exactly its own fields, each in its range."""
    if len(packet) > LARGEST_REQUEST_BYTES:
        raise malformed(f"it is longer than {LARGEST_REQUEST_BYTES} bytes")
    try:
        fields = json.loads(packet.decode())
    except (ValueError, RecursionError):
        raise malformed("it is not JSON") from None
    if not isinstance(fields, dict):
        raise malformed("it is not an object")
    version, number, action = (fields.pop(key, None) for key in ("version", "number", "action"))
    if type(version) is not int or version != VERSION:
        raise malformed(f"its version is {_shown(version)}, not {VERSION}")
    if type(number) is not int or not 0 <= number < 2**63:
        raise malformed(f"its number is {_shown(number)}")
    if not isinstance(action, str) or action not in _FIELDS:
        raise malformed(f"there is no action {_shown(action)}")
    checks = _FIELDS[action]
    if fields.keys() != checks.keys():
        raise malformed(f"{action} takes {', '.join(checks) or 'no field'}")
    for key, (is_valid, wanted) in checks.items():
        if not is_valid(fields[key]):
            cause = f"The daemon refuses a {key} of {_shown(fields[key])}."
            raise InputError(cause, f"It takes {wanted}.")
    return Request(number, action, fields)


def malformed(reason: str) -> InputError:
    return InputError(f"The daemon refuses a request: {reason}.", _SAME_VERSION)


def _shown(value: Any) -> str:
    """Short and without control characters, since it goes into the log."""
    return (
        f"a {type(value).__name__}" if type(value) in (list, dict) else shortened(ascii(value), 40)
    )
