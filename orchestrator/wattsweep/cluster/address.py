"""Where a cluster's head is, and which of our addresses reaches it."""

import socket
import time

from wattsweep_core.address import Address, parse_address
from wattsweep_core.errors import InputError, WattsweepError

USUAL_PORT = 6379

_CONNECT_TIMEOUT_S = 3.0


def head_address(text: str, flag: str) -> Address:
    address = parse_address(text, default_port=USUAL_PORT)
    if address is None or address.port < 1024:
        raise InputError(
            f"{flag} cannot be {text!r}.",
            f"Write HOST or HOST:PORT, such as 10.0.0.5:{USUAL_PORT}, with a port from 1024 up.",
        )
    return address


def reach_head(head: Address, wait_s: float = 0.0) -> tuple[Address, str]:
    """The head's numeric address, and our own on the way to it. Only the head is contacted."""
    deadline_s = time.monotonic() + wait_s
    while True:
        try:
            with socket.create_connection(head, _CONNECT_TIMEOUT_S) as link:
                return Address(link.getpeername()[0], head.port), link.getsockname()[0]
        except OSError as error:
            if time.monotonic() >= deadline_s:
                raise WattsweepError(
                    f"No cluster answers at {head}: {error.strerror or error}.",
                    "Start one there with `wattsweep agent --head HOST`, or correct the address.",
                ) from None
        time.sleep(1.0)


def claim_address(listen: Address) -> Address:
    """The numeric address at which a head can listen, which other nodes will be told to use."""
    try:
        family, *_, place = socket.getaddrinfo(listen.host, listen.port, type=socket.SOCK_STREAM)[0]
        with socket.create_server(place, family=family) as server:
            host = server.getsockname()[0]
    except OSError as error:
        raise InputError(
            f"A head cannot listen at {listen}: {error.strerror or error}.",
            "Give an address of this machine and a free port.",
        ) from None
    if host in ("0.0.0.0", "::"):
        raise InputError(
            f"--head {listen.host} is not an address at which other nodes can find this one.",
            "Give this machine's own name or address.",
        )
    return Address(host, listen.port)
