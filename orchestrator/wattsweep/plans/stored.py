"""A plan as a run's manifest holds it: complete enough to resume from, and sealed against edits."""

import hashlib
import os
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from wattsweep.plans.plan import OPTIONS, Plan
from wattsweep.plans.resolve import ResolvedPlan
from wattsweep_agents.backends.backend import GpuSpec
from wattsweep_core.account import invoking_account
from wattsweep_core.errors import InputError
from wattsweep_core.gpu import GpuInfo
from wattsweep_core.plain import to_plain
from wattsweep_core.specs import KernelSpec
from wattsweep_core.store.plan_digest import plan_digest
from wattsweep_core.text import some_of

_START_AFRESH = "Points measured before and after would not compare. Start a new sweep."
_SAME_HARDWARE = {
    "model": "model",
    "driver_version": "driver",
    "found_power_limit_w": "power limit",
    "core_mhz_by_mem": "clock table",
}
# Runs of earlier versions do not record these, so only a lock that a run knew of is compared.
_SAME_LOCKS = {"site_core_lock_mhz": "site's core lock", "site_mem_lock_mhz": "site's memory lock"}


def store_plan(resolved: ResolvedPlan) -> dict[str, Any]:
    """Paths become absolute. What may be secret is left out: values of --env, and logins."""
    plan = resolved.plan
    stored = asdict(plan)
    stored["seed"] = resolved.seed
    stored["env"] = [entry.partition("=")[0] for entry in plan.env]
    if plan.command and plan.launches_here:
        stored["workdir"] = os.path.abspath(plan.workdir or ".")
    for key in ("replay", "token_file", "model", "from_run"):
        stored[key] = stored[key] and os.path.abspath(stored[key])
    if plan.metric_url is not None:
        url = urlsplit(plan.metric_url)
        stored["metric_url"] = f"{url.scheme}://{url.netloc.rpartition('@')[2]}{url.path}"
    stored["goal"] = plan.goal
    stored["budget_s"] = plan.budget  # the name under which `tune` has always stored it
    if plan.replay is not None:
        stored["replay_sha256"] = _table_digest(Path(plan.replay))
    stored["kernels"] = [
        {"name": spec.name, "file_text": spec.file_text}
        for spec in resolved.workloads
        if isinstance(spec, KernelSpec)
    ]
    plain: dict[str, Any] = to_plain(stored)
    return {**plain, "sha256": plan_digest(plain)}


def restore_plan(stored: Mapping[str, Any]) -> tuple[Plan, list[KernelSpec] | None]:
    """The plan, and the kernels exactly as they were run, whatever has become of their files."""
    if stored.get("sha256") != plan_digest(stored):
        raise InputError("The plan in the run's manifest has been changed.", _START_AFRESH)
    if stored["replay"] and _table_digest(Path(stored["replay"])) != stored["replay_sha256"]:
        raise InputError(f"{stored['replay']} has changed since the run began.", _START_AFRESH)
    values: dict[str, Any] = {
        key: tuple(v) if isinstance(v, list) else v for key, v in stored.items() if key in OPTIONS
    }
    kernels = [KernelSpec(**kernel, account=invoking_account()) for kernel in stored["kernels"]]
    return Plan(**values), kernels or None


def same_hardware(before: Sequence[GpuInfo], now: Sequence[GpuSpec]) -> list[GpuSpec]:
    """Those of the run's GPUs that are still here. None of them may have changed."""
    known = {gpu.uuid: gpu for gpu in before}
    kept = [gpu_spec for gpu_spec in now if gpu_spec.info.uuid in known]
    if not kept:
        raise InputError(
            f"This is different hardware: the run used "
            f"{some_of([gpu.label for gpu in before], 1)}, and none is here.",
            "Resume where it began, or start a new sweep.",
        )
    for gpu_spec in kept:
        earlier = known[gpu_spec.info.uuid]
        locks = {name: noun for name, noun in _SAME_LOCKS.items() if getattr(earlier, name)}
        for name, noun in (_SAME_HARDWARE | locks).items():
            was, is_now = getattr(earlier, name), getattr(gpu_spec.info, name)
            if was != is_now:
                change = noun if isinstance(was, Mapping) else f"{noun} from {was} to {is_now}"
                raise InputError(f"{gpu_spec.info.label} has changed its {change}.", _START_AFRESH)
    return kept


def _table_digest(path: Path) -> str | None:
    try:
        with (path / "manifest.json" if path.is_dir() else path).open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError:
        return None
