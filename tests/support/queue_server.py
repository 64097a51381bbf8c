"""A server of another kind than a language model's: one request, or one batch, at a time.

It has the interface of llm_server's `Server`, and a page that wattsweep does not recognise.
"""

from collections import deque

import numpy as np

TOP_MHZ = 1410
_EDGES_S = (0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10)


class QueueServer:
    def __init__(self, rate=12.0, service_s=0.06, *, batch=1, gauge=True, seed=0, core_mhz=None):
        self.now_s = self.counter_j = 0.0
        self.latencies_s = []
        self._rate, self._service_s, self._batch, self._gauge = rate, service_s, batch, gauge
        self._rng, self._core_mhz = np.random.default_rng(seed), core_mhz
        self._next_s, self._left_s = self._rng.exponential(1 / rate), 0.0
        self._waiting, self._serving = deque(), []
        self._under, self._sum_s = [0] * len(_EDGES_S), 0.0

    @property
    def busy(self):
        return bool(self._serving)

    def set_clock(self, core_mhz):
        self._core_mhz = core_mhz

    def advance(self, to_s):
        share = (self._core_mhz or TOP_MHZ) / TOP_MHZ
        slowdown = 0.6 + 0.4 / share
        idle_w = 60 + 40 * share**2 if self._core_mhz else 70
        busy_w = 90 + 210 * share * max(share, 0.75) ** 2
        while self.now_s < to_s:
            done_s = self.now_s + self._left_s * slowdown if self.busy else np.inf
            then_s = min(to_s, done_s, self._next_s)
            self.counter_j += (busy_w if self.busy else idle_w) * (then_s - self.now_s)
            self._left_s -= (then_s - self.now_s) / slowdown
            self.now_s = then_s
            if then_s == done_s:
                self._finish()
            if then_s == self._next_s:
                self._waiting.append((then_s, self._rng.exponential(self._service_s)))
                self._next_s += self._rng.exponential(1 / self._rate)
            if self._waiting and not self.busy:
                count = min(self._batch, len(self._waiting))
                self._serving = [self._waiting.popleft() for _ in range(count)]
                self._left_s = max(cost_s for _, cost_s in self._serving)
        return self

    def _finish(self):
        for arrival_s, _ in self._serving:
            self.latencies_s.append(latency_s := self.now_s - arrival_s)
            self._sum_s += latency_s
            self._under = [n + (latency_s <= s) for n, s in zip(self._under, _EDGES_S, strict=True)]
        self._serving = []

    def page(self):
        count, name = len(self.latencies_s), "request_latency_seconds"
        buckets = zip((*_EDGES_S, "+Inf"), (*self._under, count), strict=True)
        lines = [
            f"# TYPE {name} histogram",
            *(f'{name}_bucket{{le="{s}"}} {n}' for s, n in buckets),
        ]
        lines += [f"{name}_count {count}", f"{name}_sum {self._sum_s}", f"requests_total {count}"]
        if self._gauge:
            lines += ["# TYPE queue_length gauge", f"queue_length {len(self._waiting)}"]
        return "\n".join(lines) + "\n"
