"""The series of one node. Its GPUs are read when a scrape comes, and at no other time."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from wattsweep_agents.exporter.journals import alteration_of, read_alterations
from wattsweep_agents.exporter.page import label_text
from wattsweep_agents.exporter.series import GpuState, gpu_families
from wattsweep_agents.exporter.watch import Health, Watch
from wattsweep_core.device import GpuReader
from wattsweep_core.gpu import GpuInfo


class NodeCollector(Collector):
    """`readers` are whole boards. `unselected` are the UUIDs of those that it must not show.

    `name` stands for the host name, which in a pod is not the node's.
    """

    def __init__(
        self,
        readers: Sequence[GpuReader],
        *,
        name: str | None = None,
        unselected: Sequence[str] = (),
        lost: int = 0,
    ) -> None:
        self.gpus = tuple(replace(each.info, node=name or each.info.node) for each in readers)
        self._watches = [Watch(reader) for reader in readers]
        self._known = {*unselected, *(gpu.uuid for gpu in self.gpus)}
        self._lost_at_start = lost
        self._node, self._source = self.gpus[0].node, self.gpus[0].source

    def collect(self) -> Iterator[Metric]:
        queries = [watch.ask() for watch in self._watches]
        answers = [query.answer() for query in queries]
        # A simulated GPU that is watched here exists only here, so nothing can have changed it.
        alterations = read_alterations() if self._source.is_measured else {}
        states = [
            GpuState(gpu, sensed, alteration_of(gpu.uuid, alterations))
            for gpu, (_, sensed) in zip(self.gpus, answers, strict=True)
        ]
        # A GPU that was lost before we started has nothing left but its journal.
        states += [
            GpuState(GpuInfo(uuid, -1, "", self._node, self._source), None, alteration)
            for uuid, alteration in (alterations or {}).items()
            if alteration.left_behind and uuid not in self._known
        ]
        yield from gpu_families(states)
        yield from self._node_families([health for health, _ in answers], alterations is not None)

    def _node_families(self, healths: Sequence[Health], journals_read: bool) -> Iterator[Metric]:
        labels = [label_text(self._node), self._source.value]
        counts = Counter([*healths, *[Health.LOST] * self._lost_at_start])
        gpus = GaugeMetricFamily(
            "wattsweep_node_gpus",
            "GPUs that answer, that are lost, and that are silent.",
            labels=("node", "source", "state"),
        )
        for health in Health:
            gpus.add_metric([*labels, health.value], counts[health])
        journals = GaugeMetricFamily(
            "wattsweep_node_journals_readable",
            "0 if it cannot be told whether a GPU is changed.",
            labels=("node", "source"),
        )
        journals.add_metric(labels, journals_read)
        yield from (gpus, journals)
