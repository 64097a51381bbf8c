"""Steps and evaluations from the bars of the real tqdm."""

import json
import os
import re
import select
import shlex
import shutil
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from tqdm import tqdm

from tests.support.cli import run_cli
from tests.support.commands import command_spec, python, shell
from tests.support.standin import StandIn
from tests.support.training_job import TrainingJob
from tests.support.waiting import wait_until
from wattsweep_workloads import step as step_module
from wattsweep_workloads.commands import Command
from wattsweep_workloads.commands.bar_steps import BarSteps
from wattsweep_workloads.commands.bars import BarLines, Purpose, parse_bar
from wattsweep_workloads.commands.steps import ProgressLog


class Screen:
    """The file that tqdm draws to, on a clock that the test moves."""

    encoding = "utf-8"

    def __init__(self):
        self.now_s, self.piece = 100.0, 10_000
        self.notes, self.step_ends_s = [], []
        self.progress = ProgressLog()
        self.bars = BarSteps(self.progress, self.notes.append)
        self._lines = BarLines(self.bars.take)

    def write(self, text):
        for start in range(0, len(text), self.piece):
            self._lines.feed(text[start : start + self.piece], self.now_s)

    def flush(self):
        pass

    def bar(self, count=None, **options):
        return tqdm(None if count is None else range(count), file=self, **options)

    def train(self, count, step_s=0.5, **options):
        for _ in self.bar(count, **options):
            self.step(step_s)

    def step(self, step_s=0.5):
        self.now_s += step_s
        self.step_ends_s.append(self.now_s)

    def other(self, count, each_s=0.5, **options):
        """Returns when it began and ended."""
        start_s = self.now_s
        for _ in self.bar(count, **options):
            self.now_s += each_s
        return start_s, self.now_s

    def assert_followed(self, *, missing_at_end=0):
        """From the first event on, each tells the true number of steps at its time."""
        events = self.progress.take_progress()
        true = [sum(end_s <= event.time_s for end_s in self.step_ends_s) for event in events]
        assert len(events) > 3
        assert [e.done - events[0].done for e in events] == [own - true[0] for own in true]
        assert len(self.step_ends_s) - true[-1] <= missing_at_end
        return events

    def phases(self):
        marks = self.progress.take_marks()
        assert [mark.name for mark in marks] == ["eval", None] * (len(marks) // 2)
        return [(a.time_s, b.time_s) for a, b in zip(marks[::2], marks[1::2], strict=True)]


@pytest.fixture
def screen(monkeypatch):
    screen = Screen()
    monkeypatch.setattr("tqdm.std.time", lambda: screen.now_s)
    monkeypatch.setattr(tqdm, "monitor_interval", 0)
    return screen


@pytest.mark.parametrize("piece", [1, 7, 10_000])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"desc": "Epoch 3/10", "unit": "batch"},
        {"desc": "Training", "ascii": True, "postfix": {"val_loss": 0.25, "lr": "[1e-3]"}},
        {"desc": "loss 0.31, val loss 0.42", "colour": "green", "ncols": 120},
        {"ncols": 0},
        {"ncols": 25},
        {"total": float("inf")},
        {"total": float("inf"), "desc": "train"},
        {"initial": 5000, "total": 6000},
    ],
    ids=str,
)
def test_each_step_is_counted_when_it_is_drawn(screen, options, piece):
    screen.piece = piece
    screen.train(30, **options)
    assert len(screen.assert_followed()) >= 25
    assert len(screen.notes) == 1


@pytest.mark.parametrize("step_s", [0.004, 0.03, 20.0])
@pytest.mark.parametrize("leave", [True, False])
def test_no_step_is_lost_between_refreshes_or_epochs(screen, step_s, leave):
    for epoch in range(6):
        screen.train(203 + epoch % 2, step_s, desc=f"Epoch {epoch}", leave=leave)
    screen.assert_followed(missing_at_end=0 if leave else 0.1 / step_s)
    assert (len(screen.notes), screen.phases()) == (1, [])


def test_of_nested_bars_the_inner_one_counts(screen):
    for _ in screen.bar(8, desc="Epoch"):
        screen.train(20, leave=False)
    screen.assert_followed()
    assert screen.notes == ["Steps are read from the bar that counts to 20 in the job's output."]
    assert screen.phases() == []


def test_a_bar_of_epochs_beside_one_of_batches_is_no_evaluation(screen):
    for _ in screen.bar(20, desc="Epoch"):
        screen.train(20, desc="Iteration", leave=False)
    screen.assert_followed()
    assert screen.phases() == []


def test_an_epoch_that_is_left_early_adds_no_steps(screen):
    for _ in range(4):
        for number in screen.bar(1000):
            if number == 12:
                break
            screen.step()
    screen.assert_followed()


@pytest.mark.parametrize("name", [None, "Validation DataLoader 0", "Evaluating", "val", "test"])
def test_a_bar_between_epochs_marks_an_evaluation(screen, name):
    spans_s = []
    for _ in range(4):
        screen.train(20)
        spans_s.append(screen.other(8, desc=name, leave=False))
        screen.now_s += 3  # a checkpoint
    screen.assert_followed()
    assert screen.phases() == spans_s


def test_a_named_evaluation_is_never_taken_for_the_steps(screen):
    screen.other(20, desc="Sanity Checking")
    for _ in range(3):
        screen.train(20, desc="train")
        screen.other(20, 5.0, desc="eval")
    screen.assert_followed()
    assert len(screen.phases()) == 3


def test_a_long_evaluation_within_the_bar_does_not_replace_it(screen):
    for number in screen.bar(60):
        if number % 10 == 9:
            screen.other(100, leave=False)
        screen.step()
        tqdm.write("{'loss': 0.3}", file=screen)
    screen.assert_followed()
    assert len(screen.phases()) == 6


def test_training_replaces_an_unnamed_evaluation_before_it_and_says_so(screen):
    screen.other(10)
    screen.train(100)
    assert "now read from the bar that counts to 100" in screen.notes[1]
    assert screen.progress.take_progress()[-1].time_s == screen.step_ends_s[-1]
    assert screen.progress.take_marks()[-1].name is None


@pytest.mark.parametrize(
    "options",
    [
        {"desc": "model.safetensors", "unit": "B", "unit_scale": True},
        {"unit": "B", "unit_scale": True, "unit_divisor": 1024},
        {"desc": "Map (num_proc=8)", "unit": " examples"},
        {"desc": "Generating train split", "unit": " examples"},
        {"desc": "Tokenizing train dataset"},
        {"desc": "Loading checkpoint shards"},
        {"desc": "Fetching 5 files"},
        {"desc": "train: Scanning /data/labels"},
        {"desc": "Capturing CUDA graphs"},
        {"desc": "Finding best initial lr"},
        {"desc": "Processed prompts"},
    ],
    ids=str,
)
@pytest.mark.slow
def test_downloads_and_preparation_are_not_steps(screen, options):
    screen.other(3000, 0.05, **options)
    assert (screen.progress.take_progress(), screen.notes) == ([], [])
    screen.train(30)
    screen.assert_followed()


def test_an_unnamed_bar_is_not_steps_while_the_gpu_is_idle(screen):
    screen.bars.gpu_is_idle = True
    screen.other(500)
    screen.bars.gpu_is_idle = False
    screen.train(30)
    screen.assert_followed()
    assert len(screen.notes) == 1


@pytest.mark.parametrize("ranks", [2, 8])
def test_ranks_that_all_draw_count_once(screen, ranks):
    def draw(done):
        bar = tqdm.format_meter(done, 20, done / 2, prefix="Epoch")
        screen.write(f"\r{bar}")

    # The others are a drawing behind the first, also across the end of an epoch.
    behind = 0
    for done in [*range(21)] * 4:
        if done:
            screen.step()
        draw(done)
        for _ in range(ranks - 1):
            draw(behind)
        behind = done
    screen.assert_followed()


def test_a_bar_keeps_the_steps_until_it_is_over_if_step_is_called_late(screen):
    for number in screen.bar(40):
        screen.step()
        assert number < 10 or not screen.bars.yields_to_step_call()
    assert [screen.bars.yields_to_step_call() for _ in range(5)][-1]
    assert screen.notes[1].startswith("Steps now come from step()")


def test_ever_new_bars_do_not_fill_the_memory(screen):
    screen.train(20)
    for total in range(1000, 1300):
        screen.bar(total=total).close()
    assert len(screen.bars._bars) <= 32


@pytest.mark.parametrize(
    "line",
    ["", "step 3/10 [ok]", "| 1/2 [", "9" * 20_000 + " [", "| 1.2k/3.4k [00:01<00:02, 1it/s]"],
    ids=lambda line: line[:20],
)
def test_other_lines_are_no_bars(line):
    assert parse_bar(line) is None


@given(
    st.lists(
        st.tuples(
            st.integers(0, 12),
            st.sampled_from([None, 0, 1, 10]),
            st.integers(0, 9),
            st.sampled_from(["", "eval", "Epoch"]) | st.text(max_size=5),
        ),
        max_size=40,
    )
)
def test_no_output_stops_the_reader_or_takes_work_back(drawings):
    screen = Screen()
    for done, total, elapsed_s, name in drawings:
        screen.now_s += 1
        screen.write("\r" + tqdm.format_meter(done, total, elapsed_s, prefix=name))
    screen.bars.close()
    done = [event.done for event in screen.progress.take_progress()]
    assert done == sorted(set(done))
    assert all(start_s <= end_s for start_s, end_s in screen.phases())


@pytest.mark.parametrize("prefix", ["[default0]:", "[rank1]: ", " 0: "])
def test_a_launchers_prefix_is_no_description(prefix):
    drawing = parse_bar(prefix + tqdm.format_meter(3, 10, 3700))
    assert drawing[1:] == (Purpose.TRAINING, 3, 10, 3700)


LOOP = """
import sys, time, wattsweep
from tqdm import tqdm
for _ in tqdm(range(25)):
    time.sleep(0.11)
    {}
print(sys.stdout.isatty(), sys.stderr.isatty())
"""


@pytest.fixture
def job_folder(tmp_path):
    shutil.copy(step_module.__file__, tmp_path / "wattsweep.py")
    return str(tmp_path)


@pytest.mark.slow
def test_step_calls_win_over_the_bar(job_folder):
    spec = command_spec(python(LOOP.format("wattsweep.step(8)")), cwd=job_folder, counts_steps=True)
    with closing(Command(spec, [])) as command:
        command.launch()
        wait_until(command.poll)  # however late the calls are read
        assert (command.take_progress()[-1].done, command.take_notes()) == (200, [])


PASSING_ON = """
import sys
from tests.support.cli import run_cli
from tests.support.commands import command_spec, python, shell
from tests.support.standin import StandIn
from tests.support.training_job import TrainingJob
from tests.support.waiting import wait_until
from wattsweep_core.specs import Output
from wattsweep_workloads.commands import Command
options = {"cwd": sys.argv[2], "counts_steps": True, "output": Output.INHERIT}
command = Command(command_spec(python(sys.argv[1]), **options), [])
command.launch()
wait_until(command.poll)
print(command.take_notes(), bool(command.take_progress()))
command.close()
"""


@pytest.mark.slow
@pytest.mark.parametrize("is_terminal", [True, False])
def test_the_job_keeps_its_kind_of_stream_and_its_bar_is_shown(job_folder, is_terminal):
    ours, theirs = os.openpty() if is_terminal else os.pipe()
    argv = [sys.executable, "-c", PASSING_ON, LOOP.format("pass"), job_folder]
    root = Path(__file__).parents[3]
    subprocess.run(argv, stdout=theirs, stderr=theirs, cwd=root, check=True, timeout=120)
    shown = b""
    while select.select([ours], [], [], 0.2)[0]:
        shown += os.read(ours, 1 << 16)
    os.close(ours)
    os.close(theirs)
    text = shown.decode()
    assert "25/25" in text
    assert f"{is_terminal} {is_terminal}" in text
    assert "counts to 25 in the job's output.\"] True" in text


@pytest.mark.slow
def test_tune_passes_over_a_bar_on_the_cpu_and_measures_the_steps_of_the_next(tmp_path):
    gpus = StandIn(tmp_path / "nvml")
    job = TrainingJob(gpus, report="tqdm", work=0.03, epoch_steps=70)
    preparing = "import time, tqdm\nfor _ in tqdm.trange(33): time.sleep(0.11)"
    script = shell(f"{shlex.join(python(preparing))} && exec {shlex.join(job.argv)}")
    flags = ("--preset", "quick", "--precision", "20%", "--core", "1200", "--out", tmp_path / "run")
    done = run_cli("tune", *flags, "--json", "--", *script, env=gpus.env, timeout=600)
    (answer,) = json.loads(done.stdout)["recommendations"]
    assert (answer["per"], job.starts) == ("step", 1)
    assert re.findall(r"read from .* counts to (\d+)", done.stderr) == ["70"]
    steps = job.spans("step")
    true_saving = 1 - job.cost(steps, core_mhz=1200).energy_j / job.cost(steps).energy_j
    assert answer["energy_saving"] == pytest.approx(true_saving, abs=0.1)


def test_a_bar_that_a_launcher_passes_on_in_bursts_times_no_steps():
    progress, notes = ProgressLog(), []
    lines = BarLines(BarSteps(progress, notes.append).take)
    for first in range(0, 100, 10):
        burst = (tqdm.format_meter(done, 100, done / 2) for done in range(first, first + 10))
        lines.feed("".join(f"\r{drawing}" for drawing in burst), (first + 10) / 2)
    assert progress.take_progress() == []
    assert ["holds the bar that counts to 100 back" in note for note in notes] == [True]
