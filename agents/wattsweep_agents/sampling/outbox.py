"""The samples of one GPU on their way to the run's folder, thinned out as a job grows old."""

import math

from wattsweep_agents.sampling.trace import Trace

# Both are a share of the job's age, so the folder grows with its logarithm until they are capped.
_SPACING_SHARE, _WIDEST_SPACING_S = 1e-3, 64.0
_BATCH_SHARE, _LONGEST_BATCH_S = 1e-2, 600.0
_NARROWEST_SPACING_S = 0.125


class SampleOutbox:
    """At an age of 0 it passes every sample on at once."""

    def __init__(self, now_s: float) -> None:
        self._new: list[Trace] = []
        self._held = Trace()
        self._stored_s = now_s

    def add(self, trace: Trace) -> None:
        self._new.append(trace)

    def take(self, now_s: float, job_age_s: float, *, last: bool) -> tuple[Trace, Trace]:
        """What is new since the last call, and what is to be stored now."""
        new, self._new = Trace.join(self._new or [Trace()]), []
        held = Trace(samples=Trace.join([self._held, new]).samples)
        if (spacing_s := job_age_s * _SPACING_SHARE) >= _NARROWEST_SPACING_S:
            spacing_s = min(2.0 ** math.floor(math.log2(spacing_s)), _WIDEST_SPACING_S)
            held = held.thinned(-math.inf, math.inf, spacing_s)
        if last or now_s - self._stored_s >= min(job_age_s * _BATCH_SHARE, _LONGEST_BATCH_S):
            self._held, self._stored_s = Trace(), now_s
            return new, held
        self._held = held
        return new, Trace()
