import os
import subprocess
from contextlib import closing

import psutil
import pytest

from tests.support.commands import (
    NOBODY,
    command_spec,
    living,
    needs_root,
    python,
    shell,
    unruly_pids,
    unruly_tree,
)
from tests.support.waiting import wait_until
from wattsweep_core.errors import InputError, WorkloadFailedError
from wattsweep_core.interpreter import package_roots
from wattsweep_core.jobs import CommandJob
from wattsweep_workloads.commands import Command, check_command


def job(argv, **options):
    return closing(Command(command_spec(argv, grace_s=0.1, **options), ["GPU-b", "GPU-a"]))


def captured(argv, **options):
    with job(argv, **options) as command:
        command.launch()
        wait_until(command.poll)
        return command.take_output()


def failure(argv, **options):
    with pytest.raises(WorkloadFailedError) as caught:
        captured(argv, **options)
    return caught.value


def test_it_sees_its_gpus_by_uuid_and_no_input():
    script = "echo $CUDA_VISIBLE_DEVICES; cat; echo warning >&2"
    assert captured(shell(script), env={"CUDA_VISIBLE_DEVICES": "3"}) == "GPU-b,GPU-a\nwarning\n"


def test_it_runs_again_and_again_without_leaking():
    with job(shell("echo once"), counts_steps=True) as command:
        assert isinstance(command, CommandJob)
        last_end_s, open_files = 0, psutil.Process().num_fds()
        for _ in range(10):
            command.launch()
            execution = wait_until(command.poll)
            assert last_end_s < execution.start_s < execution.end_s
            assert command.poll() == execution
            assert command.take_output() == "once\n"
            last_end_s = execution.end_s
        assert psutil.Process().num_fds() <= open_files


def test_a_flood_that_nobody_takes_is_bounded_and_does_not_block():
    output = captured(shell("yes | head -c 30000000; echo the end"))
    assert len(output) < 1.1e6
    assert output.partition("\n")[0] == "[28,951,432 characters left out]"
    assert output.endswith("y\nthe end\n")


def test_bad_bytes_are_replaced_and_split_characters_are_joined():
    assert captured(shell(r"printf '\377 \303'; sleep 0.05; printf '\251'")) == "\ufffd \u00e9"


@pytest.mark.parametrize(
    ("argv", "code", "words"),
    [
        (shell("exit 3"), 3, "exited with code 3."),
        (shell("kill -KILL $$"), 137, "was killed by SIGKILL"),
        (("no-such-program",), 127, "No such file"),
        (("/etc/passwd",), 126, "Permission denied"),
    ],
)
def test_a_failure_says_how(argv, code, words):
    error = failure(argv)
    assert error.child_exit_code == code
    assert words in error.cause


def test_a_failure_shows_the_last_lines_as_a_terminal_would():
    error = failure(shell(r"seq 5000; printf '1%%\r99%%\n\033[31mout of memory\033[0m\n'; exit 1"))
    assert error.cause.endswith("  5000\n  99%\n  out of memory")
    assert error.cause.count("\n  ") == 20


@pytest.mark.slow
def test_a_timeout_shows_what_python_would_have_held_back():
    error = failure(python("import time; print('loading'); time.sleep(600)"), timeout_s=2)
    assert error.child_exit_code == 124
    assert "timed out after 2 s.\nIts last output:\n  loading" in error.cause
    assert "more time" in error.fix


def test_closing_ends_the_tree(tmp_path):
    with job(unruly_tree(tmp_path / "pids")) as command:
        command.launch()
        pids = unruly_pids(tmp_path / "pids")
        assert pids <= command.process_ids()
    command.close()
    assert not living(pids)
    assert command.process_ids() == frozenset()


CALLER = """
import os, sys, time
from wattsweep_core.specs import CommandSpec, Output
from wattsweep_workloads.commands import Command

argv = ("sh", "-c", "cat; echo warning >&2")
output, pattern = Output(sys.argv[1]), sys.argv[2] or None
spec = CommandSpec("job", argv, "/", os.environ, output=output, step_pattern=pattern)
command = Command(spec, [])
command.launch()
while not command.poll():
    time.sleep(0.005)
assert command.take_output() == ""
assert len(command.take_progress()) == bool(pattern)
"""


def call(*arguments, wrapper=()):
    return subprocess.run(
        [*wrapper, *python(CALLER), *arguments],
        env={**os.environ, "PYTHONPATH": os.pathsep.join(package_roots())},
        input=b"typed \xff\n",
        capture_output=True,
        check=True,
    )


@pytest.mark.parametrize("pattern", ["", "typed"])
def test_inherited_streams_carry_every_byte(pattern):
    done = call("inherit", pattern)
    assert (done.stdout, done.stderr) == (b"typed \xff\n", b"warning\n")


@pytest.mark.parametrize("pattern", ["", "typed"])
def test_standard_output_can_be_kept_free(pattern):
    done = call("stderr", pattern)
    assert (done.stdout, sorted(done.stderr.splitlines())) == (b"", [b"typed \xff", b"warning"])


def test_a_caller_without_standard_input():
    assert call("inherit", "", wrapper=(*shell('"$@" <&-'), "sh")).stderr == b"warning\n"


@needs_root
@pytest.mark.parametrize("pattern", [None, "x"])
def test_an_account_can_open_its_own_output(pattern):
    assert captured(shell("id -u >/dev/stdout"), account=NOBODY, step_pattern=pattern) == "65534\n"


@pytest.mark.parametrize(
    ("argv", "options", "words"),
    [
        ((), {}, "The command is empty"),
        (("pyhton",), {}, "Check its spelling"),
        (("pyhton",), {"account": NOBODY}, 'sudo env "PATH=$PATH"'),
        (("train.py",), {}, "write ./train.py"),
        (("./train.py",), {}, "chmod +x"),
        (("./other.py",), {}, "Check the path from"),
        (("/usr",), {}, "is a directory"),
        (("python train.py",), {}, "sh -c 'python train.py'"),
        (("SEED=1", "python"), {}, "env SEED=1 python"),
        (("true",), {"cwd": "/no/such"}, "/no/such does not exist"),
        (("true",), {"step_pattern": "step ("}, "not a valid regular expression"),
    ],
)
def test_a_wrong_command_is_refused_with_its_fix(tmp_path, argv, options, words):
    (tmp_path / "train.py").touch()
    with pytest.raises(InputError) as caught:
        check_command(command_spec(argv, **{"cwd": str(tmp_path), **options}))
    assert words in str(caught.value)


def test_the_check_and_the_launch_use_the_jobs_own_path_and_directory(tmp_path):
    for folder, mode in [("first", 0o644), ("second", 0o755)]:
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "job").write_text(f"#!/bin/sh\necho {folder}\n")
        (tmp_path / folder / "job").chmod(mode)
    options = {"cwd": str(tmp_path), "env": {"PATH": "first:second"}}
    check_command(command_spec(["job"], **options))
    assert captured(["job"], **options) == "second\n"
