"""The bytes and text of a user's file, however it was saved."""

import codecs
import gzip
import io
import json
import os
import zlib
from pathlib import Path

from wattsweep_core.errors import InputError

_EMPTY = (b"", codecs.BOM_UTF8, codecs.BOM_UTF16, codecs.BOM_UTF16_BE, codecs.BOM_UTF32)
_GZIP_MAGIC = b"\x1f\x8b"
_PACKED = {
    (b"PK\x03\x04", b"\xd0\xcf\x11\xe0"): "Save the sheet as CSV, or unpack the archive.",
    (b"BZh91AY", b"\x28\xb5\x2f\xfd", b"\xfd7zXZ"): "Unpack it first.",
    (b"NVR\x00",): "Export it with `ncu --import FILE --csv --page raw`.",
}


def read_text(path: str | os.PathLike[str], *, max_bytes: int) -> str:
    """The text of a UTF-8, UTF-16, UTF-32 or Windows-1252 file, with plain newlines."""
    text = decode(read_bytes(Path(path), max_bytes=max_bytes), Path(path))
    return text.replace("\r\n", "\n").replace("\r", "\n")


def checked_path(path: Path) -> Path:
    if "\0" in str(path):
        raise InputError(f"{str(path)!r} is not a path.", "Take the NUL character out of it.")
    return path


def read_bytes(path: Path, *, max_bytes: int) -> bytes:
    """The content, unpacked if it is gzip's. The limit holds for both."""
    try:
        with checked_path(path).open("rb") as file:
            # A pipe has no size, so the read itself is bounded too.
            too_large = os.fstat(file.fileno()).st_size > max_bytes
            data = b"" if too_large else file.read(max_bytes + 1)
        if data.startswith(_GZIP_MAGIC) and len(data) <= max_bytes:
            data = gzip.GzipFile(fileobj=io.BytesIO(data)).read(max_bytes + 1)
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(f"{path} is a damaged gzip file: {error}.", "Copy it again.") from error
    except FileNotFoundError as error:
        raise InputError(f"{path} does not exist.", "Check the path.") from error
    except OSError as error:
        raise InputError(
            f"{path} cannot be read: {error.strerror}.", "Name a file that you may read."
        ) from error
    if too_large or len(data) > max_bytes:
        limit = f"{max_bytes / 2**20:g} MiB" if max_bytes >= 2**20 else f"{max_bytes:,} bytes"
        raise InputError(
            f"{path} is larger than the limit of {limit}.",
            "Check that it is the right file, or split it.",
        )
    return data


def decode(data: bytes, path: Path) -> str:
    """Line ends stay as they are, because a quoted cell may hold one."""
    for starts, fix in _PACKED.items():
        if data.startswith(starts):
            raise InputError(f"{path} is not a text file.", fix)
    if data in _EMPTY:  # which UnicodeDammit takes for a failure
        return ""
    from bs4.dammit import UnicodeDammit

    # A byte order mark counts first. Without one, zero bytes at either end mark UTF-16.
    hint = max(map(json.detect_encoding, (data, data[-2:])), key=lambda name: name != "utf-8")
    decoded = UnicodeDammit(data, user_encodings=[hint, "cp1252"])
    text = decoded.unicode_markup
    is_guessed = not (decoded.original_encoding or "").startswith(("utf-", "cp1252"))
    if text is None or is_guessed or decoded.contains_replacement_characters:
        raise InputError(f"{path} is not a text file, or is damaged.", "Save it as UTF-8 text.")
    if (nul := text.find("\0")) >= 0:
        line = text.count("\n", 0, nul) + 1
        raise InputError(
            f"{path} is not a text file, or is damaged: line {line} has a NUL character.",
            "Remove it, or save the file as UTF-8 text.",
        )
    return text.lstrip("\ufeff").removesuffix("\x1a")
