"""The read-only page of one node, which `monitor` and `agent` both serve."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from wattsweep.selection import select_gpus
from wattsweep_agents.backends.visibility import callers_allocation, visible_gpus
from wattsweep_agents.diagnosis.finding import within
from wattsweep_agents.diagnosis.node import advice_for_pods
from wattsweep_agents.exporter.node import NodeCollector
from wattsweep_agents.exporter.page import metrics_address, serve_page
from wattsweep_core.errors import DriverError, GpuLostError, InputError
from wattsweep_core.gpu import GpuInfo

_START_LIMIT_S = 60.0  # without persistence mode, each GPU takes seconds to wake


@dataclass(frozen=True)
class Exporter:
    """A page that is being served, and the GPUs on it."""

    url: str
    gpus: tuple[GpuInfo, ...]


@contextmanager
def node_exporter(
    listen: str, *, simulate: str | None = None, gpus: str | None = None, name: str | None = None
) -> Iterator[Exporter]:
    """Raises InputError for a bad or taken address, and DriverError where there is no GPU."""
    metrics_address(listen)  # a typo is told before a missing driver
    if simulate is None:
        with advice_for_pods():
            collector = within(_START_LIMIT_S, lambda: _watch_real(gpus, name))
    else:
        collector = _watch_simulated(simulate, gpus, name)
    with serve_page(listen, collector, node=collector.gpus[0].node, role="node") as url:
        yield Exporter(url, collector.gpus)


def _watch_real(selection: str | None, name: str | None) -> NodeCollector:
    from wattsweep_agents.backends import hardware

    boards, unopened = hardware.survey()
    if not boards:
        raise DriverError(f"No GPU can be read. {unopened[0].cause}", unopened[0].fix)
    # Power belongs to the board, so a job that is given slices is shown whole boards, once each.
    allocation = callers_allocation()
    sees_slices = "MIG-" in (allocation.visible_devices or "")
    visible = boards if sees_slices else visible_gpus(boards, allocation.variables)
    if not visible:
        raise InputError("CUDA_VISIBLE_DEVICES hides every GPU.", "Unset it to watch them all.")
    chosen = select_gpus(visible, selection)
    lost = sum(isinstance(error, GpuLostError) for error in unopened)
    return NodeCollector(
        [hardware.open_reader(gpu.uuid) for gpu in chosen],
        name=name,
        unselected=[gpu.uuid for gpu in boards if gpu not in chosen],
        lost=lost if len(chosen) == len(boards) else 0,
    )


def _watch_simulated(text: str, selection: str | None, name: str | None) -> NodeCollector:
    from wattsweep_agents.backends.simulated.gpu import simulated_gpus

    gpu_specs = {gpu.info.uuid: gpu for gpu in simulated_gpus(text, seed=0, realtime=True)}
    chosen = select_gpus([gpu_spec.info for gpu_spec in gpu_specs.values()], selection)
    return NodeCollector([gpu_specs[gpu.uuid].open().reader for gpu in chosen], name=name)
