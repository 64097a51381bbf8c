"""Compares the test server with the load tables, which were measured on a live vLLM server.

`python -m tests.support.llm_server.load_check` prints the errors.
"""

import numpy as np

from tests.support.llm_server.measured import TABLES, idle_power_w, read_rows
from tests.support.llm_server.server import Server
from tests.support.llm_server.traffic import poisson

FITTED_MHZ = 1400
LATENCIES = {
    "ttft_mean": ("ttft", "mean"),
    "ttft_p99": ("ttft", "p99"),
    "tbt_mean": ("itl", "mean"),
    "tbt_p90": ("itl", "p90"),
}
# The authors' script locks and meters every GPU of the node. That the 32B model's four GPUs were
# in a node of eight is inferred: 1,440 W is more than four draw in any step of its table.
NODE_GPUS = {"a100pcie-qwen2.5-14b": 1, "a100sxm-qwen2.5-32b": 8, "a100sxm-llama3.3-70b": 8}


def simulate(table, core_mhz, prompt_tokens_per_s, seed):
    """One row as its authors measured it: a minute of arrivals, until the last has ended."""
    traffic = poisson(prompt_tokens_per_s / 1050, 60, seed)
    server = Server(table, traffic)
    server.run_at(core_mhz, core_mhz)
    server.advance(traffic[0][1][-1, 0] + 0.01)
    while server.busy:
        server.advance(server.now_s + 0.5)
    truth = server.truth()
    spare_w = (NODE_GPUS[table.name] - table.gpus) * idle_power_w(core_mhz)
    return [truth.power_w + spare_w, *(1000 * truth.latency_s(*s) for s in LATENCIES.values())]


def compare(table, seeds=9):
    """Rows of a clock and a load; the measured power and latencies; the median of ours."""
    shape = str(table.gpus_per_stage), str(table.stages)
    rows = [row for row in read_rows(table.load_file) if (row["tp"], row["pp"]) == shape]
    cells = [(int(row["clock"]), int(row["tps"])) for row in rows]
    measured = [[float(row[name]) for name in ("gpu_power", *LATENCIES)] for row in rows]
    ours = [[simulate(table, *cell, seed) for seed in range(seeds)] for cell in cells]
    return np.array(cells), np.array(measured), np.median(ours, axis=1)


def errors(table):
    """Relative errors by column, on the clocks that nothing was fitted to."""
    cells, measured, ours = compare(table)
    relative = (ours / measured - 1)[cells[:, 0] != FITTED_MHZ]
    return dict(zip(("gpu_power", *LATENCIES), relative.T, strict=True))


if __name__ == "__main__":
    for name, table in TABLES.items():
        for column, values in errors(table).items():
            sizes = np.abs(values)
            print(
                f"{name:13}{column:10} {len(values)} rows, median error {np.median(sizes):5.1%},"
                f" bias {np.median(values):+6.1%}, worst {values[sizes.argmax()]:+6.1%}"
            )
