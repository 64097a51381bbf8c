"""Sums the monitors' series by job, pod or user, for `top`."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from prometheus_client.samples import Sample

from wattsweep_agents.owners.owner import Activity, Kind
from wattsweep_core.gpu import Source
from wattsweep_core.text import some_of

Labels = Mapping[str, str]

BOARD, BOARD_POWER = "wattsweep_gpu_info", "wattsweep_gpu_power_watts"
SHARE, POWER = "wattsweep_gpu_owner_share_ratio", "wattsweep_gpu_owner_power_watts"
ENERGY = "wattsweep_gpu_owner_energy_joules_total"
OWNERS_KNOWN, HEALTH = "wattsweep_node_owners_known", "wattsweep_node_gpus"
SERIES = (BOARD, BOARD_POWER, SHARE, POWER, ENERGY, OWNERS_KNOWN, HEALTH)

_NOBODYS = (Kind.UNALLOCATED, Kind.UNKNOWN)


def _pod(labels: Labels) -> str:
    return labels["pod_name"] and f"{labels['pod_namespace']}/{labels['pod_name']}"


def _owner(labels: Labels) -> str:
    name = labels["slurm_job"] or _pod(labels) or labels["user"]
    return name and f"{labels['kind']} {name}"


GROUPS: dict[str, Callable[[Labels], str]] = {
    "owner": _owner,
    "job": lambda labels: labels["slurm_job"],
    "pod": _pod,
    "user": lambda labels: labels["user"],
    "account": lambda labels: labels["slurm_account"],
    "namespace": lambda labels: labels["pod_namespace"],
    "node": lambda labels: labels["node"],
    "gpu": lambda labels: f"{labels['node']} GPU {labels['index']}",
}


@dataclass
class UsageRow:
    """A shared GPU counts for each owner by its share. A figure that is not known is None."""

    name: str
    source: str
    gpus: float = 0.0
    idle_gpus: float = 0.0  # of those: allocated, but running nothing
    power_w: float | None = None
    energy_j: float | None = None  # of the present owners, since they were first seen
    idle_energy_j: float | None = None  # of that: while allocated, but running nothing
    users: list[str] = field(default_factory=list)
    nodes: list[str] = field(default_factory=list)
    gpu_uuids: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Usage:
    """Who has the GPUs now, with the highest power first."""

    by: str
    rows: tuple[UsageRow, ...]
    problems: tuple[str, ...] = ()  # why some nodes or owners are missing


def summed_usage(pages: Iterable[Sequence[Sample]], by: str, problems: Sequence[str]) -> Usage:
    """A GPU that is on several pages is taken from one, which tells its owners if any does."""
    boards: dict[tuple[str, str], list[Sample]] = {}
    doubtful, silent = set(), set()
    for page in pages:
        own = defaultdict(list)
        for sample in page:
            # Prometheus drops labels that are empty.
            labels = defaultdict(str, sample.labels)
            if sample.name == OWNERS_KNOWN and not sample.value:
                doubtful.add(labels["node"])
            elif sample.name == HEALTH and labels["state"] != "ok" and sample.value:
                silent.add(labels["node"])
            elif labels["uuid"]:
                # Every node's simulated GPUs have the same UUIDs.
                place = "" if labels["source"] == Source.NVML else labels["node"]
                own[place, labels["uuid"]].append(sample._replace(labels=labels))
        boards |= {key: own[key] for key in own if not _has(boards.get(key, ()), SHARE)}

    rows: dict[tuple[str, str], UsageRow] = {}
    ownerless = set()
    for samples in boards.values():
        if not _has(samples, SHARE):
            samples = list(_without_owner(samples))
            ownerless |= {sample.labels["node"] for sample in samples}
        present = {_identity(sample.labels) for sample in samples if sample.name == SHARE}
        for sample in samples:
            if sample.name in (SHARE, POWER, ENERGY) and _identity(sample.labels) in present:
                key = (_row_name(sample.labels, by), sample.labels["source"])
                _count(rows.setdefault(key, UsageRow(*key)), sample)

    notes = [
        text.format(some_of(sorted(nodes)))
        for nodes, text in (
            (ownerless, "No owners are served for {}. Start `monitor` there with --owners auto."),
            (doubtful, "Some owners on {} are not known. The monitor's log there says why."),
            (silent, "GPUs on {} do not answer. Run `wattsweep doctor` there."),
        )
        if nodes
    ]
    ordered = sorted(rows.values(), key=lambda row: (-(row.power_w or 0), row.name))
    return Usage(by, tuple(ordered), (*problems, *notes))


def _has(samples: Iterable[Sample], name: str) -> bool:
    return any(sample.name == name for sample in samples)


def _without_owner(samples: Iterable[Sample]) -> Iterable[Sample]:
    for sample in samples:
        if name := {BOARD: SHARE, BOARD_POWER: POWER}.get(sample.name):
            yield Sample(name, defaultdict(str, sample.labels, kind=Kind.UNKNOWN), sample.value)


def _identity(labels: Labels) -> str:
    return _owner(labels) or labels["kind"]


def _row_name(labels: Labels, by: str) -> str:
    return GROUPS[by](labels) or f"({labels['kind'] if labels['kind'] in _NOBODYS else f'no {by}'})"


def _count(row: UsageRow, sample: Sample) -> None:
    labels, value = sample.labels, sample.value
    is_wasted = labels["activity"] == Activity.IDLE and labels["kind"] not in _NOBODYS
    if sample.name == POWER:
        row.power_w = (row.power_w or 0.0) + value
    elif sample.name == ENERGY:
        row.energy_j = (row.energy_j or 0.0) + value
        row.idle_energy_j = (row.idle_energy_j or 0.0) + (value if is_wasted else 0.0)
    else:
        row.gpus += value
        row.idle_gpus += value if is_wasted else 0.0
        for names, label in ((row.users, "user"), (row.nodes, "node"), (row.gpu_uuids, "uuid")):
            if labels[label] and labels[label] not in names:
                names.append(labels[label])
