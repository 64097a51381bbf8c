"""A run's GPUs, as the readings that their agents stream show them. It never asks a GPU."""

import time
from dataclasses import dataclass, field
from typing import NamedTuple

from prometheus_client.core import Metric

from wattsweep.updates import GpuReleased, LiveReading, RunStarted, TrialStarted, Update
from wattsweep_agents.exporter.journals import alteration_of, read_alterations
from wattsweep_agents.exporter.series import Alteration, GpuState, Sensed, gpu_families
from wattsweep_core.gpu import GpuInfo
from wattsweep_core.setting import DEFAULT, Setting

# Agents stream several times a second, but only during a trial.
STALE_AFTER_S = 10.0


class _Heard(NamedTuple):
    sensed: Sensed
    setting: Setting  # of the trial that it came from, which may not be the newest
    at_s: float


@dataclass
class StreamedGpus:
    _gpus: dict[str, GpuInfo] = field(default_factory=dict)
    _settings: dict[str, Setting] = field(default_factory=dict)  # of the GPUs not yet released
    _heard: dict[str, _Heard] = field(default_factory=dict)

    def take(self, update: Update) -> None:
        match update:
            case RunStarted(gpus=gpus, exports_gpus=True):
                self._gpus = {gpu.uuid: gpu for gpu in gpus}
                self._settings = dict.fromkeys(self._gpus, DEFAULT)
            case TrialStarted(gpus=gpus, setting=setting) if self._gpus:
                settings = update.gpu_settings or [setting] * len(gpus)
                self._settings.update(zip((gpu.uuid for gpu in gpus), settings, strict=True))
            case LiveReading(gpu_uuid=uuid) if uuid in self._settings:
                sensed = Sensed(update.reading, update.energy_counter_j)
                self._heard[uuid] = _Heard(sensed, self._settings[uuid], time.monotonic())
            case GpuReleased(gpu_uuid=uuid):
                self._settings.pop(uuid, None)
                self._heard.pop(uuid, None)

    def snapshot(self) -> "StreamedGpus":
        return StreamedGpus(self._gpus, dict(self._settings), dict(self._heard))

    def families(self) -> list[Metric]:
        any_real = any(gpu.source.is_measured for gpu in self._gpus.values())
        journalled = read_alterations() if any_real else {}
        oldest_s = time.monotonic() - STALE_AFTER_S
        states = []
        for uuid, gpu in self._gpus.items():
            heard = self._heard.get(uuid)
            if gpu.source.is_measured:
                alteration = alteration_of(uuid, journalled)
            else:
                alteration = Alteration(heard.setting if heard else DEFAULT)
            sensed = heard.sensed if heard and heard.at_s > oldest_s else None
            states.append(GpuState(gpu, sensed, alteration))
        return gpu_families(states)
