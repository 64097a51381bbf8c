"""This process's recorders: one for each set of GPUs that a region has asked for."""

import os
import re
import threading
import warnings

from wattsweep.selection import select_gpus
from wattsweep_agents.backends import hardware
from wattsweep_agents.backends.visibility import visible_gpus
from wattsweep_agents.diagnosis.finding import within
from wattsweep_agents.regions.follower import Follower
from wattsweep_agents.regions.recorder import Recorder
from wattsweep_core.errors import InputError, WattsweepError
from wattsweep_core.gpu import GpuInfo

_OPENING_LIMIT_S = 30.0


class Recorders:
    def __init__(self) -> None:
        self._forget()
        os.register_at_fork(after_in_child=self._forget)

    def get(self, gpus: str | None) -> Recorder:
        if (recorder := self._by_text.get(gpus)) is None:
            with self._lock:
                recorder = self._by_text[gpus] = self._by_text.get(gpus) or self._open(gpus)
        return recorder

    def all(self) -> list[Recorder]:
        return list(self._by_uuids.values())

    def close(self) -> None:
        for recorder in self.all():
            recorder.close()
        self._forget()

    def _forget(self) -> None:
        self._by_text: dict[str | None, Recorder] = {}
        self._by_uuids: dict[frozenset[str], Recorder] = {}
        self._lock = threading.Lock()

    def _open(self, text: str | None) -> Recorder:
        """The program comes first: only a wrong choice of GPUs stops it."""
        try:
            visible = within(_OPENING_LIMIT_S, _visible)
        except WattsweepError as error:
            return self._without_gpus(error)
        gpus = select_gpus(visible, text and _with_uuids(text, visible))
        uuids = frozenset(gpu.uuid for gpu in gpus)
        if uuids not in self._by_uuids:
            try:
                followers = within(_OPENING_LIMIT_S, lambda: _follow(gpus))
            except WattsweepError as error:
                return self._without_gpus(error)
            self._by_uuids[uuids] = Recorder(followers)
        return self._by_uuids[uuids]

    def _without_gpus(self, error: WattsweepError) -> Recorder:
        text = f"Regions are timed, but their energy is not measured. {error.cause}"
        warnings.warn(text, RuntimeWarning, stacklevel=5)
        if frozenset() not in self._by_uuids:
            self._by_uuids[frozenset()] = Recorder([])
        return self._by_uuids[frozenset()]


def _follow(gpus: list[GpuInfo]) -> list[Follower]:
    readers = [hardware.open_reader(gpu.uuid) for gpu in gpus]
    return [Follower(reader) for reader in readers]


def _visible() -> list[GpuInfo]:
    if visible := visible_gpus(hardware.discover(), os.environ):
        return visible
    raise InputError("CUDA_VISIBLE_DEVICES hides every GPU.")


def _with_uuids(text: str, visible: list[GpuInfo]) -> str:
    """Replaces each cuda:N, which counts as the program does and not as nvidia-smi."""

    def uuid_of(match: re.Match[str]) -> str:
        if "CUDA_VISIBLE_DEVICES" in os.environ:
            found = visible[int(match[1]) :]
        else:
            found = visible_gpus(visible, {**os.environ, "CUDA_VISIBLE_DEVICES": match[1]})
        if not found:
            raise InputError(
                f"There is no GPU {match[0]}.", f"Choose from cuda:0 to cuda:{len(visible) - 1}."
            )
        return found[0].uuid

    return re.sub(r"cuda:([0-9]{1,6})", uuid_of, text)


RECORDERS = Recorders()
