"""The end of a job that does the user's real work."""

from dataclasses import replace
from types import SimpleNamespace

from tests.orchestrator.coordination.scripted import ScriptedEngine, resolved_sweep
from wattsweep.coordination import session
from wattsweep.plans.plan import make_plan
from wattsweep.updates import ignore_update
from wattsweep_core.specs import CommandSpec


def small_sweep():
    plan = make_plan({"simulate": "a100", "workloads": "gemm", "core": "900"})
    return resolved_sweep(plan, ignore_update)


def test_the_release_waits_out_the_jobs_grace_time(monkeypatch):
    class SlowToEnd(ScriptedEngine):
        ends_at_s = 0.0

        def next_event(self, timeout_s):
            if self.now_s >= self.ends_at_s:
                return super().next_event(timeout_s)
            self.now_s += timeout_s
            return None

    engine = SlowToEnd(lambda *_: None, lambda _: 1)
    monkeypatch.setattr(session, "time", SimpleNamespace(monotonic=lambda: engine.now_s))
    job = CommandSpec("job", ("job",), "/", {}, grace_s=600)
    with session.Session(replace(small_sweep(), workloads=[job]), engine) as held:
        engine.ends_at_s = job.grace_s
    assert not held.busy
