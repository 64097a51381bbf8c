"""This machine's real GPUs. The one module that knows which back end drives them."""

from wattsweep_agents.backends.nvml.codes import is_missing_driver
from wattsweep_agents.backends.nvml.control import open_control
from wattsweep_agents.backends.nvml.driver import (
    Discovered,
    describe_driver,
    discover,
    one_read,
    persistence_mode,
    survey,
)
from wattsweep_agents.backends.nvml.layout import Layout, MigSlice, read_layout
from wattsweep_agents.backends.nvml.reader import open_reader

__all__ = [
    "Discovered",
    "Layout",
    "MigSlice",
    "describe_driver",
    "discover",
    "is_missing_driver",
    "one_read",
    "open_control",
    "open_reader",
    "persistence_mode",
    "read_layout",
    "survey",
]
