"""Finds the GPUs of a group that the job leaves idle, so that they stay at their default."""

from collections.abc import Sequence, Set

from wattsweep_agents.tenants import Processes

# Utilisation lags by a second, and the ranks of a job do not all begin at once.
_IDLE_AFTER_S = 3.0
_LONGEST_ROUND_S = 1.0


class IdleGpus:
    """A GPU is idle if it has done nothing in all the time that another has worked for a while.
    One that has worked once is the job's for good.
    """

    def __init__(self, idle_residents: Sequence[Set[int]]) -> None:
        self._residents = idle_residents
        self._has_worked = [False] * len(idle_residents)
        self._worked_s = 0.0
        self._seen_s: float | None = None

    def observe(self, listings: Sequence[Processes], now_s: float) -> None:
        works = [
            listing.is_loaded or bool(listing.at_work(residents))
            for listing, residents in zip(listings, self._residents, strict=True)
        ]
        if any(works) and self._seen_s is not None:
            self._worked_s += min(now_s - self._seen_s, _LONGEST_ROUND_S)
        self._seen_s = now_s
        self._has_worked = [was or now for was, now in zip(self._has_worked, works, strict=True)]

    def is_idle(self, position: int) -> bool:
        return self._worked_s >= _IDLE_AFTER_S and not self._has_worked[position]

    def has_never_worked(self, position: int) -> bool:
        """While another has. It is enough once the job has made steps, which take all its GPUs."""
        return any(self._has_worked) and not self._has_worked[position]
