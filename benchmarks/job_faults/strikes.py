"""What can go wrong on wattsweep's side while the user's job runs."""

import random
import shutil
import signal
import time
from collections.abc import Callable
from typing import NamedTuple

from tests.support.standin import SETTERS
from tests.support.watched_job import WatchedJob

_NVML_UNKNOWN = 999
_READS = "nvmlDeviceGet*"
_ALL, _GUARDED = ("measure", "run", "tune"), ("run", "tune")


class Strike(NamedTuple):
    name: str
    hit: Callable[[WatchedJob, random.Random], object]
    under: tuple[str, ...] = _ALL  # the commands that it can strike
    bug: str | None = None


def _bug(place: str, method: str, under: tuple[str, ...] = _ALL) -> Strike:
    return Strike(f"a bug in {place}", lambda w, _: w.start_bug(), under, method)


def _for_a_while(begin: Callable[[WatchedJob], object]) -> Callable[..., None]:
    def hit(watched: WatchedJob, rng: random.Random) -> None:
        begin(watched)
        time.sleep(rng.uniform(1, 18))
        watched.gpus.heal()

    return hit


def _lose_gpu(watched: WatchedJob, rng: random.Random) -> None:
    watched.gpus.fail(_READS, 15, gpu=rng.randrange(2))  # GPU_IS_LOST, though the job is unharmed
    time.sleep(1)
    watched.gpus.heal()


def _signal_guard(number: signal.Signals) -> Strike:
    return Strike(
        f"a guard gets {number.name}",
        lambda w, rng: w.signal_guard(number, rng.randrange(2)),
        _GUARDED,
    )


STRIKES = (
    Strike("every read hangs for 1 to 18 s", _for_a_while(lambda w: w.gpus.hang(_READS))),
    Strike(
        "every read fails for 1 to 18 s", _for_a_while(lambda w: w.gpus.fail(_READS, _NVML_UNKNOWN))
    ),
    Strike("a read never returns", lambda w, _: w.gpus.hang("*EnergyConsumption", times=1)),
    Strike("the driver reports a GPU lost", _lose_gpu),
    Strike(
        "setters fail twice", lambda w, _: w.gpus.fail(SETTERS, _NVML_UNKNOWN, times=2), _GUARDED
    ),
    Strike("a setter never returns", lambda w, _: w.gpus.hang(SETTERS, times=1), _GUARDED),
    _signal_guard(signal.SIGKILL),
    _signal_guard(signal.SIGTERM),
    _signal_guard(signal.SIGSTOP),
    Strike("wattsweep stalls for 1 to 14 s", lambda w, rng: w.stall(rng.uniform(1, 14))),
    Strike("the disk fills", lambda w, _: w.fill_disk()),
    Strike("the run's folder is removed", lambda w, _: shutil.rmtree(w.run)),
    Strike("standard error loses its reader", lambda w, _: w.stop_reading_stderr()),
    Strike("another program takes a GPU", lambda w, _: w.gpus.add_process(4_000_000, loading=True)),
    _bug("the agent", "wattsweep_agents.trial:TrialMonitor.poll"),
    _bug("the sampler", "wattsweep_agents.sampling.sampler:Sampler.step"),
    _bug("the renewal of leases", "wattsweep_agents.local_gpu:LocalGpu.renew", _GUARDED),
    _bug("the store", "wattsweep_core.store.log:BatchLog.append"),
    _bug("the search", "wattsweep.coordination.tune_schedule:TuneSchedule.tell", ("tune",)),
    _bug("the coordinator", "wattsweep.coordination.coordinator:Coordinator._store"),
    _bug("the job's keeper", "wattsweep.coordination.job_keeper:JobKeeper.tend"),
)
