"""Lists with ranges, as Slurm writes them: gpu[01-04,07],login."""

import re
from itertools import product
from math import prod

from wattsweep_core.errors import InputError

_RANGES = re.compile(r"\[(\d{1,9}(?:-\d{1,9})?(?:,\d{1,9}(?:-\d{1,9})?)*)\]")
_SEPARATOR = re.compile(r"[,\s]+(?![^\[]*\])")
_MOST_NAMES = 100_000


def expand_hostlist(text: str) -> list[str]:
    """Brackets that hold anything but numbers, as around an IPv6 address, are kept."""
    names: list[str] = []
    for entry in filter(None, _SEPARATOR.split(text)):
        pieces = _RANGES.split(entry)
        choices = [_numbers(piece) if n % 2 else [piece] for n, piece in enumerate(pieces)]
        if not 0 < prod(map(len, choices)) <= _MOST_NAMES:
            raise InputError(
                f"{entry} stands for no name, or for over {_MOST_NAMES:,}.",
                "Write ranges from low to high, as in gpu[01-16].",
            )
        names += map("".join, product(*choices))
    return names


def _numbers(ranges: str) -> list[str]:
    numbers: list[str] = []
    for part in ranges.split(","):
        low, _, high = part.partition("-")
        if not (span := range(int(low), int(high or low) + 1)):
            return []
        numbers += (str(number).zfill(len(low)) for number in span[: _MOST_NAMES + 1])
    return numbers
