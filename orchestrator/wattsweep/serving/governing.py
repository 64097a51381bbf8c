"""`govern`: runs the governor for as long as it is wanted, and keeps its account."""

import math
import time
import traceback
from contextlib import AbstractContextManager, suppress

from wattsweep.coordination.recorder import Recorder
from wattsweep.plans.resolve import ResolvedPlan
from wattsweep.serving.account import Governed
from wattsweep.serving.attach import Attached
from wattsweep.serving.loop import Gpus, Step
from wattsweep.serving.server_plan import ladders
from wattsweep.serving.visit import Visit, visiting
from wattsweep_analysis.serving.governor import Governor
from wattsweep_analysis.serving.status import State
from wattsweep_core.errors import NotSupportedError, WattsweepError
from wattsweep_core.point import Phase
from wattsweep_core.quantities import quantity, rough_duration
from wattsweep_core.setting import DEFAULT, Setting

_ROWS_EVERY_S = 900.0
_SAVING_EVERY_S = 8.0
_LONG_IDLE_S = 300.0
_SETTLED_S = 600.0
_REPEAT_AFTER_S = 3600.0


def keep_governing(
    server: Attached,
    resolved: ResolvedPlan,
    gpus: AbstractContextManager[Gpus],
    recorder: Recorder,
    account: Governed,
    start: Setting | None = None,
) -> None:
    """Until the plan's time is up, or Ctrl-C. `account` is kept up to date."""
    plan, offered = resolved.plan, ladders(resolved, recorder)
    with visiting(server, resolved, gpus, recorder, Phase.HOLD) as visit:
        recorder.note(f"Governing {server.name} within {' and '.join(plan.slo)}.")
        recorder.outlives_faults = True
        for ladder in offered:
            signals = server.reader.series.signals
            governor = Governor(
                ladder, signals, plan.targets, holdout=plan.holdout, start=start, seed=resolved.seed
            )
            try:
                with suppress(KeyboardInterrupt):
                    _Bookkeeper(visit, governor, account).run(plan.duration or math.inf)
                break
            except NotSupportedError as error:
                if ladder is offered[-1]:
                    raise
                visit.gpus.apply(DEFAULT)
                recorder.note(f"The {ladder.knob.noun} is left alone. {error.cause}")
        visit.gpus.apply(DEFAULT)
        _take_figures(governor, account)
        if account.energy_saving is not None:
            recorder.notes.append(_summary(account))
    account.run = recorder.folder


class _Bookkeeper:
    def __init__(self, visit: Visit, governor: Governor, account: Governed) -> None:
        self._visit, self._governor, self._account = visit, governor, account
        self._stored_s = self._figures_s = self._busy_s = account.duration_s
        self._told_s: dict[str, float] = {}
        self._restarts = visit.server.reader.restarts

    def run(self, duration_s: float) -> None:
        while (left_s := duration_s - self._account.duration_s) > 0:
            try:
                for step in self._visit.steps(self._governor, left_s):
                    self._add(step)
                self._governor.plan()
            except WattsweepError:
                raise
            except Exception as error:
                self._after_fault(error)

    def _after_fault(self, error: Exception) -> None:
        self._visit.gpus.apply(DEFAULT)
        self._governor.forget()
        place = traceback.extract_tb(error.__traceback__)[-1]
        self._tell(
            "fault",
            f"wattsweep failed: {error!r} at {place.filename}:{place.lineno}. The default is in "
            "force, and the server is learnt anew. Please report this as a bug.",
        )
        self._visit.server.clock.sleep(1.0)
        self._account.state, self._account.setting = State.FAULT, DEFAULT
        self._account.duration_s += 1.0
        self._account.state_s[State.FAULT] += 1.0

    def _add(self, step: Step) -> None:
        account, governor, traffic = self._account, self._governor, step.traffic
        if (restarts := self._visit.server.reader.restarts) != self._restarts:
            self._restarts = restarts
            governor.start_afresh()
        account.duration_s += step.duration_s
        account.energy_j += sum(step.use.energies_j)
        account.state_s[account.state] += step.duration_s
        account.setting_changes += governor.setting != account.setting
        account.state, account.setting = governor.state, governor.setting
        account.waiting_requests = traffic.waiting if traffic else None
        if traffic is not None:
            account.work += traffic.work
            account.requests += traffic.requests
            account.last_read_at_s = time.time()
        if traffic is None or not traffic.is_idle:
            self._busy_s = account.duration_s
        if account.duration_s - self._figures_s >= _SAVING_EVERY_S:
            self._figures_s = account.duration_s
            _take_figures(governor, account)
            self._tell_obstacles()
        if account.duration_s - self._stored_s >= _ROWS_EVERY_S:
            self._stored_s = account.duration_s
            self._visit.store_rows(Phase.HOLD)
            if account.energy_saving is not None:
                self._tell("saving", _summary(account))

    def _tell_obstacles(self) -> None:
        account = self._account
        if account.duration_s - self._busy_s >= _LONG_IDLE_S and not account.requests:
            self._tell("idle", "The server has had no request yet, so the default stays in force.")
        for own in account.targets:
            latency, default = quantity(own.latency_s, "s"), quantity(own.default_latency_s, "s")
            if account.state is State.DEFAULT_MISSES and own.default_latency_s > own.limit_s:
                self._tell(
                    own.target,
                    f"The default already misses {own.target}, at {default}, so it stays in "
                    "force. Loosen the target, or lighten the load.",
                )
            elif account.state is State.TARGET_MISSED and not own.is_met:
                self._tell(
                    own.target,
                    f"{own.target} is missed, at {latency}. The default is in force until it is "
                    "met again.",
                )
            elif not own.is_met and account.duration_s >= _SETTLED_S:
                self._tell(
                    f"near {own.target}",
                    f"{own.target} is missed so far, at {latency}, where the default would give "
                    f"{default}. The clock is held higher until it is met again.",
                )

    def _tell(self, subject: str, text: str) -> None:
        now_s = self._account.duration_s
        if now_s - self._told_s.get(subject, -math.inf) >= _REPEAT_AFTER_S:
            self._told_s[subject] = now_s
            self._visit.recorder.note(text)


def _take_figures(governor: Governor, account: Governed) -> None:
    saving = governor.meter.saving or (None, None, None)
    account.energy_saving, account.energy_saving_low, account.energy_saving_high = saving
    account.targets, account.base_setting = tuple(governor.statuses), governor.base_setting


def _summary(account: Governed) -> str:
    return (
        f"{account.saving_text} of the GPUs' energy saved in {rough_duration(account.duration_s)}."
    )
