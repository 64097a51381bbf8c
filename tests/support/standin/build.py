"""Compiles the stand-in library once, and hands out copies."""

import functools
import hashlib
import os
import subprocess
import threading
from pathlib import Path


@functools.cache
def compiled(folder):
    """The path of a shared library made of the folder's C files."""
    sources = sorted(folder.glob("*.[ch]"))
    digest = hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()
    library = folder / "__pycache__" / f"{folder.name}-{os.uname().machine}-{digest[:16]}.so"
    if not library.exists():
        library.parent.mkdir(exist_ok=True)
        draft = library.with_suffix(f".{threading.get_native_id()}")
        units = [path for path in sources if path.suffix == ".c"]
        flags = ["-O1", "-Wall", "-shared", "-fPIC", "-fvisibility=hidden", "-pthread"]
        subprocess.run(["cc", *flags, "-o", draft, *units, "-lm", "-ldl"], check=True)
        draft.replace(library)
    return library


def library_bytes(missing=()):
    """The library, with the `missing` symbols renamed so that looking them up really fails."""
    image = compiled(Path(__file__).parent).read_bytes()
    for symbol in missing:
        name = symbol.encode() + b"\0"
        if name not in image:
            raise KeyError(f"the stand-in has no {symbol}")
        image = image.replace(name, b"_" + name[1:])
    return image
