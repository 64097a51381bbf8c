"""Finds Nsight Compute, and words its command line."""

import glob
import os
import re
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass
from typing import IO, NamedTuple

from wattsweep_core.account import Account, invoking_account
from wattsweep_core.errors import NotSupportedError
from wattsweep_workloads.commands.text import last_lines
from wattsweep_workloads.processes import Exit, Program, Supervisor
from wattsweep_workloads.processes.program import find_program

_THREAD_OPERATIONS = (
    *("integer", "fp32", "fp64"),
    *(precision + operation for precision in "fdh" for operation in ("add", "mul", "fma")),
)

METRICS = (
    "gpu__time_duration.sum",
    "sm__cycles_elapsed.avg.per_second",
    "dram__cycles_elapsed.avg.per_second",
    "sm__warps_active.avg.pct_of_peak_sustained_active",
    "sm__inst_executed.avg.per_cycle_active",
    "smsp__cycles_active.avg.pct_of_peak_sustained_elapsed",
    "smsp__inst_executed.sum",
    "smsp__sass_average_branch_targets_threads_uniform.pct",
    "smsp__thread_inst_executed_per_inst_executed.ratio",
    "smsp__warps_eligible.avg.per_cycle_active",
    "smsp__warps_launched.sum",
    "l1tex__t_sector_hit_rate.pct",
    # Chips from GB202 on have "_op" in these names, and earlier ones do not.
    r"regex:^dram__bytes(_op)?_(read|write)\.sum$",
    *(f"smsp__sass_thread_inst_executed_op_{name}_pred_on.sum" for name in _THREAD_OPERATIONS),
    *(
        f"lts__t_sectors{source}_op_{way}.sum"
        for source in ("", "_srcunit_tex")
        for way in ("read", "write")
    ),
    *(
        name
        for op in ("ld", "st")
        for name in (
            f"l1tex__t_sectors_pipe_lsu_mem_global_op_{op}.sum",
            f"l1tex__t_requests_pipe_lsu_mem_global_op_{op}.sum",
            f"smsp__sass_average_data_bytes_per_sector_mem_global_op_{op}.pct",
            f"l1tex__data_pipe_lsu_wavefronts_mem_shared_op_{op}.sum",
            f"l1tex__data_bank_conflicts_pipe_lsu_mem_shared_op_{op}.sum",
            f"smsp__inst_executed_op_shared_{op}.sum",
        )
    ),
)


_VARIABLE = "WATTSWEEP_NCU"
# sudo's PATH has neither.
_USUAL_PLACES = ("/usr/local/cuda/bin/ncu", "/opt/nvidia/nsight-compute/*/ncu")
_HELP_TIMEOUT_S = 60.0
_LOG_FD = 3
_MOST_OUTPUT_BYTES = 2**20  # room for all of --help
# Only newer releases know these. Without them a config.ncu-cfg could add options, and ncu would
# pin the tensor cores' boost state.
_IF_KNOWN = {"--config-file": "off", "--pipeline-boost-state": "dynamic"}


class Transcript(NamedTuple):
    ended: Exit
    log: str  # what ncu wrote
    output: str  # the end of the standard output and error


@dataclass(frozen=True)
class Profiler:
    path: str
    known_options: frozenset[str]

    def argv(self, *arguments: str) -> tuple[str, ...]:
        optional = [item for item in _IF_KNOWN.items() if item[0] in self.known_options]
        return (
            self.path,
            *("--clock-control", "none"),  # by default ncu locks the clocks
            *(word for item in optional for word in item),
            *("--csv", "--page", "raw", "--print-units", "base"),
            *("--log-file", f"/dev/fd/{_LOG_FD}"),
            *("--target-processes", "all"),
            *("--metrics", ",".join(METRICS)),
            *arguments,
        )


def check_profiler() -> None:
    """Raises NotSupportedError unless Nsight Compute is installed and starts. Uses no GPU."""
    find_profiler(os.environ, invoking_account())


def find_profiler(env: Mapping[str, str], account: Account | None) -> Profiler:
    path = _find_path(env)
    ended, _, output = transcribe(Program((path, "--help"), env, "/", account, _HELP_TIMEOUT_S))
    options = frozenset(re.findall(r"--[a-z-]+", output))
    if "--clock-control" not in options:
        problem = ended.reason if ended.code else "has no --clock-control"
        said = "".join(f" It said: {line}" for line in last_lines(output, 1) if ended.code)
        raise NotSupportedError(
            f"{path} does not work as Nsight Compute: it {problem}.{said}",
            f"Set {_VARIABLE} to the ncu of a CUDA toolkit.",
        )
    return Profiler(path, options)


def _find_path(env: Mapping[str, str]) -> str:
    if named := env.get(_VARIABLE):
        if path := find_program(named, env, ""):
            return os.path.abspath(path)
        raise NotSupportedError(f"{_VARIABLE} names {named}, which does not exist.", "Correct it.")
    installed = (path for place in _USUAL_PLACES for path in sorted(glob.glob(place), reverse=True))
    if path := find_program("ncu", env, "") or next(installed, None):
        return os.path.abspath(path)
    raise NotSupportedError(
        "Nsight Compute (ncu) was not found.",
        f"It comes with the CUDA toolkit. Put it on PATH, or set {_VARIABLE} to its path.",
    )


def transcribe(program: Program, given: bytes = b"") -> Transcript:
    """Runs the program to its end, with `given` as its standard input."""
    with (
        tempfile.TemporaryFile() as stdin,
        tempfile.TemporaryFile("a+b") as output,
        tempfile.TemporaryFile() as log,
        Supervisor() as supervisor,
    ):
        os.pwrite(stdin.fileno(), given, 0)
        if (account := program.account) and os.geteuid() == 0:
            for file in (stdin, output, log):  # or that user could not open /dev/fd/N
                os.fchown(file.fileno(), account.uid, account.gid)
        files = {0: stdin, 1: output, 2: output, _LOG_FD: log}
        supervisor.launch(program, {fd: file.fileno() for fd, file in files.items()})
        ended = supervisor.poll(None)
        assert ended
        return Transcript(ended, log.read().decode(errors="replace"), _end_of(output))


def _end_of(file: IO[bytes]) -> str:
    file.seek(max(os.fstat(file.fileno()).st_size - _MOST_OUTPUT_BYTES, 0))
    return file.read().decode(errors="replace")
