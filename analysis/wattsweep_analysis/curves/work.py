"""The useful work that a workload states, in the unit that people judge it by."""

from collections.abc import Iterable

from wattsweep_analysis.curves.trials import Trial


def work_of(trials: Iterable[Trial]) -> tuple[float, str] | None:
    """The work that a trial's time and energy are for, on all its GPUs, and its unit."""
    rows = next((trial.rows for trial in trials if trial.time_s), ())
    if items := sum(row.work_items or 0.0 for row in rows):
        item = rows[0].work_item or "item"
        return items, item + ("es" if item.endswith("s") else "s")
    operations = sum(row.work_operations or 0.0 for row in rows)
    traffic_bytes = sum(row.work_bytes or 0.0 for row in rows)
    # Code that moves more bytes than it does operations is judged by its bytes.
    if traffic_bytes > operations:
        return traffic_bytes / 1e9, "GB"
    return (operations / 1e9, "GFLOP") if operations else None
