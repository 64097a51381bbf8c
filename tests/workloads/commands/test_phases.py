"""wattsweep.phase(), and the callbacks on a GPU that lags behind its host."""

import os
import sys
import time
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import pytest

from wattsweep_workloads import step as step_module
from wattsweep_workloads.commands.steps import ProgressLog, StepFile
from wattsweep_workloads.step import STEP_FILE_VARIABLE, phase, step, trainer_callback


@pytest.fixture
def listener(monkeypatch):
    progress = ProgressLog()
    with closing(StepFile(progress)) as file:
        monkeypatch.setattr(os, "environ", {STEP_FILE_VARIABLE: file.path})

        def names():
            file.read()
            return [mark.name for mark in progress.take_marks()]

        yield SimpleNamespace(path=Path(file.path), names=names)


def test_the_innermost_phase_counts(listener):
    with phase("eval"), phase("checkpoint"):
        pass
    assert listener.names() == ["eval", "checkpoint", "eval", None]


def test_a_decorator_takes_the_functions_name_unless_it_has_one(listener):
    @phase
    def evaluate(depth):
        return depth and evaluate(depth - 1) + 1

    assert evaluate(2) == 2
    assert phase("save")(lambda: 7)() == 7
    assert listener.names() == ["evaluate", None, "save", None]


def test_an_exception_ends_the_phase_and_is_not_swallowed(listener):
    with pytest.raises(KeyError), phase("eval"):
        raise KeyError
    assert listener.names() == ["eval", None]


@pytest.mark.parametrize(
    ("name", "shown"), [("a\tb\n1", "a b 1"), ("x" * 99, "x" * 40), (7, "7"), ("é\ud800", "é")]
)
def test_any_name_is_made_fit_to_show(listener, name, shown):
    with phase(name):
        pass
    assert listener.names() == [shown, None]


def test_other_ranks_and_jobs_that_nobody_listens_to_mark_nothing(listener):
    os.environ["RANK"] = "1"
    with phase("eval"):
        os.environ.clear()
    with phase("eval"):
        step()
    assert listener.path.read_text() == ""


def test_a_phase_ends_when_its_worker_is_replaced(listener):
    listener.path.write_text("1 0\nbegin eval\t0\t41\n1 0 41\n1 0\n")
    assert listener.names() == ["eval", None]


def test_a_shell_script_can_mark_a_phase(listener):
    listener.path.write_text("end eval\nbegin eval\nend other\nend eval\n")
    assert listener.names() == ["eval", None]


class LaggingCuda:
    """torch.cuda in virtual time. The host queues work, and runs ahead until it waits."""

    def __init__(self):
        self.now_s = self.free_s = 50.0
        self.waits = 0
        cuda = self

        class Event:
            def __init__(self, enable_timing):
                assert enable_timing

            def record(self):
                self.done_s = max(cuda.free_s, cuda.now_s)

            def query(self):
                return self.done_s <= cuda.now_s

            def synchronize(self):
                cuda.waits += 1
                cuda.now_s = max(cuda.now_s, self.done_s)

            def elapsed_time(self, other):
                if not (self.query() and other.query()):
                    raise RuntimeError("CUDA error: device not ready")
                return 1000 * (other.done_s - self.done_s)

        self.Event = Event

    def is_initialized(self):
        return True

    def queue(self, host_s, gpu_s):
        self.now_s += host_s
        self.free_s = max(self.free_s, self.now_s) + gpu_s
        return self.free_s


@pytest.fixture
def cuda(monkeypatch):
    cuda = LaggingCuda()
    monkeypatch.setitem(sys.modules, "torch", SimpleNamespace(cuda=cuda))
    monkeypatch.setitem(sys.modules, "transformers", SimpleNamespace(TrainerCallback=object))
    monkeypatch.setattr(step_module, "time", SimpleNamespace(monotonic=lambda: cuda.now_s))
    return cuda


def train(callback, cuda, gpu_s, *, evaluate_at_end=False):
    """Returns when the GPU finished each step."""
    done_s = []
    for number, own_s in enumerate(gpu_s, 1):
        callback.on_step_begin(None, None, None)
        done_s.append(cuda.queue(0.1, own_s))
        is_due = evaluate_at_end and number == len(gpu_s)
        callback.on_step_end(None, None, SimpleNamespace(should_evaluate=is_due, should_save=False))
    return done_s


def test_a_callback_gives_the_gpus_times_and_waits_only_for_the_first_step(listener, cuda):
    done_s = train(trainer_callback(), cuda, [0.3] * 20 + [0.01] * 100)
    stamps_s = [float(line.split()[1]) for line in listener.path.read_text().splitlines()]
    assert stamps_s == pytest.approx(done_s[:119], abs=1e-5)
    assert cuda.waits == 1


def test_a_phase_begins_once_the_gpu_has_done_the_steps_before_it(listener, cuda):
    done_s = train(trainer_callback(), cuda, [0.3] * 5, evaluate_at_end=True)
    *steps, begin = listener.path.read_text().splitlines()
    assert len(steps) == 5
    assert float(begin.split("\t")[1]) == pytest.approx(done_s[-1])


def test_a_callback_leaves_the_gpu_alone_when_nobody_listens(cuda, monkeypatch):
    monkeypatch.delenv(STEP_FILE_VARIABLE, raising=False)
    made = []
    cuda.Event = lambda **options: made.append(options)
    train(trainer_callback(), cuda, [0.3] * 5, evaluate_at_end=True)
    assert made == []


def test_a_cuda_error_does_not_reach_the_job_through_a_callback(listener, cuda):
    cuda.Event.record = lambda self: time.no_such_function()
    assert len(train(trainer_callback(), cuda, [0.3] * 5)) == 5
    assert listener.path.read_text() == ""
