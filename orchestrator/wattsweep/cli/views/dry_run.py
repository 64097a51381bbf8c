"""The list that `sweep --dry-run` prints."""

from wattsweep.api.sweep import DryRun
from wattsweep.cli.output import console, warn
from wattsweep_core.quantities import counted, rough_duration
from wattsweep_core.setting import Setting


def show_dry_run(plan: DryRun) -> None:
    for note in plan.notes:
        warn(note)
    index_of = {gpu.uuid: str(gpu.index) for gpu in plan.gpus}
    rows = [("GPU", "Setting", "Workload")]
    for point in plan.points:
        setting = Setting(point.core_mhz, point.mem_mhz, point.power_limit_w)
        text = f"{setting} (default)" if point.is_default and setting.knobs else str(setting)
        rows.append((",".join(index_of[uuid] for uuid in point.gpu_uuids), text, point.workload))
    # Plain columns: a plan can be far longer than a rich table is quick for.
    widths = [max(len(row[column]) for row in rows) for column in range(2)]
    print("\n".join(f"{a:<{widths[0]}}  {b:<{widths[1]}}  {c}" for a, b, c in rows))
    source = plan.gpus[0].source
    kind = "" if source.is_measured else f"{source} "
    console().print(
        f"\n{counted(len(plan.points), 'point')} on {counted(len(plan.gpus), kind + 'GPU')}: "
        f"{'at least' if plan.is_lower_bound else 'about'} {rough_duration(plan.estimated_time_s)}"
        f"{kind and f' of {kind}time'}. Nothing was changed; --seed {plan.seed} gives this order.",
        style="bold",
        soft_wrap=True,
    )
