"""What to tell a user who lacks a part of CUDA."""

import shlex
import sys

WHICH_EXTRA = "Write cuda12 instead if nvidia-smi shows CUDA 12, or for a V100 or older."
# pip leaves CUDA 13's libraries behind when it installs CUDA 12's, and they are found first.
CHANGE_TO_CUDA_12 = "install wattsweep with the extra cuda12, in a new virtual environment"


def pip_install(requirement: str) -> str:
    """Names this Python: under sudo, or on another node, a plain `pip` may be another one's."""
    return f"`{shlex.join([sys.executable, '-m', 'pip', 'install', requirement])}`"
