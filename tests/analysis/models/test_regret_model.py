import numpy as np
import pytest

import wattsweep
from tests.analysis.models.generated import TOP_MHZ, rows_of, sweep_rows, write_table
from wattsweep_analysis.models.file import model_bytes, read_model
from wattsweep_analysis.models.kinds import Kind, ModelSpec
from wattsweep_analysis.models.loading import load_sweeps
from wattsweep_analysis.models.model import fit
from wattsweep_analysis.models.regret import RegretModel

CLOCKS = np.linspace(0, 1, 11)
FOLDS = [row % 5 for row in range(40)]


def valleys(floors):
    return (CLOCKS - np.array(floors)[:, None]) ** 2


def chosen(model, curve):
    return CLOCKS[np.nanargmin(model.expected_regrets(curve))]


def test_a_model_that_has_been_right_is_followed():
    measured = valleys(np.linspace(0, 1, 40))
    model = RegretModel.fit(measured, np.zeros_like(measured), FOLDS)

    assert [chosen(model, curve) for curve in valleys([0.1, 0.9])] == pytest.approx([0.1, 0.9])


def test_a_model_that_has_only_guessed_is_ignored():
    rng = np.random.default_rng(0)
    measured, guessed = valleys(rng.normal(0.6, 0.03, 40)), valleys(rng.uniform(0, 1, 40))
    model = RegretModel.fit(measured, guessed - measured, FOLDS)

    assert [chosen(model, curve) for curve in valleys([0.1, 0.9])] == pytest.approx([0.6, 0.6])


def test_a_small_gain_is_not_worth_a_setting_that_is_sometimes_far_worse():
    predicted = np.tile([-0.21, -0.2, 0.0], (40, 1))
    measured = predicted.copy()
    measured[::4, 0] += 0.3
    model = RegretModel.fit(measured, predicted - measured, FOLDS)

    expected = model.expected_regrets(predicted[0])

    assert expected[:2] == pytest.approx([np.expm1(0.29) / 4, np.expm1(0.01) * 3 / 4])


def test_settings_that_some_workloads_lack_and_workloads_without_power():
    measured = valleys(np.linspace(0, 1, 40))
    measured[1:, 0] = measured[7] = np.nan
    model = RegretModel.fit(measured, 0 * measured, FOLDS)

    assert chosen(model, valleys([0.7])[0]) == pytest.approx(0.7)
    assert RegretModel.fit(measured[4:8], 0 * measured[4:8], FOLDS[:4]) is None


def test_predict_chooses_by_what_the_file_holds(tmp_path):
    sweeps = load_sweeps(write_table(tmp_path / "table.csv", sweep_rows(6))).sweeps
    model = fit(ModelSpec(Kind.ONERUN), sweeps)
    measured = model.regret.measured.copy()
    measured[:, :-1] += 1  # every lower clock has turned out far worse than predicted
    wary = model.model_copy(
        update={"regret": model.regret.model_copy(update={"measured": measured})}
    )
    new = write_table(tmp_path / "new.csv", rows_of("new", 0.25, [TOP_MHZ]))

    best_mhz = []
    for each in (model, wary):
        (tmp_path / "m").write_bytes(model_bytes(each))
        best_mhz.append(wattsweep.predict(tmp_path / "m", new).curves[0].best.core_mhz)

    assert read_model(tmp_path / "m").regret.trust_weights.sum() == pytest.approx(1)
    assert best_mhz[0] < best_mhz[1] == TOP_MHZ
