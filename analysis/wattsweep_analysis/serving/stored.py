"""The traffic that a run of `tune --attach` keeps beside its rows, read by read.

Rows of different settings saw different requests. The traffic answers for any goal at like load.
"""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from wattsweep_analysis.serving.history import Latencies, Reads
from wattsweep_analysis.serving.ladder import Ladder
from wattsweep_core.account import as_invoking_user
from wattsweep_core.atomic import replacing
from wattsweep_core.errors import InputError, StoreError
from wattsweep_core.plain import to_plain
from wattsweep_core.setting import Knob, Setting

TRAFFIC_NAME = "traffic.parquet"
_KEY = b"wattsweep"


class StoredTraffic(NamedTuple):
    reads: Reads
    latencies: Mapping[str, Latencies]
    signals: tuple[str, ...]  # that the page offers, with or without a sample
    ladder: Ladder
    headroom: float


def store_traffic(folder: Path, traffic: StoredTraffic) -> None:
    columns, ladder = traffic.reads._asdict(), traffic.ladder
    for signal, own in traffic.latencies.items():
        columns |= {f"{signal}.samples": own.samples, f"{signal}.sum_s": own.sum_s}
        columns |= {f"{signal}.under_{s!r}": own.under[:, n] for n, s in enumerate(own.edges_s)}
    about = {
        "signals": traffic.signals,
        "edges_s": {signal: own.edges_s for signal, own in traffic.latencies.items()},
        "settings": [ladder.setting(depth) for depth in ladder.depths],
        "knob": ladder.knob,
        "top": ladder.top,
        "headroom": traffic.headroom,
    }
    table = pa.table(columns, metadata={_KEY: json.dumps(to_plain(about))})
    try:
        with as_invoking_user(), replacing(folder / TRAFFIC_NAME) as file:
            pq.write_table(table, file, compression="zstd")
    except OSError as error:
        raise StoreError(
            f"Writing to {folder} failed: {error.strerror}.", "Check that there is room."
        ) from error


def read_traffic(folder: Path) -> StoredTraffic:
    path = folder / TRAFFIC_NAME
    try:
        table = pq.ParquetFile(path).read()
        about = json.loads(table.schema.metadata[_KEY])
        columns = {name: np.array(table[name], float) for name in table.column_names}
        latencies = {}
        for signal, edges_s in about["edges_s"].items():
            under = np.array([columns[f"{signal}.under_{edge_s!r}"] for edge_s in edges_s])
            totals = columns[f"{signal}.samples"], columns[f"{signal}.sum_s"]
            under = under.reshape(len(edges_s), len(table)).T
            latencies[signal] = Latencies(*totals, tuple(edges_s), under)
        settings = [Setting(**setting) for setting in about["settings"]]
        return StoredTraffic(
            Reads(*(columns[name] for name in Reads._fields)),
            latencies,
            tuple(about["signals"]),
            Ladder(settings, Knob(about["knob"]), about["top"]),
            about["headroom"],
        )
    except (OSError, ValueError, KeyError, TypeError, pa.ArrowException) as error:
        raise InputError(
            f"{path} is missing or damaged, and a server's answer rests on it.",
            "Restore it from a copy, or tune again.",
        ) from error
