"""Finds the outside programs that tests run, and fetches those that are missing.

They are kept in .tools/, which git ignores: a pinned conda-forge build, or the distribution's
package. Where neither can be had, a copy on the PATH serves. Chromium alone is installed.
"""

import fcntl
import functools
import os
import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

from tests.support.skipping import skip_or_fail_in_ci

TOOLS_DIR = Path(__file__).parents[2] / ".tools"

_FROM_CONDA_FORGE = {
    "docker-compose": "docker-compose=5.5.1",
    "etcd": "etcd=3.4.16",
    "helm": "kubernetes-helm=4.2.0",
    "kube-apiserver": "kubernetes-server=1.34.3",
    "kubectl": "kubernetes-client=1.34.3",
}
# conda-forge's Prometheus has no promtool. Later Debian releases give that a package of its own.
_UNPACKED_FROM_APT = {
    "bwrap": ["bubblewrap"],
    "prometheus": ["prometheus"],
    "promtool": ["promtool", "prometheus"],
    "tini": ["tini"],
}
_INSTALLED_FROM_APT = {"chromium": "chromium"}
_FETCH_TIMEOUT_S = 900


class _CannotFetchError(Exception):
    pass


def program(name):
    """The program's path. Without it the test is skipped, or fails in CI."""
    path, reason = _find_or_fetch(name)
    if path is None:
        message = f"{name} is not on the PATH, and could not be fetched: {reason}"
        skip_or_fail_in_ci(message)
    return path


def unpacked_package(name):
    """The folder that holds all files of a distribution's package, which is not installed."""
    path = TOOLS_DIR / f"deb-{name}"
    try:
        with _one_at_a_time("apt"):
            if not path.exists():
                _update_package_lists()
                with tempfile.TemporaryDirectory(dir=TOOLS_DIR) as folder:
                    _run("apt-get", "download", "-qq", name, cwd=folder)
                    _run("dpkg-deb", "--extract", *Path(folder).glob("*.deb"), "files", cwd=folder)
                    Path(folder, "files").replace(path)
    except _CannotFetchError as error:
        skip_or_fail_in_ci(f"the package {name} could not be fetched: {error}")
    return path


@functools.cache
def _find_or_fetch(name):
    reason = None
    try:
        if name in _FROM_CONDA_FORGE:
            return _install_with_micromamba(_FROM_CONDA_FORGE[name]) / "bin" / name, None
        if name in _UNPACKED_FROM_APT:
            return _unpack_from_apt(name), None
        package = _INSTALLED_FROM_APT[name]
        if not shutil.which(name):
            _install_with_apt(package)
    except _CannotFetchError as error:
        reason = str(error)
    found = shutil.which(name)
    return Path(found) if found else None, reason


def _install_with_micromamba(package):
    prefix = TOOLS_DIR / package.replace("=", "-")
    complete = prefix / ".complete"
    with _one_at_a_time(prefix.name):
        if not complete.exists():
            shutil.rmtree(prefix, ignore_errors=True)  # what an interrupted fetch left
            channel = ["--override-channels", "--channel", "conda-forge"]
            _run("micromamba", "create", "--yes", "--quiet", "--prefix", prefix, *channel, package)
            complete.touch()
    return prefix


def _unpack_from_apt(name):
    """Installing Prometheus would start it as a service, listening on every interface."""
    path = TOOLS_DIR / "apt" / name
    with _one_at_a_time("apt"):
        if not path.exists():
            if os.geteuid() == 0:
                _update_package_lists()
            packages = _UNPACKED_FROM_APT[name]
            offered = _run("apt-cache", "pkgnames", packages[0]).split()
            package = packages[0] if packages[0] in offered else packages[-1]
            with tempfile.TemporaryDirectory(dir=TOOLS_DIR) as folder:
                _run("apt-get", "download", "-qq", package, cwd=folder)
                _run("dpkg-deb", "--extract", *Path(folder).glob("*.deb"), folder)
                path.parent.mkdir(exist_ok=True)
                for binary in Path(folder, "usr/bin").iterdir():
                    binary.replace(path.with_name(binary.name))
    return path


def _install_with_apt(package):
    if os.geteuid() != 0:
        raise _CannotFetchError(f"`apt-get install {package}` needs root")
    with _one_at_a_time("apt"):
        _update_package_lists()
        _run("apt-get", "install", "-qq", "--yes", "--no-install-recommends", package)


@functools.cache
def _update_package_lists():
    _run("apt-get", "update", "-qq")


@contextmanager
def _one_at_a_time(name):
    """Several test processes may want the same program at once."""
    TOOLS_DIR.mkdir(exist_ok=True)
    with open(TOOLS_DIR / f".{name}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def _run(installer, *arguments, cwd=None):
    if not shutil.which(installer):
        raise _CannotFetchError(f"{installer} is not installed")
    try:
        done = subprocess.run(
            [installer, *map(str, arguments)],
            env={**os.environ, "DEBIAN_FRONTEND": "noninteractive"},
            cwd=cwd,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=_FETCH_TIMEOUT_S,
        )
    except subprocess.TimeoutExpired:
        raise _CannotFetchError(f"{installer} took over {_FETCH_TIMEOUT_S} s") from None
    if done.returncode:
        raise _CannotFetchError(
            f"{installer} failed: {(done.stderr or done.stdout)[-400:].strip()}"
        )
    return done.stdout
