import shutil
import sys
from contextlib import closing
from importlib.util import find_spec
from pathlib import Path

import pytest

from tests.support.commands import command_spec
from tests.support.waiting import wait_until
from wattsweep_core.specs import ServerSpec
from wattsweep_workloads import step
from wattsweep_workloads.commands import AttachedServer, Command

EXAMPLES = Path(__file__).parents[3] / "examples"
ONE_THREAD = {"OMP_NUM_THREADS": "1"}


def test_the_server_counts_its_tokens():
    argv = (sys.executable, str(EXAMPLES / "server.py"), "--port", "0", "--batch", "7")
    with closing(Command(command_spec(argv, env=ONE_THREAD), [])) as server:
        server.launch()
        pieces = []
        wait_until(lambda: pieces.append(server.take_output()) or "/metrics" in "".join(pieces))
        url = "".join(pieces).split()[-1]
        with closing(AttachedServer(ServerSpec("server", url, "generated_tokens"))) as job:
            assert wait_until(job.take_progress)[-1].done % 7 == 0
        assert server.poll() is None


@pytest.mark.slow
@pytest.mark.skipif(not find_spec("torch"), reason="needs PyTorch")
@pytest.mark.parametrize("mode", [{"counts_steps": True}, {"step_pattern": "^step "}])
def test_the_pytorch_loop_reports_every_step(tmp_path, mode):
    shutil.copy(step.__file__, tmp_path / "wattsweep.py")
    script = shutil.copy(EXAMPLES / "pytorch_loop.py", tmp_path)
    argv = (sys.executable, script, "--steps", "5", "--log-every", "1")
    with closing(Command(command_spec(argv, env=ONE_THREAD, **mode), [])) as loop:
        loop.launch()
        wait_until(loop.poll)
        assert loop.take_progress()[-1].done == 5
