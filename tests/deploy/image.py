"""Stands in for the Dockerfile's image: its variables and layout, with this machine's programs."""

import re
import shlex
import shutil
import sys
from pathlib import Path

from tests.deploy.chart import ROOT
from tests.support.cli import cli_argv
from tests.support.programs import program

DOCKERFILE = (ROOT / "Dockerfile").read_text()
ENV = dict(re.findall(r"^ENV (\w+)=(.*)$", DOCKERFILE, re.MULTILINE))
(WORKDIR,) = re.findall(r"^WORKDIR (.*)$", DOCKERFILE.rpartition("\nFROM ")[2], re.MULTILINE)

_SYSTEM = ("/usr", "/bin", "/sbin", "/lib", "/lib64", "/sys", "/etc/ld.so.cache")


def image_mounts(folder):
    """What a container sees, read-only, as {inside: outside}."""
    programs = folder / "bin"
    programs.mkdir(parents=True)
    shutil.copy(program("tini"), programs)
    (programs / "wattsweep").write_text(f'#!/bin/sh\nexec {shlex.join(cli_argv())} "$@"\n')
    (programs / "python").write_text(f'#!/bin/sh\nexec {shlex.quote(sys.executable)} "$@"\n')
    for name in ("wattsweep", "python"):
        (programs / name).chmod(0o755)
    (folder / "passwd").write_text("root:x:0:0::/root:\nwattsweep:x:10001:10001::/tmp:\n")
    interpreter = Path(sys.executable).resolve().parents[1]
    same = (*_SYSTEM, sys.base_prefix, interpreter, sys.prefix, ROOT)
    return {
        **{str(path): path for path in same if Path(path).exists()},
        ENV["PATH"].partition(":")[0]: programs,
        "/etc/passwd": folder / "passwd",
    }
