"""The series that say who has each GPU, and how much of its energy each owner has used."""

import time
from collections.abc import Iterator, Mapping, Sequence

from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from wattsweep_agents.exporter.page import label_text
from wattsweep_agents.exporter.series import add_sample, gpu_counter, gpu_gauge
from wattsweep_agents.owners.accountant import Accountant
from wattsweep_agents.owners.accounts import LONGEST_GAP_S, BoardAccounts
from wattsweep_agents.owners.owner import Owner
from wattsweep_core.gpu import GpuInfo


def owner_families(
    gpus: Sequence[GpuInfo], boards: Mapping[str, BoardAccounts], now_s: float, epoch_s: float
) -> list[Metric]:
    """`epoch_s` is the Unix time at which the accounts' clock read 0."""
    labels = (*Owner._fields, "activity")
    info = gpu_gauge("owner_info", "Always 1. A shared GPU has several.", *Owner._fields)
    shares = gpu_gauge("owner_share_ratio", "The owner's part of the board now.", *labels)
    power = gpu_gauge("owner_power_watts", "The owner's part of the board's power.", *labels)
    # With its start in a label, each series rises from 0 and is never reset. So a query can count
    # what came before the first scrape, which increase() would miss.
    energy = gpu_counter(
        "owner_energy_joules", "The owner's part of the board's energy.", *labels, "since"
    )
    for gpu in gpus:
        board = boards[gpu.uuid]
        if (look := board.latest) and now_s < look.time_s + LONGEST_GAP_S:
            power_w = look.reading.average_power_w or look.reading.power_w
            for owner, share in look.use.shares.items():
                add_sample(info, gpu, 1, *owner)
                add_sample(shares, gpu, share, *owner, look.use.activity)
                add_sample(power, gpu, power_w and share * power_w, *owner, look.use.activity)
        for (owner, activity), account in board.accounts.items():
            since = f"{epoch_s + account.opened_s:.3f}"
            add_sample(energy, gpu, account.energy_j, *owner, activity, since)
    return [family for family in (info, shares, power, energy) if family.samples]


class OwnerCollector(Collector):
    """A scrape asks neither a GPU nor the scheduler."""

    def __init__(self, accountant: Accountant, gpus: Sequence[GpuInfo]) -> None:
        self.accountant, self._gpus = accountant, gpus
        self._epoch_s = time.time() - time.monotonic()

    def collect(self) -> Iterator[Metric]:
        boards, first = self.accountant.boards, self._gpus[0]
        yield from owner_families(self._gpus, boards, time.monotonic(), self._epoch_s)
        known = GaugeMetricFamily(
            "wattsweep_node_owners_known",
            "0 if the scheduler does not answer, or its answer does not fit the GPUs.",
            labels=("node", "source"),
        )
        known.add_metric([label_text(first.node), first.source.value], not self.accountant.problem)
        yield known
