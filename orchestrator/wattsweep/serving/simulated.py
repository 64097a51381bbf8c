"""A small language model server on a simulated A100, for `demo --serving`. It runs in virtual time.

Each step decodes a token for every running request, and fills up with a chunk of prompts.
"""

import math
import random
from bisect import bisect_left
from collections import deque
from dataclasses import dataclass
from functools import cache
from itertools import accumulate

from wattsweep.serving.loop import GpuUse
from wattsweep_agents.backends.simulated.board import Conditions, Operation
from wattsweep_agents.backends.simulated.chips import CHIPS
from wattsweep_agents.backends.simulated.physics import Kernel, idle
from wattsweep_core.clock import VirtualClock
from wattsweep_core.reading import Reading
from wattsweep_core.setting import DEFAULT, Setting
from wattsweep_core.work import Level, Pipe, Work

CHIP = "a100"
_PARAMETERS = 14e9
_CHUNK_TOKENS = 512
_OVERHEAD_S = 0.005
_REQUESTS_PER_S, _SWING, _PERIOD_S = 1.1, 0.2, 600.0
_EDGES_S = (0.01, 0.025, 0.05, 0.075, 0.1, 0.15, 0.2, 0.3, 0.5, 0.75, 1, 2.5, 5, 10, 20, 40)
_HISTOGRAMS = ("time_to_first_token", "inter_token_latency", "e2e_request_latency")


@dataclass
class _Request:
    arrival_s: float
    prompt: int
    output: int
    prefilled: int = 0
    last_token_s: float | None = None


@cache
def _operation(tokens: int, core_mhz: int | None) -> Operation:
    """One step: all the weights are read once, and multiplied with every token."""
    chip, conditions = CHIPS[CHIP], Conditions(core_mhz, None, None, 50.0, 0.0)
    if not tokens:
        return idle(chip, conditions)
    traffic_bytes = {Level.DRAM: 2 * _PARAMETERS}
    work = Work({Pipe.TENSOR: 2 * _PARAMETERS * tokens}, traffic_bytes, efficiency=0.7)
    return Kernel(chip, work)(conditions)


class SimulatedServer:
    """Its page, and the `Gpus` that it runs on."""

    def __init__(self, seed: int) -> None:
        self.clock, self._rng, self._setting = VirtualClock(), random.Random(seed), DEFAULT
        self._waiting: deque[_Request] = deque()
        self._running: list[_Request] = []
        self._now_s = self._arrival_s = self._energy_j = self._prompts = self._generated = 0.0
        self._buckets = [[0] * (len(_EDGES_S) + 1) for _ in _HISTOGRAMS]
        self._sums_s = [0.0] * len(_HISTOGRAMS)
        self._reading = Reading()

    def apply(self, setting: Setting) -> None:
        self._setting = setting

    def read(self) -> GpuUse:
        energy_j, self._energy_j = self._energy_j, 0.0
        return GpuUse([energy_j], [self._reading])

    def page(self) -> str:
        while self._now_s < self.clock.now_s():
            self._step()
        values = {
            "num_requests_waiting": len(self._waiting),
            "num_requests_running": len(self._running),
            "prompt_tokens_total": self._prompts,
            "generation_tokens_total": self._generated,
        }
        for name, counts, sum_s in zip(_HISTOGRAMS, self._buckets, self._sums_s, strict=True):
            for edge_s, count in zip((*_EDGES_S, "+Inf"), accumulate(counts), strict=True):
                values[f'{name}_seconds_bucket{{le="{edge_s}"}}'] = count
            values |= {f"{name}_seconds_count": sum(counts), f"{name}_seconds_sum": sum_s}
        return "".join(f"vllm:{name} {value}\n" for name, value in values.items())

    def _step(self) -> None:
        rng = self._rng
        while self._arrival_s <= self._now_s:
            self._waiting.append(
                _Request(self._arrival_s, rng.randint(200, 2000), rng.randint(50, 250))
            )
            swing = _SWING * math.sin(math.tau * self._arrival_s / _PERIOD_S)
            self._arrival_s += rng.expovariate(_REQUESTS_PER_S * (1 + swing))
        tokens = self._schedule()
        # Sizes are rounded up, as engines pad them.
        operation = _operation(32 * math.ceil(tokens / 32), self._setting.core_mhz)
        duration_s = (operation.iteration_s or 0.0) + _OVERHEAD_S
        self._now_s += duration_s
        self._energy_j += operation.power_w * duration_s
        self._reading = Reading(
            operation.power_w, core_mhz=operation.core_mhz, utilization=operation.utilization
        )
        for request in self._running:
            if request.prefilled == request.prompt:
                self._give_token(request)
        self._running = [request for request in self._running if request.output]

    def _schedule(self) -> int:
        tokens = sum(request.prefilled == request.prompt for request in self._running)
        while tokens < _CHUNK_TOKENS:
            if not self._running or self._running[-1].prefilled == self._running[-1].prompt:
                if not self._waiting:
                    break
                self._running.append(self._waiting.popleft())
            request = self._running[-1]
            chunk = min(request.prompt - request.prefilled, _CHUNK_TOKENS - tokens)
            request.prefilled += chunk
            tokens += chunk
        return tokens

    def _give_token(self, request: _Request) -> None:
        if request.last_token_s is None:
            self._prompts += request.prompt
            self._observe(0, self._now_s - request.arrival_s)
        else:
            self._observe(1, self._now_s - request.last_token_s)
        request.last_token_s, request.output = self._now_s, request.output - 1
        self._generated += 1
        if not request.output:
            self._observe(2, self._now_s - request.arrival_s)

    def _observe(self, histogram: int, value_s: float) -> None:
        self._buckets[histogram][bisect_left(_EDGES_S, value_s)] += 1
        self._sums_s[histogram] += value_s
