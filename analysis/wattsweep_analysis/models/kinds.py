"""The kinds of model, and what each reads."""

from collections.abc import Collection
from dataclasses import dataclass
from enum import StrEnum

from wattsweep_analysis.models import crossbench
from wattsweep_analysis.models.analytical import model as analytical
from wattsweep_analysis.models.analytical.constants import Constants
from wattsweep_analysis.models.observation import Observation
from wattsweep_analysis.models.onerun import model as onerun
from wattsweep_analysis.models.predictor import Candidates, MedianCurve
from wattsweep_analysis.models.signals import COUNTER_FEATURES, SIGNAL_FEATURES, missing_counters
from wattsweep_analysis.models.static import model as static
from wattsweep_analysis.models.static.model import STATIC_FEATURES
from wattsweep_analysis.models.static.source import with_catalogue_counts
from wattsweep_analysis.models.sweeps import Sweeps
from wattsweep_core.errors import InputError
from wattsweep_core.suggestions import one_of


class Kind(StrEnum):
    ONERUN = "onerun"
    ANALYTICAL = "analytical"
    CROSSBENCH = "crossbench"
    STATIC = "static"
    MEDIAN = "median"

    @classmethod
    def named(cls, name: str) -> "Kind":
        return cls(one_of(name, list(cls), "kind of model"))

    def prepare(self, seen: Observation) -> Observation:
        """The observation with the features that this kind reads, and no others."""
        features = (with_catalogue_counts(seen) if self is Kind.STATIC else seen).features
        return seen.with_features({k: v for k, v in features.items() if k in _FEATURES[self]})

    def prepare_all(self, sweeps: Sweeps) -> Sweeps:
        observations = tuple(map(self.prepare, sweeps.observations))
        return sweeps.model_copy(update={"observations": observations})


_FEATURES = {
    Kind.ONERUN: SIGNAL_FEATURES,
    Kind.ANALYTICAL: SIGNAL_FEATURES | COUNTER_FEATURES,
    Kind.CROSSBENCH: SIGNAL_FEATURES | COUNTER_FEATURES,
    Kind.STATIC: STATIC_FEATURES,
    Kind.MEDIAN: frozenset(),
}


@dataclass(frozen=True)
class ModelSpec:
    """A kind of model with its options."""

    kind: Kind
    learner: str | None = None
    constants: Constants | str | None = None
    without_signals: Collection[str] = ()

    def __post_init__(self) -> None:
        if self.learner is not None and self.kind not in (Kind.CROSSBENCH, Kind.STATIC):
            raise InputError("--learner is for crossbench and static models.", "Leave it out.")
        if self.constants is not None and self.kind is not Kind.ANALYTICAL:
            raise InputError("--constants is for analytical models.", "Leave it out.")

    def can_be_checked_on(self, training: Sweeps) -> bool:
        """Given constants need no counters in the table, but then nothing sizes the intervals."""
        return self.kind is not Kind.ANALYTICAL or not any(
            map(missing_counters, training.observations)
        )

    def candidates(self, training: Sweeps) -> Candidates:
        if len(training.settings) == 1 and self.kind is not Kind.CROSSBENCH:
            raise InputError(
                f"Every row is at one setting ({training.reference}), so there is no curve.",
                "Use a sweep, such as `wattsweep sweep --core 600:max:12` makes.",
            )
        match self.kind:
            case Kind.ONERUN:
                return onerun.candidates(self.without_signals)
            case Kind.ANALYTICAL:
                return analytical.candidates(training, self.constants)
            case Kind.CROSSBENCH:
                return crossbench.candidates(training, self.learner)
            case Kind.STATIC:
                return static.candidates(training, self.learner)
            case Kind.MEDIAN:
                return {"median": MedianCurve.fit}
