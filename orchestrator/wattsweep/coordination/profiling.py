"""Collects the counters of `sweep --profile`, once the GPUs are back at their default."""

from wattsweep.plans.resolve import ResolvedPlan
from wattsweep.updates import Note, OnUpdate
from wattsweep_analysis.profiles.stored import read_index, store_profile
from wattsweep_core.account import as_invoking_user
from wattsweep_core.errors import WattsweepError, WorkloadFailedError, WorkloadSkippedError
from wattsweep_core.specs import ServerSpec
from wattsweep_core.store.reader import Run
from wattsweep_workloads.profiling import profile


def profile_workloads(resolved: ResolvedPlan, run: Run, tell: OnUpdate) -> None:
    """One profile for each workload and GPU model. A failure here costs no measurement."""
    wanted = {(point.workload, point.gpu_model) for point in run.points if point.usable}
    wanted -= {(entry["workload"], entry["gpu_model"]) for entry in read_index(run.path)}
    for gpu in {gpu_spec.info.model: gpu_spec.info for gpu_spec in resolved.gpu_specs}.values():
        for spec in resolved.workloads:
            if (spec.name, gpu.model) not in wanted or isinstance(spec, ServerSpec):
                continue
            try:
                csv_text = profile(spec, gpu)
            except (WorkloadFailedError, WorkloadSkippedError) as error:
                tell(Note(f"{spec.name} has no profile. {error}"))
            except WattsweepError as error:
                tell(Note(f"Nothing more can be profiled on {gpu.model}. {error}"))
                break
            else:
                with as_invoking_user():
                    store_profile(run.path, spec.name, gpu.model, csv_text)
