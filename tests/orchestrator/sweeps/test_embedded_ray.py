"""The Ray that wattsweep starts by itself. `make rays` runs this on each allowed version."""

import os
import shutil
import subprocess
import sys
from contextlib import closing

import pytest

from tests.support.altered_ray import WITHOUT_OPTIONAL_HOOKS, altered_ray_env
from tests.support.cli import cli_argv
from tests.support.network import ConnectionTrace, Namespace, obstacle
from tests.support.skipping import skip_or_fail_in_ci
from tests.support.waiting import wait_until
from wattsweep_core.interpreter import package_roots

pytestmark = pytest.mark.slow

_CALLER = f"""
import os, sys
sys.path[:0] = {package_roots()!r}
import wattsweep
before = dict(os.environ)
run = wattsweep.sweep(simulate="a100x2", workloads="gemm", core="900,1200", out=sys.argv[1])
assert len(run.points) == 4 and os.environ == before and "ray" not in sys.modules
"""
# Had Ray counted one, it would go on to ask a metadata service for its model.
_MUST_NOT_LOOK_FOR_TPUS = (
    "ray._private.accelerators.TPUAcceleratorManager.get_current_node_num_accelerators = "
    "lambda: sys.exit('Ray looked for TPUs')"
)
_UNUSED_PROGRAMS = ("/monitor.py", "/log_monitor.py", "/dashboard.py", "/dashboard/agent.py")


@pytest.fixture
def namespace():
    if reason := obstacle() or (None if shutil.which("strace") else "needs strace"):
        skip_or_fail_in_ci(reason)
    with closing(Namespace()) as namespace:
        yield namespace


@pytest.mark.parametrize("optional_hooks", [True, False], ids=["all hooks", "required hooks"])
def test_it_stays_on_loopback_and_leaves_its_caller_and_the_machine_as_they_were(
    namespace, optional_hooks, tmp_path
):
    change = _MUST_NOT_LOOK_FOR_TPUS if optional_hooks else WITHOUT_OPTIONAL_HOOKS
    env = os.environ | altered_ray_env(tmp_path / "ray", change)
    trace = ConnectionTrace(tmp_path / "trace")
    argv = namespace.argv(*trace.wrapper, sys.executable, "-c", _CALLER, tmp_path / "run")
    subprocess.run(argv, env=env, check=True, timeout=300)
    wait_until(lambda: not namespace.pids())

    trace.assert_reached_only()
    assert trace.bound
    assert all(address.is_loopback for address in trace.bound), trace.bound
    started = tuple(filter(trace.started, _UNUSED_PROGRAMS))
    assert started == (() if optional_hooks else _UNUSED_PROGRAMS)


def test_an_untested_version_is_not_started(namespace, tmp_path):
    env = os.environ | altered_ray_env(tmp_path / "ray", "ray.__version__ = '2.51.0'")
    trace = ConnectionTrace(tmp_path / "trace")
    sweep = cli_argv("sweep", "--simulate", "a100", "-w", "gemm", "--out", tmp_path / "run")
    argv = namespace.argv(*trace.wrapper, *sweep)
    done = subprocess.run(argv, env=env, capture_output=True, text=True, timeout=300)
    assert done.returncode == 1
    assert "Ray 2.51.0 is installed" in done.stderr
    assert not trace.started("/gcs_server")
