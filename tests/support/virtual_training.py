"""`TrainingJob` in virtual time: hours of it take a second.

The job has the shapes of standin/training.py, and its speed and power are the stand-in library's.
The agent, the meter and the search are the product's. Only the sampler is replaced, by arrays.
"""

import functools
import math
import random
from collections import deque
from datetime import UTC, datetime
from unittest import mock

import numpy as np

from tests.support.standin import training
from wattsweep.coordination.workload_search import WorkloadSearch
from wattsweep.plans.plan import make_plan
from wattsweep.plans.resolve import resolve_plan
from wattsweep.plans.search_axes import search_axes, with_top_memory_left
from wattsweep_agents import local_gpu
from wattsweep_agents.agent import Agent
from wattsweep_agents.kept_job import KeptJob
from wattsweep_agents.messages import Acquire, RunTrial
from wattsweep_agents.meter.presets import PRESETS
from wattsweep_agents.meter.timeline import JobTimeline
from wattsweep_agents.phase_follower import PhaseFollower
from wattsweep_agents.sampling.probe import SensorProfile
from wattsweep_agents.sampling.trace import SAMPLE_COLUMNS, Trace
from wattsweep_agents.tenants import Processes
from wattsweep_analysis.recommendation import recommend
from wattsweep_analysis.search import Tuning
from wattsweep_core.clock import VirtualClock
from wattsweep_core.jobs import Execution, PhaseMark, ProgressEvent
from wattsweep_core.reading import Reading, Throttle
from wattsweep_core.schema import points_from_arrow
from wattsweep_core.setting import DEFAULT
from wattsweep_core.specs import CommandSpec

_TICK_S, _TICK_ERROR_S = 0.1, 0.001
_SPEC = CommandSpec("train", ("train",), cwd=".", env={}, counts_steps=True)


class Board:
    """What `tune` would search on a stand-in GPU, and the truth at each setting."""

    def __init__(self, gpus):
        with gpus.activate():
            resolved = resolve_plan(
                make_plan({"command": ["train"]}),
                lambda update: None,
                group_size=None,
                default_axes=lambda gpu: search_axes(gpu, ()),
                workloads=[_SPEC],
            )
        self.info = resolved.gpu_specs[0].info
        self.settings = with_top_memory_left(resolved).pools[0].grids[_SPEC.name].settings
        self.idle_w, self.top_mem_mhz = gpus.get("idle_w"), gpus.get("mem_high_mhz")
        self.truth = functools.cache(
            lambda s, memory_share, intensity: gpus.truth(
                s.core_mhz,
                s.mem_mhz,
                s.power_limit_w,
                memory_share=memory_share,
                intensity=intensity,
            )
        )


def activities(shape):
    """Pairs of what to do and how much, without end unless the shape has one."""
    rng, done = random.Random(shape["seed"]), 0
    pauses = [training.completed(pause, training.PAUSE) for pause in shape["pauses"]]
    yield "idle", shape["load_s"] + shape["compile_s"]
    while done < shape["steps"]:
        for change in shape["changes"]:
            shape = shape | change if change["at"] == done + 1 else shape
        if rng.random() < shape["stall_chance"]:
            yield "idle", rng.expovariate(1 / shape["stall_s"])
        work = shape["work"] * (1 + shape["drift"] * done / 1000)
        work *= max(rng.gauss(1, shape["jitter"]), 0.1)
        if done < shape["warmup_steps"]:
            work *= 1 + (shape["warmup_factor"] - 1) * (1 - done / shape["warmup_steps"])
        if shape["gap_s"]:
            yield "idle", shape["gap_s"]
        yield (shape["memory_share"], shape["intensity"]), work
        done += 1
        yield "step", shape["count"]
        for pause in pauses:
            since = done - (pause["first"] or pause["every"])
            if since >= 0 and not since % pause["every"]:
                yield from [("mark", pause["name"])] if pause["marked"] else []
                yield (pause["memory_share"], pause["intensity"]), pause["work"]
                yield "idle", pause["idle_s"]
                yield from [("mark", None)] if pause["marked"] else []


class VirtualJob(VirtualClock):
    """The job, its GPU and their clock: a CommandJob, an OpenGpu, a Guard and a Sampler at once."""

    virtual_time, due_s = True, math.inf

    def __init__(self, board, switch_s=0.01, **shape):
        self.info, self.reader, self.clock, self.lister = board.info, self, self, self
        self.time_s = self.energy_j = self.steps = 0.0
        self.launches, self.setting = 0, DEFAULT
        self._board, self._shape = board, training.completed(shape, training.SHAPE)
        self._switch_s, self._switches = switch_s, deque()
        self._noise = np.random.default_rng(self._shape["seed"])
        self._todo, self._doing, self._left, self._ended = iter(()), "idle", math.inf, None
        self._events, self._marks = [], []
        self._history = [(-2.0, -2.0 * board.idle_w, -0.0, 0, 0), (0.0, 0.0, 0.0, 0, 0)]
        self._busy_s, self._next_tick = 0.0, 1

    def now_s(self):
        return self.time_s

    def sleep(self, duration_s):
        end_s = self.time_s + max(duration_s, 0.0)
        while self.time_s < end_s:
            if self._switches and self._switches[0][0] <= self.time_s:
                self.setting = self._switches.popleft()[1]
                continue
            unit_s, power_w, core_mhz = self._state()
            until_s = min(end_s, self._switches[0][0] if self._switches else math.inf)
            span_s = min(until_s - self.time_s, self._left * unit_s)
            self._left = 0.0 if span_s == self._left * unit_s else self._left - span_s / unit_s
            self.time_s = self.time_s + span_s if not self._left else until_s
            self.energy_j += power_w * span_s
            self._busy_s += span_s * (self._doing != "idle")
            mem_mhz = self.setting.mem_mhz or self._board.top_mem_mhz
            self._history.append((self.time_s, self.energy_j, self._busy_s, core_mhz, mem_mhz))
            while not self._left:
                self._go_on()

    def _state(self):
        if self._doing == "idle":
            return 1.0, self._board.idle_w, self.setting.core_mhz or 345
        truth = self._board.truth(self.setting, *self._doing)
        return truth.time_s, truth.power_w, truth.core_mhz

    def _go_on(self):
        what, amount = next(self._todo, ("end", None))
        if what == "step":
            self.steps += amount
            self._events.append(ProgressEvent(self.time_s, self.steps))
        elif what == "mark":
            self._marks.append(PhaseMark(self.time_s, amount))
        elif what == "end":
            self._doing, self._left = "idle", math.inf
            self._ended = Execution(self._launched_s, self.time_s)
            self.used = self.time_s - self._launched_s, self.energy_j - self._launched_j
        else:
            self._doing, self._left = what, amount

    def launch(self):
        self.launches += 1
        self._launched_s, self._launched_j = self.time_s, self.energy_j
        self._todo, self._left, self._ended = activities(self._shape), 0.0, None

    def poll(self):
        return self._ended

    def take_progress(self):
        events, self._events = self._events, []
        return events

    def take_marks(self):
        marks, self._marks = self._marks, []
        return marks

    def apply(self, setting):
        self._switches.append((self.time_s + self._switch_s, setting))

    def read(self):
        reasons = Throttle.IDLE.value if self._doing == "idle" else 0
        mem_mhz = self.setting.mem_mhz or self._board.top_mem_mhz
        return Reading(core_mhz=self._state()[2], mem_mhz=mem_mhz, throttle_reasons=reasons)

    def power_limit_w(self):
        return self.setting.power_limit_w

    def take_trace(self):
        ticks_s = np.arange(self._next_tick, math.floor(self.time_s / _TICK_S) + 1) * _TICK_S
        if not len(ticks_s):
            return Trace()
        self._next_tick += len(ticks_s)
        history = np.array(self._history)
        times_s, energies_j, busy_s, cores_mhz, mems_mhz = history.T
        del self._history[: max(times_s.searchsorted(self.time_s - 1.5) - 1, 0)]

        def mean(totals, span_s):
            before = np.interp(ticks_s - span_s, times_s, totals)
            return (np.interp(ticks_s, times_s, totals) - before) / span_s

        now = times_s.searchsorted(ticks_s).clip(max=len(times_s) - 1)
        counter_j = np.interp(ticks_s, times_s, energies_j)
        samples = np.full((len(ticks_s), len(SAMPLE_COLUMNS)), np.nan)
        for name, values in {
            "time_s": ticks_s,
            "energy_counter_j": counter_j,
            "power_w": mean(energies_j, 0.025) * self._noise.normal(1, 0.01, len(ticks_s)),
            "core_mhz": cores_mhz[now],
            "mem_mhz": mems_mhz[now],
            "utilization": mean(busy_s, 1.0).round(2),
            "throttle_reasons": (busy_s[now] == busy_s[now - 1]) * Throttle.IDLE.value,
        }.items():
            samples[:, SAMPLE_COLUMNS.index(name)] = values
        seen_s = ticks_s + self._noise.uniform(-_TICK_ERROR_S, _TICK_ERROR_S, len(ticks_s))
        ticks = np.column_stack([seen_s, counter_j, np.full(len(ticks_s), _TICK_ERROR_S)])
        return Trace(ticks, samples)

    @property
    def processes(self):
        return Processes(self.time_s, frozenset(), frozenset(), False)

    def list_now(self, reading):
        return self.processes

    def open(self, *_):
        return self

    open_guard = open_job = open

    def take_output(self):
        return ""

    def process_ids(self):
        return frozenset()

    def close(self, *_):
        pass

    check = renew = sharpen = close

    def note_gpu_use(self, is_idle):
        pass


def tune(
    job, goal, *, budget_s=math.inf, holds=False, earlier=(), most_trials=math.inf, notes=None
):
    """The rows of a run of `tune` on a VirtualJob."""
    with mock.patch.multiple(
        local_gpu,
        Sampler=lambda *_: job,
        SteppedClock=lambda *_: job,
        probe_sensors=lambda *_: SensorProfile(_TICK_S, 0.0005, True, False),
    ):
        agent = Agent(job)
    agent.perform(Acquire("test", 10.0), [], print)
    search = WorkloadSearch(
        _SPEC,
        lambda: Tuning(job._board.settings, DEFAULT, goal),
        goal,
        allowed_s=budget_s,
        holds=holds,
        tell=(notes if notes is not None else []).append,
    )
    search.recall(earlier)
    points, number = list(earlier), len(earlier)
    while not (holds and job.poll()) and most_trials > 0 and (request := search.ask()):
        number, most_trials = number + 1, most_trials - 1
        trial = RunTrial(
            f"t{number}",
            _SPEC,
            {job.info.uuid: request.setting},
            PRESETS["default"],
            seed=number,
            is_default=request.is_default,
            phase=request.phase,
            started_at=datetime.fromtimestamp(job.time_s, UTC),
            send_every_s=math.inf,
            watch=request.watch,
            search_round=request.search_round,
            job=KeptJob(job, 1) if holds and not job.launches else None,
        )
        finished = agent.perform(trial, [], lambda event: None)
        assert finished.error is None, finished.error
        points += (rows := points_from_arrow(finished.batch()))
        search.tell(rows)
    return points


def answer_and_cycle(points, goal):
    result = recommend(points, goal)
    return result.recommendations[0], result.curves[0].cycle


def used(board, shape, setting=DEFAULT, phases=None, switch_s=0.01):
    """The true time and energy of a whole job at one setting, or as `run --from` holds it."""
    job = VirtualJob(board, switch_s, **shape)
    job.setting, timeline = setting, JobTimeline(job)
    follower = phases and PhaseFollower(timeline, phases, job.apply)
    job.launch()
    while not job.poll():
        job.sleep(max(0.1, shape["work"] / 50) if follower else 1000)
        del job._history[:]
        if follower:
            timeline.listen()
            follower.update(job.time_s)
    return job.used
