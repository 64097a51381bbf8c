import numpy as np
import pytest

from tests.analysis.models.generated import TOP_MHZ, rows_of, sweep_rows, write_table
from wattsweep import evaluate_model
from wattsweep_analysis.models import evaluation
from wattsweep_analysis.models.evaluation import held_out_results, regret_and_gap
from wattsweep_analysis.models.kinds import Kind, ModelSpec
from wattsweep_analysis.models.loading import load_sweeps
from wattsweep_analysis.models.model import fit, splits
from wattsweep_core.errors import InputError

RECIPES = [
    ModelSpec(Kind.ONERUN),
    ModelSpec(Kind.ANALYTICAL, constants="v100"),
    ModelSpec(Kind.CROSSBENCH, learner="svr-rbf"),
    ModelSpec(Kind.STATIC),
    ModelSpec(Kind.MEDIAN),
]


@pytest.fixture
def sweeps(tmp_path):
    return lambda rows: load_sweeps(write_table(tmp_path / "table.csv", rows)).sweeps


def spoiled(rows, workload):
    """Doubles every number that the workload may not give away."""
    knobs = ("workload", "gpu_model", "core_mhz", "mem_mhz")
    return [
        row | {name: 2 * value for name, value in row.items() if name not in knobs}
        if row["workload"] == workload and row["core_mhz"] != TOP_MHZ
        else row
        for row in rows
    ]


@pytest.mark.parametrize("recipe", RECIPES, ids=lambda recipe: recipe.kind)
def test_a_held_out_workload_gives_only_its_reference_row(recipe, sweeps):
    errors = []
    for rows in (sweep_rows(3), spoiled(sweep_rows(3), "k1")):
        [(rest, held)] = [
            f for f in splits(sweeps(rows), 3) if f[1].observations[0].workload == "k1"
        ]
        [outcome] = held_out_results(fit(recipe, rest), held)
        errors.append(outcome.errors[:2, :-1])

    # The truth doubled, so the same prediction is off by just that much more.
    assert errors[0] - errors[1] == pytest.approx(np.full((2, 4), np.log(2)))


def test_variants_of_an_application_are_held_out_together(sweeps, monkeypatch):
    names = ["gemm:n=1", "gemm:n=2", "fft/small", "fft/large", "scan"]
    table = sweeps([row for i, name in enumerate(names) for row in rows_of(name, 0.5 + i)])
    absent = set()

    def spy(recipe, training):
        absent.add(frozenset(names) - {seen.workload for seen in training.observations})
        return fit(recipe, training)

    monkeypatch.setattr(evaluation, "fit", spy)
    result = evaluation.evaluate(ModelSpec(Kind.MEDIAN), table)

    assert absent == {frozenset(names[:2]), frozenset(names[2:4]), frozenset(names[4:])}
    assert [score.workload for score in result.workloads] == sorted(names)


def test_scores_are_those_worked_out_by_hand(sweeps):
    def table(*times_and_powers):
        pairs = zip((500, 1000, 1500), times_and_powers, strict=True)
        return sweeps(
            [{"workload": "a", "core_mhz": c, "time_s": t, "power_w": p} for c, (t, p) in pairs]
        )

    training, test = table((2, 30), (1.5, 60), (1, 100)), table((4, 30), (1.2, 50), (1, 100))
    result = evaluation.evaluate(ModelSpec(Kind.MEDIAN), training, test)

    assert result.points == 2
    assert (result.time_mape, result.power_mape) == pytest.approx(((50 + 25) / 2, 20 / 2))
    assert (result.worst_time.setting.core_mhz, result.worst_time.error) == pytest.approx(
        (500, -50)
    )
    assert result.energy_regret == pytest.approx(100)  # 120 J at 500 MHz, for 60 J at 1000 MHz
    assert "flatters" in result.notes[0]


def test_the_hypervolume_gap_is_the_area_that_the_predicted_set_misses():
    measured = np.log([[2, 1], [0.5, 1]])
    only_the_fastest = np.log([[2, 1], [1.5, 1]])

    assert regret_and_gap(measured, measured) == (0, 0)
    assert regret_and_gap(only_the_fastest, measured) == pytest.approx((1, 0.5 * 0.5))


def test_neither_names_nor_the_order_of_rows_matter(sweeps):
    rows = sweep_rows(3)
    renamed = [row | {"workload": f"x{9 - int(row['workload'][1:])}"} for row in reversed(rows)]

    first, second = (fit(ModelSpec(Kind.ONERUN), sweeps(each)) for each in (rows, renamed))

    assert first.time_mape == pytest.approx(second.time_mape, rel=1e-3)


def test_one_workload_cannot_be_held_out(sweeps):
    with pytest.raises(InputError, match="only one workload"):
        evaluation.evaluate(ModelSpec(Kind.MEDIAN), sweeps(sweep_rows(1)))


@pytest.mark.parametrize(("clocks", "is_noted"), [((900, 1500, 1800), False), ((900, 1800), True)])
def test_a_test_table_with_higher_clocks_gives_its_row_at_the_reference(clocks, is_noted, tmp_path):
    training = write_table(tmp_path / "training.csv", rows_of("old", 2.0))
    test = write_table(tmp_path / "test.csv", rows_of("twin", 2.0, clocks))

    result = evaluate_model("median", training, test=test)

    assert result.points == 1
    assert (result.time_mape > 1e-6) == is_noted
    assert any("no row at the reference" in note for note in result.notes) == is_noted
