"""Nothing that has been released may go, or change so that its users notice. Adding is free.

The fixture is a record of the release, so a failure is mended in the product, by an alias if need
be. Edit a line of it only to correct a wrong result, and say why in the commit.
"""

import json
from pathlib import Path

import pytest

from tests.support.surface import PARTS, breaks

RELEASED = json.loads((Path(__file__).parent / "fixtures/surface/0.1.0.json").read_text())
SLOW = ("json", "node")


@pytest.mark.parametrize(
    "part", [pytest.param(part, marks=pytest.mark.slow) if part in SLOW else part for part in PARTS]
)
def test_what_was_released_is_still_there(part, tmp_path):
    released = RELEASED[part]
    today = PARTS[part](tmp_path, released) if part == "python" else PARTS[part](tmp_path)
    found = breaks(released, today)
    assert not found, "\n".join(found)


@pytest.mark.parametrize(
    ("today", "count"),
    [
        ({"f": {"default": "1", "requires": ["a"]}}, 0),
        ({"f": {"default": "1", "requires": [], "keyword": True}, "g": {}}, 0),
        ({"f": {"default": "2", "requires": ["a"]}}, 1),
        ({"f": {"default": "1", "requires": ["a", "b"]}}, 1),
        ({"f": {"requires": ["a"]}}, 1),
        ({"g": {"default": "1", "requires": ["a"]}}, 1),
    ],
)
def test_only_taking_away_or_asking_more_is_a_break(today, count):
    assert len(breaks({"f": {"default": "1", "requires": ["a"]}}, today)) == count
