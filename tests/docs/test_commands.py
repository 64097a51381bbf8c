"""Runs each page's `wattsweep` commands in order, in a folder that holds what they name.

A command that needs a GPU gets the stand-in library, or the simulator if it needs CUDA too.
They run in this process, since most would spend longer on their imports than on their work.
"""

import re
import shlex
import shutil

import pytest

import wattsweep
from tests.docs.pages import PAGES, ROOT, shell_lines
from tests.support.standin import StandIn
from wattsweep.cli.app import build_command

pytestmark = [
    pytest.mark.slow,
    pytest.mark.filterwarnings("ignore::wattsweep.plans.plan.UnusedOptionWarning"),
]

# These serve until they are ended, or need a server. tests/orchestrator runs them.
SERVING = {"agent", "daemon", "govern", "monitor"}
SERVING |= {"--address", "--attach", "--nodes", "--prometheus", "srun"}
MEASURING = {"measure", "sweep", "tune", "characterize"}


def own_commands(page):
    lines = (shlex.split(line, comments=True) for line in shell_lines(page))
    commands = (words[words[0] == "sudo" :] for words in lines)
    return [words[1:] for words in commands if words[0] == "wattsweep" and not SERVING & {*words}]


def without_a_gpu(words):
    """The same command, made brief and given something to run on."""
    split = words.index("--") if "--" in words else len(words)
    own, job = words[:split], words[split:]
    extra = {}
    if own[0] in MEASURING and not {"--simulate", "--replay"} & {*own}:
        if job:
            extra = {"--preset": "quick", "--precision": "50%"}
            if own[0] == "tune":  # so brief a search could not tell whether it keeps a tight limit
                own = [*own, "--max-slowdown", "200%"]
                extra |= {"--max-points": "2", "--core": "1200"}
        elif own[0] != "characterize" or "--out" in own:
            extra = {"--simulate": "h100", "--preset": "quick"}
            if own[1].endswith(".yaml"):  # tests/orchestrator/test_study.py has the whole plan
                extra |= {"--core": "900", "-w": "alexnet"}
    if own[0] in ("sweep", "demo"):
        extra["--engine"] = "inline"
    if own[0] == "compare" and "--noise" in own:  # the job is so brief that load could double it
        extra["--threshold"] = "500%"
    if own[0] == "top":
        extra["--interval"] = "0.1s"
    return [*own, *(w for pair in extra.items() if pair[0] not in own for w in pair), *job]


@pytest.fixture(scope="module")
def named_files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("manual")
    shutil.copytree(ROOT / "examples", folder / "examples")
    shutil.copytree(ROOT / "tests" / "fixtures" / "ledgers" / "format-1", folder / "ledger")
    for name, seed in (("RUN", 1), ("before", 1), ("after", 2)):
        plan = {"workloads": "gemm,stream", "core": "900,1200,1410", "seed": seed}
        wattsweep.sweep(**plan, simulate="a100", engine="inline", out=folder / name)
    rows = ("a,900,13,150", "a,1312,10,240")
    served = "workload,core_mhz,time_s,power_w,ttft_p99_s\na,900,1,150,0.9\na,1312,1,240,0.5\n"
    (folder / "served.csv").write_text(served)
    for name, time in (("sweep.csv", "time_ms"), ("odd.csv", "runtime")):
        (folder / name).write_text("\n".join([f"workload,core_mhz,{time},power_w", *rows]))
    return folder


def gpus_named(page):
    """Each GPU that is set costs a guard process, so a page gets no more than it needs."""
    highest = re.findall(r"--gpus \d[-,](\d)", "\n".join(shell_lines(page)))
    return max(map(int, highest), default=0) + 1


@pytest.mark.parametrize("name", [name for name, page in PAGES.items() if own_commands(page)])
def test_the_commands_of(name, named_files, tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(shutil.copytree(named_files, tmp_path / "user"))
    gpus = StandIn(tmp_path / "nvml", gpus_named(PAGES[name]))
    found = gpus.state(0)
    programs = tmp_path / "bin"
    programs.mkdir()
    job = shlex.join(gpus.job(work=0.05, report="step"))
    for program in ("python", "torchrun"):
        (programs / program).write_text(f"#!/bin/sh\nexec {job} --steps $JOB_STEPS\n")
        (programs / program).chmod(0o755)
    monkeypatch.setenv("PATH", str(programs), prepend=":")
    with gpus.activate():
        for words in own_commands(PAGES[name]):
            # A search ends the job once it has its answer.
            monkeypatch.setenv("JOB_STEPS", "1000" if words[0] in ("tune", "resume") else "5")
            code = build_command()(without_a_gpu(words), standalone_mode=False)
            printed = "".join(capfd.readouterr())
            # Without root and CUDA, doctor has problems to report.
            assert not code or words[0] == "doctor", f"{words}\n{printed}"
            assert printed, words
    assert gpus.state(0) == found
