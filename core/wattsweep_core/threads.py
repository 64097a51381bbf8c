"""Daemon threads, for calls that may never return, such as those to a driver after a fault."""

import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, wait
from contextlib import contextmanager
from typing import TypeVar

_Result = TypeVar("_Result")


def in_daemon_thread(call: Callable[[], _Result]) -> "Future[_Result]":
    """Unlike an executor's thread, this one does not hold up the interpreter's exit."""
    future: Future[_Result] = Future()

    def run() -> None:
        try:
            future.set_result(call())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return future


@contextmanager
def in_background(
    loop: Callable[[threading.Event], None], name: str, patience_s: float | None = None
) -> Iterator[None]:
    """Runs `loop` beside the block. Its event is then set, and it gets `patience_s` to return."""
    stop = threading.Event()
    thread = threading.Thread(target=loop, args=[stop], name=name, daemon=True)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join(patience_s)


def side_by_side(calls: Sequence[Callable[[], _Result]]) -> list[_Result]:
    """Their results, once all have ended. If any failed, the first of those errors is raised."""
    futures = [in_daemon_thread(call) for call in calls]
    wait(futures)
    return [future.result() for future in futures]
