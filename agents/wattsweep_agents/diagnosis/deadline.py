"""After a driver fault a query can block for ever, and that is when a diagnosis is wanted."""

from collections.abc import Callable
from concurrent.futures import wait
from typing import TypeVar

from wattsweep_core.errors import DriverError
from wattsweep_core.threads import in_daemon_thread

T = TypeVar("T")


def within(limit_s: float, query: Callable[[], T]) -> T:
    """The query's result. If it is late it is abandoned, and DriverError is raised."""
    outcome = in_daemon_thread(query)
    if not wait([outcome], limit_s).done:
        raise DriverError(
            f"The NVIDIA driver did not answer within {limit_s:g} s.",
            "Look for Xid errors in `dmesg`. A hung driver usually needs a reboot.",
        )
    return outcome.result()
