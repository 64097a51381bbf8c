import contextlib
import ctypes
import functools
import re
import signal

import pytest

with contextlib.suppress(ModuleNotFoundError):
    from hypothesis import HealthCheck, settings

    # Seeded and untimed, so that no property test depends on luck or load.
    settings.register_profile(
        "repeatable",
        derandomize=True,
        deadline=None,
        database=None,
        suppress_health_check=[HealthCheck.too_slow, HealthCheck.function_scoped_fixture],
    )
    settings.load_profile("repeatable")

_LONG_FILES = ("tests/docs", "tests/orchestrator", "tests/rollout", "tests/training")


@functools.cache
def _has_gpu():
    try:
        cuda = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return False
    return cuda.cuInit(0) == 0


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not _has_gpu():
        pytest.skip("needs a real GPU")


class _PassOverMissingPackages:
    """A GPU machine need not have the packages that only the other tests import."""

    @pytest.hookimpl(wrapper=True)
    def pytest_make_collect_report(self, collector):
        report = yield
        missing = re.search(r"No module named '(?!wattsweep|tests)(\w+)", report.longreprtext)
        if report.failed and missing:
            report.outcome = "skipped"
            report.longrepr = (str(collector.path), 1, f"needs {missing[1]}")
        return report


def pytest_configure(config):
    # Under nohup or `&` these are ignored. Children inherit that, but not a handler.
    for number in (signal.SIGINT, signal.SIGQUIT, signal.SIGHUP):
        if signal.getsignal(number) is signal.SIG_IGN:
            signal.signal(number, lambda number, frame: None)
    # As a plug-in, because hooks in this file are not called for a folder whose conftest fails.
    if config.option.markexpr.split()[:1] == ["gpu"]:
        config.pluginmanager.register(_PassOverMissingPackages())


def pytest_collection_modifyitems(items):
    """Long files go first and quick ones last, so that parallel workers end together."""
    slow_files = {item.path for item in items if item.get_closest_marker("slow")}
    items.sort(key=lambda i: (i.path not in slow_files, not i.nodeid.startswith(_LONG_FILES)))


@pytest.fixture(autouse=True)
def _private_machine_state(tmp_path_factory, monkeypatch):
    """No test may see or touch this machine's own journals, or its host's sensors."""
    monkeypatch.setenv("WATTSWEEP_STATE_DIR", str(tmp_path_factory.mktemp("state")))
    monkeypatch.setenv("WATTSWEEP_SYSFS", "/nonexistent/sys")
    for name in ("SUDO_UID", "SUDO_GID", "SUDO_USER", "WATTSWEEP_HOST_SENSOR"):
        monkeypatch.delenv(name, raising=False)
