"""NVML's return codes, and the errors that users get in their place."""

from enum import IntEnum

from wattsweep_core.errors import (
    DriverError,
    GpuBusyError,
    GpuError,
    GpuLostError,
    NoPermissionError,
    NotSupportedError,
)


class Code(IntEnum):
    """Listed here because older bindings lack the names of the newer ones."""

    SUCCESS = 0
    UNINITIALIZED = 1
    INVALID_ARGUMENT = 2
    NOT_SUPPORTED = 3
    NO_PERMISSION = 4
    NOT_FOUND = 6
    INSUFFICIENT_POWER = 8
    DRIVER_NOT_LOADED = 9
    TIMEOUT = 10
    LIBRARY_NOT_FOUND = 12
    FUNCTION_NOT_FOUND = 13
    GPU_IS_LOST = 15
    RESET_REQUIRED = 16
    OPERATING_SYSTEM = 17
    LIB_RM_VERSION_MISMATCH = 18
    IN_USE = 19
    FREQ_NOT_SUPPORTED = 24
    ARGUMENT_VERSION_MISMATCH = 25
    DEPRECATED = 26
    NOT_READY = 27
    GPU_NOT_FOUND = 28
    UNKNOWN = 999


LOST = frozenset({Code.GPU_IS_LOST, Code.RESET_REQUIRED, Code.GPU_NOT_FOUND})
# NOT_SUPPORTED is not among these, because working sensors return it now and then.
GONE_FOR_GOOD = frozenset(
    {Code.FUNCTION_NOT_FOUND, Code.ARGUMENT_VERSION_MISMATCH, Code.DEPRECATED}
)

WITHOUT_A_GPU = "`wattsweep demo` works without one."
_SEE_KERNEL_LOG = "Look for NVRM or Xid lines in `dmesg`."
_DRIVER_FAULTS: dict[int, tuple[str, str]] = {
    Code.LIBRARY_NOT_FOUND: (
        "There is no NVIDIA driver here: libnvidia-ml.so.1 was not found",
        "Install the driver, or start the container with its GPUs (`docker run --gpus all`). "
        + WITHOUT_A_GPU,
    ),
    Code.DRIVER_NOT_LOADED: (
        "The NVIDIA driver is installed, but its kernel module is not loaded",
        "Run `sudo modprobe nvidia`. After a kernel update, rebuild the module and reboot.",
    ),
    Code.LIB_RM_VERSION_MISMATCH: (
        "The NVIDIA library and the loaded kernel module are of different versions",
        "Reboot to finish the driver update. In a container, remove the image's own libnvidia-ml.",
    ),
    Code.NO_PERMISSION: (
        "This user may not talk to the NVIDIA driver",
        "Get read and write access to /dev/nvidia*, often by joining the `video` group.",
    ),
}


def describe(code: int) -> str:
    names = {known.value: known.name.lower().replace("_", " ") for known in Code}
    return f"NVML error {code}, {names[code]}" if code in names else f"NVML error {code}"


def driver_error(code: int) -> DriverError:
    cause, fix = _DRIVER_FAULTS.get(
        code,
        (
            "The NVIDIA driver does not answer",
            f"Check that `nvidia-smi` works. Restart a container that has lost its GPUs. "
            f"{_SEE_KERNEL_LOG}",
        ),
    )
    return DriverError(f"{cause} ({describe(code)}).", fix)


def is_missing_driver(error: DriverError) -> bool:
    return error.cause == driver_error(Code.LIBRARY_NOT_FOUND).cause


def lost_error(code: int, label: str) -> GpuLostError:
    return GpuLostError(
        f"{label} is lost ({describe(code)}).",
        f"Reset the GPU or reboot the node. {_SEE_KERNEL_LOG}",
    )


def open_error(code: int, label: str) -> GpuError:
    if code in LOST:
        return lost_error(code, label)
    cause = f"{label} cannot be opened ({describe(code)})."
    if code == Code.NO_PERMISSION:
        return GpuError(cause, "It is outside this job or container. Ask the scheduler for it.")
    if code in (Code.NOT_FOUND, Code.INVALID_ARGUMENT):
        return GpuError(cause, "`wattsweep doctor` lists the GPUs of this node.")
    return GpuError(cause, _SEE_KERNEL_LOG)


def setter_error(code: int, label: str, action: str) -> GpuError:
    """`action` reads like "lock the core clock at 900 MHz"."""
    if code in LOST:
        return lost_error(code, label)
    cause = f"{label} refused to {action} ({describe(code)})."
    if code == Code.NO_PERMISSION:
        return NoPermissionError(
            cause,
            "Run as root; a container also needs CAP_SYS_ADMIN. "
            "`wattsweep measure` needs neither, because it changes nothing.",
        )
    if code == Code.NOT_SUPPORTED or code in GONE_FOR_GOOD:
        return NotSupportedError(cause, "This GPU or driver lacks that knob. Leave it out.")
    if code == Code.IN_USE:
        return GpuBusyError(cause, "Wait until the other work on it has ended.")
    if code in (Code.INVALID_ARGUMENT, Code.FREQ_NOT_SUPPORTED):
        return GpuError(cause, "`wattsweep doctor` shows the values that it offers.")
    return GpuError(cause, _SEE_KERNEL_LOG)
