"""Runs some of the checks of `wattsweep selftest`, as that command does."""

import math
import os

import pytest

from wattsweep.selftests.checks import CHECKS, Needs
from wattsweep.selftests.result import CheckStatus
from wattsweep.selftests.running import WINDOW_S, CheckRun, run_checks
from wattsweep_agents.backends.hardware import discover
from wattsweep_agents.backends.visibility import visible_gpus


def first_gpu():
    return visible_gpus(discover(), os.environ)[0]


def read_only_checks(*names, gpu=None, window_s=WINDOW_S):
    """The results by name. The GPU may be a real one."""
    assert all(CHECKS[name].needs is not Needs.SET for name in names)
    return run_checks([gpu or first_gpu()], names, CheckRun(math.inf, window_s))[0]


def passed(result):
    """The figures of a check that must not have failed. The test is skipped if the check was."""
    print(result.detail, result.figures)
    assert result.status is not CheckStatus.FAILED, result.detail
    if result.status is not CheckStatus.PASSED:
        pytest.skip(result.detail)
    return result.figures
