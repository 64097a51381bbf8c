"""What the agent and its runner say to each other: one JSON array per line, a word first.

Not pickles: the agent may be root, and the runner runs the user's code.
"""

import json
import socket
from enum import StrEnum

CONNECTION_FD = 3


class Word(StrEnum):
    # To the runner.
    CHECK = "check"
    BUILD = "build"  # name, file text
    START = "start"
    STOP = "stop"
    # From it.
    READY = "ready"  # after BUILD: work, seconds per batch
    PROGRESS = "progress"  # time, iterations done
    IDLE = "idle"
    SKIPPED = "skipped"  # cause, fix
    UNAVAILABLE = "unavailable"  # cause, fix
    FAILED = "failed"  # cause, fix


def send(connection: socket.socket, word: Word, *details: object) -> None:
    connection.sendall(json.dumps([word, *details], default=float).encode() + b"\n")
