"""The one GPU that this process sees, through CuPy."""

import os
import tempfile
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wattsweep_core.errors import CudaUnavailableError
from wattsweep_workloads.device import Array, Device, Shape, Step, as_tuple
from wattsweep_workloads.hardware import KIB, Hardware
from wattsweep_workloads.installing import CHANGE_TO_CUDA_12, WHICH_EXTRA, pip_install
from wattsweep_workloads.sources import COMPILE_OPTIONS, cuda_source

# A kernel must ask before it may have more dynamic shared memory than this.
_PLAIN_SHARED_BYTES = 48 * KIB
_OLDEST_CAPABILITY_OF_CUDA_13 = 75


class CupyDevice(Device):
    def hardware(self) -> Hardware:
        device = self.xp.cuda.Device()
        attributes = device.attributes
        return Hardware(
            compute_capability=divmod(int(device.compute_capability), 10),
            sm_count=attributes["MultiProcessorCount"],
            threads_per_sm=attributes["MaxThreadsPerMultiProcessor"],
            shared_bytes_per_sm=attributes["MaxSharedMemoryPerMultiprocessor"],
            l2_bytes=attributes["L2CacheSize"],
            memory_bytes=device.mem_info[1],
        )

    def free_bytes(self) -> int:
        return int(self.xp.cuda.Device().mem_info[0])

    def to_host(self, array: Array) -> NDArray[Any]:
        return np.asarray(self.xp.asnumpy(array))

    def bind(
        self,
        source: str,
        kernel: str,
        grid: Shape,
        block: Shape,
        *arguments: object,
        shared_bytes: int = 0,
    ) -> Step:
        # As a name expression, a kernel is found whether or not it is extern "C".
        module = self.xp.RawModule(code=source, options=COMPILE_OPTIONS, name_expressions=[kernel])
        function = module.get_function(kernel)
        if shared_bytes > _PLAIN_SHARED_BYTES:
            function.max_dynamic_shared_size_bytes = shared_bytes
        return partial(
            function, as_tuple(grid), as_tuple(block), arguments, shared_mem=shared_bytes
        )

    def texture(self, array: Array) -> object:
        texture, runtime = self.xp.cuda.texture, self.xp.cuda.runtime
        bits = [32 if word < array.shape[1] else 0 for word in range(4)]
        channel = texture.ChannelFormatDescriptor(*bits, runtime.cudaChannelFormatKindUnsigned)
        resource = texture.ResourceDescriptor(
            runtime.cudaResourceTypeLinear, arr=array, chDesc=channel, sizeInBytes=array.nbytes
        )
        reading = texture.TextureDescriptor(readMode=runtime.cudaReadModeElementType)
        return texture.TextureObject(resource, reading)


def open_device() -> CupyDevice:
    """A device on which a kernel has just compiled and run. Raises CudaUnavailableError."""
    _choose_cache_folder()
    device = CupyDevice(_import_cupy())
    try:
        result = device.xp.asarray(np.zeros(1, np.int32))
    except Exception as error:
        raise CudaUnavailableError(
            f"CUDA cannot use this GPU: {one_line(error)}",
            _fix_for_no_context(),
        ) from error
    try:
        device.bind(cuda_source("runner/probe.cu"), "probe", 1, 1, result, np.int32(7))()
        # CuPy's own kernels need the toolkit's headers as well.
        np.testing.assert_equal(device.to_host(result + result), [14])
    except Exception as error:
        raise CudaUnavailableError(
            f"CuPy cannot compile and run a kernel: {one_line(error)}",
            _fix_for_no_kernel(device.xp.cuda),
        ) from error
    return device


def cupy_cuda_major() -> int:
    """Advice must keep to it: the other extra would put a second CuPy over this one."""
    return int(_import_cupy().cuda.driver.get_build_version()) // 1000


def _fix_for_no_context() -> str:
    checks = (
        "Check that the GPU has free memory, and in a container that it has the `compute` "
        "capability."
    )
    if cupy_cuda_major() > 12:
        return f"If nvidia-smi shows CUDA 12, {CHANGE_TO_CUDA_12}. {checks}"
    return f"nvidia-smi must show CUDA 12 or later. {checks}"


def _fix_for_no_kernel(cuda: Any) -> str:
    # Whatever fails here is what the error itself reports.
    with suppress(Exception):
        is_old_gpu = int(cuda.Device().compute_capability) < _OLDEST_CAPABILITY_OF_CUDA_13
        is_old_driver = cuda.runtime.driverGetVersion() < 13000
        if (is_old_gpu or is_old_driver) and cuda.nvrtc.getVersion()[0] > 12:
            too_old = "GPU" if is_old_gpu else "driver"
            return f"The NVRTC found is CUDA 13's, too new for this {too_old}: {CHANGE_TO_CUDA_12}."
    command = pip_install(f"wattsweep[cuda{cupy_cuda_major()}]")
    return f"It needs NVRTC and the CUDA headers, which {command} brings."


def one_line(error: BaseException) -> str:
    return f"{type(error).__name__}: {' '.join(str(error).split())[:400]}".rstrip(".: ") + "."


def _import_cupy() -> Any:
    try:
        import cupy
    except Exception as error:
        is_absent = isinstance(error, ModuleNotFoundError) and error.name == "cupy"
        raise CudaUnavailableError(
            "CuPy is not installed." if is_absent else f"CuPy cannot start: {one_line(error)}",
            f"Built-in workloads need it: {pip_install('wattsweep[cuda13]')}. {WHICH_EXTRA}",
        ) from error
    return cupy


def _choose_cache_folder() -> None:
    """CuPy fails if it cannot write its kernel cache, as in a pod with a read-only home."""
    if "CUPY_CACHE_DIR" in os.environ:
        return
    usual = Path(os.path.expanduser("~/.cupy/kernel_cache"))
    if not os.access(next(p for p in [usual, *usual.parents] if os.path.exists(p)), os.W_OK):
        os.environ |= {"CUPY_CACHE_DIR": tempfile.gettempdir(), "CUPY_CACHE_IN_MEMORY": "1"}
