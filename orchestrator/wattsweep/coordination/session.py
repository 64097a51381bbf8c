"""A run's hold on its agents: their start, their leases, and their release whatever happens."""

import math
import shlex
import sys
import threading
import time
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from types import TracebackType
from typing import Self

from wattsweep.engines.engine import Engine, open_engine
from wattsweep.plans.resolve import Pool, ResolvedPlan
from wattsweep.updates import Note, OnUpdate, ignore_update
from wattsweep_agents.messages import Acquire, Finished, Inspect, Noted, Printed, Release, Request
from wattsweep_core.errors import GpuError, NoPermissionError, RestoreError, WattsweepError
from wattsweep_core.setting import Setting
from wattsweep_core.specs import ServerSpec

_RENEWALS_PER_LEASE = 5
_LONGEST_RENEWAL_PERIOD_S = 5.0
_SHORTEST_PATIENCE_S = 8.0
_RELEASE_TIMEOUT_S = 40.0
_POLL_S = 0.2


class Session:
    """Inside the `with` block every agent is ready, and every check has passed."""

    def __init__(
        self, resolved: ResolvedPlan, engine: Engine | str, tell: OnUpdate = ignore_update
    ) -> None:
        self._resolved, self._tell = resolved, tell
        plan = resolved.plan
        grids = [grid for pool in resolved.pools for grid in pool.grids.values()]
        self.changes_gpus = any(grid.settings or grid.default.knobs for grid in grids)
        self._attached = attached = isinstance(resolved.workloads[0], ServerSpec)
        self.must_be_free = self.changes_gpus and not (plan.force or attached)
        program = (
            "wattsweep" if sys.argv[0].endswith(("__main__.py", "-c")) else Path(sys.argv[0]).name
        )
        self._acquire = Acquire(shlex.join([program, *sys.argv[1:]])[:200], plan.lease)
        # What gets an agent that lost its lease, or a new one in its place, ready again.
        self.revival: Request = self._acquire if self.changes_gpus else Inspect((), False)
        self.busy: set[str] = set()  # agents with a request under way
        self.unrestored: list[RestoreError] = []
        # On a cluster, the GPUs that failed a check, while other groups can do the work.
        self.left_out: dict[str, WattsweepError] = {}
        self._given_up: set[str] = set()
        self.notes: dict[str, None] = {}  # from the agents, each once
        self._started = False
        self._ended = threading.Event()
        self.engine = open_engine(plan.engine or engine) if isinstance(engine, str) else engine

    def __enter__(self) -> Self:
        try:
            self._begin()
        except BaseException:
            self._end()
            raise
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        self._end()

    def _begin(self) -> None:
        resolved = self._resolved
        self.engine.start(resolved.gpu_specs)
        self._started = True
        threading.Thread(target=self._renew, name="leases", daemon=True).start()
        if self.changes_gpus:
            self._require({gpu_spec.info.uuid: self._acquire for gpu_spec in resolved.gpu_specs})
        # One of each kind is enough to show that the kind can run.
        kinds = tuple(
            {(type(s), bool(getattr(s, "file_text", None))): s for s in resolved.workloads}.values()
        )
        leaders = {group.uuids[0] for group in resolved.groups}
        self._require(
            {
                gpu_spec.info.uuid: Inspect(
                    kinds if gpu_spec.info.uuid in leaders else (),
                    self.must_be_free,
                    finds_tenants=not self._attached,
                )
                for gpu_spec in resolved.gpu_specs
            }
        )
        # Only once no GPU has an objection is any of them touched.
        preflights: dict[str, Request] = {}
        for pool in resolved.pools if self.changes_gpus else ():
            preflight = Inspect((), False, _one_for_each_set_of_knobs(pool))
            preflights |= {uuid: preflight for group in pool.groups for uuid in group.uuids}
        self._require(preflights)

    def give_up(self, gpu_uuids: Collection[str]) -> None:
        """These agents are lost, and their leases have ended. Nothing waits for them any more."""
        self._given_up.update(gpu_uuids)
        self.busy.difference_update(gpu_uuids)

    def _require(self, requests: Mapping[str, Request]) -> None:
        groups = self._resolved.groups
        usable = {u for g in groups if self.left_out.keys().isdisjoint(g.uuids) for u in g.uuids}
        self._ask({uuid: request for uuid, request in requests.items() if uuid in usable})
        for uuid, error in self._drain(math.inf):
            is_one_gpus = isinstance(error, GpuError) and not isinstance(error, RestoreError)
            if not (is_one_gpus and self._resolved.plan.uses_cluster):
                raise error
            self.left_out[uuid] = self._for_a_cluster(uuid, error)
        if all(self.left_out.keys() & set(group.uuids) for group in groups):
            raise next(iter(self.left_out.values()))

    def _for_a_cluster(self, uuid: str, error: WattsweepError) -> WattsweepError:
        """Its own advice, such as sudo, would be taken for this machine."""
        if type(error) is not NoPermissionError:
            return error
        node = next(s.info.node for s in self._resolved.gpu_specs if s.info.uuid == uuid)
        fix = (
            f"{error.fix} On a cluster it is the node that needs the privilege: run `wattsweep "
            "agent` there as root, or `wattsweep daemon`. `sweep --observe` needs none."
        )
        return NoPermissionError(f"On {node}: {error.cause}", fix)

    def _ask(self, requests: Mapping[str, Request]) -> None:
        for uuid, request in requests.items():
            self.busy.add(uuid)
            self.engine.submit((uuid,), request)

    def _drain(self, timeout_s: float) -> list[tuple[str, WattsweepError]]:
        """Wait for every request under way, and return their errors, each with its agent."""
        errors = []
        deadline_s = time.monotonic() + timeout_s
        while self.busy and time.monotonic() < deadline_s:
            if isinstance(event := self.engine.next_event(_POLL_S), Finished):
                self.busy.discard(event.gpu_uuid)
                if event.error:
                    errors.append((event.gpu_uuid, event.error))
                if event.note:
                    self.notes[event.note] = None
            elif isinstance(event, Noted | Printed):
                with suppress(Exception):  # no watcher may cut a release short
                    self._tell(Note(event.text) if isinstance(event, Noted) else event)
        return errors

    def _renew(self) -> None:
        lease_s = self._resolved.plan.lease
        period_s = min(lease_s / _RENEWALS_PER_LEASE, _LONGEST_RENEWAL_PERIOD_S)
        # An agent is given up only once its lease must have run out.
        patience = math.ceil(max(1.2 * lease_s, _SHORTEST_PATIENCE_S) / period_s)
        while not self._ended.wait(period_s):
            self.engine.renew(patience)

    def _end(self) -> None:
        """If this is cut short too, the leases run out and the guards do the same."""
        errors: Iterable[WattsweepError] = ()
        try:
            with suppress(WattsweepError):
                errors = self._release() if self._started else ()
        finally:
            self._ended.set()
            self.engine.close()
        self.unrestored += [error for error in errors if isinstance(error, RestoreError)]
        if self.unrestored:
            causes = dict.fromkeys(failure.cause for failure in self.unrestored)
            raise RestoreError(" ".join(causes), self.unrestored[0].fix)

    def _release(self) -> list[WattsweepError]:
        self.engine.cancel()
        errors = self._drain(_RELEASE_TIMEOUT_S / 8)
        uuids = (gpu_spec.info.uuid for gpu_spec in self._resolved.gpu_specs)
        self._ask({uuid: Release() for uuid in uuids if uuid not in self._given_up})
        grace_s = max(getattr(spec, "grace_s", None) or 0.0 for spec in self._resolved.workloads)
        return [error for _, error in errors + self._drain(_RELEASE_TIMEOUT_S + grace_s)]


def _one_for_each_set_of_knobs(pool: Pool) -> tuple[Setting, ...]:
    """The lowest: the highest may be what the GPU has already, and then no setter is called."""
    grid = next(iter(pool.grids.values()))
    return tuple({setting.knobs: setting for setting in reversed(grid.settings)}.values())
