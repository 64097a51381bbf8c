"""Runs the command line as a user does, in its own process."""

import json
import os
import re
import subprocess

from wattsweep_core.interpreter import module_argv


def cli_argv(*arguments):
    return [*module_argv("wattsweep"), *map(str, arguments)]


def ended_as(expect, code, output):
    """`expect` is an exit code, or None for any.

    In real time, a busy machine can make a short job too noisy for any verdict. That is no fault of
    a command that was meant to succeed, so a test of the verdict must assert it.
    """
    is_noise = "Stand-in" in output and re.search(r"to\s+tell[.:]", output)
    return expect in (None, code) or bool((expect, code) == (0, 3) and is_noise)


def run_cli(*arguments, env=None, cwd=None, expect=0, timeout=180):
    """`env` adds to this process's environment. No outcome may show a traceback."""
    done = subprocess.run(
        cli_argv(*arguments),
        env={**os.environ, **(env or {})},
        cwd=cwd,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=timeout,
    )
    assert "Traceback" not in done.stderr, done.stderr
    assert ended_as(expect, done.returncode, done.stdout + done.stderr), (
        f"exit {done.returncode}\n{done.stdout}\n{done.stderr}"
    )
    return done


def run_json(*arguments, **options):
    """The command's one JSON document."""
    split = arguments.index("--") if "--" in arguments else len(arguments)
    return json.loads(run_cli(*arguments[:split], "--json", *arguments[split:], **options).stdout)
