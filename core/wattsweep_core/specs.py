"""Workloads as plain data, which can travel to an agent."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum

from wattsweep_core.account import Account


@dataclass(frozen=True)
class KernelSpec:
    """A workload from the catalogue, the user's own file, or a replayed table."""

    name: str  # as it appears in results, parameters included: "gemm:dtype=fp16,n=8192"
    file_text: str | None = field(default=None, repr=False)  # the user's file travels with it
    account: Account | None = None


class Output(StrEnum):
    """Where a command's output goes."""

    CAPTURE = "capture"  # handed to the coordinator, with no standard input
    INHERIT = "inherit"  # the caller's own three streams
    STDERR = "stderr"  # the same, but standard output joins standard error


@dataclass(frozen=True)
class CommandSpec:
    """The user's command, with the environment and directory that it was typed in."""

    name: str
    argv: tuple[str, ...]
    cwd: str
    env: Mapping[str, str] = field(repr=False, hash=False)
    account: Account | None = None
    timeout_s: float | None = None
    output: Output = Output.CAPTURE
    counts_steps: bool = False  # listen for wattsweep.step()
    step_pattern: str | None = None  # or count the output lines that match
    runs_once: bool = False  # it does the user's real work, so it is never launched again
    grace_s: float = 2.0  # from SIGTERM to SIGKILL, when it has to be ended
    leave_running: bool = False  # it lives on if wattsweep is killed
    nodes: int = 1  # how many of the job's nodes are measured


@dataclass(frozen=True)
class ServerSpec:
    """A server that is already running, and the Prometheus counter of its work."""

    name: str
    metric_url: str
    metric: str  # a counter's name, with optional {label="value"} matchers
    token_file: str | None = None
    ca_file: str | None = None


WorkloadSpec = KernelSpec | CommandSpec | ServerSpec
