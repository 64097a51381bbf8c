"""A job that does the user's real work. It outlives every trial, agent and fault of ours."""

import threading
import time

from wattsweep_core.errors import WorkloadFailedError, WorkloadSkippedError
from wattsweep_core.jobs import Execution, PhaseMark, ProgressEvent, UserCommand

_LONGEST_LAUNCH_S = 1.0


class KeptJob:
    """A CommandJob that the coordinator owns, and lends to an agent. Safe between threads.

    Its borrower can neither end it nor start it more than `executions` times.
    """

    def __init__(self, command: UserCommand, executions: int) -> None:
        self.launched_s: float | None = None
        self.ended: Execution | None = None  # the last execution, whether it failed or not
        self.failure: WorkloadFailedError | None = None
        self._command = command
        self._launches_left = executions
        self._lock = threading.RLock()
        self._launching = threading.Lock()

    @property
    def is_running(self) -> bool:
        with self._lock:
            if self.launched_s is not None and self.ended is None:
                try:
                    self.ended = self._command.poll()
                except WorkloadFailedError as error:
                    self.failure, self._launches_left = error, 0
                    self.ended = Execution(*error.ran_s or (self.launched_s, time.monotonic()))
            return self.launched_s is not None and self.ended is None

    @property
    def is_over(self) -> bool:
        """It has ended, and will not be launched again."""
        with self._lock:
            return not (self.is_running or self._launches_left)

    def launch(self) -> None:
        """A job that is running already just goes on."""
        with self._lock:
            if self.is_running:
                return
            if not self._launches_left:
                raise WorkloadSkippedError(
                    "The job ended before it was measured, and wattsweep never starts it again.",
                    "To be tuned, it must report its steps for longer than tuning takes.",
                )
            with self._launching:
                self._launches_left -= 1
                self._command.launch()
                self.launched_s, self.ended = time.monotonic(), None

    def launch_no_more(self) -> None:
        self._launches_left = 0

    def poll(self) -> Execution | None:
        with self._lock:
            if not self.is_running and self.failure:
                raise self.failure
            return self.ended

    def take_progress(self) -> list[ProgressEvent]:
        with self._lock:
            return self._command.take_progress()

    def take_marks(self) -> list[PhaseMark]:
        return self._command.take_marks()

    def take_output(self) -> str:
        """Nothing: its owner passes the output on, so that no fault of an agent's drops any."""
        return ""

    def note_gpu_use(self, *, is_idle: bool) -> None:
        self._command.note_gpu_use(is_idle=is_idle)

    def process_ids(self) -> frozenset[int]:
        return self._command.process_ids()

    def send_signal(self, number: int, *, to_group: bool) -> bool:
        """False if it has not been launched yet. Safe in a signal handler."""
        if self._launching.acquire(timeout=_LONGEST_LAUNCH_S):
            self._launching.release()
        self._command.send_signal(number, to_group=to_group)
        return self.launched_s is not None

    def close(self) -> None:
        """Only its owner ends it, by closing the command."""
