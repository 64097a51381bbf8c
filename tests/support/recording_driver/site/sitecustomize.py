"""Points CuPy at the recording driver when it is imported, in any Python process.

The CUDA runtime is linked statically, and talks to a driver through tables that are not
documented. So its functions are replaced in memory, by ours of the same name.
"""

import ctypes
import os
import struct
import subprocess
import sys
from importlib import import_module
from importlib.machinery import PathFinder
from pathlib import Path

_JUMP_TO_NEXT_WORD = {
    "x86_64": bytes.fromhex("ff2500000000"),  # jmp *0(%rip)
    "aarch64": bytes.fromhex("5000005800021fd6"),  # ldr x16, 8; br x16
}
# From version 14.3 on, CuPy takes its functions from these modules' tables.
_BINDINGS = ("cuda.bindings.cyruntime", "cuda.bindings.cydriver", "nvmath.bindings.cycublas")


def _address(function):
    return ctypes.cast(function, ctypes.c_void_p).value


def _replace_linked_runtime(driver, extension, offsets):
    base = _address(ctypes.CDLL(extension).PyInit_runtime) - offsets["PyInit_runtime"]
    # Unlike a plain store, this may write to code, and it flushes the instruction cache.
    with open("/proc/self/mem", "r+b", buffering=0) as memory:
        for name, offset in offsets.items():
            if name.startswith("cuda") and (ours := getattr(driver, name, None)):
                memory.seek(base + offset)
                jump = _JUMP_TO_NEXT_WORD[os.uname().machine]
                memory.write(jump + struct.pack("P", _address(ours)))


def _replace_bindings(driver):
    set_pointer = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.py_object, ctypes.c_void_p)(
        ("PyCapsule_SetPointer", ctypes.pythonapi)
    )
    for module in _BINDINGS:
        for name, capsule in import_module(module).__pyx_capi__.items():
            if ours := getattr(driver, name, None) or getattr(driver, f"{name}_v2", None):
                set_pointer(capsule, _address(ours))


def _attach(backends):
    # Global, so that its functions come before those of a real cuBLAS or cuFFT.
    driver = ctypes.CDLL("libcuda.so.1", ctypes.RTLD_GLOBAL)
    (extension,) = backends.glob("cuda/api/runtime.*.so")
    listing = subprocess.check_output(["nm", "--defined-only", extension], text=True)
    offsets = {row[2]: int(row[0], 16) for row in map(str.split, listing.splitlines())}
    if "cudaMalloc" in offsets:
        _replace_linked_runtime(driver, extension, offsets)
    else:
        _replace_bindings(driver)


class _BeforeCupy:
    def find_spec(self, name, path, target=None):
        if name == "cupy" and (backends := PathFinder.find_spec("cupy_backends")):
            sys.meta_path.remove(self)
            _attach(Path(backends.origin).parent)
            return PathFinder.find_spec(name)
        return None


sys.meta_path.insert(0, _BeforeCupy())
