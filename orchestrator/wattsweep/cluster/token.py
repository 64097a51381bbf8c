"""The secret that every node and coordinator of a cluster must hold."""

import os
import secrets
from pathlib import Path

from wattsweep_core.errors import InputError

TOKEN_VARIABLE = "WATTSWEEP_TOKEN"
TOKEN_FILE_VARIABLE = "WATTSWEEP_TOKEN_FILE"

_SHORTEST = 16


def new_token() -> str:
    return secrets.token_hex(32)


def find_token(
    token_file: str | os.PathLike[str] | None, *, create: bool = False
) -> tuple[str, str]:
    """The token and where it came from. With `create`, a missing file gets a new one."""
    for variable in (TOKEN_VARIABLE, "RAY_AUTH_TOKEN") if token_file is None else ():
        if token := os.environ.get(variable):
            return _checked(token, f"${variable}")
    named = (
        token_file or os.environ.get(TOKEN_FILE_VARIABLE) or os.environ.get("RAY_AUTH_TOKEN_PATH")
    )
    path = Path(named) if named else Path.home() / ".config" / "wattsweep" / "token"
    try:
        if create and not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            with open(path, "x", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
                file.write(new_token() + "\n")
        return _checked(path.read_text(encoding="utf-8-sig", errors="replace"), str(path))
    except OSError as error:
        raise InputError(
            f"The cluster's token cannot be read from {path}: {error.strerror}.",
            f"Copy the head's token file there, give --token-file, or set {TOKEN_VARIABLE}.",
        ) from None


def token_from_input() -> tuple[str, str]:
    """The first line of standard input, which is left open."""
    with open(0, "rb", buffering=0, closefd=False) as stream:
        return _checked(stream.readline().decode(errors="replace"), "standard input")


def _checked(text: str, origin: str) -> tuple[str, str]:
    token = text.strip()
    if len(token) < _SHORTEST or not (token.isascii() and token.isprintable()):
        raise InputError(
            f"The token in {origin} is not one line of at least {_SHORTEST} plain characters.",
            "Whoever guesses it can run code on every node. Make one with `openssl rand -hex 32`.",
        )
    return token, origin
