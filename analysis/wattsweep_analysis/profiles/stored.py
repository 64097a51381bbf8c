"""The profiles that `sweep --profile` keeps in a run folder, as features of its default rows."""

import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

import pyarrow as pa

from wattsweep_analysis.profiles.counters import nvprof_counters
from wattsweep_analysis.profiles.kernel import KernelProfile
from wattsweep_analysis.profiles.reader import read_profile
from wattsweep_core.atomic import replacing
from wattsweep_core.errors import InputError
from wattsweep_core.schema import FEATURE_PREFIX

FOLDER_NAME = "profiles"
INDEX_NAME = "index.json"

_COUNT_STARTS = ("inst_", "flop_", "warps")
_COUNT_ENDS = ("_transactions", "_bank_conflict")


def store_profile(run_folder: Path, workload: str, gpu_model: str, csv_text: str) -> None:
    folder = run_folder / FOLDER_NAME
    folder.mkdir(exist_ok=True)
    entries = read_index(run_folder)
    name = f"{len(entries) + 1:04d}.csv"
    (folder / name).write_text(csv_text, encoding="utf-8")
    entries.append({"workload": workload, "gpu_model": gpu_model, "file": name})
    with replacing(folder / INDEX_NAME) as file:
        file.write(json.dumps(entries, indent=1).encode())


def read_index(run_folder: Path) -> list[dict[str, str]]:
    path = run_folder / FOLDER_NAME / INDEX_NAME
    try:
        entries = json.loads(path.read_bytes()) if path.exists() else []
        return [{key: str(e[key]) for key in ("workload", "gpu_model", "file")} for e in entries]
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise InputError(
            f"{path} cannot be read ({error}).", f"Restore it, or move {FOLDER_NAME}/ away."
        ) from error


def stored_profiles(run_folder: Path) -> Iterator[tuple[str, str, list[KernelProfile]]]:
    """Each profiled workload, its GPU model and its kernels."""
    for entry in read_index(run_folder):
        path = run_folder / FOLDER_NAME / Path(entry["file"]).name
        yield entry["workload"], entry["gpu_model"], read_profile(path)


def with_profile_features(table: pa.Table, run_folder: Path) -> pa.Table:
    """Profiles were taken at the default, so other rows get nulls."""
    counters = {(name, gpu): _of_all_kernels(own) for name, gpu, own in stored_profiles(run_folder)}
    if not counters:
        return table
    rows = [
        counters.get((row["workload"], row["gpu_model"]), {}) if row["is_default"] else {}
        for row in table.select(["workload", "gpu_model", "is_default"]).to_pylist()
    ]
    for name in sorted({name for found in counters.values() for name in found}):
        values = pa.array([row.get(name) for row in rows], pa.float64())
        table = table.append_column(FEATURE_PREFIX + name, values)
    return table


def _of_all_kernels(kernels: Sequence[KernelProfile]) -> dict[str, float]:
    """Counts add up. Shares and rates are averaged by each kernel's time, or by its warps."""
    totals: dict[str, float] = defaultdict(float)
    weights: dict[str, float] = defaultdict(float)
    for kernel in kernels:
        time_s = (kernel.time_s or 1.0) * kernel.invocations
        counters = nvprof_counters(kernel)
        warps = (counters.get("warps") or 1.0) * kernel.invocations
        for name, value in counters.items():
            if "_per_" not in name and (
                name.startswith(_COUNT_STARTS) or name.endswith(_COUNT_ENDS)
            ):
                totals[name] += value * kernel.invocations
            else:
                weight = warps if name.endswith("_per_warp") else time_s
                totals[name] += value * weight
                weights[name] += weight
        if kernel.time_s:
            totals["profiled_time_s"] += time_s
    return {name: total / weights.get(name, 1.0) for name, total in totals.items()}
