"""The host's series on a node's page."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from typing import TYPE_CHECKING

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from wattsweep_agents.exporter.page import label_text
from wattsweep_agents.host.choice import gpus_include_cpus, usable_sensors
from wattsweep_agents.host.sensors import WHOLE_NODE
from wattsweep_core.gpu import GpuInfo

if TYPE_CHECKING:
    from wattsweep_agents.host.meter import HostMeter

_LABELS = ("node", "source", "scope")


class HostCollector(Collector):
    def __init__(self, meters: Sequence["HostMeter"], gpu: GpuInfo) -> None:
        self._meters = meters
        self._labels = (label_text(gpu.node), gpu.source.value)

    def collect(self) -> Iterator[Metric]:
        for total in filter(None, (meter.total() for meter in self._meters)):
            # Names of their own, so that no sum over a label can count the CPUs twice.
            prefix, what = "wattsweep_host", "the host's CPUs, with their memory if scope says so"
            if total.scope == WHOLE_NODE:
                prefix, what = "wattsweep_node", "the whole node, its GPUs and CPUs included"
            labels = (*self._labels, total.scope)
            energy = CounterMetricFamily(
                f"{prefix}_energy_joules", f"Energy of {what}.", labels=_LABELS
            )
            energy.add_metric(labels, total.energy_j)
            yield energy
            if total.power_w is not None:
                power = GaugeMetricFamily(
                    f"{prefix}_power_watts", f"Power of {what}.", labels=_LABELS
                )
                power.add_metric(labels, total.power_w)
                yield power


@contextmanager
def host_collector(gpus: Sequence[GpuInfo]) -> Iterator[HostCollector]:
    """For real `gpus`. It has no series where no sensor can be read."""
    meters = []
    with ExitStack() as stack:
        for sensor in usable_sensors().sensors:
            if sensor.scope == WHOLE_NODE or not gpus_include_cpus(gpus):
                from wattsweep_agents.host.meter import HostMeter  # NumPy, only where it is needed

                meters.append(stack.enter_context(closing(HostMeter(sensor))))
        yield HostCollector(meters, gpus[0])
