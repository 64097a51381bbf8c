"""The two ways to start a job on several nodes: by a launcher here, or on each node."""

import os
import signal
import sys
import threading
import time
from collections import deque
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import count

from wattsweep.engines.spanning.node import NodeLostError, RemoteNode
from wattsweep.engines.spanning.server import JobNews, Steps
from wattsweep_core.errors import WorkloadFailedError
from wattsweep_core.jobs import Execution, PhaseMark, ProgressEvent
from wattsweep_core.specs import CommandSpec, Output
from wattsweep_core.threads import side_by_side
from wattsweep_workloads.commands import Command
from wattsweep_workloads.commands.steps import ProgressLog
from wattsweep_workloads.commands.text import Tail

NODES_VARIABLE = "WATTSWEEP_NODES"

_MOST_CAPTURED = 1 << 22
_launch_numbers = count(1)


def rendezvous(nodes: Sequence[RemoteNode]) -> dict[str, str]:
    """What every node's part must know, besides its NODE_RANK."""
    return {
        "NNODES": str(len(nodes)),
        "MASTER_ADDR": nodes[0].address,
        "MASTER_PORT": str(nodes[0].ask("free_port")),
    }


class _RankZero:
    """Progress counts from one node only: the first that reports a step."""

    def __init__(self) -> None:
        self.launch = next(_launch_numbers)
        self._reporter: dict[str, RemoteNode] = {}

    def progress_in(self, news: JobNews, node: RemoteNode) -> list[Steps | PhaseMark]:
        """On our clock."""
        if news.launch != self.launch:
            return []
        if any(isinstance(item, Steps) for item in news.progress):
            self._reporter.setdefault("node", node)  # atomic, and each node has its own thread
        if self._reporter.get("node", node) is not node:
            return []
        return [item._replace(time_s=item.time_s - node.clock.lead_s) for item in news.progress]


class LaunchedOnce(Command):
    """A launcher such as srun. Its output comes here, and so do the steps of rank 0."""

    def __init__(self, spec: CommandSpec, nodes: Sequence[RemoteNode]) -> None:
        if spec.counts_steps:  # or srun would hold a progress bar back until its line ends
            spec = replace(spec, env={"SLURM_UNBUFFEREDIO": "1", **spec.env})
        super().__init__(spec, None)
        self._nodes = nodes
        self._uid = spec.account.uid if spec.account else os.geteuid()

    def launch(self) -> None:
        super().launch()
        if (path := self.step_file_path) is not None:
            rank_zero = _RankZero()
            for node in self._nodes:
                node.on_job = partial(self._take_in, rank_zero, node)
                node.tell("listen", rank_zero.launch, path, self._uid)

    def close(self) -> None:
        super().close()
        side_by_side([partial(_close_part, node) for node in self._nodes])

    def _take_in(self, rank_zero: _RankZero, node: RemoteNode, news: JobNews) -> None:
        for item in rank_zero.progress_in(news, node):
            if isinstance(item, Steps):
                self.add_steps(item.work, item.time_s)
            else:
                self.add_mark(item)


class LaunchedOnEach:
    """A UserCommand. It has ended once every node's part has, leaving out nodes that are lost.

    The parts of a job that does `real_work` outlive their agents, and one another's failures.
    """

    def __init__(
        self, spec: CommandSpec, gpus: Mapping[RemoteNode, Sequence[str]], *, real_work: bool
    ) -> None:
        self._spec, self._gpus, self._real_work = spec, gpus, real_work
        self._lock = threading.Lock()
        self._progress, self._output = ProgressLog(), Tail(_MOST_CAPTURED)
        self._notes: deque[str] = deque()
        self._told: set[str] = set()
        self._rank_zero = _RankZero()
        self._launched_s: float | None = None
        self._outcomes: dict[RemoteNode, Execution | WorkloadFailedError] = {}
        self._outcome: Execution | WorkloadFailedError | None = None

    def launch(self) -> None:
        nodes = list(self._gpus)
        common = {**rendezvous(nodes), **self._spec.env}
        side_by_side(
            [partial(self._prepare, node, rank, common) for rank, node in enumerate(nodes)]
        )
        with self._lock:
            self._rank_zero, self._outcomes, self._outcome = _RankZero(), {}, None
            self._launched_s = time.monotonic()
        for node in nodes:
            node.on_job = partial(self._take_in, node)
        side_by_side([partial(self._launch_part, node) for node in nodes])

    def poll(self) -> Execution | None:
        with self._lock:
            if self._outcome is None and self._launched_s is not None:
                self._outcome = self._judge(self._launched_s)
        if isinstance(self._outcome, WorkloadFailedError):
            raise self._outcome
        return self._outcome

    def take_progress(self) -> list[ProgressEvent]:
        if not (events := self._progress.take_progress()):
            self.poll()
        return events

    def take_marks(self) -> list[PhaseMark]:
        return self._progress.take_marks()

    def take_output(self) -> str:
        text = self._output.take()
        if self._spec.output is Output.CAPTURE or not text:
            return text
        stream = sys.stdout if self._spec.output is Output.INHERIT else sys.stderr
        with suppress(OSError, ValueError):  # its reader has gone
            print(text, end="", file=stream, flush=True)
        return ""

    def take_notes(self) -> list[str]:
        return [self._notes.popleft() for _ in range(len(self._notes))]

    def note_gpu_use(self, *, is_idle: bool) -> None:
        for node in self._gpus:
            node.job_is_idle = is_idle

    def process_ids(self) -> frozenset[int]:
        """Those on the first node."""
        with suppress(NodeLostError):
            return frozenset(next(iter(self._gpus)).ask("process_ids"))
        return frozenset()

    def send_signal(self, number: int, *, to_group: bool) -> None:
        """Ctrl-Z stops only us, as under srun. Calls overtake one another, and a stop that came
        after its SIGCONT would hold the job for good.
        """
        for node in self._gpus if number != signal.SIGSTOP else ():
            node.tell("send_signal", number, to_group)

    def close(self) -> None:
        for text in side_by_side([partial(_close_part, node) for node in self._gpus]):
            self._output.add(text)
        self._launched_s = None

    def _prepare(self, node: RemoteNode, rank: int, common: Mapping[str, str]) -> None:
        part = replace(
            self._spec,
            env={**common, "NODE_RANK": str(rank)},
            output=Output.CAPTURE,
            leave_running=self._real_work,
        )
        node.ask("prepare", part, node.site, self._gpus[node])

    def _launch_part(self, node: RemoteNode) -> None:
        with suppress(NodeLostError):  # the others have begun, and must be seen to their end
            node.ask("launch", self._rank_zero.launch)

    def _take_in(self, node: RemoteNode, news: JobNews) -> None:
        self._output.add(news.output)
        with self._lock:
            for text in news.notes:
                self._note(text)
            for item in self._rank_zero.progress_in(news, node):
                if isinstance(item, Steps):
                    self._progress.add(item.work, item.time_s)
                else:
                    self._progress.mark(item.name, item.time_s)
            is_new = news.launch == self._rank_zero.launch and node not in self._outcomes
            if news.outcome is not None and is_new:
                self._outcomes[node] = _on_our_clock(news.outcome, node)

    def _judge(self, launched_s: float) -> Execution | WorkloadFailedError | None:
        ended = list(self._outcomes.values())
        failure = next((own for own in ended if isinstance(own, WorkloadFailedError)), None)
        unended = [node for node in self._gpus if node not in self._outcomes]
        for node in unended if self._real_work else ():
            if node.lost:
                self._note(f"The job's part on {node.name} runs on unwatched, without its output.")
        if any(not node.lost for node in unended) and (self._real_work or not failure):
            if failure:
                self._note(f"{failure.cause.splitlines()[0]} Its other parts are left to finish.")
            return None
        if not ended:
            return WorkloadFailedError(
                "Every node was lost, so the job's end and its exit code are unknown.",
                "Look for it on its nodes before you start it again.",
            )
        spans_s = [own if isinstance(own, Execution) else own.ran_s for own in ended]
        starts_s, ends_s = zip(
            *(own or (launched_s, time.monotonic()) for own in spans_s), strict=True
        )
        if failure:
            failure.ran_s = min(starts_s), max(ends_s)
        return failure or Execution(min(starts_s), max(ends_s))

    def _note(self, text: str) -> None:
        if text not in self._told:
            self._told.add(text)
            self._notes.append(text)


def _on_our_clock(
    outcome: Execution | WorkloadFailedError, node: RemoteNode
) -> Execution | WorkloadFailedError:
    lead_s = node.clock.lead_s
    if isinstance(outcome, Execution):
        return Execution(outcome.start_s - lead_s, outcome.end_s - lead_s)
    failure = WorkloadFailedError(f"On {node.name}: {outcome.cause}", outcome.fix)
    failure.child_exit_code = outcome.child_exit_code
    failure.ran_s = outcome.ran_s and (outcome.ran_s[0] - lead_s, outcome.ran_s[1] - lead_s)
    return failure


def _close_part(node: RemoteNode) -> str:
    with suppress(NodeLostError):
        return str(node.ask("close_job"))
    return ""
