"""Notices that a job is one part of something larger, which runs on other nodes too."""

import re
import time
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress

import psutil

# The ranks in all and on this node, as each launcher tells its processes.
_SIZES = (
    ("WORLD_SIZE", "LOCAL_WORLD_SIZE"),  # torchrun, Accelerate
    ("WORLD_SIZE", "LOCAL_SIZE"),  # DeepSpeed
    ("OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_SIZE"),
    ("MV2_COMM_WORLD_SIZE", "MV2_COMM_WORLD_LOCAL_SIZE"),
    ("PMI_SIZE", "MPI_LOCALNRANKS"),  # MPICH, Intel MPI
    ("PMI_SIZE", "PALS_LOCAL_SIZE"),  # HPE Cray
)
_NODE_COUNTS = ("SLURM_STEP_NUM_NODES", "PET_NNODES")
_NODES_FLAG = re.compile(r"(?<!\S)--(?:nnodes|num[-_]machines|num[-_]nodes)[= ](\d{1,9})\b")
# With its own options, which end at the program: that may have an -n or -N of its own.
_SRUN_SWITCH = r"--\S+=\S*|-\w\S+|-[lkuvEKOQ]|--(?:label|unbuffered|overlap|exclusive|exact|whole)"
_SRUN_OPTION = rf"\s+(?:{_SRUN_SWITCH}|-\S+(?:\s+[^-\s]\S*)?)(?!\S)"
_SRUN = re.compile(rf"(?:^|[\s/;&])srun(?=\s)((?:{_SRUN_OPTION})*)")
_SRUN_NODES = re.compile(r"(?<!\S)(?:-N ?|--nodes[= ])(\d{1,9})\b")
_SRUN_ONE_TASK = re.compile(r"(?<!\S)(?:-n ?|--ntasks[= ])1\b")
_MOST_PROCESSES = 64
_FIRST_LOOK_S, _LONGEST_BETWEEN_LOOKS_S = 1.0, 60.0


class OtherNodes:
    """Looks at the command, and then at its processes, since a script may hide the launcher."""

    def __init__(self, argv: Sequence[str], env: Mapping[str, str], measured: int = 1) -> None:
        """`measured` is the number of nodes that the run has."""
        self._measured = measured
        self._sign = sign_of_other_nodes(argv, env, measured)
        self._has_warned = False
        self._wait_s = _FIRST_LOOK_S
        self._next_look_s = time.monotonic() + self._wait_s

    def look(self, process_ids: Callable[[], Collection[int]]) -> None:
        """Cheap to call often."""
        if self._sign is None and time.monotonic() >= self._next_look_s:
            self._sign = _sign_in_processes(process_ids(), self._measured)
            self._wait_s = min(2 * self._wait_s, _LONGEST_BETWEEN_LOOKS_S)
            self._next_look_s = time.monotonic() + self._wait_s

    def take_warnings(self) -> list[str]:
        if self._sign is None or self._has_warned:
            return []
        self._has_warned = True
        if self._measured > 1:
            return [
                f"The job seems to run on more nodes ({self._sign}) than the {self._measured} that "
                "are measured. Energy and savings are those of these nodes, not of the whole job."
            ]
        return [
            f"The job seems to run on other nodes too ({self._sign}), and they are left out. "
            "Energy and savings are those of this node's GPUs, not of the whole job. "
            "If this node is slowed, the others wait for it and use more energy. "
            "To take in all nodes, give --slurm or --address."
        ]


def sign_of_other_nodes(
    argv: Sequence[str], env: Mapping[str, str], measured: int = 1
) -> str | None:
    """What shows it, in a few words, or None."""
    for in_all, here in _SIZES:
        if _number(env, in_all) > measured * _number(env, here) > 0:
            return f"{in_all}={env[in_all]}, {here}={env[here]}"
    for name in _NODE_COUNTS:
        if _number(env, name) > measured:
            return f"{name}={env[name]}"
    # Joined, so that the script of `sh -c` is read too.
    if (flag := _NODES_FLAG.search(" ".join(argv))) and int(flag[1]) > measured:
        return flag[0]
    if (nodes := srun_nodes(argv, env)) > measured:
        return f"srun on {nodes} nodes"
    return None


def srun_nodes(argv: Sequence[str], env: Mapping[str, str]) -> int:
    """How many nodes the srun in a command takes. 0 if it has none, or that is not known."""
    if not (srun := _SRUN.search(" ".join(argv))):
        return 0
    if _SRUN_ONE_TASK.search(srun[1]):
        return 1
    asked = _SRUN_NODES.search(srun[1])
    return int(asked[1]) if asked else _number(env, "SLURM_JOB_NUM_NODES")


def _sign_in_processes(pids: Collection[int], measured: int) -> str | None:
    for pid in sorted(pids)[:_MOST_PROCESSES]:
        with suppress(psutil.Error, OSError):
            process = psutil.Process(pid)
            if sign := sign_of_other_nodes(process.cmdline(), process.environ(), measured):
                return sign
    return None


def _number(env: Mapping[str, str], name: str) -> int:
    digits = re.fullmatch(r"([0-9]{1,9})(?::[0-9]+)?", env.get(name, ""))  # torchrun takes MIN:MAX
    return int(digits[1]) if digits else 0
