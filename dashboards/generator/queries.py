"""PromQL for the panels. Each query keeps `source`, so a simulation never joins a measurement.

A monitor, an agent and a run may all export one GPU, at once or in turn. They agree on its UUID,
but not on its index, and need not agree on the node's name.
"""

from dataclasses import dataclass

GPU_LEGEND = "{{node}} {{gpu}} ({{source}})"
JOULES_PER_KWH = "3.6e6"


def _labels(*lists: str) -> str:
    return ", ".join(filter(None, lists))


@dataclass(frozen=True)
class Gpus:
    """The GPUs that the dashboard's variables choose."""

    matchers: str

    def series(self, name: str, more: str = "") -> str:
        return f"wattsweep_gpu_{name}{{{_labels(self.matchers, more)}}}"

    def each(self, name: str, *, by: str = "", over: str = "{}") -> str:
        """A line for each GPU, with the start of its UUID in the label `gpu`.

        `over` wraps the raw series, as in "rate({}[1m])".
        """
        merged = f"max by ({_labels('node, uuid, source', by)}) ({over.format(self.series(name))})"
        return f'label_replace({merged}, "gpu", "${{1}}", "uuid", "(GPU-.{{8}}|.*).*")'

    def once(self, name: str, *, by: str = "") -> str:
        """For sums: one exporter's series of each GPU, with all its labels."""
        return self._for_each_board("topk by ({}) (1, {})", name, by)

    def total(self, name: str) -> str:
        return f"sum by (source) ({self.once(name)})"

    def count(self) -> str:
        return self.total("info")

    def energy_j(self) -> str:
        """Of each GPU, in the time range.

        All exporters show the driver's one counter, so they are merged before it is differenced.
        The window keeps it from stepping back, like a reset, when the freshest exporter ends.
        """
        counter = self._for_each_board("max by ({}) (max_over_time({}[5m]))", "energy_joules_total")
        return f"increase(({counter})[$__range:$__interval])"

    def energy_kwh(self) -> str:
        return f"sum by (source) ({self.energy_j()}) / {JOULES_PER_KWH}"

    def _for_each_board(self, merge: str, name: str, by: str = "") -> str:
        # Every node's simulated GPUs have the same UUIDs.
        real = merge.format(_labels("uuid, source", by), self.series(name, 'source="nvml"'))
        rest = merge.format(_labels("node, uuid, source", by), self.series(name, 'source!="nvml"'))
        return f"{real} or {rest}"


CHOSEN_GPUS = Gpus('node=~"$node", uuid=~"$gpu"')
ONE_GPU = Gpus('node="$node", uuid="$gpu"')
