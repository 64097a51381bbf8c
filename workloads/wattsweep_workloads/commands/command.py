"""Runs the user's command on a group of GPUs."""

import math
import os
import re
import shlex
import signal
from collections import deque
from collections.abc import Sequence
from contextlib import suppress

from wattsweep_core.errors import InputError, WorkloadFailedError, WorkloadSkippedError
from wattsweep_core.jobs import Execution, PhaseMark, ProgressEvent
from wattsweep_core.specs import CommandSpec, Output
from wattsweep_workloads.commands.bar_steps import BarSteps
from wattsweep_workloads.commands.bars import BarLines
from wattsweep_workloads.commands.other_nodes import OtherNodes
from wattsweep_workloads.commands.steps import (
    ProgressLog,
    StepFile,
    StepLines,
    compile_step_pattern,
)
from wattsweep_workloads.commands.streams import OutputStream
from wattsweep_workloads.commands.text import LineReader, Tail, last_lines
from wattsweep_workloads.processes import Exit, Program, Supervisor
from wattsweep_workloads.processes.program import find_program
from wattsweep_workloads.step import STEP_FILE_VARIABLE

_STDIN, _STDOUT, _STDERR = range(3)
_MOST_CAPTURED = 1 << 20  # characters between two calls of take_output
_MOST_IN_ERRORS = 4000
_LINES_IN_ERRORS = 20
_MOST_NOTES = 16


class Command:
    """A `CommandJob`. Its process tree ends with it: see `Supervisor`.

    `counts_steps` listens for step() and for a progress bar. A step pattern takes its place, so
    that no step is counted twice. `launch` ends an execution that is still running, and works
    after `close` too.
    """

    def __init__(self, spec: CommandSpec, gpu_uuids: Sequence[str] | None) -> None:
        """Without `gpu_uuids` it is a launcher, which gives each node's tasks their GPUs."""
        self._spec = spec
        self._env = dict(spec.env)
        if gpu_uuids is not None:
            self._env["CUDA_VISIBLE_DEVICES"] = ",".join(gpu_uuids)
        pattern = spec.step_pattern
        self._pattern = None if pattern is None else compile_step_pattern(pattern)
        if self._pattern or spec.output is Output.CAPTURE:
            # Or a job that hangs would take its last lines with it.
            self._env.setdefault("PYTHONUNBUFFERED", "1")
        self._progress = ProgressLog()
        self._captured = Tail(_MOST_CAPTURED)
        self._last_output = Tail(_MOST_IN_ERRORS)
        self._streams: list[OutputStream] = []
        self._step_file: StepFile | None = None
        self._bars: BarSteps | None = None
        self._notes: deque[str] = deque(maxlen=_MOST_NOTES)
        self._told: deque[str] = deque(maxlen=_MOST_NOTES)
        self._other_nodes = OtherNodes(spec.argv, spec.env, spec.nodes)
        self._is_running = False
        self._outcome: Execution | WorkloadFailedError | None = None
        self._supervisor = Supervisor(grace_s=spec.grace_s, leave_running=spec.leave_running)

    def launch(self) -> None:
        if self._spec.runs_once and self._outcome:
            raise WorkloadSkippedError(
                "The job ended before tuning did, and --keep-running never starts it again.",
                "It must report its steps, for longer than tuning takes (--budget).",
            )
        with suppress(WorkloadFailedError):
            self._supervisor.end()
        self._release()
        self._outcome = None
        self._last_output.take()
        spec, env, scratch_file = self._spec, dict(self._env), None
        if spec.counts_steps and not self._pattern:
            self._bars = BarSteps(self._progress, self._note, self._has_unread_reports)
            self._step_file = StepFile(self._progress, self._bars)
            self._give_to_account(self._step_file.fd)
            env[STEP_FILE_VARIABLE] = scratch_file = self._step_file.path
        program = Program(spec.argv, env, spec.cwd, spec.account, spec.timeout_s, scratch_file)
        try:
            fds = self._open_streams()
            self._supervisor.launch(program, fds, [stream.pipe for stream in self._streams])
        finally:
            for stream in self._streams:
                os.close(stream.job_fd)
        self._is_running = True

    def poll(self) -> Execution | None:
        """Gives the same answer from the end of an execution until the next launch."""
        if self._is_running:
            self._other_nodes.look(self.process_ids)
            try:
                if ended := self._supervisor.poll():
                    self._release()
                    self._outcome = self._judge(ended)
            except WorkloadFailedError as error:
                self._release()
                self._outcome = error
        if isinstance(self._outcome, WorkloadFailedError):
            raise self._outcome
        return self._outcome

    def take_progress(self) -> list[ProgressEvent]:
        """Raises a failure only once the steps that came before it have been taken."""
        try:
            self.poll()
        except WorkloadFailedError:
            if events := self._progress.take_progress():
                return events
            raise
        if self._step_file:
            self._step_file.read()
        return self._progress.take_progress()

    def take_marks(self) -> list[PhaseMark]:
        return self._progress.take_marks()

    @property
    def step_file_path(self) -> str | None:
        return self._step_file.path if self._step_file else None

    def add_steps(self, count: float, time_s: float) -> None:
        """As if they had come through the step file. Safe from any thread, as `add_mark` is."""
        if (bars := self._bars) and bars.yields_to_step_call():
            self._progress.add(count, time_s)

    def add_mark(self, mark: PhaseMark) -> None:
        if bars := self._bars:
            bars.leave_phases_to_the_job()
            self._progress.mark(mark.name, mark.time_s)

    def take_output(self) -> str:
        return self._captured.take()

    def take_notes(self) -> list[str]:
        """What the user should know of this job. Each is given once."""
        notes = [self._notes.popleft() for _ in range(len(self._notes))]
        return [*self._other_nodes.take_warnings(), *notes]

    def note_gpu_use(self, *, is_idle: bool) -> None:
        """A bar that advances while the GPUs are idle is not taken for the job's steps."""
        if bars := self._bars:
            bars.gpu_is_idle = is_idle

    def process_ids(self) -> frozenset[int]:
        return self._supervisor.process_ids()

    def send_signal(self, number: int, *, to_group: bool) -> None:
        self._supervisor.send_signal(number, to_group=to_group)

    def close(self) -> None:
        self._supervisor.close()
        self._release()

    def _has_unread_reports(self) -> bool:
        return (step_file := self._step_file) is not None and step_file.is_unread

    def _note(self, text: str) -> None:
        if text not in self._told:
            self._told.append(text)
            self._notes.append(text)

    def _open_streams(self) -> dict[int, int]:
        """The job's standard streams, as our descriptors."""
        if self._spec.output is Output.CAPTURE:
            stdout = self._add_stream(None)
            # Apart, a progress bar on one cannot break into a step's line on the other.
            return {_STDOUT: stdout, _STDERR: self._add_stream(None) if self._pattern else stdout}
        stdout = _STDOUT if self._spec.output is Output.INHERIT else _STDERR
        wanted = {_STDIN: _STDIN, _STDOUT: stdout, _STDERR: _STDERR}
        fds = {job_fd: our_fd for job_fd, our_fd in wanted.items() if _is_inherited(our_fd)}
        if self._pattern or self._bars:
            fds |= {job_fd: self._add_stream(fds.get(job_fd)) for job_fd in (_STDOUT, _STDERR)}
        return fds

    def _add_stream(self, copy_to_fd: int | None) -> int:
        tails = [self._last_output]
        if self._spec.output is Output.CAPTURE:
            tails.append(self._captured)
        steps: LineReader | None = None
        if self._pattern:
            steps = StepLines(self._pattern, self._progress)
        elif self._bars:
            steps = BarLines(self._bars.take)
        # tqdm flushes each bar itself, so the job can keep the kind of stream that it would have.
        as_terminal = bool(self._pattern) or (copy_to_fd is not None and os.isatty(copy_to_fd))
        stream = OutputStream(tails, steps, copy_to_fd, as_terminal=as_terminal)
        self._streams.append(stream)
        self._give_to_account(stream.job_fd)  # or it could not open /dev/stdout
        return stream.job_fd

    def _give_to_account(self, fd: int) -> None:
        if account := self._spec.account:
            with suppress(OSError):  # then neither can the job become that user, and it says so
                os.fchown(fd, account.uid, account.gid)

    def _release(self) -> None:
        self._is_running = False
        while self._streams:
            self._streams.pop().drain()
        step_file, self._step_file = self._step_file, None
        if step_file:
            step_file.close()
        bars, self._bars = self._bars, None
        if bars:
            bars.close()

    def _judge(self, ended: Exit) -> Execution | WorkloadFailedError:
        if ended.code == 0:
            return Execution(ended.start_s, ended.end_s)
        cause = f"The command {self._spec.name!r} {ended.reason}."
        if lines := last_lines(self._last_output.take(), _LINES_IN_ERRORS):
            cause += "\n  ".join(["\nIts last output:", *lines])
        if ended.end_s - ended.start_s >= (self._spec.timeout_s or math.inf):
            fix = "Allow it more time: it runs longer at low clocks."
        elif ended.code - 128 in (signal.SIGHUP, signal.SIGINT, signal.SIGTERM):
            fix = ""  # somebody told it to end
        else:
            fix = "Check that it runs on its own."
        error = WorkloadFailedError(cause, fix)
        error.child_exit_code, error.ran_s = ended.code, (ended.start_s, ended.end_s)
        return error


def _is_inherited(fd: int) -> bool:
    """If we were started without this stream, its number is free or is one of our own files."""
    try:
        return os.get_inheritable(fd)
    except OSError:
        return False


def check_command(spec: CommandSpec) -> None:
    """Raises InputError if the command could not start on this machine."""
    if not spec.argv or not spec.argv[0]:
        raise InputError("The command is empty.", "Put it after --, as in: -- python train.py")
    if not os.path.isdir(spec.cwd):
        raise InputError(
            f"The command's directory {spec.cwd} does not exist.",
            "Create it, or run the command from another.",
        )
    name = spec.argv[0]
    path = find_program(name, spec.env, spec.cwd)
    if path is None:
        raise InputError(f"The program {name!r} was not found.", _fix_for_missing(spec))
    if os.path.isdir(path):
        raise InputError(f"{name!r} is a directory.", "Name the program to run.")
    if not os.access(path, os.X_OK):
        raise InputError(
            f"The program {name!r} is not executable.",
            f"Put its interpreter before it, or run: chmod +x {shlex.quote(path)}",
        )
    if spec.step_pattern is not None:
        compile_step_pattern(spec.step_pattern)


def _fix_for_missing(spec: CommandSpec) -> str:
    name = spec.argv[0]
    if re.fullmatch(r"\w+=\S*", name):
        return f"To set a variable, write: -- env {shlex.join(spec.argv)}"
    if " " in name.strip() and len(spec.argv) == 1:
        return f"Leave out the quotes, or use a shell: -- sh -c {shlex.quote(name)}"
    if os.sep in name:
        return "Check the path." if os.path.isabs(name) else f"Check the path from {spec.cwd}."
    if os.path.isfile(os.path.join(spec.cwd, name)):
        return f"For the file in this directory, write ./{name} or put its interpreter before it."
    if spec.account:
        return 'Give its full path, or keep your PATH: sudo env "PATH=$PATH" wattsweep ...'
    return "Check its spelling and PATH, or give its full path."
