"""A published table of an inference server at several clocks and offered loads."""

from dataclasses import replace

from wattsweep_analysis.tables.fields import latency_named
from wattsweep_analysis.tables.loaded import Hints, LoadedTable
from wattsweep_analysis.tables.numbers import NumberReader
from wattsweep_analysis.tables.readers import rows
from wattsweep_analysis.tables.sheet import Sheet
from wattsweep_analysis.tables.units import split_header

_SHAPE = ("tp", "pp", "tps")  # tensor and pipeline parallelism, and prompt tokens a second
_PROMPT_TOKENS = 1050  # of a request, in the script that made these tables
_NOTE = (
    "Each load is a workload of its own, and time and energy are for one request. As in the "
    f"script that writes such tables, latencies are taken as ms and a prompt as {_PROMPT_TOKENS:,} "
    "tokens."
)


def read(sheet: Sheet, hints: Hints) -> LoadedTable | None:
    shape = [column for name in _SHAPE if (column := sheet.find(name)) is not None]
    if len(shape) < len(_SHAPE) or None in map(sheet.find_stem, ("ttft_mean", "tbt_mean")):
        return None
    values = [NumberReader(sheet).read_bare(column) for column in shape]
    added = {}
    if sheet.find("workload") is None:
        added["workload"] = [
            f"{sheet.name}/tp{tp:g}/pp{pp:g}/tps{tps:g}"
            for tp, pp, tps in zip(*values, strict=True)
        ]
    if sheet.find("requests_per_s") is None:
        added["requests_per_s"] = [f"{tps / _PROMPT_TOKENS:.16e}" for tps in values[-1]]
    headers = [
        f"{header} [ms]" if latency_named(header) and not split_header(header).unit else header
        for header in sheet.headers
    ]
    headers = ["clock [MHz]" if header == "clock" else header for header in headers]
    headers[shape[-1]] = "offered_tps"  # or it would be a second throughput
    loaded = rows.read(replace(sheet, headers=headers).adding(added), hints, "server-load")
    return replace(loaded, notes=(_NOTE, *loaded.notes))
