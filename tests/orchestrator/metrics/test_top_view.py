"""The live table of `top` on a terminal of 80 columns."""

import io
import os
import sys
import termios

from rich.console import Console

from wattsweep.cli.views import top
from wattsweep.metrics.usage import Usage, UsageRow


def test_pods_of_one_job_are_told_apart_and_keep_their_figures(monkeypatch):
    screen = io.StringIO()
    terminal = Console(file=screen, width=80, height=24, force_terminal=True, color_system=None)
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(top, "console", lambda: terminal)
    rows = tuple(
        UsageRow(f"pod language-models/llama-70b-finetune-worker-{n}", "nvml", 8, 0, 4321, 9e6, 0)
        for n in (10, 11)
    )
    with top.live_usage() as show:
        show(Usage("owner", rows))
    lines = [line.split() for line in screen.getvalue().splitlines() if line.startswith("pod ")]
    assert [line[1][-9:] for line in lines[-2:]] == ["worker-10", "worker-11"]
    assert lines[-1][2:] == ["8", "0", "4,321", "2,500", "0"]


def test_q_quits_without_enter_and_leaves_the_terminal_as_it_was(monkeypatch):
    ours, theirs = os.openpty()
    with open(ours, "wb", buffering=0) as keyboard, open(theirs) as terminal:
        monkeypatch.setattr(sys, "stdin", terminal)
        found = termios.tcgetattr(terminal)
        with top.quit_key() as is_pressed:
            keyboard.write(b"x")
            assert not is_pressed(0.01)
            keyboard.write(b"q")
            assert is_pressed(60)
        assert termios.tcgetattr(terminal) == found
