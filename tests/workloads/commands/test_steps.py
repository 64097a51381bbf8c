"""Progress by wattsweep.step() and by output lines."""

import ast
import os
import re
import shutil
import sys
import time
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import pytest

from tests.support.commands import NOBODY, command_spec, needs_root, python, shell
from tests.support.waiting import wait_until
from wattsweep_core.errors import WorkloadFailedError
from wattsweep_workloads import step as step_module
from wattsweep_workloads.commands import Command
from wattsweep_workloads.commands.steps import ProgressLog, StepFile, StepLines
from wattsweep_workloads.step import STEP_FILE_VARIABLE, step


def marks_of(argv, launches=1, **options):
    with closing(Command(command_spec(argv, **options), [])) as command:
        for _ in range(launches):
            command.launch()
            wait_until(command.poll)
        return command.take_progress()


@pytest.fixture
def job_folder(tmp_path):
    """Holds the single file, as in an environment without wattsweep."""
    shutil.copy(step_module.__file__, tmp_path / "wattsweep.py")
    return str(tmp_path)


@pytest.fixture
def listener(monkeypatch):
    progress = ProgressLog()
    with closing(StepFile(progress)) as file:
        monkeypatch.setattr(os, "environ", {STEP_FILE_VARIABLE: file.path})

        def take_progress():
            file.read()
            return progress.take_progress()

        yield SimpleNamespace(path=Path(file.path), take_progress=take_progress)


def test_the_file_is_for_old_pythons_and_needs_only_the_standard_library():
    tree = ast.parse(Path(step_module.__file__).read_text(), feature_version=(3, 8))
    imports = [node for node in ast.walk(tree) if isinstance(node, ast.Import | ast.ImportFrom)]
    modules = {getattr(node, "module", name.name) for node in imports for name in node.names}
    assert {module.partition(".")[0] for module in modules} <= sys.stdlib_module_names


def test_no_step_is_lost_to_a_listener_that_does_not_read(job_folder):
    code = "import os, wattsweep\nfor _ in range(20_000): wattsweep.step()\nos._exit(0)"
    marks = marks_of((sys.executable, "-S", "-c", code), 2, cwd=job_folder, counts_steps=True)
    assert marks[-1].done == 40_000
    assert all(list(column) == sorted(column) for column in zip(*marks, strict=True))


def test_the_lines_of_the_first_release_still_count(listener):
    """A copy of that file writes no process id."""
    stamp_s = time.monotonic()
    listener.path.write_text(f"{2.0!r} {stamp_s:.6f}\n")
    assert listener.take_progress() == [(pytest.approx(stamp_s, abs=1e-5), 2)]


def test_steps_pass_a_launcher_that_closes_descriptors(job_folder):
    worker = "import os, wattsweep; wattsweep.step(2); os.closerange(3, 99); wattsweep.step(3)"
    launcher = python(f"import subprocess; subprocess.run({python(worker)!r}, close_fds=True)")
    assert marks_of(launcher, cwd=job_folder, counts_steps=True)[-1].done == 5


@needs_root
def test_a_shell_script_speaks_the_protocol_as_the_account():
    script = shell('echo 7 >> "$WATTSWEEP_STEP_FILE"')
    assert marks_of(script, counts_steps=True, account=NOBODY)[-1].done == 7


def test_steps_before_a_failure_are_kept_and_the_file_is_removed():
    script = shell('echo 2 >> "$WATTSWEEP_STEP_FILE"; printf %s "$WATTSWEEP_STEP_FILE"; exit 1')
    with closing(Command(command_spec(script, counts_steps=True), [])) as command:
        command.launch()
        assert wait_until(command.take_progress)[-1].done == 2
        with pytest.raises(WorkloadFailedError, match="code 1"):
            wait_until(command.take_progress)
        assert not os.path.exists(command.take_output())


def test_a_step_is_timed_when_it_is_made(listener):
    before_s = time.monotonic()
    step(2.5)
    after_s = time.monotonic()
    [mark] = listener.take_progress()
    assert mark.done == 2.5
    assert before_s - 1e-6 <= mark.time_s <= after_s + 1e-6


@pytest.mark.parametrize(
    ("variables", "counts"),
    [
        ({}, True),
        *[
            ({name: rank}, rank == "0")
            for name in ("RANK", "SLURM_PROCID", "OMPI_COMM_WORLD_RANK", "PMI_RANK", "PMIX_RANK")
            for rank in ("0", "10")
        ],
        ({"SLURM_PROCID": "0", "RANK": "3"}, False),
        ({"SLURM_PROCID": "1", "RANK": "0"}, True),
        ({"SLURM_PROCID": "0", "OMPI_COMM_WORLD_RANK": "1"}, False),
        ({"RANK": "8", "LOCAL_RANK": "0"}, False),
        ({"RANK": "", "PMI_RANK": "2"}, False),
    ],
)
def test_only_rank_zero_counts(listener, variables, counts):
    os.environ.update(variables)
    step()
    assert bool(listener.take_progress()) == counts


@pytest.mark.parametrize("rank", [0, 1])
def test_a_rank_that_only_torch_knows(listener, monkeypatch, rank):
    group = SimpleNamespace(
        is_available=lambda: True,
        is_initialized=lambda: True,
        get_world_size=lambda: 2,
        get_rank=lambda: rank,
    )
    monkeypatch.setitem(sys.modules, "torch.distributed", group)
    step()
    assert bool(listener.take_progress()) == (rank == 0)


def test_step_never_raises_waits_or_creates_a_file(listener, tmp_path):
    for count in (None, "many", float("nan"), float("inf"), -1, 0, 10**400):
        step(count)
    os.mkfifo(tmp_path / "fifo")
    for path in ("", tmp_path, tmp_path / "gone", tmp_path / "fifo"):
        os.environ[STEP_FILE_VARIABLE] = str(path)
        step()
    assert listener.take_progress() == []
    assert os.listdir(tmp_path) == ["fifo"]


def test_nonsense_is_skipped_and_other_clocks_are_not_believed(listener):
    before_s = time.monotonic()
    with listener.path.open("ab", buffering=0) as file:
        file.write(b"\xff\n\nwords\n1 1790000000.5\r\n1 -4\n1")
        marks = listener.take_progress()
        file.write(b"0\n")
    assert (marks[-1].done, listener.take_progress()[-1].done) == (2, 12)
    assert all(before_s <= mark.time_s <= time.monotonic() for mark in marks)


def test_a_long_job_does_not_fill_the_memory(listener):
    with listener.path.open("ab") as file:
        file.write((b"1".ljust(99) + b"\n") * 50_000)
    assert listener.take_progress()[-1].done == 50_000
    assert listener.path.stat().st_blocks * 512 <= 2 << 20


@pytest.mark.parametrize(
    ("pattern", "text", "done"),
    [
        (r"^step \d+$", "step 1\r\nstep 2\nloading\nstep 3", 3),
        ("it/s", "\r1 it/s\r2 it/s", 2),
        ("^step", "\x1b[1;32mstep\x1b[0m 1\n", 1),
        (r"(?P<count>\S+) tokens", "1,024 tokens\nno tokens\n-3 tokens\n0.5 tokens\n", 1024.5),
        (r"step (\d+)", "step 100 step 100\nstep 200\n", 2),
        (r"step (?P<done>[\d,]+)", "step 990\nstep 1,000\nstep 1,000\nstep 1,020\nstep 5\n", 35),
        ("", "a\r\n\nb\n", 2),
    ],
)
@pytest.mark.parametrize("piece", [1, 1000])
def test_lines_count_however_they_arrive(pattern, text, done, piece):
    progress = ProgressLog()
    lines = StepLines(re.compile(pattern), progress)
    for start in range(0, len(text), piece):
        lines.feed(text[start : start + piece], start)
    lines.end_line()
    assert progress.take_progress()[-1].done == done


def test_a_progress_bar_is_timed_when_it_is_drawn():
    progress = ProgressLog()
    lines = StepLines(re.compile("it/s"), progress)
    lines.feed("\r1 it/s", 10.0)
    lines.feed("\r2 it/s", 20.0)
    assert progress.take_progress() == [(10.0, 1)]


def test_both_streams_count_and_do_not_break_into_each_other():
    script = shell("printf 'bar' >&2; echo step; printf '\\rstep' >&2")
    assert marks_of(script, launches=2, step_pattern="^step$")[-1].done == 4


def test_a_pattern_and_step_calls_do_not_count_twice(job_folder):
    code = python("import wattsweep; wattsweep.step(); print('step')")
    assert marks_of(code, cwd=job_folder, counts_steps=True, step_pattern="step")[-1].done == 1


def test_a_c_program_that_never_flushes_is_heard_while_it_runs():
    code = "import ctypes, time; ctypes.CDLL(None).puts(b'step'); time.sleep(600)"
    spec = command_spec((sys.executable, "-E", "-c", code), step_pattern="step")
    with closing(Command(spec, [])) as command:
        command.launch()
        assert wait_until(command.take_progress)[-1].done == 1
        assert command.poll() is None
