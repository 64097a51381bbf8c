import numpy as np
import pytest

from benchmarks.validation.analytical import GPU_OF_TABLE, per_row
from tests.analysis.models.generated import rows_of, sweep_rows, write_table
from tests.support.shared_data import data_file
from wattsweep_analysis.models.analytical.constants import built_in_name
from wattsweep_analysis.models.evaluation import evaluate
from wattsweep_analysis.models.kinds import Kind, ModelSpec
from wattsweep_analysis.models.learners import BoostedTrees, SupportVectors
from wattsweep_analysis.models.loading import load_sweeps
from wattsweep_analysis.models.model import fit, splits
from wattsweep_core.errors import InputError


@pytest.mark.parametrize("name", GPU_OF_TABLE)
def test_the_equations_match_the_authors_script(name):
    paths = data_file(f"counters/{name}.csv"), data_file("expected/analytical-model.csv")
    assert per_row(*paths).largest_difference <= 0.01


@pytest.mark.slow
@pytest.mark.parametrize("kind", [Kind.ONERUN, Kind.ANALYTICAL])
def test_one_profile_halves_the_median_curves_error_on_real_kernels(kind):
    sweeps = load_sweeps(data_file("counters/v100.csv")).sweeps

    result = evaluate(ModelSpec(kind), *next(splits(sweeps, 3)))  # the benchmark has every fold

    assert result.time_mape < result.median.time_mape / 2
    assert result.time_coverage > 80


@pytest.mark.slow
def test_onerun_learns_what_power_limits_do():
    table = data_file("sweeps/a40-training-power-limits.csv")

    result = evaluate(ModelSpec(Kind.ONERUN), *next(splits(load_sweeps(table).sweeps, 2)))

    assert result.power_mape < result.median.power_mape


def test_the_analytical_model_names_the_bottleneck_at_each_clock(tmp_path):
    training = load_sweeps(write_table(tmp_path / "a.csv", sweep_rows(3))).sweeps
    [seen] = load_sweeps(write_table(tmp_path / "b.csv", rows_of("new", 0.8))).sweeps.observations

    names = fit(ModelSpec(Kind.ANALYTICAL, constants="v100"), training).predictor.bottlenecks(seen)

    assert (names[0], names[-1]) == ("compute", "dram")


@pytest.mark.parametrize(
    ("name", "key"),
    [("Tesla V100-PCIE-16GB", "v100"), ("GTX 1080 Ti", "gtx1080ti"), ("GTX 980 Ti", None)],
)
def test_published_constants_go_only_to_their_own_gpu(name, key):
    assert built_in_name(name) == key


@pytest.mark.parametrize(
    ("kind", "cause"),
    [
        ("analytical", "profiler counters"),
        ("crossbench", "profiler counters"),
        ("static", "counts"),
    ],
)
def test_a_table_without_the_features_is_refused(kind, cause, tmp_path):
    training = load_sweeps(write_table(tmp_path / "a.csv", sweep_rows(counters=False))).sweeps
    with pytest.raises(InputError, match=cause):
        fit(ModelSpec(Kind(kind)), training)


@pytest.mark.slow  # for the import
@pytest.mark.parametrize("kernel", ["linear", "rbf", "poly"])
def test_stored_support_vectors_predict_as_the_library_does(kernel):
    from sklearn.svm import SVR

    inputs = np.random.default_rng(0).random((40, 3))
    targets, degree = np.sin(inputs @ [1, 2, 3]), 3 if kernel == "poly" else 1
    theirs = SVR(kernel=kernel, C=10, epsilon=0.1, gamma=1, degree=degree).fit(inputs, targets)

    ours = SupportVectors.fit(inputs, targets, kernel=kernel, c=10, epsilon=0.1, degree=degree)

    assert ours.predict(inputs / 2) == pytest.approx(theirs.predict(inputs / 2))


@pytest.mark.slow
def test_stored_trees_predict_as_the_library_does():
    import xgboost

    inputs = np.random.default_rng(0).random((40, 3))
    targets = np.sin(inputs @ [1, 2, 3])
    options = {"max_depth": 4, "eta": 0.1, "base_score": targets.mean(), "nthread": 1}
    theirs = xgboost.train(options, xgboost.DMatrix(inputs, targets, nthread=1), 30)

    ours = BoostedTrees.fit(inputs, targets, trees=30, depth=4, rate=0.1, min_child=1)

    both = np.vstack([inputs, inputs / 2])
    assert ours.predict(both) == pytest.approx(theirs.inplace_predict(both), abs=1e-5)
