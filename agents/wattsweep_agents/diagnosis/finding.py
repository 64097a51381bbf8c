"""What a check finds, a driver that does not answer in time included."""

from collections.abc import Callable
from concurrent.futures import wait
from dataclasses import dataclass
from enum import StrEnum
from typing import TypeVar

from wattsweep_core.errors import DriverError, WattsweepError
from wattsweep_core.threads import in_daemon_thread


class Severity(StrEnum):
    OK = "ok"
    WARNING = "warning"  # some commands will not work, or will be less exact
    PROBLEM = "problem"  # something is broken, or nothing can be measured


@dataclass(frozen=True)
class Finding:
    """`check` is a stable name, such as "privilege". Whatever is not OK has a fix."""

    check: str
    severity: Severity
    detail: str
    fix: str = ""


def ok(check: str, detail: str) -> Finding:
    return Finding(check, Severity.OK, detail)


def warning(check: str, detail: str, fix: str) -> Finding:
    return Finding(check, Severity.WARNING, detail, fix)


def from_error(check: str, error: WattsweepError) -> Finding:
    return Finding(check, Severity.PROBLEM, error.cause, error.fix)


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
