import pytest

from tests.support.measured import measured
from tests.support.shared_data import data_file
from wattsweep_analysis.goal import Goal
from wattsweep_analysis.recommendation import Verdict, recommend
from wattsweep_analysis.recommendation.physics import impossibility
from wattsweep_analysis.tables import load_points
from wattsweep_core.gpu import Source

FIXED_WINDOW = [(300, 4.0, 50), (900, 4.001, 150), (1500, 4.0, 240), (1800, 4.002, 300)]


def answer(rows, source=Source.IMPORTED, **fields):
    points = [measured(*row, source=source, **fields) for row in rows]
    return recommend(points, Goal(max_slowdown=0.05)).recommendations[0]


@pytest.mark.parametrize(
    ("rows", "source", "cause"),
    [
        (FIXED_WINDOW, Source.IMPORTED, "fixed measuring window"),
        ([(900, 10.03, 130), (1200, 10, 170), (1800, 10.01, 300)], Source.IMPORTED, "window"),
        (FIXED_WINDOW, Source.NVML, "runs for a fixed time"),
        ([(600, 80, 198), (900, 95, 247), (1200, 100, 295)], Source.IMPORTED, "a rate"),
        ([(600, 2, 100), (900, 0.1, 150), (1200, 1, 200)], Source.IMPORTED, "a failed"),
        ([(900, 0.5, 150), (1200, 1, 200), (None, 1, 210)], Source.NVML, "did less work"),
    ],
)
def test_the_impossible_is_inconclusive_with_its_likely_cause(rows, source, cause):
    one = answer(rows, source)
    assert (one.verdict, one.core_mhz, one.energy_saving) == (Verdict.INCONCLUSIVE, None, None)
    assert cause in one.reason


def test_a_level_time_with_a_large_saving_is_believed_when_taken_raw():
    rows = [measured(*row, source=Source.IMPORTED) for row in [(900, 10, 130), (1800, 10, 300)]]
    assert recommend(rows, Goal(), raw=True).recommendations[0].core_mhz == 900


@pytest.mark.parametrize(
    ("source", "per", "warns"),
    [
        (Source.IMPORTED, None, True),
        (Source.NVML, "execution", True),
        (Source.NVML, "launch", False),
    ],
)
def test_a_level_time_with_a_likely_saving_gets_a_warning(source, per, warns):
    one = answer([(900, 10, 200), (1800, 10, 300)], source, per=per)
    assert one.core_mhz == 900
    assert any("fixed time" in note for note in one.notes) is warns


def test_a_power_limit_cannot_speed_work_up_either():
    rates = {200: 80, 250: 95, 300: 100}
    rows = [measured(None, r, w, power_limit_w=w, source=Source.IMPORTED) for w, r in rates.items()]
    assert "a rate" in recommend(rows, Goal()).recommendations[0].reason


@pytest.mark.parametrize(
    ("rows", "fields"),
    [
        ([(300, 1.03, 55), (900, 1.0, 70), (1800, 1.0, 120)], {}),
        ([(None, 2.0, 40), (1590, 1.0, 60)], {}),
        ([(None, 2.0, 40), (1590, 1.0, 60)], {"achieved_core_mhz": 585}),
        ([(900, 1.2, 150), (1200, 0.9, 200), (1410, 1.0, 300)], {}),
        (FIXED_WINDOW, {"latencies_s": {"ttft_p99_s": 1.0}}),
    ],
    ids=["waits for the CPU", "above the default", "above its clock", "throttles", "a server"],
)
def test_the_merely_surprising_gets_its_answer(rows, fields):
    assert answer(rows, **fields).verdict is Verdict.CHANGE


@pytest.mark.slow
@pytest.mark.parametrize(
    "name",
    [
        "sweeps/a100-spec-accel.csv",
        "sweeps/a100-transformer-inference.csv",
        "sweeps/a40-training-power-limits.csv",
        "sweeps/v100-training-power-limits.csv",
        "static/v100-ptx-micro.csv",
        "counters/gtx980-low.csv",
    ],
)
def test_no_real_measurement_is_called_impossible(name):
    curves = recommend(load_points(data_file(name)).points, Goal(), raw=True).curves
    assert [cause for curve in curves if (cause := impossibility(curve))] == []
