"""The checks of `--set`. They change a GPU, through a guard alone."""

import math
import pickle
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass, replace

from wattsweep.selftests.gpu import GpuUnderTest, Sample, in_use
from wattsweep.selftests.result import CheckResult, verdict
from wattsweep.selftests.sensors import mean_power_w, median_of
from wattsweep_agents.guard import DetachedGuard, list_claims
from wattsweep_agents.guard.knobs import Control
from wattsweep_agents.guard.site import default_locks, site_config_path
from wattsweep_agents.guard.state_dir import state_dir
from wattsweep_core.device import Guard
from wattsweep_core.errors import (
    CudaUnavailableError,
    GpuBusyError,
    NotSupportedError,
    WattsweepError,
    WorkloadSkippedError,
)
from wattsweep_core.gpu import GpuInfo
from wattsweep_core.interpreter import module_argv
from wattsweep_core.reading import Throttle
from wattsweep_core.setting import DEFAULT, Setting

_ARRIVAL_LIMIT_S = 5.0
_LEASE_S = 20.0  # longer than any check holds one setting
_CLOCK_TOLERANCE_MHZ = 20  # one step of any table
_HELD_BACK = Throttle.POWER_CAP | Throttle.SW_THERMAL | Throttle.HW_THERMAL | Throttle.HW_SLOWDOWN


@dataclass(frozen=True)
class _Change:
    """`setter_s` is the guard's call. `latency_s` runs from its start until the GPU follows."""

    setter_s: float
    latency_s: float | None

    def __str__(self) -> str:
        return _duration(self.latency_s)


def check_core_lock(gpu: GpuUnderTest) -> CheckResult:
    clocks_mhz = _clocks_to_try(gpu.info)
    with _loaded_if_possible(gpu, "stream") as is_loaded, closing(_guard(gpu.info)) as guard:
        low_mhz = _distinct_clock(gpu)
        lock = _apply(gpu, guard, Setting(low_mhz), lambda: _is_at(gpu, low_mhz))
        unlock = _apply(gpu, guard, DEFAULT, lambda: _is_at(gpu, low_mhz) is False)
        held = {mhz: _hold(gpu, guard, mhz, lock, gpu.window_s / 6) for mhz in clocks_mhz}
    achieved = {mhz: median_of(s.reading.core_mhz for s in own) for mhz, own in held.items()}
    throttled = [
        mhz
        for mhz, own in held.items()
        if any((sample.reading.throttle_reasons or 0) & _HELD_BACK for sample in own)
    ]
    pairs = ", ".join(f"{mhz} gives {got or 0:.0f}" for mhz, got in achieved.items())
    return verdict(
        f"{'Loaded' if is_loaded else 'Idle'}, a lock takes {lock} and an unlock {unlock}; "
        f"{pairs} MHz.",
        {
            "is_loaded": is_loaded,
            "lock": lock,
            "unlock": unlock,
            "achieved_core_mhz": achieved,
            "throttled_at_mhz": throttled,
        },
        (lock.latency_s, f"The driver took a lock at {low_mhz} MHz, but the GPU did not follow."),
        (unlock.latency_s, f"After the unlock the clock stayed at {low_mhz} MHz."),
        (
            all((got or 0) <= mhz + _CLOCK_TOLERANCE_MHZ for mhz, got in achieved.items()),
            "The GPU ran above a lock.",
        ),
    )


def check_idle_power(gpu: GpuUnderTest) -> CheckResult:
    clocks_mhz = _clocks_to_try(gpu.info)
    gpu.require_free()
    powers_w = {}
    with closing(_guard(gpu.info)) as guard:
        low_mhz = _distinct_clock(gpu)
        lock = _apply(gpu, guard, Setting(low_mhz), lambda: _is_at(gpu, low_mhz))
        for mhz in clocks_mhz if lock.latency_s else ():
            powers_w[mhz] = mean_power_w(_hold(gpu, guard, mhz, lock, gpu.window_s / 2))
    pairs = ", ".join(f"{w:.1f} W at {mhz} MHz" for mhz, w in powers_w.items() if w)
    return verdict(
        f"Locked and idle, it draws {pairs or 'an unknown power'}.",
        {"power_w": powers_w},
        (lock.latency_s, "While idle, the GPU does not follow a lock."),
    )


def check_power_limit(gpu: GpuUnderTest) -> CheckResult:
    least_w, found_w = _limits_to_try(gpu.info)
    with _loaded_if_possible(gpu, "fp32") as is_loaded, closing(_guard(gpu.info)) as guard:
        time.sleep(gpu.window_s / 2)
        free_w = mean_power_w(gpu.sample(gpu.window_s / 3))
        limit_w = max(least_w, round(0.75 * min(free_w or found_w, found_w)))
        # A module's power holds its CPU's, which the limit does not govern.
        bites = is_loaded and gpu.info.power_scope == "gpu" and (free_w or 0) > 1.05 * limit_w

        def is_under() -> bool:
            return not bites or (gpu.sample(0, 0)[0].power_w or math.inf) <= 1.05 * limit_w

        change = _apply(gpu, guard, Setting(power_limit_w=limit_w), is_under)
        time.sleep(gpu.window_s / 2)
        limited_w, read_back_w = mean_power_w(gpu.sample(gpu.window_s / 3)), _limit_w(gpu)
    figures = {"limit_w": limit_w, "free_power_w": free_w, "limited_power_w": limited_w}
    effect = "No load was seen to draw more, so it was only read back."
    if bites:
        effect = f"It takes {change} to bring {free_w:.0f} W down to {limited_w or 0:.0f} W."
    return verdict(
        f"A limit of {limit_w:g} W was set. {effect}",
        figures | {"change": change if bites else None},
        (read_back_w == limit_w, f"The limit reads back as {read_back_w} W."),
        (not bites or (limited_w or 0) <= 1.05 * limit_w, "The GPU draws more than its limit."),
        (_limit_w(gpu) == found_w, f"The limit did not return to {found_w:g} W."),
    )


def check_sigkill(gpu: GpuUnderTest) -> CheckResult:
    """Kill a process that has changed the GPU, and watch its guard put the GPU back."""
    with _loaded_if_possible(gpu, "stream"):
        found_w, core_mhz, limit_w = _limit_w(gpu), None, None
        with suppress(NotSupportedError):
            core_mhz = _distinct_clock(gpu)
        with suppress(NotSupportedError):
            limit_w = _limits_to_try(gpu.info)[1] - 1
        gpu.require_no_newcomer()
        with _owner_process(gpu.info, Setting(core_mhz, None, limit_w)) as (owner, made):

            def is_changed() -> bool:
                is_locked = not made.core_mhz or _is_at(gpu, made.core_mhz)
                return bool(is_locked) and _limit_w(gpu) == (made.power_limit_w or found_w)

            def is_restored() -> bool:
                is_unlocked = not made.core_mhz or _is_at(gpu, made.core_mhz) is False
                is_claimed = any(claim.gpu_uuid == gpu.info.uuid for claim in list_claims())
                return is_unlocked and _limit_w(gpu) == found_w and not is_claimed

            was_changed = _wait(is_changed, time.monotonic())
            owner.kill()
            restore_s = _wait(is_restored, time.monotonic())
    return verdict(
        f"After SIGKILL of its owner, putting the GPU back takes {_duration(restore_s)}.",
        {"restore_s": restore_s if was_changed else None},
        (was_changed, "The GPU was never seen to change, so this shows nothing."),
        (restore_s, "The GPU was not seen to return: run `wattsweep status`."),
    )


def _guard(gpu: GpuInfo) -> Guard:
    try:
        return DetachedGuard(gpu, lease_s=_LEASE_S, owner="wattsweep selftest --set")
    except GpuBusyError:
        raise in_use("Another run holds this GPU.") from None


@contextmanager
def _loaded_if_possible(gpu: GpuUnderTest, workload: str) -> Iterator[bool]:
    with ExitStack() as stack:
        is_loaded = False
        with suppress(CudaUnavailableError, WorkloadSkippedError):
            stack.enter_context(gpu.loaded(workload))
            is_loaded = True
        yield is_loaded


def _clocks_to_try(gpu: GpuInfo) -> list[int]:
    """Four clocks up to the highest, or up to the site's own lock."""
    site_lock = default_locks(site_config_path(), gpu, state_dir()).get(Control.CORE_LOCK)
    offered = [mhz for mhz in gpu.core_clocks_mhz() if not site_lock or mhz <= site_lock[1]]
    if len(offered) < 2:
        raise NotSupportedError("This GPU offers no choice of core clocks.")
    return sorted({offered[(len(offered) - 1) * quarter // 4] for quarter in (1, 2, 3, 4)})


def _limits_to_try(gpu: GpuInfo) -> tuple[float, float]:
    """The lowest limit, and the one that was found, which is never exceeded."""
    range_w, found_w = gpu.power_limit_range_w, gpu.found_power_limit_w
    if not (range_w and found_w and range_w[0] <= found_w - 1):
        raise NotSupportedError("This GPU offers no lower power limit.")
    return range_w[0], found_w


def _distinct_clock(gpu: GpuUnderTest) -> int:
    """A clock that no power cap will hold down, and that the GPU does not run at by itself."""
    now_mhz = median_of(sample.reading.core_mhz for sample in gpu.sample(gpu.window_s / 6)) or 0
    clocks_mhz = _clocks_to_try(gpu.info)
    distinct = (mhz for mhz in clocks_mhz if abs(mhz - now_mhz) > 3 * _CLOCK_TOLERANCE_MHZ)
    return next(distinct, clocks_mhz[0])


def _is_at(gpu: GpuUnderTest, core_mhz: int) -> bool | None:
    now_mhz = gpu.reader.read().core_mhz
    return None if now_mhz is None else abs(now_mhz - core_mhz) <= _CLOCK_TOLERANCE_MHZ


def _limit_w(gpu: GpuUnderTest) -> float | None:
    return gpu.reader.power_limit_w()


def _apply(
    gpu: GpuUnderTest, guard: Guard, setting: Setting, has_arrived: Callable[[], object]
) -> _Change:
    gpu.require_no_newcomer()
    guard.renew()
    start_s = time.monotonic()
    guard.apply(setting)
    return _Change(time.monotonic() - start_s, _wait(has_arrived, start_s))


def _hold(
    gpu: GpuUnderTest, guard: Guard, core_mhz: int, lock: _Change, window_s: float
) -> list[Sample]:
    """Samples at a lock. It may never be reached, so this waits as long as `lock` took."""
    _apply(gpu, guard, Setting(core_mhz), lambda: True)
    time.sleep((lock.latency_s or 0) + window_s)
    return gpu.sample(window_s)


def _wait(condition: Callable[[], object], start_s: float) -> float | None:
    """The time from `start_s` until the condition holds. None if it does not."""
    give_up_s = time.monotonic() + _ARRIVAL_LIMIT_S
    while not condition():
        if time.monotonic() > give_up_s:
            return None
        time.sleep(0.002)
    return time.monotonic() - start_s


def _duration(time_s: float | None) -> str:
    return f"over {_ARRIVAL_LIMIT_S:g} s" if time_s is None else f"{time_s * 1e3:.0f} ms"


@contextmanager
def _owner_process(
    gpu: GpuInfo, wanted: Setting
) -> Iterator[tuple["subprocess.Popen[bytes]", Setting]]:
    """A process that holds the GPU at as much of `wanted` as it takes, and that much."""
    pipe = subprocess.PIPE
    with subprocess.Popen(module_argv(__name__), bufsize=0, stdin=pipe, stdout=pipe) as owner:
        assert owner.stdin
        assert owner.stdout
        pickle.dump((gpu, wanted), owner.stdin)
        if isinstance(made := pickle.load(owner.stdout), WattsweepError):
            raise made
        yield owner, made


def _take_and_change(gpu: GpuInfo, wanted: Setting) -> Setting:
    guard = _guard(gpu)
    for setting in (wanted, Setting(wanted.core_mhz), replace(wanted, core_mhz=None)):
        if setting != DEFAULT:
            with suppress(NotSupportedError):
                guard.apply(setting)
                return setting
    guard.close()
    raise NotSupportedError("This GPU takes neither a clock lock nor a power limit.")


if __name__ == "__main__":  # the process of `_owner_process`
    try:
        pickle.dump(_take_and_change(*pickle.load(sys.stdin.buffer)), sys.stdout.buffer)
    except WattsweepError as error:
        pickle.dump(error, sys.stdout.buffer)
    sys.stdout.flush()
    sys.stdin.read()  # until it is killed, or the check has ended
