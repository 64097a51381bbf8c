"""Slurm's numbers for a node's GPUs (generic resources, or GRES), and the boards behind them."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from wattsweep_agents.backends.hardware import Layout
from wattsweep_agents.owners.owner import Device
from wattsweep_core.hostlist import expand_hostlist

_ENTRY = re.compile(r"(?:^|,)(gpu|shard|mps)(?::[^,(]*?)??(?::(\d+))?(?:\(([^)]*)\))?(?=,|$)")


def held_gres(text: str) -> Iterator[tuple[int | None, float]]:
    """The index of each GPU, if it is told, and how many of its shards are held.

    As in gpu:a100:2(IDX:0,3), shard:3(IDX:1), and in later versions shard:3(0/4,3/4).
    """
    for _, count, detail in _ENTRY.findall(text):
        if indices := re.fullmatch(r"IDX:([\d,-]+)", detail):
            numbers = expand_hostlist(f"[{indices[1]}]")
            yield from ((int(each), int(count or len(numbers)) / len(numbers)) for each in numbers)
        elif re.fullmatch(r"\d+/\d+(,\d+/\d+)*", detail):
            held = [int(each.partition("/")[0]) for each in detail.split(",")]
            yield from ((index, shards) for index, shards in enumerate(held) if shards)
        elif count != "0":
            yield None, 1


def gres_devices(
    gres_conf: Path, node: str, node_record: str, layouts: Sequence[Layout]
) -> list[Device | None]:
    """What each of Slurm's indices stands for: None for a GPU not seen here. Empty if unknown.

    Slurm sorts the files that gres.conf lists by their number. What it detects itself, or is given
    links for, it puts in the driver's order, with a MIG board's slices in the board's place.
    """
    configured = re.search(r"\sGres=(\S*)", node_record)
    entries = _ENTRY.findall(configured[1]) if configured else []
    count = sum(int(number or 1) for name, number, _ in entries if name == "gpu")
    try:
        minors, by_file = _listed_files(_with_includes(gres_conf), node)
    except (OSError, RecursionError):
        minors, by_file = [], False
        if not all(layout.minor_number == index for index, layout in enumerate(layouts)):
            return []  # the two orders differ, and it is not known which one Slurm uses
    if by_file and len(minors) == count:
        by_minor = {layout.minor_number: Device(layout.uuid) for layout in layouts}
        return [] if None in by_minor else [by_minor.get(minor) for minor in sorted(minors)]
    devices: list[Device | None] = []
    for layout in layouts:
        if not minors or layout.minor_number in minors:
            slices = [Device(layout.uuid, part.size, is_slice=True) for part in layout.slices]
            devices += slices or [Device(layout.uuid)]
    # Inside a job, the driver shows only that job's GPUs, and numbers them from 0.
    return devices if len(devices) == count else []


def _with_includes(file: Path) -> str:
    text = re.sub(r"#.*", "", file.read_text("utf-8-sig", errors="replace"))
    return re.sub(
        r"(?im)^\s*include\s+(\S+)", lambda match: _with_includes(file.parent / match[1]), text
    )


def _listed_files(text: str, node: str) -> tuple[list[int], bool]:
    """The N of each /dev/nvidiaN that is listed for the node, and whether those give the order."""
    minors, detects, has_links = [], "off", False
    for line in text.replace("\\\n", " ").splitlines():
        fields = {
            key.lower(): value.strip('"') for key, value in re.findall(r"(\w+)\s*=\s*(\S+)", line)
        }
        if node not in expand_hostlist(fields.get("nodename", node)):
            continue
        if "autodetect" in fields and ("nodename" in fields or detects == "off"):
            detects = fields["autodetect"].lower()
        if fields.get("name", "").lower() == "gpu":
            has_links |= "links" in fields
            files = expand_hostlist(fields.get("file") or fields.get("files", ""))
            minors += [int(match[1]) for f in files if (match := re.search(r"nvidia(\d+)$", f))]
    return minors, bool(minors) and detects == "off" and not has_links
