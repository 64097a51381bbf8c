"""The other names under which schedulers hand out a board: its device file and its MIG slices."""

from typing import NamedTuple

from wattsweep_agents.backends.nvml.calls import Getters, call


class MigSlice(NamedTuple):
    uuid: str
    gpu_instance_id: int | None
    size: int  # in compute slices, of which a board has 4 or 7


class Layout(NamedTuple):
    uuid: str
    minor_number: int | None = None  # the N of /dev/nvidiaN, which need not be the index
    slices: tuple[MigSlice, ...] = ()


def read_layout(uuid: str) -> Layout:
    """As it is now, since slices come and go. What the driver does not tell is left out."""
    code, board = call("nvmlDeviceGetHandleByUUID", uuid)
    if code:
        return Layout(uuid)
    slices = []
    for index in range(call("nvmlDeviceGetMaxMigDeviceCount", board)[1] or 0):
        code, handle = call("nvmlDeviceGetMigDeviceHandleByIndex", board, index)
        if not code:
            part = Getters(handle, uuid)
            attributes = part.get("Attributes")
            size = attributes.computeInstanceSliceCount if attributes else 0
            slices.append(MigSlice(part.get("UUID") or "", part.get("GpuInstanceId"), size or 1))
    return Layout(uuid, call("nvmlDeviceGetMinorNumber", board)[1], tuple(slices))
