"""The real coordinator, schedule and store over an engine with scripted speeds and faults."""

import heapq
from collections import Counter
from dataclasses import replace
from itertools import count

from wattsweep.api.sweep import prepared_sweep, run_sweep
from wattsweep.coordination.recorder import Recorder
from wattsweep.plans.plan import make_plan
from wattsweep.updates import Note
from wattsweep_agents.messages import Finished, RunTrial, to_ipc
from wattsweep_core.point import Status
from wattsweep_core.schema import points_to_batch


def resolved_sweep(plan, tell):
    with prepared_sweep(plan, tell) as (resolved, _):
        return resolved


class ScriptedEngine:
    """`fate(gpu, request)` gives None, an error, or the fields in which a trial's row differs."""

    def __init__(self, fate, duration_s):
        self.now_s = 0.0
        self.requests = []  # (GPU index, request)
        self._fate, self._duration_s = fate, duration_s
        self._answers, self._order = [], count()

    def start(self, gpu_specs):
        self._gpus = {gpu_spec.info.uuid: gpu_spec.info for gpu_spec in gpu_specs}

    def submit(self, gpu_uuids, request):
        gpu = self._gpus[gpu_uuids[0]]
        assert all(answer.gpu_uuid != gpu.uuid for *_, answer in self._answers), "it is busy"
        self.requests.append((gpu.index, request))
        fate, answer, duration_s = self._fate(gpu.index, request), Finished(gpu.uuid), 0.0
        if isinstance(fate, Exception):
            answer = replace(answer, error=fate)
        elif isinstance(request, RunTrial):
            duration_s = self._duration_s(gpu.index)
            figures = {"time_s": 1.0, "power_w": 300.0, "gpu_time_s": duration_s, **(fate or {})}
            row = replace(request.blank_point(gpu), **figures)
            answer = replace(answer, ipc=to_ipc(points_to_batch([row])))
        heapq.heappush(self._answers, (self.now_s + duration_s, next(self._order), answer))

    def next_event(self, timeout_s):
        if not timeout_s and (not self._answers or self._answers[0][0] > self.now_s):
            return None
        self.now_s, _, answer = heapq.heappop(self._answers)
        return answer

    def renew(self, patience): ...
    def cancel(self): ...
    def close(self): ...


class Sweep:
    def __init__(self, folder, *, fate=lambda *_: None, duration_s=lambda gpu: 1.0, **options):
        usual = {"simulate": "a100x4", "workloads": "gemm", "core": "600:max:12", "seed": 0}
        self.engine, updates = ScriptedEngine(fate, duration_s), []
        recorder = Recorder("sweep", folder / "run", updates.append)
        resolved = resolved_sweep(make_plan({**usual, "realtime": True, **options}), recorder)
        self.run = run_sweep(resolved, self.engine, recorder)
        self.updates = updates
        self.notes = " ".join(update.text for update in updates if isinstance(update, Note))

    def rows(self, status=Status.OK, *, default=False):
        return [p for p in self.run.points if p.status is status and p.is_default == default]

    def share(self):
        """How many points each GPU has measured, by its index."""
        return Counter(int(point.gpu_uuid[-4:]) for point in self.rows())

    def trials(self):
        return [(gpu, asked) for gpu, asked in self.engine.requests if isinstance(asked, RunTrial)]

    def assert_each_point_once(self, points):
        keys = [(p.gpu_model, p.workload, p.setting) for p in self.run.points if not p.is_default]
        assert len(set(keys)) == len(keys) == points
        with_default = {(p.gpu_uuid, p.workload) for p in self.rows(default=True)}
        assert {(p.gpu_uuid, p.workload) for p in self.rows()} <= with_default
