"""Simulated months of a cluster's jobs, as a ledger, with what each would have used at the default.

It is awkward for the method of `savings` on purpose: sizes vary a hundredfold and more, also among
like jobs; each kind and each job responds in its own way; short jobs save less, since they mostly
start up; jobs grow during the month, while the share is widened; some fail, and some time out
because the profile has slowed them.
"""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from wattsweep_core.ledger import FORMAT, ledger_schema

START_S = 1_767_225_600  # 2026-01-01
_MONTH_S = 30 * 86400
_START_UP_S = 60


class Month(NamedTuple):
    """The arrays are by job id."""

    rows: pa.Table
    energy_j: np.ndarray
    default_j: np.ndarray
    gpu_s: np.ndarray
    default_gpu_s: np.ndarray


def month_of_jobs(
    seed,
    jobs=5000,
    *,
    saving=0.15,
    slowdown=0.05,
    kinds=60,
    spread=3.0,
    chances=(0.9, 0.9),
    limits=False,
    nodes=16,
):
    """`spread` is the ratio of the largest to the smallest job of a kind, or "heavy" for a
    log-normal tail. `chances` are those of the profile in the month's two halves.
    """
    random = np.random.default_rng(seed)
    popularity = 1 / np.arange(1, kinds + 1)
    kind = random.choice(kinds, jobs, p=popularity / popularity.sum())
    gpus = random.choice([1, 1, 1, 2, 4, 8], kinds)[kind]
    when = np.sort(random.random(jobs))
    usual_s = 300 * 100 ** random.random(kinds)
    size = random.lognormal(0, 1.2, jobs) if spread == "heavy" else spread ** random.random(jobs)
    work_s = usual_s[kind] * size * (1 + 0.3 * when)
    power_w = random.uniform(200, 650, kinds)[kind] * random.lognormal(0, 0.05, jobs)
    chance = np.where(when < 0.5, *chances)
    drew = random.random(jobs) < chance

    def response():
        return drew * random.uniform(0, 2, kinds)[kind] * random.uniform(0.7, 1.3, jobs)

    default_s, time_s = _START_UP_S + work_s, _START_UP_S + work_s * (1 + slowdown * response())
    default_j = _START_UP_S * 80 + work_s * power_w
    energy_j = default_j - work_s * power_w * saving * response()
    outcome = np.where(random.random(jobs) < 0.1, "failed", "completed")
    if limits:
        largest = 20 if spread == "heavy" else spread
        limit_s = (usual_s * largest * random.uniform(1.0, 1.6, kinds))[kind] + _START_UP_S
        outcome = np.where(time_s > limit_s, "timeout", outcome)
        energy_j, time_s = energy_j * np.minimum(limit_s / time_s, 1), np.minimum(time_s, limit_s)

    def texts(prefix, numbers):
        return pc.binary_join_element_wise(prefix, pa.array(numbers).cast(pa.string()), "")

    node = random.integers(nodes, size=jobs)
    by_job = {
        "job_id": texts("", np.arange(jobs)),
        "job_name": texts(texts(texts("model", kind), ["x-"] * jobs), np.arange(jobs) % 50),
        "user_name": texts("user", kind % 17),
        "account": np.array(["vision", "speech", "physics", "teaching"])[kind % 17 % 4],
        "node": texts("n", node),
        "chance": chance,
        "assigned": np.where(drew, "profile", "default"),
        "applied": drew,
        "start_time": ((START_S + when * _MONTH_S) * 1000).astype(np.int64),
        "time_s": time_s,
        "energy_j": energy_j,
        "outcome": outcome,
    }
    job = np.repeat(np.arange(jobs), gpus)
    position = np.arange(len(job)) - np.repeat(np.cumsum(gpus) - gpus, gpus)
    columns = {name: pa.array(values).take(job) for name, values in by_job.items()}
    uuids = pa.array([f"GPU-{number:036x}" for number in range(nodes * 8)])
    columns["gpu_uuid"] = uuids.take(node[job] * 8 + position)
    same = {"format": FORMAT, "scheduler": "slurm", "cluster": "simulated", "partition": "gpu"}
    same |= {"gpu_model": "Simulated H100", "profile": "eco", "core_mhz": 1200}
    schema = ledger_schema()
    for field in schema:
        if field.name not in columns:
            columns[field.name] = pa.repeat(pa.scalar(same.get(field.name), field.type), len(job))
    rows = pa.table(columns).select(schema.names).cast(schema)
    return Month(rows, *(gpus * each for each in (energy_j, default_j, time_s, default_s)))


def write_ledgers(rows, folder):
    """A file for each node."""
    folder.mkdir(parents=True, exist_ok=True)
    rows, start = rows.sort_by("node"), 0
    for each in rows["node"].value_counts().to_pylist():
        path = folder / f"{each['values']}.2026-01.v{FORMAT}.parquet"
        pq.write_table(rows.slice(start, each["counts"]), path, compression="zstd")
        start += each["counts"]
    return folder
