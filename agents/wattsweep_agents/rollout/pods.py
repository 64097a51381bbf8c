"""Does for pods what the prolog and epilog do for Slurm's jobs, by watching the kubelet."""

import math
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from wattsweep_agents.backends import hardware
from wattsweep_agents.daemon.log import DaemonEvent, Happened, OnEvent
from wattsweep_agents.owners.finder import KUBELET_SOCKET
from wattsweep_agents.owners.kubelet import Kubelet
from wattsweep_agents.owners.owner import Owner
from wattsweep_agents.rollout import jobs
from wattsweep_agents.rollout.jobs import reporting
from wattsweep_agents.rollout.ledger import write_ended_jobs
from wattsweep_agents.rollout.pod_api import SERVICE_ACCOUNT, Pod, PodApi
from wattsweep_agents.rollout.policy import Job
from wattsweep_agents.rollout.records import JobRecord, list_records
from wattsweep_core.ledger import Outcome
from wattsweep_core.threads import in_background

_PERIOD_S = 2.0
_REREAD_S = 30.0  # a pod may be annotated, or replaced by one of the same name
_OUTCOME_WAIT_S = 30.0  # the API hears of a pod's end after the kubelet
_LATEST_START_S = 60.0  # a pod that is first seen later has done some of its work unrecorded


@dataclass
class _Listed:
    """A pod that the kubelet lists with GPUs."""

    pod: Pod | None = None
    read_s: float = -math.inf


@dataclass
class _Started:
    owner: Owner
    job: Job
    uuids: tuple[str, ...]
    is_from_start: bool


class PodFollower:
    def __init__(
        self,
        node: str | None,
        kubelet_socket: Path | None,
        service_account: Path | None,
        log: OnEvent,
    ) -> None:
        self._kubelet = Kubelet(kubelet_socket or KUBELET_SOCKET)
        self._api = PodApi(service_account or SERVICE_ACCOUNT)
        self._node = node or socket.gethostname()
        self._log = log
        self._layouts = [hardware.read_layout(gpu.uuid) for gpu in hardware.discover()]
        self._listed: dict[Owner, _Listed] = {}
        self._started: dict[str, _Started] = {}  # by holder
        self._ended: list[tuple[_Started, JobRecord, float]] = []
        self._problems: set[str] = set()
        self._earlier_problems: set[str] = set()
        self._cut_short: set[str] = set()  # the holders of which a part is recorded already

    @contextmanager
    def running(self) -> Iterator[None]:
        """No profile outlasts it, since nothing else would end that."""

        def follow(stop: threading.Event) -> None:
            while True:
                try:
                    self.look(time.monotonic())
                except Exception as error:  # without this thread, no profile would ever end
                    self._problem(f"Following the pods failed: {error!r}.")
                if stop.wait(_PERIOD_S):
                    return

        with reporting(self._problem):
            self._end_all()  # after a kill
        try:
            with in_background(follow, "pods"):
                yield
        finally:
            with reporting(self._problem):
                self._end_all()

    def look(self, now_s: float) -> None:
        """While the kubelet does not answer, all stays as it is."""
        self._earlier_problems, self._problems = self._problems, set()
        with reporting(self._problem):
            wanted = self._running_pods(now_s)
            for holder, started in list(self._started.items()):
                if (own := wanted.get(holder)) is None or not _is_same(own, started):
                    self._end(started, now_s, is_cut_short=own is not None)
            # Whatever an earlier revert could not end.
            for holder in _pod_holders() - self._started.keys():
                jobs.revert_job(holder, self._problem)
            for holder in wanted.keys() - self._started.keys():
                with reporting(self._problem):
                    self._start(wanted[holder])
        with reporting(self._problem):
            self._record_outcomes(now_s)

    def _running_pods(self, now_s: float) -> dict[str, _Started]:
        """Those that have GPUs whole and alone."""
        given = self._kubelet.allocations(self._layouts, frozenset())
        owners = {owner for weights in given.weights.values() for owner in weights}
        self._listed = {owner: self._listed.get(owner, _Listed()) for owner in owners}
        is_changed = any(each.read_s == -math.inf for each in self._listed.values())
        with reporting(self._problem):
            for owner, listed in self._listed.items():
                if is_changed or now_s > listed.read_s + _REREAD_S:
                    listed.pod = self._api.get(owner.pod_namespace, owner.pod_name)
                    listed.read_s = now_s
        # Some kubelets go on listing a pod that has finished.
        live = {o: each.pod for o, each in self._listed.items() if not _has_finished(each.pod)}
        wanted = {}
        for owner, pod in live.items():
            uuids = tuple(
                uuid
                for uuid, weights in sorted(given.weights.items())
                if uuid not in given.parts and weights.keys() & live.keys() == {owner}
            )
            if pod and uuids:
                is_new = pod.started_s is None or time.time() < pod.started_s + _LATEST_START_S
                wanted[pod.job.holder] = _Started(owner, pod.job, uuids, is_new)
        return wanted

    def _start(self, started: _Started) -> None:
        holder = started.job.holder
        if holder in self._cut_short:
            self._cut_short.remove(holder)
            started.is_from_start = False
        self._started[holder] = started  # also if it fails, so that it is not tried every round
        for row in jobs.start_job(started.job, started.uuids, self._node, self._problem):
            if row.applied:
                message = f"{holder} has the profile {row.profile}."
                self._log(DaemonEvent(Happened.APPLIED, message, row.gpu_uuid))

    def _end(self, started: _Started, now_s: float, *, is_cut_short: bool) -> None:
        holder = started.job.holder
        del self._started[holder]
        had_profile = holder in _pod_holders()
        for record in jobs.end_job(holder, self._problem):
            self._ended.append((started, record, now_s + _OUTCOME_WAIT_S))
        if is_cut_short:
            self._cut_short.add(holder)
            started.is_from_start = False
        if had_profile and holder not in _pod_holders():
            self._log(DaemonEvent(Happened.RELEASED, f"The profile of {holder} has ended."))

    def _record_outcomes(self, now_s: float) -> None:
        for entry in list(self._ended):
            started, record, deadline_s = entry
            outcome = None if started.is_from_start else Outcome.PARTIAL
            with reporting(self._problem):
                outcome = outcome or self._outcome(started)
            if outcome or now_s > deadline_s:
                jobs.finalise(record, outcome or Outcome.UNKNOWN)
                self._ended.remove(entry)
        write_ended_jobs()

    def _outcome(self, started: _Started) -> Outcome | None:
        pod = self._api.get(started.owner.pod_namespace, started.owner.pod_name)
        return pod.outcome if pod and pod.job.holder == started.job.holder else Outcome.UNKNOWN

    def _end_all(self) -> None:
        """A record that a killed daemon left gets no time or energy, since its end was not seen."""
        for holder in _pod_holders() - self._started.keys():
            jobs.revert_job(holder, self._problem)
        for holder in self._started:
            jobs.end_job(holder, self._problem)
        for record in list_records():
            if record.holder.startswith(jobs.POD_HOLDER) and not record.is_final:
                self._cut_short.add(record.holder)
                jobs.finalise(record, Outcome.PARTIAL)
        write_ended_jobs()

    def _problem(self, message: str) -> None:
        """It is logged when it begins, not at every round."""
        if message not in self._earlier_problems | self._problems:
            self._log(DaemonEvent(Happened.FAILED, message))
        self._problems.add(message)


def _pod_holders() -> set[str]:
    return {holder for holder, _ in jobs.job_holds() if holder.startswith(jobs.POD_HOLDER)}


def _has_finished(pod: Pod | None) -> bool:
    return pod is not None and pod.outcome is not None


def _is_same(one: _Started, other: _Started) -> bool:
    return (one.job, one.uuids) == (other.job, other.uuids)
