"""What signals do: they end a run in good order, or go to the user's job while there is one."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FrameType
from typing import Protocol

ENDING = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
# A terminal sends these to a whole process group. The others would kill a data loader's workers.
_FROM_A_TERMINAL = (signal.SIGINT, signal.SIGHUP, signal.SIGQUIT, signal.SIGWINCH, signal.SIGTSTP)
_FORWARDED = (*_FROM_A_TERMINAL, signal.SIGTERM, signal.SIGUSR1, signal.SIGUSR2)

interruptions: list[int] = []


def interrupt(number: int, frame: FrameType | None) -> None:
    """The command line's handler: each signal that asks us to stop acts as Ctrl-C does."""
    interruptions.append(number)
    raise KeyboardInterrupt


class Recipient(Protocol):
    def send_signal(self, number: int, *, to_group: bool) -> bool:
        """False if there is no job yet."""


@contextmanager
def forwarding_signals(job: Recipient) -> Iterator[Callable[[], bool]]:
    """Yields a function that says whether Ctrl-C was kept from a Python caller.

    A handler of the caller's own is called too, and all are put back afterwards. Python lets only
    the main thread handle signals, so in any other this does nothing.
    """
    is_main = threading.current_thread() is threading.main_thread()
    found = {number: signal.getsignal(number) for number in _FORWARDED if is_main}
    found = {n: handler for n, handler in found.items() if handler not in (None, signal.SIG_IGN)}
    seen: set[int] = set()

    def forward(number: int, frame: FrameType | None) -> None:
        handler = found[signal.Signals(number)]
        if number == signal.SIGTSTP and handler is signal.SIG_DFL:
            # The job has a session of its own, where SIGTSTP would be discarded.
            job.send_signal(signal.SIGSTOP, to_group=True)
            act_as_found(number)
            job.send_signal(signal.SIGCONT, to_group=True)
        elif job.send_signal(number, to_group=number in _FROM_A_TERMINAL):
            seen.add(number)
            if callable(handler) and handler not in (interrupt, signal.default_int_handler):
                handler(number, frame)
        elif number in ENDING or callable(handler):
            act_as_found(number)

    def act_as_found(number: int) -> None:
        signal.signal(number, found[signal.Signals(number)])
        signal.raise_signal(number)
        signal.signal(number, forward)

    try:
        for number in found:
            signal.signal(number, forward)
        yield lambda: signal.SIGINT in seen and found[signal.SIGINT] is signal.default_int_handler
    finally:
        for number, handler in found.items():
            signal.signal(number, handler)
