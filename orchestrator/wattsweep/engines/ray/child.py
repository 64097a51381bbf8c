"""A child process that holds Ray for us, and ends with it when its connection closes."""

import os
import shutil
import socket
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable, Mapping
from contextlib import ExitStack, suppress
from multiprocessing.connection import Connection
from typing import Any, NoReturn, TypeAlias

from wattsweep.engines.ray.internals import new_private_folder, private_folder, ray_environment
from wattsweep_core.errors import WattsweepError
from wattsweep_core.interpreter import module_argv

_SHUTDOWN_S = 15.0
_LOG_LINES_SHOWN = 2

Parent: TypeAlias = "Connection[Any, Any]"


class RayStoppedError(WattsweepError):
    """The child, or the Ray in it, has died."""


class RayChild:
    def __init__(self, module: str, token: str, further_env: Mapping[str, str]) -> None:
        self._folder = new_private_folder()
        self._log = tempfile.TemporaryFile()  # noqa: SIM115 (closed by close())
        self._sending = threading.Lock()
        ours, theirs = socket.socketpair()
        with theirs:
            self._process = subprocess.Popen(
                [*module_argv(module), str(theirs.fileno())],
                env={**ray_environment(self._folder, os.environ, token), **further_env},
                cwd="/",  # Ray puts its driver's directory on every worker's import path
                pass_fds=[theirs.fileno()],
                stdin=subprocess.DEVNULL,
                stdout=self._log,
                stderr=self._log,
                start_new_session=True,  # Ctrl-C is for us: we end Ray in good order
            )
        self._connection: Connection[Any, Any] = Connection(ours.detach())

    def send(self, message: object) -> None:
        """Safe from any thread. A child that has died is reported by the next `receive`."""
        with self._sending, suppress(OSError):
            self._connection.send(message)

    def receive(self, timeout_s: float | None = None) -> Any:
        """None after the timeout. An error that the child sends is raised."""
        try:
            message = self._connection.recv() if self._connection.poll(timeout_s) else None
        except (EOFError, OSError):
            self._log.seek(0)
            lines = self._log.read().decode(errors="replace").strip().splitlines()
            last_words = " ".join(lines[-_LOG_LINES_SHOWN:])[:500]
            raise RayStoppedError(
                f"Ray stopped. {last_words}".strip(),
                "Guards put the GPUs back. On one node, --engine inline works without Ray.",
            ) from None
        if isinstance(message, WattsweepError):
            raise message
        return message

    def kill(self) -> None:
        self._process.kill()  # Ray's own processes end with their parent

    def close(self) -> None:
        with self._sending:
            self._connection.close()
        try:
            self._process.wait(_SHUTDOWN_S)
        except subprocess.TimeoutExpired:
            self.kill()
            self._process.wait()
        shutil.rmtree(self._folder, ignore_errors=True)
        self._log.close()


def serve_parent(serve: Callable[[Parent, ExitStack], None]) -> NoReturn:
    """The child's main function. `serve` puts on the stack whatever must be stopped after it."""
    parent: Parent = Connection(int(sys.argv[1]))
    os.set_inheritable(parent.fileno(), False)
    at_end = ExitStack()
    try:
        with suppress(EOFError, BrokenPipeError, ConnectionResetError):
            try:
                serve(parent, at_end)
            except WattsweepError as error:
                parent.send(error)
    except BaseException:
        sys.excepthook(*sys.exc_info())
    try:
        at_end.close()
    finally:
        shutil.rmtree(private_folder(), ignore_errors=True)
        os._exit(0)  # another thread may be blocked on a parent that has gone
