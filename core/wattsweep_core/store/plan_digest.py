"""The digest by which an edit to a run's stored plan is noticed."""

import hashlib
import json
from collections.abc import Mapping
from typing import Any


def plan_digest(plan: Mapping[str, Any]) -> str:
    """What the plan holds as its `sha256`, unless it has been edited."""
    rest = {key: value for key, value in plan.items() if key != "sha256"}
    return hashlib.sha256(json.dumps(rest, sort_keys=True).encode()).hexdigest()


def is_edited(plan: Mapping[str, Any]) -> bool:
    # A plan without this key is of the first release, whose digest left the goal out.
    return "objective" in plan and plan.get("sha256") != plan_digest(plan)
