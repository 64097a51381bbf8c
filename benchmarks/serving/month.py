"""The memory of `govern` over a simulated month, with its rows going to disk."""

import tempfile
from pathlib import Path

import numpy as np
import psutil

from benchmarks.serving.scores import verdict
from tests.support.llm_server import Server, listed, poisson
from tests.support.virtual_serving import VirtualServing
from wattsweep_core.clock import VirtualClock

DAY_S, DAYS = 86_400, 30
_BUSY_S = 600
_IDLE_PAUSE_S = 3.9  # the longest that the loop does not take for a stall
_MOST_GROWTH_MB = 10


class _Calendar(VirtualClock):
    """Oversleeps outside the busy minutes, since ten million reads would take an hour."""

    def __init__(self):
        super().__init__()
        self.memory_mb = []  # at the start of each day

    def sleep(self, duration_s):
        day, since_s = divmod(self.now_s(), DAY_S)
        if day == len(self.memory_mb):
            self.memory_mb.append(psutil.Process().memory_info().rss / 1e6)
        super().sleep(duration_s if since_s < _BUSY_S + 60 else _IDLE_PAUSE_S)


def report_month():
    days = [poisson(1.0, _BUSY_S, day)[0][1] + np.array([day * DAY_S, 0, 0]) for day in range(DAYS)]
    server = Server(traffic=listed(np.vstack(days)), keep_truth=False)
    serving = VirtualServing(server, ["ttft:p99=2.5s", "itl:mean=+10%"])
    serving.clock = calendar = _Calendar()
    with tempfile.TemporaryDirectory() as folder:
        account = serving.governed(DAYS * DAY_S + 60, out=Path(folder, "run"))
        disk_mb = sum(path.stat().st_size for path in Path(folder).rglob("*.*")) / 1e6
    early_mb, last_mb = calendar.memory_mb[10], calendar.memory_mb[-1]
    print(
        f"Over {DAYS} days with {account.requests:,.0f} requests, memory was {early_mb:.0f} MB on "
        f"day 10, with its history full, and {last_mb:.0f} MB at the end"
        f"{verdict(last_mb - early_mb < _MOST_GROWTH_MB)}. The run holds {disk_mb:.1f} MB."
    )
