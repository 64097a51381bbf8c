from dataclasses import replace

import pytest

from tests.support.measured import measured
from wattsweep_analysis.goal import Goal
from wattsweep_analysis.recommendation import recommend
from wattsweep_analysis.recommendation.emit import settings_document, slurm_script
from wattsweep_analysis.search import Tuning
from wattsweep_core.errors import InputError
from wattsweep_core.flags import Flag
from wattsweep_core.setting import DEFAULT, Setting

# The GPU's joules are 400, 343.2, 299 and 280; the host's 500, 520, 460 and 700.
ROWS = [(None, 1.0, 400, 500), (1300, 1.04, 330, 500), (1100, 1.15, 260, 400), (900, 1.4, 200, 500)]


def with_host(**fields):
    return [measured(*row, host_power_w=w, host_scope="cpu+dram", **fields) for *row, w in ROWS]


def result(points, host_watts=None):
    return recommend(points, Goal().with_typed(host_watts=host_watts))


def test_without_the_flag_the_choice_stays_and_a_costlier_node_is_warned_of():
    answers = result(with_host())
    (one,) = answers.recommendations
    assert (one.core_mhz, one.host_scope) == (900, "cpu+dram")
    assert (one.energy_saving, one.gpu_energy_saving) == pytest.approx((0.3, 0.3))
    assert one.node_energy_saving == pytest.approx(1 - 980 / 900)
    assert "raises the node's total" in one.notes[0]
    assert "raises the node's total" in slurm_script(answers)
    assert "the node -8.9%" in slurm_script(answers)
    assert settings_document(answers)["recommendations"][0]["node_energy_saving"] < 0


@pytest.mark.parametrize(
    ("typed", "core_mhz", "saving", "node_saving"),
    [
        ("auto", 1100, 1 - 759 / 900, 1 - 759 / 900),
        ("AUTO + 150W", 1100, 1 - 931.5 / 1050, 1 - 931.5 / 1050),
        ("auto+5000", None, 0, 0),
        (100, 1100, 1 - 414 / 500, 1 - 759 / 900),
    ],
)
def test_the_host_counts_as_measured_at_each_setting(typed, core_mhz, saving, node_saving):
    (one,) = result(with_host(), typed).recommendations
    assert (one.core_mhz, one.notes) == (core_mhz, ())
    assert (one.energy_saving, one.node_energy_saving) == pytest.approx((saving, node_saving))


def test_a_year_counts_what_the_goal_counts():
    assert result(with_host(), "auto").yearly.energy_kwh == pytest.approx(0.141 * 8760 * 0.7)


def test_each_node_is_compared_with_its_own_default():
    rows = [("a", None, 400, 100), ("b", None, 400, 400), ("b", 900, 200, 400)]
    points = [measured(c, 1, w, gpu_uuid=gpu, host_power_w=host_w) for gpu, c, w, host_w in rows]
    (one,) = result(points, "auto").recommendations
    assert one.host_power_w == pytest.approx(one.default_host_power_w)


@pytest.mark.parametrize(("typed", "saving"), [("auto", 0.3), ("auto+100", 1 - 414 / 500)])
def test_unread_sensors_give_a_note_and_no_error(typed, saving):
    (one,) = result([measured(*row[:3]) for row in ROWS], typed).recommendations
    assert (one.energy_saving, one.host_scope) == (pytest.approx(saving), None)
    assert "was not measured" in one.notes[0]


def test_with_no_figure_for_the_host_the_answer_says_which_would_undo_it():
    (one,) = result([measured(*row[:3]) for row in ROWS]).recommendations
    assert one.node_energy_saving is None
    assert 280 + 1.4 * one.break_even_host_w == pytest.approx(400 + one.break_even_host_w)


def test_an_idle_gpu_is_in_no_sum_but_its_share_of_the_host_is():
    def job(core_mhz, power_w, flags):
        shared = {"trial_id": str(core_mhz), "host_power_w": 100}
        idle = measured(core_mhz, 1, 60, gpu_uuid="GPU-b", flags=flags, utilization=0, **shared)
        return [measured(core_mhz, 1, power_w, gpu_uuid="GPU-a", **shared), idle]

    answers = result([*job(None, 400, ()), *job(900, 300, (Flag.IDLE_GPU,))])
    (one,) = answers.recommendations
    assert (one.gpus_per_job, one.flags, answers.curves[0].gpu_uuids) == (1, (), ("GPU-a",))
    assert (one.energy_saving, one.node_energy_saving) == pytest.approx((1 / 4, 1 / 6))


@pytest.mark.parametrize("typed", ["auto+", "auto-5", "automatic", "auto+x", "150+auto"])
def test_a_mistyped_host_gets_all_three_forms(typed):
    with pytest.raises(InputError, match=r"auto\+150"):
        Goal().with_typed(host_watts=typed)


@pytest.mark.slow
def test_the_search_counts_the_measured_host():
    def at(core_mhz):
        speed = (core_mhz or 1410) / 1410
        time_s, power_w = 0.5 / speed + 0.5, 50 + 300 * speed**3
        own = {"host_power_w": 500 + 100 * speed, "achieved_core_mhz": 1410 * speed}
        return measured(core_mhz, time_s, power_w, within=0.002, **own)

    def node_j(core_mhz):
        return at(core_mhz).energy_j + at(core_mhz).host_power_w * at(core_mhz).time_s

    clocks_mhz, goal, points = range(510, 1410, 15), Goal(host_is_measured=True), []
    tuning = Tuning([Setting(clock) for clock in clocks_mhz], DEFAULT, goal, max_points=4)
    while request := tuning.ask():
        points.append(replace(at(request.setting.core_mhz), phase=request.phase))
        tuning.tell(request, points[-1:])
    (one,) = recommend(points, goal).recommendations
    assert node_j(one.core_mhz) < 1.005 * min(map(node_j, clocks_mhz))
