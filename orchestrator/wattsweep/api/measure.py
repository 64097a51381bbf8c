"""Time, power and energy as things are."""

from typing import Unpack

from wattsweep.coordination.execute import PathLike, open_recorder
from wattsweep.coordination.grid_schedule import GridSchedule
from wattsweep.coordination.single import Measured, PointCollector, run_once, with_output
from wattsweep.plans.options import JobOptions
from wattsweep.plans.plan import make_plan
from wattsweep.plans.resolve import resolve_plan
from wattsweep.updates import OnUpdate
from wattsweep_core.errors import InputError
from wattsweep_core.specs import Output


def measure(
    *,
    repeat: int | None = None,
    out: PathLike | None = None,
    output: Output | str = Output.INHERIT,
    on_update: OnUpdate | None = None,
    **options: Unpack[JobOptions],
) -> Measured:
    """Measure a command or workloads without changing anything. Needs no root.

    Args:
        repeat: how often a command is run (once by default; two or more give an interval),
            or how many points each workload gets.
        out: a new run folder, if the result is to be stored.
        output: where the command prints: "inherit", "stderr", or "capture" for `on_update`.
        options: such as command=["python", "train.py"], gpus="0,1".
    """
    if repeat is not None and repeat < 1:
        raise InputError(f"--repeat cannot be {repeat}.", "Give 1 or more.")
    plan = make_plan({**options, "observe": True})
    collector = PointCollector(on_update)
    recorder = open_recorder("measure", out, collector, always_stored=False)
    resolved = with_output(
        resolve_plan(plan, recorder, group_size=None if plan.command else 1), output
    )
    schedule = GridSchedule(resolved, rounds=1 if plan.command else repeat or 1)
    return run_once(resolved, schedule, recorder, collector, repeat or 1)
