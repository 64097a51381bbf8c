"""What a self-test found. docs/hardware.md describes the file."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path
from typing import Any

from wattsweep.selftests.redaction import redact
from wattsweep_core.errors import ExitCode
from wattsweep_core.plain import to_plain

FORMAT = "wattsweep-selftest"
FORMAT_VERSION = 1


class CheckStatus(StrEnum):
    PASSED = "passed"
    FAILED = "failed"
    SKIPPED = "skipped"  # it could not be run now, so nothing is known
    UNSUPPORTED = "unsupported"  # this board lacks what it checks


@dataclass(frozen=True)
class CheckResult:
    status: CheckStatus
    detail: str
    figures: Mapping[str, Any] = field(default_factory=dict)
    time_s: float = 0.0


def verdict(
    detail: str, figures: Mapping[str, Any], *requirements: tuple[object, str]
) -> CheckResult:
    """Each requirement is a condition, and the sentence that says that it does not hold."""
    unmet = [sentence for holds, sentence in requirements if not holds]
    status = CheckStatus.FAILED if unmet else CheckStatus.PASSED
    return CheckResult(status, " ".join([*unmet, detail]), figures)


@dataclass(frozen=True)
class GpuSelfTest:
    """`board` is the GPU's inventory, without what tells it from others of its model."""

    index: int
    board: Mapping[str, Any]
    checks: Mapping[str, CheckResult]


@dataclass(frozen=True)
class SelfTest:
    """`path` is the file that holds the rest."""

    path: Path
    versions: Mapping[str, str]
    set: bool
    time_s: float
    driver: CheckResult
    gpus: tuple[GpuSelfTest, ...]

    def results(self) -> Iterator[CheckResult]:
        yield self.driver
        for gpu in self.gpus:
            yield from gpu.checks.values()

    @property
    def exit_code(self) -> ExitCode:
        statuses = {result.status for result in self.results()}
        if CheckStatus.FAILED in statuses:
            return ExitCode.FAILED
        return ExitCode.PARTIAL if CheckStatus.SKIPPED in statuses else ExitCode.DONE

    def to_document(self) -> dict[str, Any]:
        """The contents of the file. Unlike the results, they name no host, user or path."""
        document = {"format": FORMAT, "format_version": FORMAT_VERSION, **to_plain(self)}
        del document["path"]
        checks = [check for gpu in document["gpus"] for check in gpu["checks"].values()]
        for check in (document["driver"], *checks):
            check["detail"] = redact(check["detail"])
        return document
