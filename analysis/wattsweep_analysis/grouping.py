"""Sorts items into groups, and says once what holds for a whole group."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import TypeVar

from wattsweep_core.text import some_of

Item = TypeVar("Item")
Key = TypeVar("Key")


def grouped(items: Iterable[Item], key: Callable[[Item], Key]) -> dict[Key, list[Item]]:
    """In order of first appearance."""
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return dict(groups)


def positions_of(keys: Iterable[Key]) -> dict[Key, list[int]]:
    """Where each key occurs."""
    listed = list(keys)
    return grouped(range(len(listed)), listed.__getitem__)


def each_remark_once(remarks: Iterable[tuple[str, str]], workloads: int) -> list[str]:
    """From (workload, remark) pairs. A remark names its workloads, unless it is about all."""
    return [
        remark if len(own) == workloads else f"{some_of([name for name, _ in own])}: {remark}"
        for remark, own in grouped(remarks, lambda pair: pair[1]).items()
    ]
