"""Puts the test server under the product's own loop, reader and controllers, in virtual time."""

from contextlib import nullcontext

from tests.support.llm_server import CLOCKS_MHZ
from wattsweep.coordination.recorder import open_recorder
from wattsweep.plans.plan import make_plan
from wattsweep.serving.account import Governed
from wattsweep.serving.attach import Attached
from wattsweep.serving.governing import keep_governing
from wattsweep.serving.loop import GpuUse, follow_server
from wattsweep.serving.server_plan import resolve_server
from wattsweep.serving.tuning import try_settings
from wattsweep_analysis.serving.choice import Choice
from wattsweep_analysis.serving.governor import Governor
from wattsweep_analysis.serving.ladder import Ladder
from wattsweep_analysis.serving.model import ServerModel
from wattsweep_analysis.serving.tuner import Tuner
from wattsweep_core.clock import VirtualClock
from wattsweep_core.gpu import Source
from wattsweep_core.latency import LatencyTarget
from wattsweep_core.reading import Reading
from wattsweep_core.setting import Knob, Setting
from wattsweep_workloads.commands.metric_page import PageError
from wattsweep_workloads.commands.server_series import find_series
from wattsweep_workloads.commands.traffic_reader import TrafficReader

URL = "http://127.0.0.1:8000/metrics"
LADDER = Ladder([Setting(mhz) for mhz in CLOCKS_MHZ], Knob.CORE, CLOCKS_MHZ[-1])


def parsed(targets):
    return [LatencyTarget.parse(text) for text in targets]


class VirtualServing:
    """The page and the GPUs of a `Server`. All that a controller learns comes through these."""

    def __init__(self, server, targets=()):
        self.server, self.clock, self.targets = server, VirtualClock(), parsed(targets)
        self.changes = 0
        self._counter_j = 0.0
        series = find_series(server.page(), URL, None, (), [t.signal for t in self.targets])
        self.reader = TrafficReader(series, URL)

    def governor(self, **options):
        return Governor(LADDER, self.reader.series.signals, self.targets, **options)

    def tuner(self, budget_s=900, **options):
        return Tuner(LADDER, self.reader.series.signals, self.targets, budget_s=budget_s, **options)

    def steps(self, controller, duration_s=float("inf")):
        return follow_server(self.fetch, self.reader, self, controller, self.clock, duration_s)

    def tuned(self, headroom=0.25, **options):
        """What `tune` finds."""
        history = self.run(self.tuner(headroom=headroom, **options)).history
        model = ServerModel(history.reads, history.latencies)
        return Choice(model, LADDER, self.targets, headroom).finding()

    def plan(self, **options):
        values = {"simulate": "a100", "core": f"{CLOCKS_MHZ[0]}:max", "seed": 0, "metric_url": URL}
        return make_plan({**values, "slo": list(map(str, self.targets)), **options})

    def tune_into(self, out, budget_s):
        """All of `tune --attach` but its HTTP and its guard."""
        recorder = open_recorder("tune", out, None, always_stored=True)
        server = Attached(URL, self.fetch, self.reader, self.clock)
        resolved = resolve_server(self.plan(budget=budget_s), server, recorder)
        try_settings(server, resolved, nullcontext(self), recorder)

    def governed(self, duration_s, on_update=None, out=None):
        """All of `govern` but its HTTP and its guard."""
        plan = self.plan(duration=duration_s)
        recorder = open_recorder("govern", out, on_update, always_stored=False)
        server = Attached(URL, self.fetch, self.reader, self.clock)
        account = Governed(workload=server.name, source=Source.SIMULATED, per="token")
        keep_governing(
            server, resolve_server(plan, server, recorder), nullcontext(self), recorder, account
        )
        return account

    def run(self, controller, duration_s=float("inf")):
        for _ in self.steps(controller, duration_s):
            pass
        return controller

    def fetch(self):
        try:
            return self.server.advance(self.clock.now_s()).page()
        except ConnectionError as error:
            raise PageError(str(error)) from None

    def read(self):
        before_j, self._counter_j = self._counter_j, self.server.counter_j
        return GpuUse([self._counter_j - before_j], [Reading(utilization=float(self.server.busy))])

    def apply(self, setting):
        self.changes += 1
        self.server.set_clock(setting.core_mhz)
