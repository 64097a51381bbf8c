"""A workload on a simulated or replayed board."""

from wattsweep_agents.backends.simulated.board import Board, Load
from wattsweep_agents.backends.simulated.progress import IterationCounter
from wattsweep_core.jobs import ProgressEvent
from wattsweep_core.work import Work


class BoardJob:
    """A LoopingJob with no process behind it."""

    def __init__(
        self, board: Board, load: Load, progress: IterationCounter, work: Work | None
    ) -> None:
        self.work = work
        self._board = board
        self._load = load
        self._progress = progress

    def start(self) -> None:
        self._board.start(self._load, self._progress)

    def stop(self) -> None:
        self._board.stop()

    def take_progress(self) -> list[ProgressEvent]:
        return self._board.take_progress(self._progress)

    def process_ids(self) -> frozenset[int]:
        return frozenset()

    def close(self) -> None:
        self.stop()
