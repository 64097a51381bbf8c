import contextlib
import itertools
from importlib import import_module
from unittest import mock

import pytest

import wattsweep
from tests.support.fake_cupy import fake_cupy_env
from tests.support.standin import StandIn
from wattsweep.selftests.checks import CHECKS


@pytest.fixture
def stand_in(tmp_path):
    """Makes GPUs that this process and its children find, on a node without CuPy."""
    with contextlib.ExitStack() as stack:
        stack.enter_context(mock.patch.dict("os.environ", fake_cupy_env(fault="absent")))

        def make(gpus=1, **properties):
            return stack.enter_context(StandIn(tmp_path / "nvml", gpus, **properties).activate())

        yield make


@pytest.fixture
def selftest(tmp_path, monkeypatch):
    """`wattsweep.selftest`, with only the checks that are named, and short windows."""
    module, numbers = import_module("wattsweep.api.selftest"), itertools.count()

    def run(*names, window_s=0.3, **options):
        monkeypatch.setattr(module, "CHECKS", {name: CHECKS[name] for name in names or CHECKS})
        monkeypatch.setattr(module, "WINDOW_S", window_s)
        return wattsweep.selftest(out=tmp_path / f"selftest{next(numbers)}.json", **options)

    return run
