"""Messages, with file descriptors attached, between a supervisor and its reaper."""

import os
import pickle
import select
import socket
import struct
from collections.abc import Iterable, Sequence
from typing import Any

_LENGTH = struct.Struct("=Q")
_MOST_FDS = 253  # the kernel's limit for one message


def readable(fds: Iterable[int], wait_s: float | None) -> set[int]:
    """Those that have data or have ended. Unlike select(), this takes numbers above 1023."""
    poller = select.poll()
    for fd in fds:
        poller.register(fd, select.POLLIN)
    return {fd for fd, _ in poller.poll(None if wait_s is None else max(wait_s, 0.0) * 1e3)}


def send(connection: socket.socket, message: object, fds: Sequence[int] = ()) -> None:
    body = pickle.dumps(message)
    socket.send_fds(connection, [_LENGTH.pack(len(body))], fds)
    connection.sendall(body)


def receive(connection: socket.socket) -> tuple[Any, list[int]]:
    """Waits for one message. Raises EOFError once the other side has gone."""
    try:
        header, fds, _, _ = socket.recv_fds(connection, _LENGTH.size, _MOST_FDS)
        for fd in fds:
            os.set_inheritable(fd, False)
        header += _read(connection, _LENGTH.size - len(header))
        return pickle.loads(_read(connection, *_LENGTH.unpack(header))), fds
    except ConnectionError as error:
        raise EOFError from error


def _read(connection: socket.socket, size: int) -> bytes:
    data = b""
    while len(data) < size:
        if not (more := connection.recv(size - len(data))):
            raise EOFError
        data += more
    return data
