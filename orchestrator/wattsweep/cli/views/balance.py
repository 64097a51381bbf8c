"""The result of `tune --balance` in the terminal."""

from collections import defaultdict
from collections.abc import Sequence

from wattsweep.cli.output import console
from wattsweep_analysis.search.balance import Balance
from wattsweep_core.gpu import GpuInfo
from wattsweep_core.setting import Setting


def show_balance(balance: Balance, gpus: Sequence[GpuInfo]) -> None:
    console().print(f"\n{balance.reason}")
    indices: dict[tuple[str, Setting], list[str]] = defaultdict(list)
    for gpu in gpus:
        if gpu.uuid in balance.settings:
            indices[gpu.node, balance.settings[gpu.uuid]].append(str(gpu.index))
    for (node, setting), own in indices.items():
        console().print(f"  GPU {', '.join(own)} on {node}: {setting}")
