"""Wang, Liu and Chu's two protocols, on their 24 kernels."""

import numpy as np

from benchmarks.validation import tables
from benchmarks.validation.rows import observe_each_row
from wattsweep_analysis.models import crossbench
from wattsweep_analysis.models.loading import load_sweeps
from wattsweep_analysis.models.signals import Counters
from wattsweep_core.setting import Setting

# The authors' choice. Nothing in wattsweep itself leaves a kernel out.
NOT_AMONG_THE_24 = {
    "binomialOptions",
    "eigenvalues",
    "stereoDisparity",
    "reduction",
    "matrixMulGlobal",
    "quasirandomGenerator",
}
# The sweep, its reference clocks, and the MAPE in the authors' results: scaling, one clock.
_PUBLISHED = {
    "gtx980": ("gtx980-high", Setting(1100, 3600), 5.06, 16.6),
    "titanx": ("titanx", Setting(1800, 4500), 2.82, 22.9),
    "p100": ("p100", Setting(1328, 715), 6.53, 22.1),
}


def lines():
    learners = list(crossbench.SCALING_LEARNERS)
    yield tables.header("GPU", "Model", "Published", *(f"`{name}`" for name in learners), "Target")
    for gpu, (sweep, reference, scaling, one_clock) in _PUBLISHED.items():
        path = tables.public(f"counters/{sweep}")
        ours = [scaling_mape(path, reference, learner) for learner in learners]
        target = tables.verdict("`xgboost` within 1.5", abs(ours[0] - scaling) <= 1.5)
        yield tables.row(gpu, "scaling", scaling, *ours, target)
        paths = (tables.public(f"counters/{gpu}-{part}") for part in ("synthetic", "one-clock"))
        ours = list(one_clock_mapes(*paths).values())
        target = tables.verdict("best within 4", abs(min(ours) - one_clock) <= 4)
        yield tables.row(gpu, "one clock", one_clock, *ours, target)


def _their_rows(path):
    return [row for row in observe_each_row(path) if row.workload not in NOT_AMONG_THE_24]


def scaling_mape(path, reference, learner="xgboost"):
    """Each kernel is left out in turn. Counters come from every row, and the reference counts."""
    rows = _their_rows(path)
    base_s = {row.workload: row.time_s for row in rows if row.setting == reference}
    knobs = [
        (row.setting.core_mhz / reference.core_mhz, row.setting.mem_mhz / reference.mem_mhz)
        for row in rows
    ]
    inputs = np.hstack([crossbench.features_and_work(Counters(rows))[0], knobs])
    ratios = np.array([row.time_s / base_s[row.workload] for row in rows])
    errors = []
    for kernel in base_s:
        held = np.array([row.workload == kernel for row in rows])
        learned = crossbench.SCALING_LEARNERS[learner](inputs[~held], ratios[~held])
        errors.append(np.abs(learned.predict(inputs[held]) / ratios[held] - 1).mean())
    return 100 * np.mean(errors)


def one_clock_mapes(synthetic_path, real_path):
    """By learner, trained on the synthetic kernels alone."""
    training, rows = load_sweeps(synthetic_path).sweeps, _their_rows(real_path)
    measured_s = np.array([row.time_s for row in rows])
    mapes = {}
    for learner, fit in crossbench.candidates(training, None).items():
        predicted_s = np.exp(fit(training).predict(rows).log_time[:, 0])
        mapes[learner] = 100 * np.abs(predicted_s / measured_s - 1).mean()
    return mapes
