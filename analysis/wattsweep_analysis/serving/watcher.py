"""The controller that changes nothing."""

from wattsweep_analysis.serving.history import History, Observation
from wattsweep_core.setting import DEFAULT

_QUEUED_SHARE = 0.9
_FULL_UTILIZATION = 0.9
_STRETCHES = 4
_STEADY = 0.3


class Watcher:
    setting = turn_setting = DEFAULT
    is_done = False

    def __init__(self) -> None:
        self.history = History(())

    def tell(self, seen: Observation) -> None:
        self.history.add(seen._replace(traffic=seen.traffic._replace(latencies={})), 0.0, 0.0, 1.0)

    def lose_sight(self, duration_s: float, energy_j: float) -> None:
        pass

    def saw_saturation(self, has_queue: bool, utilization: float | None) -> bool:
        """Whether the GPUs set the pace, and not the clients. Then slowdown shows in the work."""
        reads = self.history.reads
        if has_queue:
            return bool(reads.duration_s @ (reads.waiting > 0) > _QUEUED_SHARE * reads.edges_s[-1])
        if utilization is not None and utilization < _FULL_UTILIZATION:
            return False
        # A server that batches is fully utilised long before it is saturated, but not steady.
        rises = reads.work > 0
        times_s, totals = reads.edges_s[1:][rises], reads.work[rises].cumsum()
        if len(times_s) <= 2 * _STRETCHES:
            return bool(rises.any())
        ends = [(len(times_s) - 1) * n // _STRETCHES for n in range(_STRETCHES + 1)]
        rates = (totals[ends[1:]] - totals[ends[:-1]]) / (times_s[ends[1:]] - times_s[ends[:-1]])
        return bool(rates.max() - rates.min() < _STEADY * rates.mean())
