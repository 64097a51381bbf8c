"""Keeps the GPU busy: iterations go out in batches, and the next is always queued."""

import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from wattsweep_core.jobs import ProgressEvent
from wattsweep_workloads.device import Step
from wattsweep_workloads.launch import in_turn

_TARGET_BATCH_S = 0.007
_MOST_ITERATIONS = 4096
_SIZING_ROUNDS = 4


@dataclass(frozen=True)
class Batch:
    launch: Step
    iterations: int
    duration_s: float
    is_graph: bool


def make_batch(cuda: Any, step: Step, *, capturable: bool) -> Batch:
    """Warm up on the current stream, and find how many iterations take about 7 ms."""
    # The first calls compile, plan and fill the memory pool.
    _time_s(cuda, step)
    batch = Batch(step, 1, _time_s(cuda, step), is_graph=False)
    for _ in range(_SIZING_ROUNDS):
        wanted = round(batch.iterations * _TARGET_BATCH_S / max(batch.duration_s, 1e-6))
        iterations = min(max(wanted, 1), _MOST_ITERATIONS)
        if batch.is_graph == capturable and 0.75 < iterations / batch.iterations < 1.4:
            break
        loop = in_turn(*[step] * iterations)
        graph = _captured(cuda, loop) if capturable else None
        capturable = graph is not None
        launch = graph or loop
        launch()  # a graph's first launch uploads it
        batch = Batch(launch, iterations, _time_s(cuda, launch), is_graph=capturable)
    return batch


def run_batches(
    cuda: Any, batch: Batch, done: int, should_stop: Callable[[], bool]
) -> Iterator[ProgressEvent]:
    """Yield the start, then the end of each batch. The GPU is idle when this ends."""
    previous = _recorded(cuda)
    previous.synchronize()
    time_s = time.monotonic()
    yield ProgressEvent(time_s, done)
    in_flight: deque[Any] = deque()
    is_stopping = False
    while True:
        while not is_stopping and len(in_flight) < 2:
            batch.launch()
            in_flight.append(_recorded(cuda))
        if not in_flight:
            return
        cuda_event = in_flight.popleft()
        cuda_event.synchronize()
        # Elapsed times are single precision, so they are summed rather than taken from the start.
        # The GPU's timer may run a little fast, and no event may lie in the future.
        time_s = min(time_s + cuda.get_elapsed_time(previous, cuda_event) / 1e3, time.monotonic())
        previous, done = cuda_event, done + batch.iterations
        yield ProgressEvent(time_s, done)
        is_stopping = is_stopping or should_stop()


def _recorded(cuda: Any) -> Any:
    # Blocking: a thread that spun while it waited would take a core from the sampler.
    cuda_event = cuda.Event(block=True)
    cuda_event.record()
    return cuda_event


def _time_s(cuda: Any, launch: Step) -> float:
    start = _recorded(cuda)
    launch()
    end = _recorded(cuda)
    end.synchronize()
    return float(cuda.get_elapsed_time(start, end)) / 1e3


def _captured(cuda: Any, loop: Step) -> Step | None:
    """None if the step does what a graph cannot hold, such as a cuBLAS call or a host copy."""
    stream = cuda.get_current_stream()
    stream.begin_capture()
    try:
        loop()
    except Exception:
        with suppress(Exception):
            stream.end_capture()
        return None
    try:
        launch: Step = stream.end_capture().launch
    except RuntimeError:
        return None
    return launch
