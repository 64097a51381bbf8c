"""Turns what follows --gpus into GPUs."""

import re
from collections.abc import Sequence

from wattsweep_agents.backends.visibility import refuse_mig_slice
from wattsweep_core.errors import InputError
from wattsweep_core.gpu import GpuInfo
from wattsweep_core.text import some_of

_INDICES = re.compile(r"([0-9]{1,6})(?:\s*-\s*([0-9]{1,6}))?")


def select_gpus(gpus: Sequence[GpuInfo], text: str | None) -> list[GpuInfo]:
    """Indices as nvidia-smi shows them, ranges such as 0-7, UUIDs or their beginnings, or all."""
    if text is None or text.strip().lower() == "all":
        return list(gpus)
    chosen = {gpu.uuid: gpu for entry in text.split(",") for gpu in _named(gpus, entry.strip())}
    return list(chosen.values())


def select_model(gpus: Sequence[GpuInfo], text: str | None) -> list[GpuInfo]:
    """The GPUs whose model name contains one of the comma-separated words, in any case."""
    words = [word.strip().lower() for word in (text or "").split(",")]
    if chosen := [gpu for gpu in gpus if any(word in gpu.model.lower() for word in words)]:
        return chosen
    models = ", ".join(sorted({gpu.model for gpu in gpus}))
    raise InputError(f"No GPU's model contains {text!r}.", f"The models are: {models}.")


def _named(gpus: Sequence[GpuInfo], entry: str) -> list[GpuInfo]:
    refuse_mig_slice(entry)
    if match := _INDICES.fullmatch(entry):
        wanted = range(int(match[1]), int(match[2] or match[1]) + 1)
        found = [gpu for gpu in gpus if gpu.index in wanted]
        if found and len({gpu.index for gpu in found}) == len(wanted):
            return found
    else:
        found = [gpu for gpu in gpus if entry and gpu.uuid.lower().startswith(entry.lower())]
        if len(found) == 1:
            return found
        if found:
            raise InputError(f"--gpus {entry} fits {len(found)} GPUs.", "Give more of the UUID.")
    offered = some_of([f"{gpu.index} ({gpu.uuid})" for gpu in gpus], 16)
    raise InputError(
        f"--gpus {entry!r} names a GPU that is not here, or that CUDA_VISIBLE_DEVICES hides.",
        f"Choose from {offered}.",
    )
