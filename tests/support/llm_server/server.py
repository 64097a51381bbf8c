"""The server in virtual time, and the truth about what its users saw."""

import math
from collections import deque
from dataclasses import dataclass

import numpy as np

from tests.support.llm_server.engine import TICK_S, Engine, place
from tests.support.llm_server.measured import CLOCKS_MHZ, TABLES, idle_power_w
from tests.support.llm_server.pages import DIALECTS, Page, bucket_edges
from tests.support.llm_server.traffic import Traffic


@dataclass(frozen=True)
class Truth:
    """The requests that arrived in a span, and the tokens and energy of that span. A request
    that has not ended counts with its wait so far, so an overloaded server cannot look good."""

    energy_j: float
    duration_s: float
    tokens: float  # generated
    lost: int  # to a restart
    arrival_s: np.ndarray
    ttft_s: np.ndarray
    e2e_s: np.ndarray
    gaps: np.ndarray  # rows of a time, a gap between tokens, and how many requests had it

    @property
    def power_w(self):
        return self.energy_j / self.duration_s

    def latency_s(self, signal, statistic):
        """Such as ("ttft", "p99") or ("itl", "mean")."""
        if signal == "itl":
            values, weights = self.gaps[:, 1], self.gaps[:, 2]
        else:
            values = {"ttft": self.ttft_s, "e2e": self.e2e_s}[signal]
            weights = np.ones(len(values))
        if statistic == "mean":
            return float(np.average(values, weights=weights))
        share = float(statistic.removeprefix("p")) / 100
        return float(np.quantile(values, share, weights=weights, method="inverted_cdf"))


class Server:
    def __init__(
        self,
        table="a100pcie-14b",
        traffic=None,
        dialect="vllm",
        *,
        switch_s=0.05,  # until a new clock arrives
        split=False,  # each series in two, by a label
        histograms=True,
        workers=1,  # 2: each counts its own requests, and they answer in a random order
        full=False,  # with the histograms that few people read, as a real page has them
        keep_truth=True,  # False: memory stays flat
    ):
        self.table = TABLES[table] if isinstance(table, str) else table
        self.switch_s = switch_s
        self.lock_mhz = None  # the lock in force
        spoken = DIALECTS[dialect]
        self._engine = Engine(self.table, bucket_edges(spoken), spoken.gauge_steps, keep_truth)
        self._pages = [
            Page(spoken, part, split=split, histograms=histograms, full=full)
            for part in {1: [0], 2: [1, 2]}[workers]
        ]
        self._worker_order = np.random.default_rng(0)
        self._hours = iter(Traffic() if traffic is None else traffic)
        self._submitted_s = self._up_s = self._stale_until_s = 0.0
        self._switches = deque()
        self.run_at(None, None)

    @property
    def now_s(self):
        return self._engine.state[0]

    @property
    def energy_j(self):
        """The true energy of all the server's GPUs so far."""
        return self._engine.state[1]

    @property
    def counter_j(self):
        """The same as NVML shows it: as of its last tick, ten times a second."""
        return self._engine.state[2]

    @property
    def busy(self):
        return self._engine.state[3] > 0

    @property
    def waiting(self):
        """As the page's gauge shows it."""
        return self._engine.tallies[place("waiting")]

    def advance(self, to_s):
        while self._submitted_s < to_s:
            self._submitted_s, rows = next(self._hours, (math.inf, []))
            self._engine.submit(rows)
        while self._switches and self._switches[0][0] <= to_s:
            at_s, *clocks = self._switches.popleft()
            self._engine.advance(at_s)
            self.run_at(*clocks)
        self._engine.advance(to_s)
        return self

    def set_clock(self, core_mhz, low_mhz=None):
        """Ask for a lock, or with None for none. With `low_mhz`, an idle GPU may fall that far."""
        self._switches.append((self.now_s + self.switch_s, core_mhz, low_mhz or core_mhz))

    def run_at(self, core_mhz, low_mhz):
        """Put clocks in force now."""
        self.lock_mhz = core_mhz
        idle_w = idle_power_w(low_mhz)
        if low_mhz != core_mhz:  # nothing was measured to fall below the unlocked idle clock
            idle_w = max(idle_w, min(idle_power_w(None), idle_power_w(core_mhz)))
        costs = self.table.costs(core_mhz or CLOCKS_MHZ[-1])
        self._engine.set_clock(costs, idle_w * self.table.gpus_per_stage)

    def page(self):
        if self.now_s < self._up_s:
            raise ConnectionRefusedError("the server is restarting")
        if self.now_s < self._stale_until_s:
            return self._stale_page
        worker = self._worker_order.integers(2) if len(self._pages) > 1 else 0
        return self._pages[worker].render(self._engine.tallies)

    def freeze_page(self, duration_s=math.inf):
        """The page stays as it is, while the server goes on. Zero ends that."""
        self._stale_page, self._stale_until_s = self.page(), self.now_s + duration_s

    def restart(self, down_s=0.0):
        """Counters start again. Requests under way, or that come meanwhile, are lost."""
        self._up_s = self.now_s + down_s
        self._engine.restart(self._up_s)

    def truth(self, start_s=0.0, end_s=None):
        end_s = self.now_s if end_s is None else end_s

        def within(rows):
            return rows[(rows[:, 0] >= start_s) & (rows[:, 0] < end_s)]

        ended, gaps = within(self._engine.log("requests")), within(self._engine.log("gaps"))
        lost = np.isnan(ended[:, 2])
        unfinished = within(self._engine.unfinished())
        rows = np.vstack([ended[~lost, :3], np.insert(unfinished, 2, np.nan, axis=1)])
        arrival_s, first_s, last_s = np.nan_to_num(rows[rows[:, 0].argsort()], nan=self.now_s).T
        energies_j = np.append(self._engine.log("energy"), self.energy_j)
        times_s = np.append(np.arange(len(energies_j) - 1) * TICK_S, self.now_s)
        before_j, after_j = np.interp([start_s, end_s], times_s, energies_j)
        firsts_s = np.append(self._engine.log("requests")[:, 1], self._engine.unfinished()[:, 1])
        return Truth(
            energy_j=float(after_j - before_j),
            duration_s=end_s - start_s,
            tokens=float(gaps[:, 2].sum() + len(within(firsts_s[:, None]))),
            lost=int(lost.sum()),
            arrival_s=arrival_s,
            ttft_s=first_s - arrival_s,
            e2e_s=last_s - arrival_s,
            gaps=gaps,
        )


def at_clock(table, traffic, core_mhz, end_s, start_s=0.0):
    """The truth of a server that keeps one lock, or with None stays unlocked."""
    server = Server(table, traffic)
    server.run_at(core_mhz, core_mhz)
    return server.advance(end_s).truth(start_s)
