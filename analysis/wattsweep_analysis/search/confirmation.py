"""Measures the winner again, in turns with the default, and falls back if it does not hold."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from wattsweep_analysis.curves import Curve, Trial, curve_of
from wattsweep_analysis.goal import Goal, Limit
from wattsweep_analysis.recommendation.choice import choose, ranked_options
from wattsweep_analysis.search.proposer import Contender
from wattsweep_core.setting import Setting

PAIRS = 3
# How likely each finalist must be to keep the limits: the last has nobody to fall back on.
_LEAST_CHANCES = (0.35, 0.65, 0.95)


@dataclass
class Confirmation:
    default: Setting
    goal: Goal
    finalists: list[Setting] = field(default_factory=list)
    turns: list[Setting] = field(default_factory=list)  # still to be measured

    @property
    def trials_wanted(self) -> int:
        return len(self.turns) if self.finalists else 2 * PAIRS

    @property
    def has_room(self) -> bool:
        return len(self.finalists) < len(_LEAST_CHANCES)

    def begin(self, contenders: Sequence[Contender], curve: Curve, trials: Sequence[Trial]) -> bool:
        """Take on the best setting that has not had its turn. False if none beats the default."""
        hopeful = []
        for contender in contenders:
            if contender.setting == self.default and contender.chance_within_limits > 0.5:
                break
            untested = contender.setting not in (self.default, *self.finalists)
            if untested and contender.chance_within_limits >= _LEAST_CHANCES[0]:
                hopeful.append(contender)
        if not hopeful and not self.finalists and (option := choose(curve, self.goal).option):
            # However doubtful, it is what `recommend` would name, so it must be put to the test.
            hopeful = [Contender(option.point.setting, 0.0)]
        if not hopeful:
            return False
        for limit in self.goal.all_limits:
            if not limit.relative:  # the default warms up as the others do
                hopeful = _under_ceiling_now(limit, hopeful, trials) or hopeful
        least_chance = _LEAST_CHANCES[len(self.finalists)]
        likely = [c for c in hopeful if c.chance_within_limits >= least_chance] or hopeful
        self.finalists.append(likely[0].setting)
        self.turns = [likely[0].setting, self.default] * PAIRS
        return True

    def took_turn(self, trials: Sequence[Trial]) -> None:
        """A finalist that fails twice is not worth its other turns."""
        self.turns.pop(0)
        own = [t for t in trials if t.confirms and t.setting == self.finalists[-1]]
        if sum(not trial.usable for trial in own) > 1:
            self.turns.clear()

    def fit_into(self, trials_left: float) -> None:
        """A pair that has begun is finished: half of one compares with nothing."""
        if trials_left < 2 and len(self.turns) % 2 == 0:
            self.turns.clear()

    def is_settled(self, trials: Sequence[Trial]) -> bool:
        """Whether a finalist kept the limits, or cannot be judged because the default failed."""
        if not self.finalists or self.turns:
            return False
        fresh = [trial for trial in trials if trial.confirms]
        curve = curve_of(fresh)
        options = ranked_options(curve, self.goal)
        if curve.problem:
            return any(trial.usable for trial in fresh)
        return any(option.allowed and not option.point.is_default for option in options)


def _under_ceiling_now(
    limit: Limit, contenders: list[Contender], trials: Sequence[Trial]
) -> list[Contender]:
    """A GPU draws more as it warms up, so a first reading is raised as far as any rose."""
    readings = defaultdict(list)
    for trial in trials:
        if trial.energy_j and (value := trial.value(limit.quantity)):
            readings[trial.setting].append(value)
    rise = max((own[-1] / own[0] for own in readings.values()), default=1.0)
    over = {setting for setting, own in readings.items() if own[0] * rise > limit.most}
    return [contender for contender in contenders if contender.setting not in over]
