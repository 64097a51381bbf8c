"""Shares a grid's points out among groups of GPUs, with defaults and work stealing."""

import heapq
import random
from collections import Counter, deque
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from wattsweep.coordination.schedule import Dropped, TrialRequest
from wattsweep.plans.fleet import GpuGroup
from wattsweep.plans.resolve import Pool, ResolvedPlan
from wattsweep_core.point import Point, Status
from wattsweep_core.setting import Setting


class Assignment(NamedTuple):
    """Groups that may take work from one another, and the requests that each starts with."""

    pool: Pool
    requests: dict[GpuGroup, list[TrialRequest]]


class MeasuredPoints:
    """The points that an earlier part of this run has measured."""

    def __init__(self, points: Iterable[Point] = ()) -> None:
        self._where: dict[tuple[str, Setting], set[tuple[str | None, str | None]]] = {}
        for point in points:
            if point.status is Status.OK:
                places = self._where.setdefault((point.workload, point.setting), set())
                places.add((point.gpu_model, point.gpu_uuid))

    def by(self, group: GpuGroup, request: TrialRequest) -> bool:
        return {(gpu.model, gpu.uuid) for gpu in group.gpus}.issubset(self._places(request))

    def on_model(self, model: str, request: TrialRequest, leaving_out: Collection[str]) -> bool:
        return any(m == model and uuid not in leaving_out for m, uuid in self._places(request))

    def _places(self, request: TrialRequest) -> Collection[tuple[str | None, str | None]]:
        return self._where.get((request.workload.name, request.setting), ())


def assign_points(resolved: ResolvedPlan, done: MeasuredPoints) -> Iterator[Assignment]:
    rng = random.Random(resolved.seed)
    for pool in resolved.pools:
        groups = pool.groups
        if resolved.plan.each_gpu or not any(grid.settings for grid in pool.grids.values()):
            for group in groups:
                requests = [o for o in _shuffled(resolved, pool, rng) if not done.by(group, o)]
                yield Assignment(pool, {group: requests})
        else:
            model = groups[0].gpus[0].model
            # GPUs of the same model under another site limit are a pool with points of its own.
            unlike = {u for p in resolved.pools if p is not pool for c in p.groups for u in c.uuids}
            shuffled = _shuffled(resolved, pool, rng)
            requests = [
                request for request in shuffled if not done.on_model(model, request, unlike)
            ]
            yield Assignment(pool, dict(zip(groups, _slices(requests, len(groups)), strict=True)))


def _slices(requests: list[TrialRequest], count: int) -> Sequence[list[TrialRequest]]:
    """Whole slices, since each change of workload costs a start and a default."""
    starts = [-(-len(requests) * position // count) for position in range(count + 1)]
    return [requests[starts[position] : starts[position + 1]] for position in range(count)]


def _shuffled(resolved: ResolvedPlan, pool: Pool, rng: random.Random) -> Iterator[TrialRequest]:
    """A workload's settings stay together, so that its job is started once."""
    for workload in rng.sample(resolved.workloads, len(resolved.workloads)):
        grid = pool.grids[workload.name]
        if not grid.settings:
            yield TrialRequest(workload, grid.default, True)
        for setting in rng.sample(grid.settings, len(grid.settings)):
            yield TrialRequest(workload, setting, False)


# A workload that has run nowhere, and has failed on this many groups, is itself at fault.
_GROUPS_TO_BLAME_THE_WORKLOAD = 3


@dataclass(eq=False, slots=True)
class DefaultState:
    """One group's record of one workload's default."""

    measured: bool
    setbacks_in_a_row: int = 0
    points_since: int = 0
    time_since_s: float = 0.0
    fails: bool = False
    unfit: str | None = None  # why no GPU of this kind can run the workload


@dataclass(eq=False, slots=True)
class WorkQueue:
    group: GpuGroup
    pool: Pool
    requests: deque[TrialRequest]
    peers: "StealingGroup"
    defaults: dict[str, DefaultState] = field(default_factory=dict)

    def default_request(self, request: TrialRequest) -> TrialRequest:
        return TrialRequest(request.workload, self.pool.grids[request.workload.name].default, True)

    def serves_others(self, request: TrialRequest) -> bool:
        """Whether it is a default that is only there for this group's other points."""
        return request.is_default and bool(self.pool.grids[request.workload.name].settings)

    def cannot_run(self, workload: str) -> bool:
        default = self.defaults.get(workload)
        return default is not None and (default.fails or default.unfit is not None)

    def remove_requests(self, workload: str) -> list[TrialRequest]:
        removed = [request for request in self.requests if request.workload.name == workload]
        self.requests = deque(
            request for request in self.requests if request.workload.name != workload
        )
        return removed


class StealingGroup:
    """Queues that share work. A heap is corrected only when it is looked at."""

    def __init__(self) -> None:
        self.queues: dict[int, WorkQueue] = {}
        self.proven: set[str] = set()  # the workloads that have run at some queue
        self.failures: Counter[str] = Counter()  # at how many queues each has failed
        # One for each workload that queues end with, and under None one of all queues.
        self._heaps: dict[str | None, list[tuple[int, int]]] = {}

    def note_new_end(self, queue: WorkQueue) -> None:
        """After requests were added to its end, or taken from there."""
        self.queues[queue.group.number] = queue
        for key in (None, queue.requests[-1].workload.name) if queue.requests else ():
            entry = (-len(queue.requests), queue.group.number)
            heapq.heappush(self._heaps.setdefault(key, []), entry)

    def longest_queue(self, ending_with: str | None = None) -> WorkQueue | None:
        heap = self._heaps.get(ending_with, [])
        while heap:
            noted, number = heap[0]
            requests = self.queues[number].requests if number in self.queues else deque()
            if not requests or ending_with not in (None, requests[-1].workload.name):
                heapq.heappop(heap)
            elif len(requests) == -noted:
                return self.queues[number]
            else:
                heapq.heapreplace(heap, (-len(requests), number))
        return None

    def least_loaded(self, workload: str | None = None) -> WorkQueue | None:
        """The queue with the least to do, of those at which the workload may yet run."""
        queues = list(self.queues.values())
        if workload is not None:
            if (
                workload not in self.proven
                and self.failures[workload] >= _GROUPS_TO_BLAME_THE_WORKLOAD
            ):
                return None
            queues = [queue for queue in queues if not queue.cannot_run(workload)]
        return min(queues, key=lambda queue: len(queue.requests), default=None)


# The default is measured again after this much, so that slow drift does not pass for a saving.
_RECHECK_AFTER_S = 120.0
_RECHECK_AFTER_POINTS = 6
# After this many, the default shows whether the settings are at fault or the GPU is.
_SETBACKS_TO_DOUBT = 2
_FAILS_AT_DEFAULT = "The workload fails at the default setting."


class GridSchedule:
    """A SharingSchedule. Each group measures its own default of every workload that it touches."""

    def __init__(
        self,
        resolved: ResolvedPlan,
        *,
        rounds: int = 1,
        with_default: bool = True,
        done: MeasuredPoints | None = None,
    ) -> None:
        self._with_default = with_default
        self._done = done or MeasuredPoints()
        self._queues: dict[GpuGroup, WorkQueue] = {}
        self._dropped: list[Dropped] = []
        self._has_moved_work = False
        # Virtual time has no idle GPUs, and taking work would make a seed's result depend on luck.
        self._takes_work = not resolved.virtual_time
        self._rechecks = resolved.plan.replay is None
        for assignment in assign_points(resolved, self._done):
            peers = StealingGroup()
            for group, requests in assignment.requests.items():
                self._queues[group] = WorkQueue(
                    group, assignment.pool, deque(requests * rounds), peers
                )
                peers.note_new_end(self._queues[group])
        self.trials_left = sum(1 for group in self._queues for _ in self.preview(group))

    def preview(self, group: GpuGroup) -> Iterator[TrialRequest]:
        """What the group would measure, leaving out repeats of the default and work taken over."""
        queue = self._queues[group]
        current = None
        for request in queue.requests:
            if request.workload is not current and self._lacks_default(queue, request):
                yield queue.default_request(request)
            current = request.workload
            yield request

    def ask(self, group: GpuGroup) -> TrialRequest | None:
        queue = self._queues[group]
        while queue.requests or self._take_work(queue):
            request = queue.requests[0]
            if (default := queue.defaults.get(request.workload.name)) is None:
                default = DefaultState(measured=not self._lacks_default(queue, request))
                queue.defaults[request.workload.name] = default
                self._count_off(not default.measured)
            if default.unfit is not None:
                self._drop(queue, queue.requests.popleft(), Status.SKIPPED, default.unfit)
            elif default.fails:
                requests = queue.remove_requests(request.workload.name)
                receiver = queue.peers.least_loaded(request.workload.name)
                self._hand_over(queue, requests, receiver, Status.SKIPPED, _FAILS_AT_DEFAULT)
            elif not default.measured or self._is_stale(default):
                return queue.default_request(request)
            else:
                self._count_off(1)
                return queue.requests.popleft()
        return None

    def tell(self, group: GpuGroup, request: TrialRequest, points: Sequence[Point]) -> None:
        queue, point = self._queues[group], points[0]
        default = queue.defaults[request.workload.name]
        if point.status is Status.OK:
            default.setbacks_in_a_row = 0
            queue.peers.proven.add(request.workload.name)
        if point.status is Status.SKIPPED:
            default.unfit = point.reason or ""
        elif not request.is_default:
            default.points_since += 1
            default.time_since_s += point.gpu_time_s or 0.0
        elif point.status is Status.OK or default.measured:
            default.measured, default.points_since, default.time_since_s = True, 0, 0.0
        else:
            default.fails = True
            queue.peers.failures[request.workload.name] += 1

    def defer(self, group: GpuGroup, request: TrialRequest) -> None:
        queue = self._queues[group]
        if queue.serves_others(request):
            return  # it is asked for again, since it is still lacking
        self.trials_left += 1
        queue.requests.append(request)
        queue.peers.note_new_end(queue)
        self._has_moved_work = True
        default = queue.defaults[request.workload.name]
        default.setbacks_in_a_row += 1
        if default.setbacks_in_a_row >= _SETBACKS_TO_DOUBT and not request.is_default:
            default.measured = not self._with_default

    def retire(self, group: GpuGroup, unfinished: TrialRequest | None, reason: str) -> None:
        queue = self._queues[group]
        del queue.peers.queues[group.number]
        if unfinished and not queue.serves_others(unfinished):
            queue.requests.appendleft(unfinished)
            self.trials_left += 1
        requests, queue.requests = queue.requests, deque()
        self._hand_over(queue, requests, queue.peers.least_loaded(), Status.FAILED, reason)

    def has_moved_work(self) -> bool:
        moved, self._has_moved_work = self._has_moved_work, False
        return moved

    def take_dropped(self) -> Sequence[Dropped]:
        dropped, self._dropped = self._dropped, []
        return dropped

    def _lacks_default(self, queue: WorkQueue, request: TrialRequest) -> bool:
        if request.is_default or not self._with_default:
            return False
        return not self._done.by(queue.group, queue.default_request(request))

    def _count_off(self, trials: int) -> None:
        self.trials_left = max(self.trials_left - trials, 0)

    def _drop(self, queue: WorkQueue, request: TrialRequest, status: Status, reason: str) -> None:
        self._count_off(1)
        self._dropped.append(Dropped(queue.group, request, status, reason))

    def _hand_over(
        self,
        queue: WorkQueue,
        requests: Sequence[TrialRequest],
        receiver: WorkQueue | None,
        status: Status,
        reason: str,
    ) -> None:
        """Without a receiver, the requests are dropped with that status and reason."""
        if receiver is None:
            for request in requests:
                self._drop(queue, request, status, reason)
        else:
            receiver.requests.extend(requests)
            receiver.peers.note_new_end(receiver)
            self._has_moved_work = True

    def _is_stale(self, default: DefaultState) -> bool:
        return (
            self._rechecks
            and default.time_since_s >= _RECHECK_AFTER_S
            and default.points_since >= _RECHECK_AFTER_POINTS
        )

    def _take_work(self, queue: WorkQueue) -> bool:
        """Half of a peer's queue: the one that gives the most, less the default that it needs."""
        if not self._takes_work:
            return False
        peers = filter(None, map(queue.peers.longest_queue, (*queue.defaults, None)))
        peer = max(peers, key=lambda peer: _takeable(queue, peer), default=None)
        if peer is None or not (count := _takeable(queue, peer) // 2):
            return False
        self.trials_left += peer.requests[-1].workload.name not in queue.defaults
        queue.requests.extendleft(peer.requests.pop() for _ in range(count))
        queue.peers.note_new_end(queue)
        queue.peers.note_new_end(peer)
        return True


def _takeable(queue: WorkQueue, peer: WorkQueue) -> int:
    """The trials that the two would share, with the peer's present one and less a new default."""
    workload = peer.requests[-1].workload.name
    return 0 if queue.cannot_run(workload) else len(peer.requests) + (workload in queue.defaults)
