"""A stand-in for CuPy, so that the real runner process can be tested without a GPU.

Its kernels compute nothing: each occupies a pretend GPU for a known time. Its libraries
make the copies that CuPy's do, which a test on the recording driver holds them to.
"""

import os
from pathlib import Path


def fake_cupy_env(*, kernel_s=0.001, fault="", log=None):
    """Variables under which child processes import the stand-in.

    `fault` is one of: absent, no-driver, no-nvrtc, no-cublas, no-graphs; old-driver or old-gpu,
    beside CUDA 13's NVRTC; or sticky, hang or crash, followed by ":PATH", which strikes `stream`
    and its kin once that file exists.
    Each use of the GPU is appended to `log` as JSON.
    """
    paths = [str(Path(__file__).parent), *filter(None, [os.environ.get("PYTHONPATH")])]
    return {
        "PYTHONPATH": os.pathsep.join(paths),
        "FAKE_CUPY_KERNEL_S": str(kernel_s),
        "FAKE_CUPY_FAULT": fault,
        "FAKE_CUPY_LOG": str(log or os.devnull),
    }
