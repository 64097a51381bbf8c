"""What a part of this program cost: `region` and `region_totals`."""

import functools
import inspect
import threading
import time
from collections.abc import Callable, Mapping
from typing import Any, TypeVar, cast, overload

from wattsweep.regions.recorders import RECORDERS
from wattsweep.regions.results import RegionEnergy, RegionTotals, Tally, region_energy
from wattsweep_agents.regions.queues import current_device, wait_for_queues
from wattsweep_agents.regions.recorder import Recorder, Span, Total
from wattsweep_core.errors import InputError
from wattsweep_core.flags import Flag

__all__ = ["Region", "RegionEnergy", "RegionPass", "RegionTotals", "region", "region_totals"]

_Function = TypeVar("_Function", bound=Callable[..., Any])


class RegionPass:
    """One pass through a region. It has the fields of RegionEnergy, once it has ended.

    Reading any but `name` and `time_s` waits for the sensor's next ticks, about 0.3 s.
    """

    energy_j: float | None
    energy_j_low: float | None
    energy_j_high: float | None
    power_w: float | None
    power_w_low: float | None
    power_w_high: float | None
    flags: tuple[Flag, ...]
    by_gpu: Mapping[str, RegionEnergy]

    def __init__(self, recorder: Recorder, span: Span) -> None:
        self.name, self._recorder, self._span = span.name, recorder, span

    @property
    def time_s(self) -> float:
        if self._span.end_s is None:
            raise InputError(
                f"The region {self.name!r} has not ended.", "Read it after its `with` block."
            )
        return self._span.end_s - self._span.start_s

    @functools.cached_property
    def result(self) -> RegionEnergy:
        """All figures as plain data, which can be pickled."""
        total = Total(self._span.start_s, 1, self.time_s, self._recorder.shares(self._span))
        return region_energy([Tally(self.name, total, self._recorder.followers)])

    def __getattr__(self, name: str) -> Any:
        if name not in RegionEnergy.__dataclass_fields__:
            raise AttributeError(f"A region has no attribute {name!r}")
        return getattr(self.result, name)

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy, such as one that a worker process returns, is the plain `result`."""
        return RegionEnergy, tuple(vars(self.result).values())

    def __repr__(self) -> str:
        return f"{self.name}: not ended" if self._span.end_s is None else str(self.result)


class Region:
    """A context manager and a decorator. It may be entered again, also from other threads."""

    def __init__(self, name: str | None, gpus: str | None, sync: bool) -> None:
        self._name, self._gpus, self._sync = name, gpus, sync
        self._open: list[tuple[int, Recorder, Span]] = []

    def __enter__(self) -> RegionPass:
        # torch.device("cuda") is whichever device is current when it is used.
        recorder = RECORDERS.get(f"cuda:{current_device()}" if self._gpus == "cuda" else self._gpus)
        if self._sync:
            wait_for_queues()
        span = recorder.begin(self._name or "region")
        self._open.append((threading.get_ident(), recorder, span))
        return RegionPass(recorder, span)

    def __exit__(self, *_: object) -> None:
        thread, entry = threading.get_ident(), self._open[-1]
        if entry[0] != thread:
            # There is none of its own if it finishes a generator that another thread began.
            entry = next((each for each in self._open[::-1] if each[0] == thread), entry)
        self._open.remove(entry)
        try:
            if self._sync:
                wait_for_queues()
        finally:
            entry[1].end(entry[2])

    def __call__(self, function: _Function) -> _Function:
        name = self._name or getattr(function, "__qualname__", type(function).__name__)
        anew = functools.partial(Region, name, self._gpus, self._sync)

        def call(*args: Any, **kwargs: Any) -> Any:
            with anew():
                return function(*args, **kwargs)

        async def await_(*args: Any, **kwargs: Any) -> Any:
            with anew():
                return await function(*args, **kwargs)

        def iterate(*args: Any, **kwargs: Any) -> Any:
            with anew():
                return (yield from function(*args, **kwargs))

        if inspect.isasyncgenfunction(function):
            raise InputError(
                f"{name} is an asynchronous generator, which a region cannot decorate.",
                "Put a `with wattsweep.region(...)` inside it.",
            )
        wrapper: Callable[..., Any] = call
        if inspect.iscoroutinefunction(function):
            wrapper = await_
        elif inspect.isgeneratorfunction(function):
            wrapper = iterate
        return cast(_Function, functools.wraps(function)(wrapper))


@overload
def region(name: str | None = None, *, gpus: object = None, sync: bool = True) -> Region: ...
@overload
def region(name: _Function, *, gpus: object = None, sync: bool = True) -> _Function: ...
def region(name: Any = None, *, gpus: object = None, sync: bool = True) -> Any:
    """Measure the GPUs' energy over a `with` block, or over each call of a decorated function.

    Args:
        name: what `region_totals` sums it under. A function's own name by default.
        gpus: as for --gpus, or "cuda:1" or a torch.device, or a list of these. By default, all
            that CUDA_VISIBLE_DEVICES shows.
        sync: wait at both ends for the work that PyTorch, CuPy or JAX have queued.
    """
    if isinstance(gpus, (list, tuple, set, range)):
        gpus = ",".join(map(str, gpus))
    text = None if gpus is None else str(gpus)
    if name is None or isinstance(name, str):
        return Region(name, text, sync)
    if callable(name):
        return Region(None, text, sync)(name)
    raise InputError(f"A region's name cannot be {name!r}.", 'Give a text, such as "eval".')


def region_totals(*, reset: bool = False) -> RegionTotals:
    """The regions of this process that have ended, summed by name. `.save(out)` makes a run.

    Args:
        reset: start the sums anew afterwards.
    """
    now_s = time.monotonic()
    return RegionTotals(
        [
            Tally(name, total, recorder.followers)
            for recorder in RECORDERS.all()
            for name, total in recorder.totals(now_s, reset=reset).items()
        ]
    )
