import os
import signal
import socket
import subprocess
import time

import psutil
import pytest

from tests.support.commands import (
    NOBODY,
    living,
    needs_root,
    python,
    shell,
    unruly_pids,
    unruly_tree,
)
from tests.support.waiting import wait_until
from wattsweep_workloads.processes import Program, Supervisor

ENV = {"PATH": "/usr/bin:/bin"}


@pytest.fixture
def supervisor():
    with Supervisor(grace_s=0.1) as supervisor:
        yield supervisor


def output_of(supervisor, program):
    read_end, write_end = os.pipe()
    supervisor.launch(program, {1: write_end})
    os.close(write_end)
    with open(read_end) as output:
        return output.read()


@pytest.mark.parametrize(
    ("argv", "code", "reason"),
    [
        (("true",), 0, "exited with code 0"),
        (shell("exit 3"), 3, "exited with code 3"),
        (shell("ulimit -c 0; kill -SEGV $$"), 139, "was killed by SIGSEGV"),
        (shell("kill -40 $$"), 168, "was killed by signal 40"),
        (("no-such-program",), 127, "could not be started: No such file or directory"),
        (("/etc/passwd",), 126, "could not be started: Permission denied"),
        (("true", "a\0b"), 126, "could not be started: embedded null byte"),
    ],
)
def test_exit_codes_are_a_shells(supervisor, argv, code, reason):
    supervisor.launch(Program(argv, ENV))
    ended = supervisor.poll(None)
    assert (ended.code, ended.reason) == (code, reason)


def test_a_missing_directory_is_named(supervisor):
    supervisor.launch(Program(("true",), ENV, cwd="/no/such"))
    assert "could not enter /no/such" in supervisor.poll(None).reason


def test_a_script_without_an_interpreter_line_runs_but_a_broken_binary_does_not(
    supervisor, tmp_path
):
    for content, code in [(b"exit $1\n", 7), (b"\x7fELF\0\0", 126)]:
        (tmp_path / "job").write_bytes(content)
        (tmp_path / "job").chmod(0o755)
        supervisor.launch(Program(("./job", "7"), ENV, str(tmp_path)))
        assert supervisor.poll(None).code == code


def test_the_stamps_enclose_the_programs_life_on_the_shared_clock(supervisor):
    before_s = time.monotonic()
    said_s = float(
        output_of(supervisor, Program(python("import time;print(time.monotonic())"), {}))
    )
    ended = supervisor.poll(None)
    assert before_s < ended.start_s < said_s < ended.end_s < time.monotonic()


def test_the_end_is_stamped_before_stragglers_are_ended(tmp_path):
    with Supervisor(grace_s=0.5) as supervisor:
        supervisor.launch(Program(unruly_tree(tmp_path / "pids", then="exit"), ENV))
        assert supervisor.poll(None).end_s <= time.monotonic() - 0.5


@pytest.mark.parametrize(
    "ending", ["exit", pytest.param("timeout", marks=pytest.mark.slow), "end", "close", "launch"]
)
def test_the_whole_tree_has_ended_by_the_time_that_is_reported(supervisor, tmp_path, ending):
    argv = unruly_tree(tmp_path / "pids", then="exit" if ending == "exit" else "wait")
    supervisor.launch(Program(argv, ENV, timeout_s=3 if ending == "timeout" else None))
    pids = unruly_pids(tmp_path / "pids")
    if ending in ("exit", "timeout"):
        assert supervisor.poll(None).code == (0 if ending == "exit" else 124)
    else:
        assert supervisor.poll() is None
        assert pids <= supervisor.process_ids()
        arguments = [Program(("true",), ENV)] if ending == "launch" else []
        getattr(supervisor, ending)(*arguments)
    assert not living(pids)
    assert not pids & supervisor.process_ids()


def test_sigterm_comes_first_even_for_a_stopped_program(tmp_path):
    script = "trap 'touch saved; exit' TERM; kill -STOP $$; sleep 600"
    with Supervisor(grace_s=30) as supervisor:
        pid = supervisor.launch(Program(shell(script), ENV, str(tmp_path)))
        wait_until(lambda: psutil.Process(pid).status() == psutil.STATUS_STOPPED)
    assert (tmp_path / "saved").exists()


def test_it_gets_its_environment_and_directory_and_nothing_else(supervisor, tmp_path):
    env = {"A": "caf\u00e9", **{f"BIG{n}": "x" * 100_000 for n in range(5)}}
    lines = output_of(supervisor, Program(("env",), env)).splitlines()
    assert dict(line.split("=") for line in lines) == env
    assert output_of(supervisor, Program(("pwd",), ENV, str(tmp_path))) == f"{tmp_path}\n"
    assert output_of(supervisor, Program(shell("ls /proc/$$/fd; :"), ENV)).split() == list("012")


def test_ignored_and_blocked_signals_are_not_passed_on():
    handler = signal.signal(signal.SIGHUP, signal.SIG_IGN)
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGUSR1, signal.SIGCHLD})
    try:
        with Supervisor() as supervisor:
            argv = ("grep", "-E", "^Sig(Blk|Ign)", "/proc/self/status")
            masks = output_of(supervisor, Program(argv, ENV)).split()[1::2]
    finally:
        signal.signal(signal.SIGHUP, handler)
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
    # glibc keeps two signals for itself, and leaves them ignored under make.
    settable = sum(1 << (number - 1) for number in signal.valid_signals())
    assert [int(mask, 16) & settable for mask in masks] == [0, 0]


@pytest.mark.parametrize("number", [3, 5, 8, 9])
def test_a_passed_socket_talks_and_closes_with_the_program(supervisor, number):
    ours, theirs = socket.socketpair()
    with ours, theirs:
        script = f"read word <&{number}; echo $word$word >&{number}"
        supervisor.launch(Program(shell(script), ENV), {number: theirs.fileno()})
        theirs.close()
        ours.sendall(b"ha\n")
        assert ours.makefile().read() == "haha\n"


def test_one_reaper_serves_every_launch_and_leaks_nothing(supervisor):
    keepers = {int(output_of(supervisor, Program(shell("echo $PPID"), ENV))) for _ in range(30)}
    assert len(keepers) == 1
    assert psutil.Process(*keepers).num_fds() < 10
    supervisor.close()
    supervisor.close()
    wait_until(lambda: not living(keepers))


def test_other_processes_are_left_alone(supervisor):
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as bystander:
        supervisor.launch(Program(shell("kill -KILL 0"), ENV))
        assert supervisor.poll(None).code == 137
        supervisor.close()
        assert bystander.poll() is None


@needs_root
def test_it_runs_as_the_account(supervisor):
    script = "id -ru; id -u; id -G; echo $HOME $USER $LOGNAME"
    program = Program(shell(script), {**ENV, "HOME": "/root"}, account=NOBODY)
    assert output_of(supervisor, program).split() == [
        *["65534"] * 3,
        *["/nonexistent", "nobody", "nobody"],
    ]


@needs_root
def test_the_directory_is_entered_with_the_accounts_rights(supervisor, tmp_path):
    tmp_path.chmod(0o700)
    supervisor.launch(Program(("true",), ENV, str(tmp_path), NOBODY))
    assert supervisor.poll(None).reason == f"could not enter {tmp_path}: Permission denied"
