"""Runs checks in child processes, so that one that hangs or crashes loses only itself."""

import json
import os
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from itertools import takewhile
from typing import IO, Any

from wattsweep.selftests.checks import CHECKS, Needs
from wattsweep.selftests.result import CheckResult, CheckStatus
from wattsweep_agents.guard import list_claims
from wattsweep_core.account import invoking_account
from wattsweep_core.errors import WattsweepError
from wattsweep_core.gpu import GpuInfo
from wattsweep_core.interpreter import module_argv
from wattsweep_workloads.processes.channel import readable

WINDOW_S = 3.0
_EXIT_WAIT_S = 2.0
_RESTORE_WAIT_S = 10.0
_OUT_OF_TIME = "Time ran out. Run it again: the kernels that have been compiled are kept."

OnCheck = Callable[[int, str, CheckResult], None]


@dataclass
class CheckRun:
    """What the GPUs share. No check runs past `deadline_s`, which may be brought forward."""

    deadline_s: float
    window_s: float = WINDOW_S
    on_check: OnCheck | None = None


def run_checks(
    gpus: list[GpuInfo], names: Iterable[str], session: CheckRun
) -> list[dict[str, CheckResult]]:
    """Each GPU's results, by the name of the check."""
    runs = [_GpuRun(gpu, session) for gpu in gpus]
    names = list(names)
    # A driver may serve one read at a time, so reads are timed on one GPU after the other.
    for run in runs:
        run.check([name for name in names if CHECKS[name].needs is Needs.NOTHING])
    with ThreadPoolExecutor(len(runs) or 1) as pool:
        try:
            list(pool.map(lambda run: run.check(names), runs))
        except BaseException:
            session.deadline_s = 0.0
            raise
    return [run.results for run in runs]


class _GpuRun:
    def __init__(self, gpu: GpuInfo, session: CheckRun) -> None:
        self.results: dict[str, CheckResult] = {}
        self._gpu = gpu
        self._session = session
        self._unavailable: str | None = None

    def check(self, names: list[str]) -> None:
        while left := [name for name in names if name not in self.results]:
            if reason := self._reason_to_skip(left[0]):
                self._record(left[0], CheckResult(CheckStatus.SKIPPED, reason))
            else:
                shared = list(takewhile(lambda name: CHECKS[name].shares_process, left))
                self._run_in_child(shared or left[:1])
        if any(CHECKS[name].needs is Needs.SET for name in names):
            self._record("journal", _check_journal(self._gpu))

    def _reason_to_skip(self, name: str) -> str | None:
        cuda = self.results.get("cuda")
        if self._unavailable:
            return self._unavailable
        if CHECKS[name].needs is Needs.CUDA and cuda and cuda.status is not CheckStatus.PASSED:
            return cuda.detail
        return _OUT_OF_TIME if time.monotonic() >= self._session.deadline_s else None

    def _run_in_child(self, names: list[str]) -> None:
        """Records at least the first of `names`."""
        with ExitStack() as stack:
            log = stack.enter_context(tempfile.TemporaryFile())
            try:
                child = self._start(names, log)
            except OSError as error:
                detail = f"Its process did not start: {error.strerror}."
                if invoking_account():
                    detail += " Under sudo it runs as you, so you must be able to run this Python."
                self._record(names[0], CheckResult(CheckStatus.FAILED, detail))
                return
            stack.callback(_end, child)
            for name in names:
                message = self._receive(name, child, log)
                self._record(name, message["result"])
                if message.get("gpu_is_unavailable"):
                    self._unavailable = message["result"].detail
                if self._unavailable or message["is_last"]:
                    break

    def _start(self, names: list[str], log: IO[bytes]) -> "subprocess.Popen[bytes]":
        environment = {**os.environ, "CUDA_VISIBLE_DEVICES": self._gpu.uuid}
        user: dict[str, Any] = {}
        # Under sudo, kernels are compiled and cached as the user, as they are in a sweep.
        if (account := invoking_account()) and CHECKS[names[0]].needs is not Needs.SET:
            user = {"user": account.uid, "group": account.gid, "extra_groups": account.group_ids}
            environment["HOME"] = account.home
        arguments = [self._gpu.uuid, str(self._session.window_s), *names]
        # Not a Supervisor: that would end the child's guard too, which has a GPU to put back.
        return subprocess.Popen(
            [*module_argv("wattsweep.selftests.checks"), *arguments],
            bufsize=0,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=log,
            cwd="/",
            env=environment,
            start_new_session=True,
            **user,
        )

    def _receive(self, name: str, child: "subprocess.Popen[bytes]", log: IO[bytes]) -> Any:
        assert child.stdout
        start_s, limit_s = time.monotonic(), CHECKS[name].limit_s

        def last(status: CheckStatus, detail: str) -> dict[str, Any]:
            result = CheckResult(status, detail, time_s=time.monotonic() - start_s)
            return {"result": result, "is_last": True}

        while not readable([child.stdout.fileno()], 0.1):
            if time.monotonic() > start_s + limit_s:
                fix = "Look for Xid errors in dmesg."
                return last(
                    CheckStatus.FAILED, f"It hung, and was ended after {limit_s:g} s. {fix}"
                )
            if time.monotonic() > self._session.deadline_s:
                return last(CheckStatus.SKIPPED, _OUT_OF_TIME)
        if not (line := child.stdout.readline()).endswith(b"\n"):
            _end(child)
            log.seek(0)
            words = log.read().decode(errors="replace").strip().rpartition("\n")[2]
            detail = f"Its process ended with code {child.returncode}. {words}"
            return last(CheckStatus.FAILED, detail.strip())
        message = json.loads(line)
        fields = message["result"] | {"status": CheckStatus(message["result"]["status"])}
        return message | {"result": CheckResult(**fields)}

    def _record(self, name: str, result: CheckResult) -> None:
        self.results[name] = result
        if self._session.on_check:
            self._session.on_check(self._gpu.index, name, result)


def _end(child: "subprocess.Popen[bytes]") -> None:
    child.kill()
    with suppress(subprocess.TimeoutExpired):  # it is stuck in the driver
        child.wait(_EXIT_WAIT_S)
    assert child.stdout
    child.stdout.close()


def _check_journal(gpu: GpuInfo) -> CheckResult:
    """The guard of a check that was ended may still be putting the GPU back."""
    give_up_s = time.monotonic() + _RESTORE_WAIT_S
    try:
        while left := [c for c in list_claims() if c.gpu_uuid == gpu.uuid and c.needs_restore]:
            if time.monotonic() > give_up_s:
                changes = ", ".join(map(str, left[0].changes)) or "its journal cannot be read"
                detail = f"This GPU is STILL CHANGED: {changes}. Run `sudo wattsweep restore`."
                return CheckResult(CheckStatus.FAILED, detail)
            time.sleep(0.05)
    except WattsweepError as error:
        return CheckResult(CheckStatus.FAILED, str(error))
    return CheckResult(CheckStatus.PASSED, "Nothing is left changed.")
