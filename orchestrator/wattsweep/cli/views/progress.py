"""Progress on standard error: a live panel on a terminal, plain lines anywhere else."""

import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass

from rich.console import Console, Group
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from wattsweep.cli.job_exit import job_exit_codes
from wattsweep.cli.output import console, new_table
from wattsweep.updates import (
    JobEnded,
    LiveReading,
    Note,
    OnUpdate,
    Printed,
    Progress,
    RunStarted,
    TrialFinished,
    TrialStarted,
    Update,
)
from wattsweep_core.gpu import GpuInfo
from wattsweep_core.point import OUTSIDE_SEARCH, Point, Status
from wattsweep_core.quantities import quantity, rough_duration
from wattsweep_core.text import short_uuid

_MOST_ROWS = 16
_LONGEST_NAME = 60


@contextmanager
def show_progress(*, as_json: bool, notes_only: bool = False) -> Iterator[OnUpdate]:
    """With `as_json`, what a command prints goes to standard error too."""
    errors = console(stderr=True)
    view = lines = _Lines(errors, as_json, notes_only)
    with ExitStack() as live:
        if not notes_only and sys.stderr.isatty():
            view = panel = _Panel(errors, as_json)
            live.callback(panel.end_line)
            live.enter_context(
                Live(
                    console=errors,
                    get_renderable=panel.render,
                    transient=True,
                    refresh_per_second=4,
                    redirect_stdout=False,
                )
            )

        def show(update: Update) -> None:
            nonlocal view
            if isinstance(update, JobEnded):
                job_exit_codes.append(update.exit_code)
            elif isinstance(update, RunStarted) and update.job_shares_streams:
                view = lines  # a panel would draw over the job's own output
                live.close()
            view(update)

        try:
            yield show
        finally:
            with suppress(OSError):
                lines.finish()


class _Lines:
    def __init__(self, errors: Console, as_json: bool, notes_only: bool) -> None:
        self._errors = errors
        self._as_json = as_json
        self._notes_only = notes_only
        # A point's line waits for its count, and the notes that follow it wait for that line.
        self._unreported: list[Point] = []
        self._notes: list[Note] = []
        self._job_prints_unseen = False
        self._job_left_line_open = False

    def __call__(self, update: Update) -> None:
        # A reader that has gone away is no reason to lose a run.
        with suppress(OSError):
            self._show(update)

    def finish(self) -> None:
        self._show_notes()
        if self._job_left_line_open:
            self._write("")

    def _show_notes(self) -> None:
        notes, self._notes = self._notes, []
        for note in notes:
            self._print(f"Note: {note.text}", "yellow")

    def _show(self, update: Update) -> None:
        if isinstance(update, Note):
            self._notes.append(update)
            if not self._unreported:
                self._show_notes()
        elif isinstance(update, RunStarted):
            self._job_prints_unseen = update.job_shares_streams
        elif isinstance(update, JobEnded):
            self._job_prints_unseen = False
        elif isinstance(update, TrialFinished) and not self._notes_only:
            self._unreported += [p for p in update.points if p.phase not in OUTSIDE_SEARCH]
        elif isinstance(update, Progress):
            left = f", {rough_duration(update.time_left_s)} left" if update.time_left_s else ""
            count = f"[{update.done}/{update.total}{left}]"
            points, self._unreported = self._unreported, []
            if points:
                self._write("".join(f"{count} {_line(point)}\n" for point in points))
            self._show_notes()
        elif isinstance(update, Printed):
            stream = sys.stderr if self._as_json else sys.stdout
            stream.write(update.text)
            stream.flush()
            self._job_left_line_open = not update.text.endswith("\n")

    def _print(self, text: str, style: str | None = None) -> None:
        # Rich itself would exit if the reader had gone.
        with self._errors.capture() as captured:
            self._errors.print(text, style=style, soft_wrap=True)
        self._write(captured.get())

    def _write(self, text: str) -> None:
        """At once and on a line of its own: the job may be half way through drawing a bar."""
        if self._job_prints_unseen and sys.stderr.isatty():
            # A row of spaces wraps only if the cursor was not at the start of its line.
            text = f"{' ' * os.get_terminal_size(sys.stderr.fileno()).columns}\r{text}"
        elif self._job_prints_unseen or self._job_left_line_open:
            text = f"\n{text}"
        self._job_left_line_open = False
        sys.stderr.write(text)
        sys.stderr.flush()


def _line(point: Point) -> str:
    name, half = point.workload, _LONGEST_NAME // 2
    name = name if len(name) <= _LONGEST_NAME else f"{name[:half]}...{name[-half:]}"
    where = f"{short_uuid(point.gpu_uuid)} {name}, {point.setting}"
    if point.status is not Status.OK:
        return f"{where}: {point.status}: {(point.reason or '').partition(chr(10))[0]}"
    values = {"s": point.time_s, "W": point.power_w, "J": point.energy_j}
    figures = [quantity(value, unit, missing="unknown") for unit, value in values.items()]
    figures += [f"ran at {point.achieved_core_mhz:.0f} MHz"] if point.achieved_core_mhz else []
    marks = point.flags if point.source.is_measured else (point.source, *point.flags)
    return f"{where}: {', '.join(figures)}{''.join(f' [{mark}]' for mark in marks)}"


@dataclass
class _Row:
    gpu: GpuInfo
    doing: str = ""
    core_mhz: float | None = None
    power_w: float | None = None


class _Panel(_Lines):
    def __init__(self, errors: Console, as_json: bool) -> None:
        super().__init__(errors, as_json, notes_only=True)
        self._rows: dict[str, _Row] = {}
        self._progress: Progress | None = None
        self._open_line = ""  # the job's last, such as a bar that it keeps drawing over

    def end_line(self) -> None:
        if self._open_line:
            self._show_job("\n")

    def _show(self, update: Update) -> None:
        if isinstance(update, TrialStarted):
            for gpu in update.gpus:
                row = self._rows.setdefault(gpu.uuid, _Row(gpu))
                row.doing = f"{update.setting}: {update.workload}"
        elif isinstance(update, LiveReading):
            row = self._rows[update.gpu_uuid]
            reading = update.reading
            row.core_mhz, row.power_w = reading.core_mhz, reading.power_w or reading.average_power_w
        elif isinstance(update, TrialFinished):
            for point in update.points:
                if point.gpu_uuid in self._rows:
                    self._rows[point.gpu_uuid].doing = "done"
                if point.status is Status.FAILED:
                    self._errors.print(_line(point), style="red", soft_wrap=True)
        elif isinstance(update, Progress):
            self._progress = update
        elif not isinstance(update, Printed) or not (self._as_json or sys.stdout.isatty()):
            super()._show(update)
        else:
            self._show_job(update.text)

    def _show_job(self, text: str) -> None:
        *whole, rest = (self._open_line + text).split("\n")
        self._open_line = rest[rest.rstrip("\r").rfind("\r") + 1 :]
        if whole:
            lines = "\n".join(line.rstrip("\r") for line in whole)
            self._errors.print(Text.from_ansi(lines), soft_wrap=True)

    def _print(self, text: str, style: str | None = None) -> None:
        self._errors.print(text, style=style, soft_wrap=True)

    def render(self) -> Group | Text:
        progress = self._progress
        if progress is None:
            return Text("Starting agents and checking the GPUs...")
        table = new_table("GPU", "Measuring", "Clock", "Power", numeric_from=2)
        table.expand, table.columns[1].ratio = True, 1
        rows = sorted(self._rows.copy().values(), key=lambda row: (row.gpu.node, row.gpu.index))
        for row in rows[:_MOST_ROWS]:
            table.add_row(
                f"{row.gpu.index} {row.gpu.model[:26]}",
                Text(row.doing, no_wrap=True, overflow="ellipsis"),
                f"{row.core_mhz:4.0f} MHz" if row.core_mhz else "",
                f"{row.power_w:4.0f} W" if row.power_w else "",
            )
        if len(rows) > _MOST_ROWS:
            table.add_row(f"and {len(rows) - _MOST_ROWS} more")
        left = (
            f", about {rough_duration(progress.time_left_s)} left" if progress.time_left_s else ""
        )
        footer = Table.grid(padding=(0, 2))
        bar = ProgressBar(total=max(progress.total, 1), completed=progress.done, width=30)
        footer.add_row(bar, f"{progress.done} of {progress.total} points{left}")
        open_line = Text.from_ansi(self._open_line.rstrip("\r"), no_wrap=True, overflow="crop")
        return Group(*[open_line] if open_line else [], table, footer)
