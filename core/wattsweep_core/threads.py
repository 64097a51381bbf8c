"""Calls that may never return, such as those to a driver after a fault."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future, wait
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


def side_by_side(calls: Sequence[Callable[[], _Result]]) -> list[_Result]:
    """Their results, once all have ended. If any failed, the first of those errors is raised."""
    futures = [in_daemon_thread(call) for call in calls]
    wait(futures)
    return [future.result() for future in futures]
