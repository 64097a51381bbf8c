"""Streams, events and graphs on a pretend GPU that works through its queue in real time."""

import json
import os
import signal
import time
from types import SimpleNamespace

MEMORY_BYTES = 64 * 2**20
KERNEL_S = float(os.environ.get("FAKE_CUPY_KERNEL_S", "0.001"))
FAULT, _, _TRIGGER = os.environ.get("FAKE_CUPY_FAULT", "").partition(":")
TOO_OLD_FOR_CUDA_13 = ("old-driver", "old-gpu")

runtime = SimpleNamespace(
    cudaChannelFormatKindUnsigned=1,
    cudaResourceTypeLinear=2,
    cudaReadModeElementType=0,
    driverGetVersion=lambda: 12080 if FAULT == "old-driver" else 13000,
    deviceSynchronize=lambda: None,
    # Logged as kernels, so that a test can see what lies between them.
    profilerStart=lambda: get_current_stream().enqueue("profilerStart"),
    profilerStop=lambda: get_current_stream().enqueue("profilerStop"),
)
driver = SimpleNamespace(get_build_version=lambda: 12090)
nvrtc = SimpleNamespace(getVersion=lambda: (13, 0) if FAULT in TOO_OLD_FOR_CUDA_13 else (12, 9))
texture = SimpleNamespace(
    ChannelFormatDescriptor=lambda x, y, z, w, f: None,
    ResourceDescriptor=lambda restype, arr, chDesc, sizeInBytes: None,
    TextureDescriptor=lambda readMode: None,
    TextureObject=lambda ResDesc, TexDesc: object(),
)

_busy_until_s = 0.0


class CUDARuntimeError(RuntimeError):
    pass


def _occupy(kernels, *, is_graph):
    global _busy_until_s
    if _TRIGGER and os.path.exists(_TRIGGER) and kernels[0] != "matmul":
        if FAULT == "sticky":
            raise CUDARuntimeError("cudaErrorIllegalAddress: an illegal memory access")
        if FAULT == "crash":
            os.kill(os.getpid(), signal.SIGKILL)
        _busy_until_s = time.monotonic() + 3600
    now_s = time.monotonic()
    record = {
        "kernel": kernels[0],
        "count": len(kernels),
        "is_graph": is_graph,
        "queued_s": max(_busy_until_s - now_s, 0),
        "visible": os.environ.get("CUDA_VISIBLE_DEVICES"),
        "uid": os.getuid(),
    }
    _busy_until_s = max(_busy_until_s, now_s) + KERNEL_S * len(kernels)
    with open(os.environ.get("FAKE_CUPY_LOG", os.devnull), "a") as log:
        log.write(json.dumps(record) + "\n")


class Device:
    compute_capability = "70" if FAULT == "old-gpu" else "80"
    mem_info = (MEMORY_BYTES, MEMORY_BYTES)

    @property
    def attributes(self):
        return {
            "MultiProcessorCount": 2,
            "MaxThreadsPerMultiProcessor": 2048,
            "MaxSharedMemoryPerMultiprocessor": 164 * 1024,
            "L2CacheSize": 64 * 1024,
        }


class Event:
    def __init__(self, block=False):
        self.time_s = None

    def record(self):
        assert not get_current_stream().is_capturing()
        self.time_s = max(_busy_until_s, time.monotonic())

    def synchronize(self):
        time.sleep(max(self.time_s - time.monotonic(), 0))


def get_elapsed_time(start_event, end_event):
    if end_event.time_s > time.monotonic():
        raise CUDARuntimeError("cudaErrorNotReady: device not ready")
    return (end_event.time_s - start_event.time_s) * 1e3


class Graph:
    def __init__(self, kernels):
        self._kernels = kernels

    def launch(self):
        if self._kernels:
            _occupy(self._kernels, is_graph=True)


class Stream:
    def __init__(self, non_blocking=False):
        self._captured = None

    def __enter__(self):
        _streams.append(self)
        return self

    def __exit__(self, *_):
        _streams.pop()

    def is_capturing(self):
        return self._captured is not None

    def begin_capture(self):
        if self is _streams[0]:
            raise RuntimeError("cannot capture on the default (legacy) stream")
        self._captured = []

    def end_capture(self):
        kernels, self._captured = self._captured, None
        if FAULT == "no-graphs":
            raise CUDARuntimeError("cudaErrorStreamCaptureInvalidated")
        return Graph(kernels)

    def enqueue(self, kernel):
        if self.is_capturing():
            self._captured.append(kernel)
        else:
            _occupy([kernel], is_graph=False)


class _Plan1d:
    def __init__(self, nx, fft_type, batch):
        self._shape = (batch, nx)

    def fft(self, a, out, direction):
        assert a.shape == out.shape == self._shape
        get_current_stream().enqueue("fft")


cufft = SimpleNamespace(Plan1d=_Plan1d, CUFFT_C2C=0x29, CUFFT_FORWARD=-1)

_streams = [Stream()]


def get_current_stream():
    return _streams[-1]
