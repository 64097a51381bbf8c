"""The public power-limit tables, read without wattsweep, and a budget by brute force."""

import csv
import itertools

from tests.support.shared_data import data_file


def table_path(model):
    return data_file(f"sweeps/{model}-training-power-limits.csv")


def read_table(model):
    """For each workload, (limit, mean power, throughput over that at the highest limit)."""
    measured = {}
    with table_path(model).open() as file:
        for row in csv.DictReader(file):
            name = "/".join(row[key] for key in ("dataset", "network", "batch_size", "optimizer"))
            figures = (row["power_limit"], row["average_power"], row["time_per_epoch"])
            measured.setdefault(name, []).append(tuple(map(float, figures)))
    return {
        name: [(limit_w, power_w, max(rows)[2] / time_s) for limit_w, power_w, time_s in rows]
        for name, rows in measured.items()
    }


def small_case(table, random, basis):
    """GPU counts for five workloads, and a total between their least and their most."""
    counts = {name: random.randint(1, 64) for name in random.sample(sorted(table), 5)}
    column = ("limit", "mean").index(basis)
    least_w, most_w = (
        sum(count * pick(row[column] for row in table[name]) for name, count in counts.items())
        for pick in (min, max)
    )
    return counts, least_w + random.random() * (most_w - least_w)


def best_throughput(table, counts, total_w, basis):
    column = ("limit", "mean").index(basis)
    options = [[(n * row[column], n * row[2]) for row in table[name]] for name, n in counts.items()]
    totals = (map(sum, zip(*choice, strict=True)) for choice in itertools.product(*options))
    return max(work for power_w, work in totals if power_w <= total_w) / sum(counts.values())
