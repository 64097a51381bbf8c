"""Kernel Tuner's cache file."""

from collections.abc import Mapping
from typing import Any

from wattsweep_analysis.tables.binding import Binding, Bound
from wattsweep_analysis.tables.convert import convert
from wattsweep_analysis.tables.file import TableFile
from wattsweep_analysis.tables.loaded import Hints, LoadedTable
from wattsweep_analysis.tables.tidy import without_ignored
from wattsweep_analysis.tables.typed import parse_json, records_sheet
from wattsweep_core.errors import InputError

# Our name -> its unit in a cache, and the keys that Kernel Tuner's observers give it.
_KNOBS = {
    "core_mhz": ("mhz", "nvml_gr_clock"),
    "mem_mhz": ("mhz", "nvml_mem_clock"),
    "power_limit_w": ("w", "nvml_pwr_limit"),
}
_COLUMNS = {
    **_KNOBS,
    "workload": ("", "workload"),
    "gpu_model": ("", "device_name"),
    "time_s": ("ms", "time"),
    "power_w": ("w", "ps_power", "nvml_power"),
    "energy_j": ("j", "ps_energy", "nvml_energy"),
    "achieved_core_mhz": ("mhz", "core_freq"),
    "achieved_mem_mhz": ("mhz", "mem_freq"),
    "temperature_c": ("c", "temperature"),
    "started_at": ("", "timestamp"),
}


def read(file: TableFile, hints: Hints) -> LoadedTable | None:
    if not file.is_json or '"tune_params_keys"' not in file.text:
        return None
    document, notes = _parse(file)
    try:
        records = _records(document)
    except (KeyError, TypeError, AttributeError) as error:
        raise InputError(
            f"{file.path} is not a whole Kernel Tuner cache ({type(error).__name__}: {error}).",
            "It needs kernel_name, tune_params_keys, and a cache with an object for each result.",
        ) from error
    sheet = without_ignored(records_sheet(records, file.path), hints.ignore)
    binding = Binding("kernel-tuner", per="launch", is_verbatim=True)
    binding.override(sheet, hints.columns)
    for name, (unit, *keys) in _COLUMNS.items():
        if key := next((key for key in keys if key in sheet.headers), None):
            binding.fields.setdefault(name, Bound(sheet.headers.index(key), unit))
    return convert(sheet.select(range(len(records)), *notes), binding)


def _parse(file: TableFile) -> tuple[Any, list[str]]:
    try:
        return file.document, []
    except InputError:
        # Kernel Tuner writes the closing braces only when tuning ends.
        if not file.text.rstrip().endswith("},"):
            raise
    closed = parse_json(file.text.rstrip().removesuffix(",") + "}}", file.path)
    return closed, ["Tuning had not ended; these are the results so far."]


def _records(document: Mapping[str, Any]) -> list[dict[str, Any]]:
    results = list(document["cache"].values())
    knob_keys = {key for _, key in _KNOBS.values()}
    varied = [
        key
        for key in document["tune_params_keys"]
        if key not in knob_keys and len({str(result.get(key)) for result in results}) > 1
    ]
    return [
        {
            **{key: value for key, value in result.items() if not isinstance(value, list | dict)},
            "workload": "/".join([document["kernel_name"], *(f"{k}={result[k]}" for k in varied)]),
            "device_name": document.get("device_name"),
            "time": result.get("__error__") or result.get("time"),
        }
        for result in results
    ]
