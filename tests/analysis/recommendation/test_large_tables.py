"""A table that is read by its columns gets the answers that its rows would."""

import random

import pytest

from tests.support.measured import measured
from wattsweep_analysis.curves.points import PointArrays
from wattsweep_analysis.goal import Goal
from wattsweep_analysis.recommendation import recommend
from wattsweep_core.flags import Flag
from wattsweep_core.gpu import Source
from wattsweep_core.plain import to_plain
from wattsweep_core.point import Status
from wattsweep_core.schema import points_to_table
from wattsweep_core.setting import Setting

PLAIN = [
    {"status": Status.FAILED},
    {"flags": (Flag.THERMAL, Flag.CLOCK_NOT_HELD)},
    {"flags": (Flag.OTHER_TENANT,)},
    {"is_default": True},
    {"achieved_core_mhz": 1000.0},
    {"gpu_model": "other"},
    {"mem_mhz": 800},
    {"minute": 3},
]
NOT_PLAIN = [
    {"within": 0.01},
    {"per": "step"},
    {"gpu_uuid": "GPU-1"},
    {"energy_j": None},
    {"host_power_w": 100.0},
    {"trial_id": "shared"},
]


def workload(rng, name):
    oddities = rng.sample(PLAIN + NOT_PLAIN, rng.randrange(3))
    clocks = [1400 - 50 * n for n in range(rng.choice([1, 3, 12]))] + rng.choice([[], [None]])
    for clock in clocks:
        speed = (clock or 1400) / 1400
        for _ in range(rng.choice([1, 1, 1, 3]) if name.endswith("1") else 1):
            fields = rng.choice(oddities) if oddities and rng.random() < 0.25 else {}
            time_s = (0.3 / speed + 0.7) * rng.gauss(1, 0.01)
            power_w = (90 + 200 * speed**3) * rng.gauss(1, 0.01)
            yield measured(clock, time_s, power_w, workload=name, source=Source.IMPORTED, **fields)


def rounded(plain):
    if isinstance(plain, dict):
        return {key: rounded(value) for key, value in plain.items() if key != "repeats"}
    if isinstance(plain, list):
        return list(map(rounded, plain))
    return round(plain, 6) if isinstance(plain, float) else plain


@pytest.mark.slow
@pytest.mark.parametrize(
    ("goal", "baseline"),
    [(Goal(max_slowdown=0.05), None), (Goal(max_power_w=200, host_watts=90), Setting(1300))],
    ids=["slowdown", "baseline"],
)
def test_columns_and_rows_agree(goal, baseline):
    rng = random.Random(0)
    points = [point for n in range(150) for point in workload(rng, f"job {n}-{n % 2}")]
    rng.shuffle(points)
    by_rows, by_columns = (recommend(d, goal, baseline) for d in (points, points_to_table(points)))
    assert rounded(by_columns.to_document()) == rounded(by_rows.to_document())
    for own, usual in zip(by_columns.curves, by_rows.curves, strict=True):
        assert rounded(to_plain(list(own.points))) == rounded(to_plain(list(usual.points)))
    assert sum(isinstance(curve.points, PointArrays) for curve in by_columns.curves) > 50
