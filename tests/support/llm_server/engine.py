"""The compiled queue of engine.c, and the layout of what it counts."""

import ctypes
import functools
import weakref
from ctypes import c_double, c_int, c_long, c_void_p
from pathlib import Path

import numpy as np

from tests.support.standin.build import compiled

CHUNK_TOKENS = 256
TICK_S = 0.1
PARTS = 3  # all requests, then each half of them
SCALARS = (
    "arrived", "finished", "prefilled", "decoded", "generated", "waiting", "running", "cached",
)  # fmt: skip
HISTOGRAMS = (
    "ttft", "itl", "e2e", "tpot", "per_token", "queued", "inference", "prompt", "output", "step",
)  # fmt: skip
_LOGS = {"requests": 5, "gaps": 3, "energy": 1}
_HISTOGRAM_SIZE = 2 + 100
_TALLY_SIZE = len(SCALARS) + len(HISTOGRAMS) * _HISTOGRAM_SIZE
_SIGNATURES = {
    "create": (c_void_p, c_int, c_double, c_int, c_int),
    "free": (None, c_void_p),
    "advance": (None, c_void_p, c_double),
    "submit": (None, c_void_p, c_void_p, c_long),
    "set_clock": (None, c_void_p, c_void_p, c_double),
    "set_edges": (None, c_void_p, c_int, c_void_p, c_int),
    "restart": (None, c_void_p, c_double),
    "unfinished": (c_long, c_void_p, c_void_p),
    "log": (c_long, c_void_p, c_int, c_void_p),
}


def place(name, part=0):
    """Where a scalar is in `Engine.tallies`; for a histogram, its sum, count and buckets."""
    if name in SCALARS:
        return part * _TALLY_SIZE + SCALARS.index(name)
    return part * _TALLY_SIZE + len(SCALARS) + HISTOGRAMS.index(name) * _HISTOGRAM_SIZE


@functools.cache
def _library():
    library = ctypes.CDLL(str(compiled(Path(__file__).parent)))
    for name, (result, *arguments) in _SIGNATURES.items():
        function = getattr(library, f"engine_{name}")
        function.restype, function.argtypes = result, arguments
    return library


class Engine:
    def __init__(self, table, edges, gauge_steps, keep_truth):
        self._c = _library()
        self._handle = self._c.engine_create(
            table.stages, table.overhead_s, gauge_steps, keep_truth
        )
        weakref.finalize(self, self._c.engine_free, self._handle).atexit = False
        shared = (c_double * (4 + PARTS * _TALLY_SIZE)).from_address(self._handle)
        self.state = shared  # now_s, energy_j, counter_j, batches in flight
        self.tallies = np.frombuffer(shared)[4:]
        for name, values in edges.items():
            array = np.array(values, float)
            kind = HISTOGRAMS.index(name)
            self._c.engine_set_edges(self._handle, kind, array.ctypes.data, len(array))

    def advance(self, to_s):
        self._c.engine_advance(self._handle, to_s)

    def submit(self, rows):
        rows = np.ascontiguousarray(rows, float)
        self._c.engine_submit(self._handle, rows.ctypes.data, len(rows))

    def set_clock(self, costs, stage_idle_w):
        self._costs = costs  # the engine keeps only a pointer
        self._c.engine_set_clock(self._handle, costs.ctypes.data, stage_idle_w)

    def restart(self, up_s):
        self._c.engine_restart(self._handle, up_s)

    def unfinished(self):
        rows = np.empty((self._c.engine_unfinished(self._handle, None), 2))
        self._c.engine_unfinished(self._handle, rows.ctypes.data)
        return rows

    def log(self, name):
        kind = list(_LOGS).index(name)
        values = np.empty(self._c.engine_log(self._handle, kind, None))
        self._c.engine_log(self._handle, kind, values.ctypes.data)
        return values.reshape(-1, _LOGS[name])
