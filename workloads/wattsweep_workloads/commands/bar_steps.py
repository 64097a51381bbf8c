"""Finds the bar that counts a job's steps, among all that it draws, and follows it."""

import math
import re
import threading
from collections.abc import Callable

from wattsweep_workloads.commands.bars import Drawing, Purpose
from wattsweep_workloads.commands.steps import ProgressLog, phase_name

# By then a job that calls step() has done so, a resumed bar has jumped to its place, and the
# GPU's utilisation has caught up.
_ADVANCES_TO_CHOOSE, _TIME_TO_CHOOSE_S = 3, 2.0
_TIMES_AS_LONG_TO_REPLACE = 2
_LONGEST_LAG_OF_RANKS_S = 2.0
_TOTALS_ALIKE = 0.05  # epochs differ a little where batches are packed
# Drawings that arrive within the first, and that the bar spreads over the second, were held back.
_AT_ONCE_S, _HELD_BACK_S = 0.02, 2.0
_MOST_BARS = 32
_EVALUATION = "eval"


class _Bar:
    """One loop of the job: a bar in all its rounds, such as epochs, as all ranks draw it."""

    def __init__(self, drawing: Drawing, time_s: float) -> None:
        self.last = drawing
        self.moved_s = time_s
        self.advances = 0
        self.running_s = 0.0
        self.burst_s: float | None = None  # the bar's own time, in drawings that came at once
        self.was_held_back = False
        self._restarted_s = -math.inf
        self._stride = 0  # steps between the last two drawings
        self._not_drawn = 0

    @property
    def name(self) -> str:
        description = phase_name(self.last.description)
        named = f"the bar '{description}'" if description else "the bar"
        return f"{named} that counts to {self.last.total}" if self.last.total else named

    @property
    def is_full(self) -> bool:
        """A bar that is cleared at its end may never show its last steps."""
        total = self.last.total
        return total is not None and total - self.last.done <= 2 * (self._stride - 1) + 1

    def is_drawn_by(self, drawing: Drawing) -> bool:
        total, other = self.last.total, drawing.total
        if drawing.purpose is not self.last.purpose:
            return False
        if total is None or other is None or total == other:
            return total == other
        is_named_alike = _first_word(drawing) == _first_word(self.last)
        return is_named_alike and self.is_full and abs(other - total) <= _TOTALS_ALIKE * total

    def take(self, drawing: Drawing, time_s: float) -> int:
        """The steps that are new."""
        last = self.last
        steps = drawing.done - last.done
        is_leap = abs(steps) > (last.total or last.done) / 2
        if steps < 0:
            # Anything less comes from a rank that is a little behind.
            if is_leap or last.elapsed_s - drawing.elapsed_s > _LONGEST_LAG_OF_RANKS_S:
                self._not_drawn += (last.total or 0) - last.done if self.is_full else 0
                self.last, self.moved_s, self._restarted_s = drawing, time_s, time_s
            return 0
        has_just_restarted = time_s - self._restarted_s < _LONGEST_LAG_OF_RANKS_S
        if last.total and steps > 1 and is_leap and has_just_restarted:
            return 0  # a rank that is still in the round before
        if not steps:
            return 0
        is_burst = time_s - self.moved_s < _AT_ONCE_S
        self.burst_s = (
            (self.burst_s or 0) + drawing.elapsed_s - last.elapsed_s if is_burst else None
        )
        self.advances += 1
        self.running_s += time_s - self.moved_s
        self.last, self.moved_s, self._stride = drawing, time_s, steps
        steps, self._not_drawn = steps + self._not_drawn, 0
        return steps


def _first_word(drawing: Drawing) -> list[str]:
    return re.findall(r"[a-z]+", drawing.description.lower())[:1]


class BarSteps:
    """Turns the drawings of one launch into steps and phases. Safe between threads.

    The first bar that may be training's and that advances while the GPU works is chosen. Of nested
    bars that is the inner one. Bars that run between its steps mark an evaluation.
    """

    def __init__(
        self,
        progress: ProgressLog,
        tell: Callable[[str], None],
        may_have_called_step: Callable[[], bool] = lambda: False,
    ) -> None:
        self.gpu_is_idle = False
        self._progress = progress
        self._tell = tell
        self._may_have_called_step = may_have_called_step
        self._lock = threading.Lock()
        self._bars: list[_Bar] = []
        self._chosen: _Bar | None = None
        self._evaluation: _Bar | None = None
        self._advances_in_a_row: dict[_Bar, int] = {}  # since the chosen bar's last
        self._calls_in_a_row = 0
        self._is_off = False
        self._marks_phases = True

    def take(self, drawing: Drawing, time_s: float) -> None:
        with self._lock:
            if self._is_off or drawing.purpose is Purpose.OTHER:
                return
            bar = self._bar_of(drawing, time_s)
            steps = bar.take(drawing, time_s)
            if self._chosen is None:
                self._consider(bar)
            elif bar is self._chosen:
                self._count(steps, time_s)
            else:
                self._follow_other(bar, self._chosen, steps, time_s)

    def yields_to_step_call(self) -> bool:
        """Whether the job's own report counts. A bar that got in first keeps its unit of work."""
        with self._lock:
            self._calls_in_a_row += 1
            if self._chosen is None:
                self._is_off = True
            elif self._calls_in_a_row > _ADVANCES_TO_CHOOSE and self._chosen.is_full:
                self._tell(f"Steps now come from step(). Earlier ones were {self._chosen.name}.")
                self._end_evaluation()
                self._chosen, self._is_off = None, True
            return self._is_off

    def leave_phases_to_the_job(self) -> None:
        with self._lock:
            self._end_evaluation()
            self._marks_phases = False

    def close(self) -> None:
        with self._lock:
            self._end_evaluation()
            self._is_off = True

    def _bar_of(self, drawing: Drawing, time_s: float) -> _Bar:
        for bar in self._bars:
            if bar.is_drawn_by(drawing):
                return bar
        if len(self._bars) >= _MOST_BARS:
            others = [bar for bar in self._bars if bar is not self._chosen]
            self._bars.remove(min(others, key=lambda bar: bar.moved_s))
        self._bars.append(_Bar(drawing, time_s))
        return self._bars[-1]

    def _consider(self, bar: _Bar) -> None:
        if (bar.burst_s or 0.0) >= _HELD_BACK_S and not bar.was_held_back:
            bar.was_held_back = True
            self._tell(
                f"Something holds {bar.name} back, so it cannot time steps while that lasts. "
                "Turn the launcher's buffering off, or call wattsweep.step()."
            )
        if self.gpu_is_idle or (bar.was_held_back and bar.burst_s is not None):
            bar.advances, bar.running_s = 0, 0.0
        elif (
            bar.last.purpose is Purpose.TRAINING
            and bar.advances >= _ADVANCES_TO_CHOOSE
            and bar.running_s >= _TIME_TO_CHOOSE_S
            and not self._may_have_called_step()
        ):
            self._chosen = bar
            self._tell(f"Steps are read from {bar.name} in the job's output.")
            self._count(1, bar.moved_s)

    def _count(self, steps: int, time_s: float) -> None:
        if steps:
            self._end_evaluation()
            self._advances_in_a_row.clear()
            self._calls_in_a_row = 0
            self._progress.add(steps, time_s)

    def _follow_other(self, bar: _Bar, chosen: _Bar, steps: int, time_s: float) -> None:
        in_a_row = self._advances_in_a_row.get(bar, 0) + bool(steps)
        self._advances_in_a_row = {bar: in_a_row}
        is_named = bar.last.purpose is Purpose.EVALUATION
        if not is_named and in_a_row >= _ADVANCES_TO_CHOOSE and _has_outlasted(bar, chosen):
            self._tell(f"Steps are now read from {bar.name}. Earlier ones were {chosen.name}.")
            self._chosen = bar
            self._count(steps, time_s)
        elif bar.last.done == bar.last.total:
            if bar is self._evaluation:
                self._end_evaluation()
        # A bar around the steps, such as that of the epochs, advances only once between them.
        elif self._marks_phases and (is_named or bar.last.done == 0 or in_a_row > 1):
            self._evaluation = bar
            self._progress.mark(_EVALUATION, time_s)

    def _end_evaluation(self) -> None:
        bar, self._evaluation = self._evaluation, None
        if bar is not None:
            self._progress.mark(None, bar.moved_s)


def _has_outlasted(bar: _Bar, chosen: _Bar) -> bool:
    """As training does an evaluation without a name that came before it."""
    has_ended = chosen.is_full or chosen.last.total is None
    return has_ended and bar.running_s > _TIMES_AS_LONG_TO_REPLACE * chosen.running_s
