"""Starts a search, narrowing axes that the user did not ask for until the GPUs accept them."""

from collections.abc import Callable
from functools import partial

from wattsweep.coordination.coordinator import Coordinator
from wattsweep.plans.plan import Plan
from wattsweep.plans.resolve import ResolvedPlan, resolve_plan
from wattsweep.plans.search_axes import knob_to_give_up, search_axes, with_top_memory_left
from wattsweep.updates import Note, OnUpdate, Update
from wattsweep_core.errors import GpuError
from wattsweep_core.setting import Knob
from wattsweep_core.specs import WorkloadSpec


def start_tuning(
    plan: Plan,
    job: WorkloadSpec | None,
    tell: OnUpdate,
    start: Callable[[ResolvedPlan], Coordinator],
) -> tuple[ResolvedPlan, Coordinator]:
    """`start` raises if a GPU refuses a knob. Without a job, the plan names the workloads."""
    chooses_axes = not plan.has_axes and plan.replay is None
    refused: dict[Knob, Note] = {}
    notes: list[Update] = []  # held back, as those about abandoned axes would mislead
    told: set[Update] = set()
    try:
        while True:
            resolved = resolve_plan(
                plan,
                notes.append,
                group_size=None if job else 1,
                default_axes=partial(search_axes, refused=refused),
                workloads=[job] if job else None,
            )
            resolved = with_top_memory_left(resolved) if chooses_axes else resolved
            grids = [grid for pool in resolved.pools for grid in pool.grids.values()]
            about_axes = {Note(text) for grid in grids for text in grid.notes if chooses_axes}
            # Starting tries each knob, and a warning must come before a GPU is changed.
            for note in notes:
                if note not in about_axes and note not in told:
                    told.add(note)
                    tell(note)
            try:
                coordinator = start(resolved)
            except GpuError as error:
                if not (chooses_axes and (knob := knob_to_give_up(resolved, error))):
                    raise
                refused[knob] = Note(f"The {knob.noun} is left out of the search. {error.cause}")
                notes = [note for note in notes if note not in about_axes]
            else:
                # A refused core clock is also what sank the attempt with memory clocks.
                notes += list(refused.values())[-1:]
                return resolved, coordinator
    finally:
        for note in dict.fromkeys(notes):
            if note not in told:
                tell(note)
