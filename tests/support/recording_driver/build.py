"""Compiles the recording driver, and fetches the CuPy that runs on it."""

import fcntl
import hashlib
import os
import subprocess
import sys
from pathlib import Path

SOURCE_DIR = Path(__file__).parent
ROOT = SOURCE_DIR.parents[2]
CONSTRAINTS = ROOT / "constraints.txt"
# Not from `programs`, which needs pytest: `steps` runs in environments without it.
TOOLS_DIR = ROOT / ".tools"

# For each library: the extension of CuPy that is linked against it, and its code for a refusal.
_LINKED = {
    "libcublas.so.13": ("cupy_backends/cuda/libs/cublas.*.so", 15),
    "libcufft.so.12": ("cupy/cuda/cufft.*.so", 16),
}


def compile_driver(folder):
    flags = ["-O1", "-Wall", "-shared", "-fPIC", "-fvisibility=hidden", "-Wl,-soname,libcuda.so.1"]
    units = sorted(SOURCE_DIR.glob("*.c"))
    subprocess.run(["cc", *flags, "-o", folder / "libcuda.so.1", *units, "-lm", "-ldl"], check=True)


def compile_empty_libraries(folder, cupy_dir):
    """A cuBLAS and a cuFFT that refuse every call. The real ones are a download of 600 MB."""
    _compile_library(folder / "libcublasLt.so.13", "")
    for library, (pattern, not_supported) in _LINKED.items():
        (extension,) = cupy_dir.glob(pattern)
        wanted = subprocess.check_output(["nm", "-D", "-u", extension], text=True).split()
        names = [word.partition("@")[0] for word in wanted if word.endswith(f"@{library}")]
        functions = (f"int {name}() {{ return {not_supported}; }}" for name in names)
        _compile_library(folder / library, "\n".join(functions))


def _compile_library(path, source):
    flags = ["-shared", "-fPIC", f"-Wl,-soname,{path.name},--default-symver"]
    subprocess.run(["cc", *flags, "-o", path, "-xc", "-"], input=source, text=True, check=True)


def fetch_cupy():
    """A folder with the locked CuPy alone: other tests need an environment without it."""
    (pin,) = (line for line in CONSTRAINTS.read_text().splitlines() if "cupy-cuda13x==" in line)
    key = hashlib.sha256(f"{pin} {sys.version} {os.uname().machine}".encode()).hexdigest()
    folder = TOOLS_DIR / f"cupy-{key[:12]}"
    TOOLS_DIR.mkdir(exist_ok=True)
    with open(folder.with_suffix(".lock"), "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not folder.exists():
            draft = folder.with_suffix(".draft")
            install = [sys.executable, "-m", "uv", "pip", "install", "--quiet", "--no-deps"]
            options = ["--python", sys.executable, "--compile-bytecode", "--target", draft]
            subprocess.run([*install, *options, pin], check=True)
            draft.rename(folder)
    return folder
