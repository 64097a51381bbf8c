"""One workload of a table: what a search may ask of it, and what a choice costs."""

from dataclasses import dataclass
from typing import NamedTuple

from wattsweep_analysis.curves import CurvePoint, build_curves
from wattsweep_analysis.goal import Goal
from wattsweep_analysis.recommendation import recommend
from wattsweep_analysis.tables import load_points
from wattsweep_core.gpu import Source
from wattsweep_core.point import Point
from wattsweep_core.setting import Setting


class Score(NamedTuple):
    regret: float
    overshoot: float  # slowdown beyond the limit


@dataclass(frozen=True)
class Case:
    workload: str
    rows: dict[Setting, CurvePoint]  # by rising setting
    default: Setting

    def measure(self, setting, trial_id, phase=None):
        row = self.rows[setting]
        return Point(
            trial_id=str(trial_id),
            workload=self.workload,
            source=Source.REPLAYED,
            core_mhz=setting.core_mhz,
            mem_mhz=setting.mem_mhz,
            power_limit_w=setting.power_limit_w,
            achieved_core_mhz=row.achieved_core_mhz,
            time_s=row.time_s,
            power_w=row.power_w,
            energy_j=row.energy_j,
            is_default=setting == self.default,
            phase=phase,
        )

    def score(self, points, goal: Goal) -> Score:
        return self.score_choice(recommend(points, goal).recommendations[0].setting, goal)

    def score_choice(self, setting, goal: Goal) -> Score:
        """The table's energy at the choice over that at the best allowed setting, less 1."""
        chosen = self.rows[setting if setting.knobs else self.default]
        regret = chosen.energy_j / self.rows[self._best_of(self.rows, goal)].energy_j - 1
        return Score(regret, max(self._past_limit(chosen, goal), 0.0))

    def score_settings(self, settings, goal: Goal) -> Score:
        """A strategy gets the best allowed row that it tried. A fit could only lose that row."""
        return self.score_choice(self._best_of(settings, goal), goal)

    def _best_of(self, settings, goal: Goal) -> Setting:
        allowed = [s for s in settings if self._past_limit(self.rows[s], goal) <= 1e-9]
        return min(allowed, key=lambda setting: self.rows[setting].energy_j)

    def _past_limit(self, row, goal: Goal) -> float:
        limit = float("inf") if goal.max_slowdown is None else goal.max_slowdown
        return row.time_s / self.rows[self.default].time_s - 1 - limit


def cases_of(path) -> list[Case]:
    return cases_in(load_points(path).points)


def cases_in(points) -> list[Case]:
    """Every workload that has power at more than one setting."""
    cases = []
    for curve in build_curves(points):
        rows = {point.setting: point for point in curve.points if point.energy_j}
        if len(rows) > 1:
            cases.append(Case(curve.workload, rows, curve.default.setting))
    return cases
