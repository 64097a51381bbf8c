"""Applies CUDA_VISIBLE_DEVICES, which NVML itself ignores."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from wattsweep_core.account import is_under_sudo, sudo_calls
from wattsweep_core.errors import InputError
from wattsweep_core.gpu import GpuInfo

_VARIABLES = ("CUDA_VISIBLE_DEVICES", "CUDA_DEVICE_ORDER")


@dataclass(frozen=True)
class Allocation:
    """The GPUs that whoever started this process was given."""

    variables: dict[str, str]  # those of CUDA's that choose GPUs
    is_from_before_sudo: bool = False
    is_known: bool = True

    @property
    def visible_devices(self) -> str | None:
        return self.variables.get("CUDA_VISIBLE_DEVICES")

    def notes(self, gpus: Sequence[GpuInfo]) -> list[str]:
        """What sudo has to do with a run's taking these, which are all the visible GPUs."""
        if not gpus:
            return []
        indices = ", ".join(str(gpu.index) for gpu in gpus)
        named = f"{'GPUs' if len(gpus) > 1 else 'GPU'} {indices} on {gpus[0].node}"
        if self.is_from_before_sudo:
            return [f"CUDA_VISIBLE_DEVICES={self.visible_devices} from before sudo means {named}."]
        if not self.is_known and len(gpus) > 1:
            return [
                "sudo drops CUDA_VISIBLE_DEVICES, and what it held cannot be learnt here, so "
                f"{named} all count as yours. If only some are, name them with --gpus."
            ]
        return []


def callers_allocation() -> Allocation:
    """From this process's variables, or else from those that sudo dropped on the way here."""
    own = {name: os.environ[name] for name in _VARIABLES if name in os.environ}
    if "CUDA_VISIBLE_DEVICES" in own or not is_under_sudo():
        return Allocation(own)
    is_known = False
    for call in sudo_calls():
        if "CUDA_VISIBLE_DEVICES" in call.environment:
            dropped = {n: call.environment[n] for n in _VARIABLES if n in call.environment}
            return Allocation(dropped | own, is_from_before_sudo=True)
        is_known = "SUDO_UID" not in call.environment  # or an earlier sudo may have dropped it
    return Allocation(own, is_known=is_known)


def visible_gpus(gpus: Sequence[GpuInfo], environ: Mapping[str, str]) -> list[GpuInfo]:
    """The GPUs that CUDA would show under `environ`, in the order that the variable gives.

    As in CUDA, an entry that names no single GPU ends the list, and a repeat hides them all.
    """
    text = environ.get("CUDA_VISIBLE_DEVICES")
    if text is None:
        return list(gpus)
    # CUDA numbers only the GPUs that it can open, so its ordinals need not be NVML's indices.
    by_ordinal = sorted(gpus, key=lambda gpu: (gpu.pci_bus_id or "", gpu.index))
    visible: list[GpuInfo] = []
    named_by_ordinal = False
    for entry in map(str.strip, text.split(",")):
        refuse_mig_slice(entry)
        if entry.isascii() and entry.isdecimal():
            matches = by_ordinal[int(entry) : int(entry) + 1]
            named_by_ordinal |= bool(matches)
        elif entry.startswith("GPU-"):
            matches = [gpu for gpu in gpus if gpu.uuid.lower().startswith(entry.lower())]
        else:
            break
        if len(matches) != 1:
            break
        if matches[0] in visible:
            return []
        visible += matches
    if named_by_ordinal and len(visible) < len(gpus):
        _require_known_order(gpus, environ)
    return visible


def refuse_mig_slice(name: str) -> None:
    if name.startswith("MIG-"):
        raise InputError(
            f"{name} is a MIG slice, but clocks, limits and power belong to the whole board; "
            "name a whole GPU in CUDA_VISIBLE_DEVICES."
        )


def _require_known_order(gpus: Sequence[GpuInfo], environ: Mapping[str, str]) -> None:
    """By default CUDA puts the fastest GPU first, by a guess that NVML does not reveal."""
    if len({gpu.model for gpu in gpus}) > 1 and environ.get("CUDA_DEVICE_ORDER") != "PCI_BUS_ID":
        raise InputError(
            "CUDA_VISIBLE_DEVICES holds indices, and this node mixes GPU models, "
            "so it is not certain which GPUs they mean.",
            "Use the UUIDs from `nvidia-smi -L`, or set CUDA_DEVICE_ORDER=PCI_BUS_ID.",
        )
