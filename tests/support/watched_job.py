"""wattsweep with a training job under it, as a process that faults and signals can strike."""

import os
import resource
import signal
import subprocess
import sys
import threading
import time
from contextlib import suppress

from tests.support.cli import cli_argv
from tests.support.guards import owner_processes, send
from tests.support.waiting import wait_until
from wattsweep_core.interpreter import package_roots

# The command line, in which one method raises from the moment that a file exists.
_WITH_BUG = """
import os, pkgutil, sys
from wattsweep.cli.app import main

owner_name, _, name = sys.argv.pop(1).rpartition(".")
owner, marker = pkgutil.resolve_name(owner_name), sys.argv.pop(1)
sound = getattr(owner, name)

def buggy(*arguments, **keywords):
    if os.path.exists(marker):
        raise ZeroDivisionError("a bug")
    return sound(*arguments, **keywords)

setattr(owner, name, buggy)
main()
"""


class WatchedJob:
    """Its run is `folder`/run. `bug` names a method, as "module:Class.method", for `start_bug`.

    Both streams are pipes, which a limit on file sizes leaves alone.
    """

    def __init__(self, gpus, job, folder, *arguments, bug=None):
        self.gpus, self.job, self.folder, self.run = gpus, job, folder, folder / "run"
        self.stdout = self.stderr = ""
        self._reads_stderr = True
        start = cli_argv()
        env = {**os.environ, **gpus.env, "WATTSWEEP_STATE_DIR": str(folder / "state")}
        env["TMPDIR"] = str(folder)
        if bug:
            start = [sys.executable, "-c", _WITH_BUG, bug, str(folder / "bug")]
            env["PYTHONPATH"] = os.pathsep.join(package_roots())
        argv = [*start, *map(str, arguments), "--out", str(self.run), "--", *job.argv]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "bufsize": 0}
        self.process = subprocess.Popen(
            argv, env=env, stdin=subprocess.DEVNULL, start_new_session=True, **pipes
        )
        self._readers = [
            threading.Thread(target=self._read, args=[name], daemon=True)
            for name in ("stdout", "stderr")
        ]
        for reader in self._readers:
            reader.start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
        for span in [] if self.job.has_ended else self.job.spans("start"):
            with suppress(ProcessLookupError):
                os.kill(span.pid, signal.SIGKILL)

    def wait_for(self, condition, timeout_s=300):
        """Fails at once if wattsweep exits first."""
        wait_until(lambda: condition() or self.process.poll() is not None, timeout_s)
        assert condition(), f"exit {self.process.returncode}\n{self.stderr}"

    def wait_for_steps(self, count=1):
        """That many more than now."""
        wanted = len(self.job.spans("step")) + count
        self.wait_for(lambda: len(self.job.spans("step")) >= wanted)

    def finish(self, timeout_s=300):
        """The exit code."""
        code = self.process.wait(timeout_s)
        for reader in self._readers:
            reader.join(timeout_s)
        return code

    def end_job(self):
        """Tells the job alone that it is done, if its shape has `signal_checkpoint_s`."""
        os.kill(self.job.spans("start")[-1].pid, signal.SIGTERM)
        return self.finish()

    def start_bug(self):
        (self.folder / "bug").touch()

    def stall(self, seconds):
        self.process.send_signal(signal.SIGSTOP)
        time.sleep(seconds)
        self.process.send_signal(signal.SIGCONT)

    def fill_disk(self):
        """No file of the wattsweep process can grow any more."""
        resource.prlimit(self.process.pid, resource.RLIMIT_FSIZE, (0, resource.RLIM_INFINITY))

    def signal_guard(self, number, gpu=0):
        send(owner_processes(self.gpus.uuids[gpu], self.folder / "state")[1], number)

    def stop_reading_stderr(self):
        """As `| head` does: after the next thing that is written."""
        self._reads_stderr = False

    def _read(self, name):
        with getattr(self.process, name) as pipe:
            while (name == "stdout" or self._reads_stderr) and (data := pipe.read(1 << 16)):
                setattr(self, name, getattr(self, name) + data.decode(errors="replace"))
