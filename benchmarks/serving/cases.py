"""The servers, traffic and targets, and how a run of the test server is judged."""

from itertools import product
from typing import NamedTuple

from tests.support.llm_server import TABLES, Traffic
from tests.support.virtual_serving import parsed

HOUR_S = 3600
SHARES = {"conv": 0.25, "code": 0.1}  # of each trace; twice as much overloads the smallest server
# Each is the lowest of vLLM's bucket edges that the default mostly keeps on every table.
_FIRST_TOKEN_P99 = {"conv": "2.5s", "code": "10s"}
GOALS = ("+10%", "+25%", "fixed")
_FIGURES = (("ttft", "mean"), ("ttft", "p99"), ("itl", "mean"), ("itl", "p90"))


class Load(NamedTuple):
    table: str
    trace: str
    seed: int

    @property
    def traffic(self):
        return Traffic(self.trace, SHARES[self.trace], self.seed)

    def targets(self, goal):
        if goal == "fixed":
            return f"ttft:p99={_FIRST_TOKEN_P99[self.trace]}", "itl:p90=200ms"
        return f"ttft:mean={goal}", f"itl:mean={goal}"


def loads(seeds):
    return [Load(*parts) for parts in product(TABLES, SHARES, seeds)]


class Outcome(NamedTuple):
    """From the server's own log of every request, not from its page."""

    energy_j: float
    latencies_s: dict

    @classmethod
    def of(cls, truth):
        return cls(truth.energy_j, {figure: truth.latency_s(*figure) for figure in _FIGURES})

    def saving(self, default):
        return 1 - self.energy_j / default.energy_j

    def missed(self, targets, default):
        def limit_s(target):
            default_s = default.latencies_s[target.signal, target.stat]
            return default_s * (1 + target.most) if target.relative else target.most

        return {t for t in parsed(targets) if self.latencies_s[t.signal, t.stat] > limit_s(t)}

    def meets(self, targets, default):
        """Every target that the default meets."""
        return self.missed(targets, default) <= default.missed(targets, default)
