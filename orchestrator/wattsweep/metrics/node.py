"""The read-only page of one node, which `monitor` and `agent` both serve."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from prometheus_client.registry import Collector

from wattsweep.selection import select_gpus
from wattsweep_agents.backends.visibility import callers_allocation, visible_gpus
from wattsweep_agents.diagnosis.finding import within
from wattsweep_agents.diagnosis.node import advice_for_pods
from wattsweep_agents.exporter.node import NodeCollector
from wattsweep_agents.exporter.page import metrics_address, serve_page
from wattsweep_agents.host.series import host_collector
from wattsweep_core.errors import DriverError, GpuLostError, InputError
from wattsweep_core.gpu import GpuInfo

if TYPE_CHECKING:
    from wattsweep_agents.exporter.owners import OwnerCollector

_START_LIMIT_S = 60.0  # without persistence mode, each GPU takes seconds to wake


@dataclass(frozen=True)
class Exporter:
    """A page that is being served, and the GPUs on it."""

    url: str
    gpus: tuple[GpuInfo, ...]


@dataclass(frozen=True)
class Owners:
    """How to learn who has each GPU."""

    source: str = "auto"
    kubelet_socket: Path | None = None
    on_problem: Callable[[str], object] | None = None


@contextmanager
def node_exporter(
    listen: str,
    *,
    simulate: str | None = None,
    gpus: str | None = None,
    name: str | None = None,
    owners: Owners | None = None,
) -> Iterator[Exporter]:
    """Raises InputError for a bad or taken address, and DriverError where there is no GPU."""
    metrics_address(listen)  # a typo is told before a missing driver
    with (
        node_collectors(simulate=simulate, gpus=gpus, name=name, owners=owners) as (node, more),
        serve_page(listen, node, *more, node=node.gpus[0].node, role="node") as url,
    ):
        yield Exporter(url, node.gpus)


@contextmanager
def node_collectors(
    *, simulate: str | None, gpus: str | None, name: str | None, owners: Owners | None
) -> Iterator[tuple[NodeCollector, list[Collector]]]:
    """That of the GPUs, and the others."""
    if simulate is not None:
        if owners:
            raise InputError("Simulated GPUs have no owners.", "Leave out --owners or --simulate.")
        yield _watch_simulated(simulate, gpus, name), []
        return
    if owners:
        from wattsweep_agents.owners.finder import choose_source

        owners = replace(owners, source=choose_source(owners.source, owners.kubelet_socket))
    with advice_for_pods():
        node, boards = within(_START_LIMIT_S, lambda: _watch_real(gpus, name))
    if owners is None:
        with host_collector(node.gpus) as host:
            yield node, [host]
        return
    accounts = within(_START_LIMIT_S, lambda: _watch_owners(owners, node.gpus, boards, name))
    with accounts.accountant.running(), host_collector(node.gpus) as host:
        yield node, [accounts, host]


def _watch_owners(
    owners: Owners, gpus: Sequence[GpuInfo], boards: Sequence[GpuInfo], name: str | None
) -> "OwnerCollector":
    from wattsweep_agents.backends import hardware
    from wattsweep_agents.exporter.owners import OwnerCollector
    from wattsweep_agents.owners.accountant import Accountant
    from wattsweep_agents.owners.finder import OwnerFinder

    finder = OwnerFinder(owners.source, boards, name, owners.kubelet_socket)
    # Readers of its own, since a reader judges each value by the one before.
    readers = [hardware.open_reader(gpu.uuid) for gpu in gpus]
    return OwnerCollector(Accountant(readers, finder, owners.on_problem), gpus)


def _watch_real(selection: str | None, name: str | None) -> tuple[NodeCollector, Sequence[GpuInfo]]:
    """With all the boards that the driver shows."""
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
    collector = NodeCollector(
        [hardware.open_reader(gpu.uuid) for gpu in chosen],
        name=name,
        unselected=[gpu.uuid for gpu in boards if gpu not in chosen],
        lost=lost if len(chosen) == len(boards) else 0,
    )
    return collector, boards


def _watch_simulated(text: str, selection: str | None, name: str | None) -> NodeCollector:
    from wattsweep_agents.backends.simulated.gpu import simulated_gpus

    gpu_specs = {gpu.info.uuid: gpu for gpu in simulated_gpus(text, seed=0, realtime=True)}
    chosen = select_gpus([gpu_spec.info for gpu_spec in gpu_specs.values()], selection)
    return NodeCollector([gpu_specs[gpu.uuid].open().reader for gpu in chosen], name=name)
