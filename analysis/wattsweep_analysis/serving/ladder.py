"""The settings on offer for a server, from the default downwards."""

import math
from bisect import bisect_right
from collections.abc import Iterable

from wattsweep_core.errors import InputError
from wattsweep_core.setting import DEFAULT, Knob, Setting


class Ladder:
    """A setting's depth is log(top / value) of the one knob that varies. The default's is 0."""

    def __init__(self, settings: Iterable[Setting], knob: Knob, top: float) -> None:
        self.knob, self.top = knob, top
        # A lock at the top is no faster than the default, and idles at far more power.
        lower = {self.depth_of(setting): setting for setting in settings}
        self._settings = {0.0: DEFAULT} | {d: lower[d] for d in sorted(lower) if d > 0}
        self.depths = list(self._settings)
        if len(self.depths) == 1:
            raise InputError(
                f"There is no {knob.noun} below the default's {top:g} {knob.unit} to choose.",
                f"Give lower ones with {knob.flag}.",
            )

    def depth_of(self, setting: Setting) -> float:
        return math.log(self.top / (setting.get(self.knob) or self.top))

    def at_most(self, depth: float) -> float:
        """The deepest on offer that is not below `depth`."""
        return self.depths[max(bisect_right(self.depths, depth + 1e-9) - 1, 0)]

    def step_below(self, depth: float, step: float) -> float:
        """A step down, or to the next on offer if that is further."""
        following = self.depths[min(bisect_right(self.depths, depth), len(self.depths) - 1)]
        return max(self.at_most(depth + step), following)

    def setting(self, depth: float) -> Setting:
        return self._settings[depth]
