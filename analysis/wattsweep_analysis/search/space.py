"""The settings to choose from, as numbers that a model can work with."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from wattsweep_analysis.curves import CurvePoint
from wattsweep_core.setting import Knob, Setting

Floats = NDArray[np.floating]

_UNFELT_LIMIT = 1.3  # of the default's power draw
_LEAST_SPAN = 0.2  # of a knob's highest value
_MOST_SETTINGS = 600
_MOST_OF_ONE_KIND = 260


@dataclass(frozen=True)
class SearchSpace:
    """Index 0 is the default. Each array has one value for each setting."""

    settings: tuple[Setting, ...]
    core: Floats  # over the highest core clock; 1 where it is not locked
    default_core: float  # the clock that the default achieved, on the same scale
    mem: Floats  # over the highest memory clock
    limit: Floats  # over the default's power draw; infinite where no limit is known
    position: Floats  # settings x knobs, each over the span on offer, for telling near from far

    @classmethod
    def around(cls, default: CurvePoint, candidates: Sequence[Setting], seed: int) -> "SearchSpace":
        others = sorted(set(candidates) - {default.setting}, key=lambda setting: setting.height)
        settings = (default.setting, *_thinned(others, np.random.default_rng(seed)))
        locks_mhz = [setting.core_mhz for setting in settings if setting.core_mhz]
        achieved_mhz = (default.achieved_core_mhz if locks_mhz else None) or 0.0
        core_mhz = _values(settings, Knob.CORE, max([achieved_mhz, *locks_mhz]))
        mem_mhz = _values(settings, Knob.MEM, default.achieved_mem_mhz)
        limit_w = _values(settings, Knob.POWER, default.enforced_power_limit_w)
        limit = limit_w / (default.gpu_power_w or 1.0)
        # Limits that the workload never reaches are all alike.
        felt_limit = np.minimum(limit, _UNFELT_LIMIT) if np.ptp(limit) > 0 else limit
        knobs = np.column_stack([core_mhz, mem_mhz, felt_limit])
        return cls(
            settings=settings,
            core=core_mhz / core_mhz.max(),
            default_core=float(min(achieved_mhz or np.inf, core_mhz[0]) / core_mhz.max()),
            mem=mem_mhz / mem_mhz.max(),
            limit=limit if np.ptp(limit) > 0 else np.full(len(settings), np.inf),
            position=knobs / np.maximum(np.ptp(knobs, axis=0), _LEAST_SPAN * knobs.max(axis=0)),
        )

    @property
    def limited_beside_locks(self) -> NDArray[np.bool_]:
        """Where the power limit is lowered, if clock locks are on offer too."""
        return np.asarray((self.limit < self.limit.max()) & (np.ptp(self.core[1:]) > 0))

    def distances(self, indices: Sequence[int] | slice) -> Floats:
        """From each of these settings to every setting."""
        offsets = self.position[indices, None, :] - self.position[None, :, :]
        distances: Floats = np.sqrt((offsets**2).sum(axis=2))
        return distances


def _values(settings: Sequence[Setting], knob: Knob, at_default: float | None) -> Floats:
    """A knob that is left alone stands at `at_default`, or else at its highest."""
    asked = [setting.get(knob) for setting in settings]
    highest = max((value for value in asked if value), default=None)
    if highest is None:
        return np.ones(len(settings))
    return np.array([value or at_default or highest for value in asked], dtype=float)


def _thinned(settings: list[Setting], rng: np.random.Generator) -> list[Setting]:
    """A clock lock and a power limit both act on the core clock, so one of them is enough.

    Of a large product, keep each of the two with the other at its highest, and a sample of the
    rest for workloads that know better.
    """
    if len(settings) <= _MOST_SETTINGS:
        return settings
    top_core, _, top_limit = np.max([setting.height for setting in settings], axis=0)
    by_clock = [s for s in settings if s.height[2] == top_limit]
    by_limit = [s for s in settings if s.height[0] == top_core]
    top_mem = max(setting.height[1] for setting in by_clock)
    at_top_mem = [s for s in by_clock if s.height[1] == top_mem]
    kept = set()
    for kind in (at_top_mem, by_clock, by_limit):
        if len(kind) > _MOST_OF_ONE_KIND:
            kind = [kind[i] for i in rng.choice(len(kind), _MOST_OF_ONE_KIND, replace=False)]
        kept.update(kind)
    kept.update(settings[i] for i in rng.choice(len(settings), 60, replace=False))
    return [setting for setting in settings if setting in kept]
