"""The whole curve from one measurement: a roofline whose parameters are regressed on its loads."""

from collections.abc import Collection, Sequence
from functools import partial
from typing import Literal

import numpy as np

from wattsweep_analysis.models.learners import robust_ridge
from wattsweep_analysis.models.observation import Array, Floats, Observation, Stored
from wattsweep_analysis.models.onerun.roofline import Design, Roofline, blocks_of
from wattsweep_analysis.models.predictor import Candidates, MedianCurve, PowerCurve
from wattsweep_analysis.models.signals import LoadScale, dram_load
from wattsweep_analysis.models.sweeps import Ratios, Sweeps
from wattsweep_core.setting import Knob

_KNOTS = np.array([-0.6, -0.3, -0.15, 0.0, 0.15, 0.3, 0.5, 0.75])
_PENALTY = 0.002


def capping_terms(draw_w: Floats, limits_w: Floats, modifiers: list[Floats]) -> Floats:
    """(workloads, settings, terms). Each of `modifiers` may steepen the curve.

    A power limit far above the workload's draw does nothing; a lower one takes the clock down until
    the draw fits. So its effect is one linear spline for all workloads, over the logarithm of draw
    over limit. It sets in before the mean draw reaches the limit, as the peaks get there first.
    """
    hinges = np.maximum(np.nan_to_num(np.log(draw_w / limits_w), nan=-9)[..., None] - _KNOTS, 0)
    modified = [hinges[..., 1::2] * modifier[..., None] for modifier in modifiers]
    return np.concatenate([hinges, *modified], axis=-1)


class Capping(Stored):
    coefficients: Array  # (time and power, terms)

    @classmethod
    def fit(cls, terms: Floats, effects: Ratios) -> "Capping":
        design = terms.reshape(1, -1, terms.shape[-1])
        targets = np.array(effects).reshape(2, -1)
        return cls(coefficients=robust_ridge(design, targets, np.full(terms.shape[-1], _PENALTY)))

    def predict(self, terms: Floats) -> Ratios:
        """A lower limit never speeds a workload up or raises its power."""
        log_time, log_power = (terms @ coefficients for coefficients in self.coefficients)
        return Ratios(np.maximum(log_time, 0), np.minimum(log_power, 0))


# Loose and firm priors. Thirty workloads cannot tell which is better, so their fits are averaged.
_CAUTIONS = (1.0, 4.0)
_SMALLEST_LAG = 0.015  # of the clock; less is rounding


class OneRun(Stored):
    form: Literal["onerun"] = "onerun"
    gauge: LoadScale
    reference_mhz: float | None
    rooflines: tuple[Roofline, ...]
    power: PowerCurve
    # The two above cover the highest power limit at each pair of clocks: the uncapped settings.
    uncapped_of: tuple[int, ...]  # by setting: its place among those
    limits_w: Array  # (its own and its uncapped setting's, settings)
    capping: Capping | None = None

    def predict(self, observations: Sequence[Observation]) -> Ratios:
        uncapped = self._uncapped(observations)
        if self.capping is None:
            return uncapped
        effects = self.capping.predict(self._capping_terms(observations, uncapped))
        return Ratios(*(np.array(uncapped) + effects))

    def _uncapped(self, observations: Sequence[Observation]) -> Ratios:
        design = _design(self.gauge, observations, self.reference_mhz)
        log_time = np.mean([roofline.predict(design) for roofline in self.rooflines], axis=0)
        log_power = self.power.predict(self.gauge.loads(observations), log_time)
        return Ratios(log_time[:, self.uncapped_of], log_power[:, self.uncapped_of])

    def _capping_terms(self, observations: Sequence[Observation], uncapped: Ratios) -> Floats:
        loads = self.gauge.loads(observations)
        own_w, uncapped_w = self.limits_w
        if "power" in loads:
            reference_w = loads["power"][:, None] * self.gauge.full_scale["power"]
        else:
            reference_w = np.full((len(observations), 1), np.nanmax(uncapped_w))
        draw_w = reference_w * np.exp(np.nan_to_num(uncapped.log_power))
        modifiers = [np.log(np.nanmax(own_w) / own_w)]
        if (dram := dram_load(loads)) is not None:
            modifiers.append(dram[:, None] - 0.5)
        return capping_terms(draw_w, own_w, modifiers) - capping_terms(
            draw_w, uncapped_w, modifiers
        )


def candidates(without: Collection[str] = ()) -> Candidates:
    """`without` names signals that the model is to do without."""
    return {
        "roofline": partial(_fit, without),
        "median curve, as the signals did not help": MedianCurve.fit,
    }


def _fit(without: Collection[str], training: Sweeps) -> OneRun:
    observations, measured = training.observations, training.ratios
    gauge = LoadScale.fit(observations, without)
    columns, uncapped_of = np.unique(_uncapped_columns(training), return_inverse=True)
    reference_mhz = float(np.nan_to_num(training.levels(Knob.CORE)[training.reference_column]))
    design = _design(gauge, observations, reference_mhz)
    core, dram = (training.depths(knob)[columns] for knob in (Knob.CORE, Knob.MEM))
    rooflines = tuple(
        Roofline.fit(design, measured.log_time[:, columns], np.array(nominal), caution)
        for nominal in ([core, dram], [core, dram, core])
        for caution in _CAUTIONS
    )
    fitted = np.mean([roofline.predict(design) for roofline in rooflines], axis=0)
    limits_w = training.levels(Knob.POWER)
    model = OneRun(
        gauge=gauge,
        reference_mhz=reference_mhz or None,
        rooflines=rooflines,
        power=PowerCurve.fit(gauge.loads(observations), fitted, measured.log_power[:, columns]),
        uncapped_of=tuple(uncapped_of.tolist()),
        limits_w=np.array([limits_w, limits_w[columns][uncapped_of]]),
    )
    if len(columns) == len(training.settings):
        return model
    terms = model._capping_terms(observations, model.predict(observations))
    effects = Ratios(*(values - values[:, columns][:, uncapped_of] for values in measured))
    return model.model_copy(update={"capping": Capping.fit(terms, effects)})


def _uncapped_columns(training: Sweeps) -> list[int]:
    """For each setting, the one with the same clocks and the highest limit."""
    clocks = [(setting.core_mhz, setting.mem_mhz) for setting in training.settings]
    highest = {pair: column for column, pair in enumerate(clocks)}
    return [highest[pair] for pair in clocks]


def _design(gauge: LoadScale, observations: Sequence[Observation], top_mhz: float | None) -> Design:
    ratios = [
        top_mhz / seen.achieved_core_mhz if top_mhz and seen.achieved_core_mhz else 1.0
        for seen in observations
    ]
    lag = np.log(ratios)
    blocks = blocks_of(gauge.loads(observations), gauge.typical, len(observations))
    return Design(blocks, np.where(lag > _SMALLEST_LAG, lag, 0))
