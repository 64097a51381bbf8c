"""Our lines beside a job that is half way through a line of its own."""

import io
import sys

import pytest

from wattsweep.cli.views.progress import show_progress
from wattsweep.updates import Note, Printed, RunStarted


@pytest.fixture
def log(monkeypatch):
    """Both streams in one file, as Slurm has them."""
    shared = io.StringIO()

    def redirect():
        monkeypatch.setattr(sys, "stdout", shared)
        monkeypatch.setattr(sys, "stderr", shared)
        return shared

    return redirect


def test_a_note_starts_a_new_line_only_after_one_that_the_job_left_open(log):
    shared = log()
    with show_progress(as_json=False) as show:
        for update in (Printed("loss 1\n"), Note("One."), Printed("\r 5%|# |"), Note("Two.")):
            show(update)
        show(Printed("\r10%|##|"))
    assert shared.getvalue() == "loss 1\nNote: One.\n\r 5%|# |\nNote: Two.\n\r10%|##|\n"


def test_beside_a_job_that_prints_by_itself_a_note_always_starts_a_new_line(log):
    shared = log()
    with show_progress(as_json=False) as show:
        show(RunStarted([], exports_gpus=True, job_shares_streams=True))
        shared.write("\r 5%|# |")
        show(Note("One."))
    assert shared.getvalue() == "\r 5%|# |\nNote: One.\n"
