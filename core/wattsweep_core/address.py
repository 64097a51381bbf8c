"""A host and a port, as a user writes them."""

import re
from typing import NamedTuple

_HOST_AND_PORT = re.compile(r"(?:\[([^\]\s]+)\]|([\w.-]+))(?::([0-9]{1,5}))?")
_HIGHEST_PORT = 65535


class Address(NamedTuple):
    host: str
    port: int

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


def parse_address(
    text: str, *, default_host: str | None = None, default_port: int | None = None
) -> Address | None:
    """HOST:PORT or [IPV6]:PORT, of which a part that has a default may be left out; else None.

    ":PORT" is refused, since some take it for loopback and others for every interface.
    """
    text = text.strip()
    if default_host is not None and text.isdecimal():
        text = f"{default_host}:{text}"
    if (match := _HOST_AND_PORT.fullmatch(text)) is None:
        return None
    port = int(match[3]) if match[3] else default_port
    if port is None or port > _HIGHEST_PORT:
        return None
    return Address(match[1] or match[2], port)
